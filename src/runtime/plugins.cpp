#include "runtime/plugins.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <system_error>
#include <utility>

#include "runtime/custom_ops/custom_ops.h"
#include "runtime/devices/drivers.h"
#include "support/error.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace cleave::runtime {
namespace {

namespace fs = std::filesystem;

/// The name "gpu" tries the plugins in this order.
constexpr std::string_view kDevicePlugins[] = {"cuda", "opencl"};
constexpr std::string_view kTablesPlugin = "tables";

/// The library or the program that holds this code. Empty if it cannot be found.
fs::path own_file() noexcept {
  Dl_info info{};
  void* map = nullptr;
  dladdr1(kDevicePlugins, &info, &map, RTLD_DL_LINKMAP);
  const char* name = map != nullptr ? static_cast<const link_map*>(map)->l_name : "";
  std::error_code unreadable;
  return fs::canonical(*name != '\0' ? name : "/proc/self/exe", unreadable);
}

/// This is found when the library loads, since the loader's name for it may be relative to a working folder
/// that the program later leaves.
const fs::path kOwnFile = own_file();

std::vector<fs::path> plugin_folders() {
  std::vector<fs::path> folders;
  const char* variable = std::getenv("CLEAVE_PLUGIN_PATH");
  for (std::string_view rest = variable != nullptr ? variable : ""; !rest.empty();) {
    const std::string_view folder = rest.substr(0, rest.find(':'));
    if (!folder.empty()) folders.emplace_back(folder);
    rest.remove_prefix(std::min(rest.size(), folder.size() + 1));
  }
  if (!kOwnFile.empty()) folders.push_back(kOwnFile.parent_path().parent_path() / "lib" / "cleave");
  return folders;
}

fs::path find_file(const std::string& name) {
  if (std::optional<fs::path> file = seek_file(name)) return *std::move(file);
  reject("there is no {} in {}. Build it, or add its folder to CLEAVE_PLUGIN_PATH", name,
         join(plugin_folders(), ", ", [](const fs::path& folder) { return folder.string(); }));
}

bool names_file(const std::string& request) {
  return request.find('/') != std::string::npos || request.ends_with(".so");
}

/// If a driver crashes in the probe, it counts as having no devices. A driver may also print lines of its
/// own.
std::vector<std::string> ask_probe(const PluginInfo& plugin) {
  const ProgramResult result =
      run_program({find_file("cleave-probe"), plugin.name, plugin.path}).value_or(ProgramResult());
  std::vector<std::string> names;
  std::istringstream lines(result.output);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(plugin.name + ":") && line.find(' ') == std::string::npos) names.push_back(line);
  }
  return names;
}

std::vector<const CleaveOp*> ops_of(const CleavePlugin& plugin) {
  std::vector<const CleaveOp*> ops;
  if (!CLEAVE_HAS_FIELD(CleavePlugin, &plugin, ops) || plugin.ops == nullptr) return ops;
  for (const CleaveOp* const* op = plugin.ops; *op != nullptr; ++op) ops.push_back(*op);
  return ops;
}

const CleavePlugin* open_library(const fs::path& file) {
  // The library is never closed: drivers start threads and register exit handlers, which would outlive their
  // code.
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) reject("{}", dlerror());
  const auto entry = reinterpret_cast<decltype(&cleave_plugin)>(dlsym(library, "cleave_plugin"));
  const CleavePlugin* plugin = entry != nullptr ? entry() : nullptr;
  if (plugin == nullptr) reject("{} is not a plugin: it has no function cleave_plugin", file.string());
  if (plugin->abi_version != CLEAVE_ABI_VERSION) {
    reject("{} was built for version {} of the plugin ABI. Rebuild it for version {}", file.string(),
           plugin->abi_version, CLEAVE_ABI_VERSION);
  }
  if (!CLEAVE_HAS_FIELD(CleavePlugin, plugin, devices) || plugin->name == nullptr ||
      plugin->last_error == nullptr ||
      (plugin->devices != nullptr && !CLEAVE_HAS_FIELD(CleaveDeviceApi, plugin->devices, wait_event))) {
    reject("{} has an incomplete table. Set each struct_size, the name and last_error", file.string());
  }
  for (const CleaveOp* op : ops_of(*plugin)) located(file.string(), [&] { check_declaration(*op); });
  return plugin;
}

DeviceInfo describe(const CleavePlugin& plugin, int index) {
  DeviceInfo device{.name = fmt::format("{}:{}", plugin.name, index)};
  CleaveDeviceInfo info{.struct_size = sizeof(CleaveDeviceInfo)};
  if (plugin.devices->describe(index, &info) != CLEAVE_OK) {
    device.unavailable = plugin.last_error();
    return device;
  }
  if (info.language != CLEAVE_LANGUAGE_OPENCL && info.language != CLEAVE_LANGUAGE_CUDA) {
    device.unavailable = fmt::format("cleave cannot write its kernel language, number {}", info.language);
  }
  if (info.unavailable != nullptr) device.unavailable = info.unavailable;
  if (info.description != nullptr) device.description = info.description;
  device.language = info.language == CLEAVE_LANGUAGE_CUDA ? Language::Cuda : Language::OpenCL;
  if (info.architecture != nullptr) device.architecture = info.architecture;
  device.is_gpu = info.is_gpu != 0;
  device.memory_bytes = static_cast<std::int64_t>(info.memory_bytes);
  if (info.uuid != nullptr && device.is_gpu) device.uuid = info.uuid;
  if (info.preferred_plugin != nullptr) device.preferred_plugin = info.preferred_plugin;
  if (info.largest_buffer != 0 && std::in_range<std::int64_t>(info.largest_buffer))
    device.largest_buffer = static_cast<std::int64_t>(info.largest_buffer);
  device.lacks_only_compiler = info.lacks_only_compiler != 0;
  device.build_may_overlap = info.build_may_overlap != 0;
  return device;
}

std::string_view family_of(std::string_view device) { return device.substr(0, device.find(':')); }

std::string in_full(std::string_view device) {
  return fmt::format("{}{}", device, device == family_of(device) ? ":0" : "");
}

}  // namespace

std::optional<fs::path> seek_file(const std::string& name) {
  for (const fs::path& folder : plugin_folders()) {
    std::error_code unreadable;
    if (fs::path file = folder / name; fs::exists(file, unreadable)) return file;
  }
  return std::nullopt;
}

Plugins::Plugins(std::span<const std::string> requested) {
  for (const std::string_view name : kDevicePlugins)
    entries_.push_back({.info = {.name = std::string(name)}});
  entries_.push_back({.info = {.name = std::string(kTablesPlugin)}});
  for (const std::string& request : requested) {
    Entry entry;
    located(fmt::format("plugin '{}'", request), [&] {
      entry.info.path = names_file(request) ? fs::absolute(request) : find_file(request + ".so");
      entry.plugin = open_library(entry.info.path);
      entry.info.name = entry.plugin->name;
      entry.delegate = delegate_of(*entry.plugin);
      const auto same = std::ranges::find(entries_, entry.info.name, [](auto& e) { return e.info.name; });
      if (same == entries_.end()) {
        entries_.push_back(entry);
      } else if (same->plugin == nullptr) {
        *same = entry;
      } else if (same->plugin != entry.plugin) {
        reject("it is called '{}', and so is {}. Load only one", entry.info.name, same->info.path.string());
      }
    });
  }
  if (!requested.empty()) ops();  // Two plugins that define one op are refused, whether or not it is used.
}

std::vector<fs::path> Plugins::files(std::span<const std::string> requested) {
  std::vector<fs::path> files;
  const auto add = [&](const std::string& request) {
    if (const auto file = names_file(request) ? fs::path(request) : seek_file(request + ".so"))
      files.push_back(*file);
  };
  for (const Plugins defaults; const Entry& entry : defaults.entries_) add(entry.info.name);
  std::ranges::for_each(requested, add);
  return files;
}

std::vector<PluginOp> Plugins::ops() {
  const std::lock_guard lock(mutex_);
  std::vector<PluginOp> all;
  for (Entry& entry : entries_) {
    if (entry.info.name == kTablesPlugin) load(entry);
    if (entry.plugin == nullptr) continue;
    for (const CleaveOp* op : ops_of(*entry.plugin)) {
      const auto same = std::ranges::find(all, std::string_view(op->name),
                                          [](const PluginOp& each) { return each.op->name; });
      if (same != all.end()) {
        reject("the plugins '{}' and '{}' both define the op {}. Load only one", same->plugin->name,
               entry.info.name, op->name);
      }
      all.push_back({entry.plugin, op});
    }
  }
  return all;
}

std::vector<PluginInfo> Plugins::list() {
  const std::lock_guard lock(mutex_);
  std::vector<PluginInfo> plugins;
  for (Entry& entry : entries_) {
    load(entry);
    plugins.push_back(entry.info);
  }
  return plugins;
}

std::vector<DeviceInfo> Plugins::devices(std::string_view plugin) {
  const std::lock_guard lock(mutex_);
  std::vector<DeviceInfo> all;
  for (Entry& entry : entries_) {
    if (plugin.empty() || entry.info.name == plugin)
      std::ranges::copy(devices_of(entry), std::back_inserter(all));
  }
  return all;
}

std::vector<std::string> Plugins::probe() {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  for (Entry& entry : entries_) {
    load(entry);
    if (entry.plugin != nullptr && entry.plugin->devices != nullptr &&
        driver_state(*entry.plugin) == DriverState::Unstarted) {
      std::ranges::move(ask_probe(entry.info), std::back_inserter(names));
      continue;
    }
    for (const DeviceInfo& device : devices_of(entry)) {
      if (device.unavailable.empty()) names.push_back(device.name);
    }
  }
  return names;
}

std::optional<DeviceInfo> Plugins::find(std::string_view name) {
  const std::lock_guard lock(mutex_);
  const std::optional<Found> found = locate(name, true);
  if (!found) return std::nullopt;
  return devices_of(*found->entry)[found->index];
}

std::shared_ptr<Device> Plugins::open(std::string_view name) {
  const std::lock_guard lock(mutex_);
  const std::optional<Found> found = locate(name, name == "gpu");
  if (!found) fail_missing(name);
  const auto [entry, index] = *found;
  if (entry->delegate) reject("{} is a delegate, which takes whole regions and no kernels", name);
  std::shared_ptr<Device> device = entry->open[index].lock();
  if (device == nullptr) {
    device = std::make_shared<Device>(
        share_device(*entry->plugin, static_cast<int>(index), devices_of(*entry)[index]));
    entry->open[index] = device;
    has_opened_devices_ = true;
  }
  return device;
}

std::vector<std::string> Plugins::warnings() {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> all;
  for (const Entry& entry : entries_) {
    for (const std::weak_ptr<Device>& open : entry.open) {
      if (const auto device = open.lock()) std::ranges::move(device->warnings(), std::back_inserter(all));
    }
  }
  return all;
}

void Plugins::add_delegate(const std::string& name, DelegateFactory factory) {
  const std::lock_guard lock(mutex_);
  const bool is_taken =
      name == "cpu" || name == "gpu" || name == "auto" ||
      std::ranges::any_of(entries_, [&](const Entry& entry) { return entry.info.name == name; });
  if (is_taken || name.empty() || name != family_of(name))
    reject("a delegate cannot be called '{}'; it needs a name of its own, without a colon", name);
  if (!factory) reject("the delegate '{}' has no factory", name);
  entries_.push_back({.info = {.name = name}, .delegate = std::move(factory)});
}

DelegateFactory Plugins::delegate(std::string_view device) {
  const std::lock_guard lock(mutex_);
  const auto entry =
      std::ranges::find(entries_, family_of(device), [](auto& each) { return each.info.name; });
  return entry != entries_.end() ? entry->delegate : nullptr;
}

std::vector<std::string> Plugins::compile_ahead(std::string_view device, const std::string& architecture,
                                                const std::string& source) {
  const std::lock_guard lock(mutex_);
  const auto entry =
      std::ranges::find(entries_, family_of(device), [](auto& each) { return each.info.name; });
  if (entry == entries_.end() || architecture.empty()) return {};
  load(*entry);
  const CleaveDeviceApi* api = entry->plugin != nullptr ? entry->plugin->devices : nullptr;
  if (api == nullptr || !CLEAVE_HAS_FIELD(CleaveDeviceApi, api, compile_ahead) ||
      api->compile_ahead == nullptr)
    return {};
  std::vector<std::string> binaries;
  const CleaveSink add = [](void* list, const void* bytes, std::size_t size) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(static_cast<const char*>(bytes), size);
  };
  if (api->compile_ahead(architecture.c_str(), source.c_str(), add, &binaries) != CLEAVE_OK)
    reject("{}: cannot compile for {}: {}", device, architecture, entry->plugin->last_error());
  return binaries;
}

void Plugins::load(Entry& entry) {
  if (entry.plugin != nullptr || entry.delegate || !entry.info.unavailable.empty()) return;
  try {
    entry.info.path = find_file(entry.info.name + ".so");
    entry.plugin = open_library(entry.info.path);
  } catch (const Error& error) {
    entry.info.unavailable = error.what();
  }
}

const std::vector<DeviceInfo>& Plugins::devices_of(Entry& entry) {
  if (entry.devices) return *entry.devices;
  std::vector<DeviceInfo>& devices = entry.devices.emplace();
  if (entry.info.name == kTablesPlugin) return devices;
  load(entry);
  if (entry.plugin != nullptr && entry.plugin->devices != nullptr) note_driver_start(*entry.plugin);
  std::int32_t count = 0;
  if (entry.delegate) {
    devices.push_back({.name = in_full(entry.info.name), .description = "a delegate", .is_delegate = true});
  } else if (entry.plugin == nullptr) {
    devices.push_back({.name = entry.info.name, .unavailable = entry.info.unavailable});
  } else if (driver_state(*entry.plugin) == DriverState::StartedBeforeFork) {
    devices.push_back({.name = entry.info.name,
                       .unavailable = "its driver was started before this process was forked, and does not "
                                      "survive that; use it only after the fork, or start a new program"});
  } else if (entry.plugin->devices != nullptr && entry.plugin->devices->count(&count) != CLEAVE_OK) {
    devices.push_back({.name = entry.info.name, .unavailable = entry.plugin->last_error()});
  } else {
    for (int index = 0; index < count; ++index) devices.push_back(describe(*entry.plugin, index));
  }
  entry.open.resize(devices.size());
  return devices;
}

std::optional<Plugins::Found> Plugins::locate(std::string_view name, bool needs_compiler) {
  const bool any_gpu = name == "gpu";
  for (Entry& entry : entries_) {
    if (!any_gpu && entry.info.name != family_of(name)) continue;
    const std::vector<DeviceInfo>& devices = devices_of(entry);
    for (std::size_t index = 0; index < devices.size(); ++index) {
      const DeviceInfo& device = devices[index];
      const bool is_usable = device.unavailable.empty() || (device.lacks_only_compiler && !needs_compiler);
      if (is_usable && (any_gpu ? device.is_gpu : device.name == in_full(name))) {
        return Found{&entry, index};
      }
    }
  }
  return std::nullopt;
}

void Plugins::fail_missing(std::string_view name) {
  std::vector<std::string> reasons;
  std::vector<std::string> present = {"cpu"};
  for (Entry& entry : entries_) {
    for (const DeviceInfo& device : devices_of(entry)) {
      if (device.unavailable.empty()) {
        present.push_back(
            fmt::format("{} ({}{})", device.name, device.description, device.is_gpu ? "" : ", not a GPU"));
      } else if (name == "gpu") {
        reasons.push_back(fmt::format("{}: {}", device.name, device.unavailable));
      } else if (device.name == in_full(name) || device.name == family_of(name)) {
        reasons.push_back(device.unavailable);
      }
    }
  }
  fail_run("device '{}' is not available: {}. This machine has {}", name,
           reasons.empty() ? "there is no such device" : join(reasons, "; "), join(present, ", "));
}

Language language_of(std::string_view device, Plugins& plugins) {
  if (device.starts_with("opencl:")) return Language::OpenCL;
  const auto found = device.starts_with("cuda:") ? std::nullopt : plugins.find(device);
  return found ? found->language : Language::Cuda;
}

}  // namespace cleave::runtime
