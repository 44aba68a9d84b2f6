#pragma once

#include <cstdint>
#include <vector>

#include "runtime/devices/link.h"

namespace cleave::runtime {

/// These are launches that the plugin has not yet been given. Its memory serves one run after another.
class LaunchRun {
 public:
  std::size_t size() const { return launches_.size(); }
  /// Copies the launch and its arrays.
  void add(const CleaveLaunch& launch);
  /// Gives the launches to the plugin. The run is then empty, even if that fails.
  CleaveStatus hand_over(DeviceLink& link, CleaveQueue* queue);

 private:
  std::vector<CleaveLaunch> launches_;
  /// These two hold the arguments of all the launches, in order.
  std::vector<CleaveBuffer*> buffers_;
  std::vector<std::int64_t> scalars_;
  std::vector<const CleaveLaunch*> pointers_;
};

}  // namespace cleave::runtime
