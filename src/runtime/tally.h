#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "runtime/program.h"

namespace cleave::runtime {

/// What really ran.
struct Tally {
  /// A value's name, and the devices that it went from and to.
  using Route = std::tuple<std::string, DeviceId, DeviceId>;
  struct Traffic {
    std::int64_t count = 0;
    std::int64_t bytes = 0;
  };

  std::vector<std::int64_t> counters;
  /// By device.
  std::vector<std::int64_t> launches;
  std::map<Route, Traffic> transfers;
};

}  // namespace cleave::runtime
