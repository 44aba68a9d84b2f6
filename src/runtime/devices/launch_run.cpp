#include "runtime/devices/launch_run.h"

namespace cleave::runtime {

void LaunchRun::add(const CleaveLaunch& launch) {
  buffers_.insert(buffers_.end(), launch.buffers, launch.buffers + launch.buffer_count);
  scalars_.insert(scalars_.end(), launch.scalars, launch.scalars + launch.scalar_count);
  launches_.push_back(launch);
}

CleaveStatus LaunchRun::hand_over(DeviceLink& link, CleaveQueue* queue) {
  CleaveBuffer* const* buffers = buffers_.data();
  const std::int64_t* scalars = scalars_.data();
  pointers_.clear();
  for (CleaveLaunch& launch : launches_) {
    launch.buffers = std::exchange(buffers, buffers + launch.buffer_count);
    launch.scalars = std::exchange(scalars, scalars + launch.scalar_count);
    pointers_.push_back(&launch);
  }
  CleaveStatus status = CLEAVE_OK;
  if (link.api().launch_run != nullptr) {
    status = link.call(&CleaveDeviceApi::launch_run, queue, pointers_.data(), pointers_.size());
  } else {
    for (std::size_t i = 0; i < size() && status == CLEAVE_OK; ++i)
      status = link.call(&CleaveDeviceApi::launch, queue, pointers_[i]);
  }
  launches_.clear();
  buffers_.clear();
  scalars_.clear();
  return status;
}

}  // namespace cleave::runtime
