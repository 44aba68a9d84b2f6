#pragma once

#include <optional>
#include <set>
#include <vector>

#include "runtime/program.h"

namespace cleave::runtime {

/// By slot, the devices on which its value may have been made. Constants and parameters are the host's.
using Homes = std::vector<std::set<DeviceId>>;

Homes find_homes(const Program& program);

/// The device other than the host that is among `homes`, if there is exactly one.
std::optional<DeviceId> only_device(const std::set<DeviceId>& homes);

}  // namespace cleave::runtime
