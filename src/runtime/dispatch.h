#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "runtime/program.h"

namespace cleave::runtime {

/// Devices hold launches back, to start them in runs. This tells them, for one call, where a run should end.
/// Tasks may use it at once.
class Dispatch {
 public:
  Dispatch(const Program& program, const Devices& devices);

  bool has_devices() const { return devices_.size() > 1; }
  void begin_call();
  /// Starts all that the call has launched, and fails it if any of that was refused. Call this before the
  /// host reads a device's results, or turns to other work.
  void flush() const {
    if (has_devices()) flush_devices();
  }
  /// Call this when the work that makes a slot's value on `device` has been queued. If the value is read
  /// elsewhere, the run ends here, so that the reader does not wait for later launches.
  void note_made(Slot slot, DeviceId device) const;

  /// These count all that the frame's calls have launched on devices, and the library's products among that.
  std::atomic<std::int64_t> launches = 0;
  std::atomic<std::int64_t> library_products = 0;

 private:
  static constexpr DeviceId kUnread = -1;
  static constexpr DeviceId kSeveral = -2;

  void flush_devices() const;

  const Devices& devices_;
  /// This holds the device that reads each slot, or one of the two constants.
  std::vector<DeviceId> readers_;
  /// This holds each device's `lost_runs` from when the call began.
  std::vector<std::int64_t> lost_runs_;
};

}  // namespace cleave::runtime
