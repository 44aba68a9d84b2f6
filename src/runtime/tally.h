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

  /// A source node's id, a device, and what ran there for it.
  using Work = std::tuple<std::int32_t, DeviceId, std::string>;
  struct Time {
    std::int64_t runs = 0;
    double seconds = 0;
    double operations = 0;
  };

  /// Times each kernel, waiting for those on devices to end.
  bool timed = false;
  std::vector<std::int64_t> counters;
  /// By device.
  std::vector<std::int64_t> launches;
  std::map<Route, Traffic> transfers;
  std::map<Work, Time> times;
};

}  // namespace cleave::runtime
