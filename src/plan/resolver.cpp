#include "plan/resolver.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <set>
#include <span>

#include "support/error.h"
#include "support/text.h"

namespace cleave::plan {
namespace {

constexpr std::size_t kLongestAliasChain = 64;

std::string kind_of(const std::string& device) { return device.substr(0, device.find(':')); }

bool is_reserved(const std::string& name) {
  const std::string kind = kind_of(name);
  return kind == "cpu" || kind == "gpu" || kind == "auto" || kind == "cuda" || kind == "opencl";
}

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

unsigned ordinal_of(const std::string& device) {
  const std::size_t colon = device.find(':');
  if (colon == std::string::npos) return 0;
  unsigned ordinal = 0;
  const char* const last = device.data() + device.size();
  const auto [end, error] = std::from_chars(device.data() + colon + 1, last, ordinal);
  if (error != std::errc() || end != last) {
    reject("the device '{}' needs a number after its colon, as in '{}:0'", device, kind_of(device));
  }
  return ordinal;
}

}  // namespace

struct Resolver::Expansion {
  std::vector<std::string> devices;
  std::vector<std::string> open_aliases;
  std::set<std::string> seen_aliases;
};

Resolver::Resolver(const Config& config, const Machine& machine) : config_(config), machine_(machine) {
  for (const auto& [name, choice] : config.aliases) {
    if (is_reserved(name))
      reject("{}: '{}' already means a device. Choose another name", choice.origin, name);
    Expansion unused{.open_aliases = {name}};
    expand(choice, unused);
  }
}

Resolved Resolver::resolve(const Choice& choice) {
  Expansion expansion;
  expand(choice, expansion);
  const std::vector<std::string>& wanted = expansion.devices;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const std::optional<std::string> device = find(wanted[i]);
    if (!device) continue;
    Resolved resolved{*device, join(std::span(wanted).first(i), ", ")};
    if (wanted[i] == "gpu")
      resolved.warning = std::ranges::find(present(), *device, &Machine::Device::name)->warning;
    return resolved;
  }
  const std::string others = join(present(), "", [](const Machine::Device& device) {
    return device.name == "cpu" ? std::string() : ", " + device.name;
  });
  return {.device = wanted.front() == "gpu" ? "cuda:0" : wanted.front(),
          .missing = fmt::format("{}: {} has no {}, only cpu{}. `cleave devices` says why, and a "
                                 "list that ends in cpu falls back",
                                 choice.origin, machine_.name, join(wanted, " or "), others)};
}

void Resolver::expand(const Choice& choice, Expansion& expansion) {
  if (choice.devices.empty()) reject("{}: the list is empty. Name at least one device", choice.origin);
  std::vector<std::string>& open = expansion.open_aliases;
  for (const std::string& word : choice.devices) {
    const auto alias = config_.aliases.find(word);
    if (alias == config_.aliases.end()) {
      expansion.devices.push_back(located(choice.origin, [&] { return spell_in_full(word); }));
      continue;
    }
    if (std::ranges::find(open, word) != open.end()) {
      reject("{}: '{}' is defined by itself: {} -> {}", choice.origin, word, join(open, " -> "), word);
    }
    if (open.size() == kLongestAliasChain) {
      reject("{}: names of devices refer to each other more than {} deep", choice.origin, kLongestAliasChain);
    }
    if (!expansion.seen_aliases.insert(word).second) continue;
    open.push_back(word);
    expand(alias->second, expansion);
    open.pop_back();
  }
}

std::string Resolver::spell_in_full(const std::string& written) {
  std::string word = is_reserved(lower_case(written)) ? lower_case(written) : written;
  if (word == "cpu" || word == "cpu:0") return "cpu";
  if (word == "gpu" || word == kAutoName) return word;
  const std::string kind = kind_of(word);
  const auto is_of_kind = [&](const Machine::Device& device) { return kind_of(device.name) == kind; };
  if (kind == "cuda" || kind == "opencl" || (kind != "cpu" && std::ranges::any_of(present(), is_of_kind))) {
    return fmt::format("{}:{}", kind, ordinal_of(word));
  }
  std::vector<std::string> known{"cpu", "gpu", "auto", "cuda", "cuda:0", "opencl", "opencl:0"};
  for (const Machine::Device& device : present()) known.push_back(device.name);
  for (const auto& alias : config_.aliases) known.push_back(alias.first);
  reject("unknown device '{}'. A device is cpu, gpu, cuda:N, opencl:N, auto or a name from \"devices\".{}",
         word, suggest_nearest(word, known));
}

std::optional<std::string> Resolver::find(const std::string& device) {
  if (device == "cpu" || device == kAutoName) return device;
  const Machine::Device* gpu = nullptr;
  for (const Machine::Device& candidate : present()) {
    if (candidate.name == device) return device;
    if (device != "gpu" || !candidate.is_gpu) continue;
    if (kind_of(candidate.name) == "cuda") return candidate.name;
    if (gpu == nullptr) gpu = &candidate;
  }
  return gpu != nullptr ? std::optional(gpu->name) : std::nullopt;
}

const std::vector<Machine::Device>& Resolver::present() {
  if (!present_) present_ = machine_.list_devices ? machine_.list_devices() : std::vector<Machine::Device>();
  return *present_;
}

}  // namespace cleave::plan
