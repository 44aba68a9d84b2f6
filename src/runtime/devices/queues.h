#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <span>

#include "runtime/devices/link.h"
#include "support/function_ref.h"

namespace cleave::runtime {

constexpr std::size_t kLaneCount = 3;

template <typename T>
struct ByLane : std::array<T, kLaneCount> {
  T& operator[](Lane lane) { return this->data()[static_cast<std::size_t>(lane)]; }
  const T& operator[](Lane lane) const { return this->data()[static_cast<std::size_t>(lane)]; }
};

/// The end of some work.
struct DeviceEvent {
  DeviceEvent(DeviceLink& owner, CleaveEvent* recorded, Lane on, std::uint64_t count)
      : link(owner), handle(recorded), lane(on), number(count) {}
  DeviceEvent(const DeviceEvent&) = delete;
  DeviceEvent& operator=(const DeviceEvent&) = delete;
  ~DeviceEvent() { link.call(&CleaveDeviceApi::release_event, handle); }

  DeviceLink& link;
  CleaveEvent* handle;
  Lane lane;
  /// The device's events are numbered from 1.
  std::uint64_t number;
};

/// A mark is the event at the end of some work. A null mark stands for no work.
using Mark = std::shared_ptr<const DeviceEvent>;

/// A plugin's buffer, and the latest work on it. The link's lock guards the marks.
struct DeviceBlock {
  CleaveBuffer* handle = nullptr;
  std::int64_t capacity = 0;
  bool is_for_uploads = false;
  Mark written;
  ByLane<Mark> used;
};

/// A device's three queues, and the events that order them.
class DeviceQueues {
 public:
  struct Work {
    Lane lane;
    std::span<DeviceBlock* const> reads;
    std::span<DeviceBlock* const> writes;
    DeviceTiming* timing = nullptr;
  };

  explicit DeviceQueues(DeviceLink& link);

  /// Calls `enqueue` to queue the work, after ordering it behind any earlier work that it conflicts with.
  Mark submit(const Work& work, FunctionRef<CleaveStatus(CleaveQueue*)> enqueue);

  /// Returns whether an earlier wait has shown that the work is over. It does not ask the device.
  bool has_ended(const Mark& mark) const;
  void wait(const Mark& mark);
  /// How many of those waits had to ask the device.
  std::int64_t waits() const { return waits_; }
  /// Waits for every lane, even if one has failed.
  void finish();
  /// Waits as `finish` does, but does not throw. A device that has failed runs nothing more, so its work is
  /// over either way.
  void drain() noexcept;

  DeviceTiming::Interval interval(const Mark& begin, const Mark& end);

 private:
  struct Queue {
    std::shared_ptr<CleaveQueue> handle;
    Mark last;
    /// `ended` numbers the latest event of this queue that the host has waited for. `awaited` numbers the
    /// latest event of each lane that this queue has been ordered after.
    std::uint64_t ended = 0;
    ByLane<std::uint64_t> awaited{};
  };

  void keep_pace();
  Mark record(Lane lane, bool is_timed = false);
  void order_after(Lane lane, const Mark& mark);

  DeviceLink& link_;
  ByLane<Queue> queues_;
  std::uint64_t event_count_ = 0;
  std::atomic<std::int64_t> waits_ = 0;
  /// This is set if work may have been queued with no event after it. The marks then do not cover all the
  /// work.
  bool has_unmarked_work_ = false;
  /// Compute work is counted in batches. These are the last work before the current batch, and that batch's
  /// size.
  Mark batch_start_;
  int batch_size_ = 0;
  /// These two are the same moment, on the device's clock and on the host's.
  Mark anchor_;
  std::chrono::steady_clock::time_point anchor_time_;
};

}  // namespace cleave::runtime
