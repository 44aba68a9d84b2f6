#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string>

#include "runtime/devices/launch_run.h"
#include "runtime/devices/link.h"
#include "support/function_ref.h"

namespace cleave::runtime {

constexpr std::size_t kLaneCount = 3;

template <typename T>
struct ByLane : std::array<T, kLaneCount> {
  T& operator[](Lane lane) { return this->data()[static_cast<std::size_t>(lane)]; }
  const T& operator[](Lane lane) const { return this->data()[static_cast<std::size_t>(lane)]; }
};

/// Each lane numbers its work from 1. This holds the number of the latest work of each, or 0 for none.
using LaneProgress = ByLane<std::uint64_t>;

/// A mark names a piece of work. The number 0 stands for no work.
struct Mark {
  Lane lane = Lane::Compute;
  std::uint64_t number = 0;
};

struct DeviceEvent {
  DeviceEvent(DeviceLink& owner, CleaveEvent* recorded, Lane on, std::uint64_t count, LaneProgress after)
      : link(owner), handle(recorded), lane(on), number(count), covered(after) {}
  DeviceEvent(const DeviceEvent&) = delete;
  DeviceEvent& operator=(const DeviceEvent&) = delete;
  ~DeviceEvent() { link.call(&CleaveDeviceApi::release_event, handle); }

  DeviceLink& link;
  CleaveEvent* handle;
  Lane lane;
  /// The device's events are numbered from 1.
  std::uint64_t number;
  /// This work has ended when the event happens. It includes all that the event's lane had waited for.
  LaneProgress covered;
};

/// A plugin's buffer, and the latest work on it. The link's lock guards that record.
struct DeviceBlock {
  CleaveBuffer* handle = nullptr;
  std::int64_t capacity = 0;
  bool is_for_uploads = false;
  /// A device's blocks are numbered in the order in which they were allocated.
  std::uint64_t number = 0;
  Mark written;
  LaneProgress used{};
};

/// A session's three queues on a device. An event is recorded only when the host or another queue has to wait
/// for some work, and it then covers all that its queue has been given.
class DeviceQueues {
 public:
  struct Work {
    Lane lane;
    std::span<DeviceBlock* const> reads;
    std::span<DeviceBlock* const> writes;
    DeviceTiming* timing = nullptr;
  };
  using Event = std::shared_ptr<const DeviceEvent>;

  explicit DeviceQueues(DeviceLink& link);

  /// Calls `enqueue` to queue the work, after ordering it behind any earlier work that it conflicts with.
  Mark submit(const Work& work, FunctionRef<CleaveStatus(CleaveQueue*)> enqueue);
  /// Adds a launch to the run that is held back. That run is flushed by any other work.
  void launch(const Work& work, const CleaveLaunch& launch);
  void flush();
  /// See Device::lost_runs.
  std::int64_t lost_runs() const { return lost_runs_; }
  std::string last_refusal() const;

  /// Notes that something will wait for this work, so that an event comes between it and its lane's next run
  /// or copy. Neither function calls the plugin. The second takes the lane's latest work.
  void expect_wait(Mark mark);
  void expect_wait(Lane lane);

  /// Returns whether an earlier wait has shown that the work is over. It does not ask the device.
  bool has_ended(Mark mark) const;
  bool has_ended(const LaneProgress& work) const;
  void wait(Mark mark);
  /// How many of those waits had to ask the device.
  std::int64_t waits() const { return waits_; }
  /// Waits for every lane, even if one has failed.
  void finish();
  /// Waits as `finish` does, but does not throw. A device that has failed runs nothing more, so its work is
  /// over either way.
  void drain() noexcept;

  DeviceTiming::Interval interval(const Event& begin, const Event& end);

 private:
  struct Queue {
    std::shared_ptr<CleaveQueue> handle;
    /// These number the latest work, and the latest that has an event behind it.
    std::uint64_t latest = 0;
    std::uint64_t recorded = 0;
    bool needs_event = false;
    /// This is the work of the other lanes that the queue has been ordered after.
    LaneProgress awaited{};
    /// These are the events that are not known to have happened, the oldest first.
    std::deque<Event> events;
  };

  /// Returns the number of the lane's latest work that the plugin has been given.
  std::uint64_t handed_over(Lane lane) const;
  void keep_pace();
  void order(const Work& work);
  void order_after(Lane lane, Mark mark);
  Mark enter(const Work& work);
  Event event_after(Mark mark);
  void record_if_needed(Lane lane);
  Event record(Lane lane, bool is_timed = false);
  void wait_for(const Event& event);

  DeviceLink& link_;
  ByLane<Queue> queues_;
  /// The held launches are the latest work of the compute lane.
  LaunchRun held_;
  bool held_needs_event_ = false;
  /// The host has seen this work end.
  LaneProgress ended_{};
  std::uint64_t event_count_ = 0;
  std::atomic<std::int64_t> waits_ = 0;
  std::atomic<std::int64_t> lost_runs_ = 0;
  std::string last_refusal_;
  /// These two are the same moment, on the device's clock and on the host's.
  Event anchor_;
  std::chrono::steady_clock::time_point anchor_time_;
};

}  // namespace cleave::runtime
