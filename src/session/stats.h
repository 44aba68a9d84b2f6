#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "plan/plan.h"
#include "session/engine.h"

namespace cleave::session {

/// What really ran, over all calls so far.
struct Stats {
  struct Region {
    std::string name;
    std::string device;
    std::int64_t runs = 0;
  };
  struct DeviceCount {
    std::string device;
    std::int64_t count = 0;
  };
  struct Transfer {
    std::string value;
    std::string from;
    std::string to;
    std::int64_t count = 0;
    /// In all.
    std::int64_t bytes = 0;
  };

  std::vector<Region> regions;
  std::vector<DeviceCount> launches;
  /// How often the host blocked on each device other than itself.
  std::vector<DeviceCount> waits;
  std::vector<Transfer> transfers;
  std::int64_t compilations = 0;
};

/// `init` is what the plan's `init` region ran, and `calls` what all calls did.
Stats stats_of(const plan::Plan& plan, const Counts& init, Counts calls);

std::string to_json(const Stats& stats);

}  // namespace cleave::session
