#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/devices/method.h"

namespace cleave::runtime {

/// The buffer in which one call's kernels on one device report a fault.
class StatusBuffer {
 public:
  const DeviceBuffer& on(Device& device);
  /// Call this after queueing a kernel that can fault.
  void expect() { ++expected_; }
  /// Whether such a kernel has been queued since the last read.
  bool is_unread() const { return passed_ < expected_; }

 private:
  friend class Fetch;

  std::mutex mutex_;
  DeviceBuffer buffer_;
  /// How many kernels that can fault were queued, and how many are known not to have.
  std::atomic<std::int64_t> expected_ = 0;
  std::atomic<std::int64_t> passed_ = 0;
};

/// Reads from one device that have been queued. The device's status travels with them, because what a
/// faulting kernel wrote must never steer the run.
class Fetch {
 public:
  Fetch(Device& device, StatusBuffer& status, std::vector<DeviceRead> reads);
  Fetch(const Fetch&) = delete;
  Fetch& operator=(const Fetch&) = delete;
  ~Fetch() = default;

  /// Waits for the bytes. In a task it frees the thread meanwhile, and may return on another.
  const DeviceStatus& finish(bool is_in_task);

 private:
  StatusBuffer& source_;
  std::int64_t expected_;
  DeviceStatus status_;
  std::optional<DeviceDownload> download_;
};

}  // namespace cleave::runtime
