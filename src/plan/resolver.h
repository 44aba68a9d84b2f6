#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plan/config.h"
#include "plan/machine.h"

namespace cleave::plan {

/// A config may name this in place of a device, to let costs decide. It counts as always present.
constexpr std::string_view kAutoName = "auto";

/// What a Choice comes to on one machine.
struct Resolved {
  /// This is the device's full name. If none of those asked for is present, it is the first of them.
  std::string device;
  /// The devices that were passed over: "gpu, cuda:1".
  std::string absent;
  /// If the device is absent, this is the error that a run would give.
  std::string missing;
  /// See Machine::Device::warning.
  std::string warning;
};

/// Turns aliases, lists and `gpu` into devices.
class Resolver {
 public:
  /// Rejects a bad alias, even one that no rule uses.
  Resolver(const Config& config, const Machine& machine);

  Resolved resolve(const Choice& choice);
  const std::string& machine_name() const { return machine_.name; }

 private:
  struct Expansion;

  void expand(const Choice& choice, Expansion& expansion);
  std::string spell_in_full(const std::string& written);
  std::optional<std::string> find(const std::string& device);
  const std::vector<Machine::Device>& present();

  const Config& config_;
  const Machine& machine_;
  std::optional<std::vector<Machine::Device>> present_;
};

}  // namespace cleave::plan
