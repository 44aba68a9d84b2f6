#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace cleave::plan {

/// What a plan is made for.
struct Machine {
  struct Device {
    /// The name is the full one, such as "opencl:0".
    std::string name;
    /// A device that runs on the CPU, as PoCL does, does not count as a GPU.
    bool is_gpu = false;
    /// This is 0 if the size is not known.
    std::int64_t memory_bytes = 0;
    /// A delegate is another inference engine, whose costs are not known.
    bool is_delegate = false;
    /// Devices with the same UUID are one card. It is empty if it is not known.
    std::string uuid;
    /// This is shown if `gpu` or `auto` takes the device, since a better driver for its card has failed.
    std::string warning;
  };

  /// The devices that are present. The cpu always is, and need not be listed. It opens drivers, which is
  /// slow, so a run on the cpu alone never calls it.
  std::function<std::vector<Device>()> list_devices;
  /// Says whether a device other than the cpu can run the node. If it is unset, every device can.
  std::function<bool(const graph::Node& node, std::string_view device)> has_kernel;
  /// Messages call the machine by this name.
  std::string name = "this machine";
};

}  // namespace cleave::plan
