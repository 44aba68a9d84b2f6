#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/custom_ops/delegate.h"
#include "runtime/devices/device.h"

namespace cleave::runtime {

struct PluginInfo {
  std::string name;
  std::filesystem::path path;
  /// This says why the plugin cannot be loaded. It is empty if it can.
  std::string unavailable;
};

/// An op of a loaded plugin. Both last as long as the process.
struct PluginOp {
  const CleavePlugin* plugin = nullptr;
  const CleaveOp* op = nullptr;
};

/// Looks for a file of this name in the folders that hold the plugins.
std::optional<std::filesystem::path> seek_file(const std::string& name);

/// The plugins of one session. Any thread may call it.
///
/// The plugin NAME is the first `NAME.so` in the folders of CLEAVE_PLUGIN_PATH, and then in `../lib/cleave`
/// from the folder of the program or library. `cuda`, `opencl` and `tables` need not be asked for, but are
/// loaded only when a call needs them, so a run on the CPU opens no driver.
class Plugins {
 public:
  /// Loads each of `requested`, which is a file or a name as `--plugin` takes it. A plugin that cannot be
  /// loaded is reported as the user's mistake.
  explicit Plugins(std::span<const std::string> requested = {});

  /// The files that `requested` and the other plugins would be loaded from, as far as they are found.
  static std::vector<std::filesystem::path> files(std::span<const std::string> requested);

  /// Loads all the plugins, and describes them.
  std::vector<PluginInfo> list();
  /// The ops of `tables` and of the requested plugins. No two have one name.
  std::vector<PluginOp> ops();
  /// Lists every plugin's devices, including those that are unavailable, with CUDA's before OpenCL's. The CPU
  /// is not among them. If `plugin` is given, it lists only that plugin's devices.
  std::vector<DeviceInfo> devices(std::string_view plugin = {});
  /// Returns the names of the devices that can be opened. It starts no driver in this process, because a
  /// forked child could then not use that driver. Instead it asks the program `cleave-probe`, which is sought
  /// where plugins are.
  std::vector<std::string> probe();
  /// The device, if it is here and can be opened. `name` is "PLUGIN:N", "PLUGIN" for its device 0, or "gpu"
  /// for the first real GPU.
  std::optional<DeviceInfo> find(std::string_view name);
  /// Opens the device that `find` returns. While a device is in use, the same name gives the same Device. A
  /// missing device is ErrorKind::RunFailed, with a message that says why and lists the devices that exist. A
  /// device that lacks only its compiler opens too, if it is named in full.
  std::shared_ptr<Device> open(std::string_view name);
  /// Whether `open` has given any device.
  bool has_opened_devices() const { return has_opened_devices_; }
  /// The warnings of the devices that are open. See Device::warnings.
  std::vector<std::string> warnings();

  /// Registers a delegate as the device `name`. It rejects a name that is taken.
  void add_delegate(const std::string& name, DelegateFactory factory);
  /// Returns an empty function unless the device is a delegate.
  DelegateFactory delegate(std::string_view device);

  /// Compiles the source for `architecture` with the plugin of `device`, which need not be on this machine.
  /// It returns no code if the plugin is missing, or cannot compile ahead.
  std::vector<std::string> compile_ahead(std::string_view device, const std::string& architecture,
                                         const std::string& source);

 private:
  struct Entry {
    PluginInfo info;
    const CleavePlugin* plugin = nullptr;
    std::optional<std::vector<DeviceInfo>> devices;
    std::vector<std::weak_ptr<Device>> open;
    DelegateFactory delegate;
  };
  struct Found {
    Entry* entry;
    std::size_t index;
  };

  static void load(Entry& entry);
  static const std::vector<DeviceInfo>& devices_of(Entry& entry);
  std::optional<Found> locate(std::string_view name, bool needs_compiler);
  [[noreturn]] void fail_missing(std::string_view name);

  std::atomic<bool> has_opened_devices_ = false;
  std::mutex mutex_;
  std::vector<Entry> entries_;
};

/// Returns the language of the device's kernels. People plan for devices that they lack, so it goes by the
/// name where it can.
Language language_of(std::string_view device, Plugins& plugins);

}  // namespace cleave::runtime
