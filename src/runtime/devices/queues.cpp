#include "runtime/devices/queues.h"

#include <algorithm>
#include <exception>
#include <utility>

namespace cleave::runtime {
namespace {

/// Each lane usually waits for the next in this list, so a wait for one often shows that the rest have ended.
constexpr std::array<Lane, kLaneCount> kLanes = {Lane::Download, Lane::Compute, Lane::Upload};
/// The device may be idle while the host gathers a run, so a run is kept to some tens of microseconds of
/// that.
constexpr std::size_t kLongestRun = 64;
/// The host is never more launches ahead than this. There is an event within each half of them, so that the
/// device has work left when the host has waited.
constexpr std::uint64_t kFurthestAhead = 512;
constexpr std::uint64_t kWorkPerEvent = kFurthestAhead / 2 - kLongestRun;

void advance(LaneProgress& progress, const LaneProgress& other) {
  for (const Lane lane : kLanes) progress[lane] = std::max(progress[lane], other[lane]);
}

}  // namespace

DeviceQueues::DeviceQueues(DeviceLink& link) : link_(link) {
  for (Queue& queue : queues_) {
    CleaveQueue* handle = nullptr;
    link.require(&CleaveDeviceApi::create_queue, &handle);
    queue.handle = {handle,
                    [&link](CleaveQueue* owned) { link.call(&CleaveDeviceApi::release_queue, owned); }};
  }
}

Mark DeviceQueues::submit(const Work& work, FunctionRef<CleaveStatus(CleaveQueue*)> enqueue) {
  if (work.lane == Lane::Compute) keep_pace();
  const auto guard = link_.lock();
  // A copy on another lane is ordered first, so that its event can come before the launches that are held.
  if (work.lane == Lane::Compute) flush();
  order(work);
  flush();
  const bool is_timed = work.timing != nullptr && link_.api().elapsed != nullptr;
  const Event begin = is_timed && !work.timing->begin_ ? record(work.lane, true) : nullptr;
  // Work that fails may have been queued in part, so it has its number either way.
  const Mark mark = enter(work);
  link_.check(enqueue(queues_[work.lane].handle.get()));
  if (is_timed) work.timing->end_ = record(work.lane, true);
  if (begin) work.timing->begin_ = begin;
  return mark;
}

void DeviceQueues::launch(const Work& work, const CleaveLaunch& launch) {
  if (work.timing != nullptr) {
    submit(work, [&](CleaveQueue* queue) { return link_.call(&CleaveDeviceApi::launch, queue, &launch); });
    return;
  }
  keep_pace();
  const auto guard = link_.lock();
  order(work);
  held_.add(launch);
  enter(work);
  if (held_.size() >= kLongestRun) flush();
}

void DeviceQueues::flush() {
  const auto guard = link_.lock();
  if (held_.size() == 0) return;
  record_if_needed(Lane::Compute);
  Queue& queue = queues_[Lane::Compute];
  const CleaveStatus status = held_.hand_over(link_, queue.handle.get());
  queue.needs_event = std::exchange(held_needs_event_, false);
  try {
    link_.check(status);
  } catch (const Error& error) {
    last_refusal_ = error.what();
    ++lost_runs_;
    throw;
  }
}

std::string DeviceQueues::last_refusal() const {
  const auto guard = link_.lock();
  return last_refusal_;
}

void DeviceQueues::expect_wait(Mark mark) {
  const auto guard = link_.lock();
  Queue& queue = queues_[mark.lane];
  if (mark.number <= queue.recorded) return;
  (mark.number > handed_over(mark.lane) ? held_needs_event_ : queue.needs_event) = true;
}

void DeviceQueues::expect_wait(Lane lane) {
  const auto guard = link_.lock();
  expect_wait({lane, queues_[lane].latest});
}

bool DeviceQueues::has_ended(Mark mark) const {
  const auto guard = link_.lock();
  return mark.number <= ended_[mark.lane];
}

bool DeviceQueues::has_ended(const LaneProgress& work) const {
  return std::ranges::all_of(kLanes, [&](Lane lane) { return has_ended({lane, work[lane]}); });
}

void DeviceQueues::wait(Mark mark) {
  auto guard = link_.lock();
  if (has_ended(mark)) return;
  const Event event = event_after(mark);
  // The wait is done without the lock, so that other threads can go on queueing work.
  guard.unlock();
  wait_for(event);
}

void DeviceQueues::finish() {
  std::exception_ptr failure;
  const auto attempt = [&](const auto& action) {
    try {
      action();
    } catch (const Error&) {
      if (!failure) failure = std::current_exception();
    }
  };
  LaneProgress latest{};
  {
    const auto guard = link_.lock();
    attempt([&] { flush(); });
    for (const Lane lane : kLanes) latest[lane] = queues_[lane].latest;
  }
  for (const Lane lane : kLanes) attempt([&] { wait({lane, latest[lane]}); });
  if (failure) std::rethrow_exception(failure);
}

void DeviceQueues::drain() noexcept {
  // The first try may fail only because an event was refused, while the work goes on.
  for (int tries = 0; tries < 2; ++tries) {
    try {
      return finish();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next wait or `lost_runs` reports it.
    }
  }
}

DeviceTiming::Interval DeviceQueues::interval(const Event& begin, const Event& end) {
  const auto guard = link_.lock();
  if (!anchor_ || anchor_->number < end->number) {
    finish();
    Event anchor = record(Lane::Compute, true);
    wait_for(anchor);
    anchor_time_ = std::chrono::steady_clock::now();
    anchor_ = std::move(anchor);
  }
  const auto since_begin = [&](const Event& later) {
    std::int64_t nanoseconds = 0;
    link_.require(&CleaveDeviceApi::elapsed, begin->handle, later->handle, &nanoseconds);
    return std::chrono::nanoseconds(nanoseconds);
  };
  // CUDA gives times as floats, so a short time must not be computed as the difference of two long ones.
  const auto start = anchor_time_ - since_begin(anchor_);
  return {begin->lane, start, start + since_begin(end)};
}

std::uint64_t DeviceQueues::handed_over(Lane lane) const {
  return queues_[lane].latest - (lane == Lane::Compute ? held_.size() : 0);
}

/// Keeps the host from running far ahead. A loop with only a trip count reads nothing back, so OpenCL would
/// accept its launches without end, and a timeout could not stop it.
void DeviceQueues::keep_pace() {
  auto guard = link_.lock();
  const Queue& queue = queues_[Lane::Compute];
  if (handed_over(Lane::Compute) - queue.recorded >= kWorkPerEvent) record(Lane::Compute);
  if (queue.latest - ended_[Lane::Compute] < kFurthestAhead) return;
  const Mark oldest{Lane::Compute, queue.latest - kFurthestAhead + 1};
  guard.unlock();
  wait(oldest);
}

void DeviceQueues::order(const Work& work) {
  record_if_needed(work.lane);
  for (const DeviceBlock* block : work.reads) order_after(work.lane, block->written);
  for (const DeviceBlock* block : work.writes) {
    for (const Lane lane : kLanes) order_after(work.lane, {lane, block->used[lane]});
  }
}

void DeviceQueues::order_after(Lane lane, Mark mark) {
  Queue& queue = queues_[lane];
  if (mark.lane == lane || mark.number <= std::max(ended_[mark.lane], queue.awaited[mark.lane])) return;
  const Event event = event_after(mark);
  link_.require(&CleaveDeviceApi::order_after, queue.handle.get(), event->handle);
  advance(queue.awaited, event->covered);
}

Mark DeviceQueues::enter(const Work& work) {
  const Mark mark{work.lane, ++queues_[work.lane].latest};
  for (DeviceBlock* block : work.reads) block->used[work.lane] = mark.number;
  for (DeviceBlock* block : work.writes) {
    block->used[work.lane] = mark.number;
    block->written = mark;
  }
  return mark;
}

/// The work must not be known to have ended.
DeviceQueues::Event DeviceQueues::event_after(Mark mark) {
  const std::deque<Event>& events = queues_[mark.lane].events;
  const auto found = std::ranges::lower_bound(events, mark.number, {},
                                              [&](const Event& event) { return event->covered[mark.lane]; });
  if (found != events.end()) return *found;
  if (mark.number > handed_over(mark.lane)) flush();
  return record(mark.lane);
}

void DeviceQueues::record_if_needed(Lane lane) {
  if (queues_[lane].needs_event) record(lane);
}

DeviceQueues::Event DeviceQueues::record(Lane lane, bool is_timed) {
  Queue& queue = queues_[lane];
  CleaveEvent* handle = nullptr;
  link_.require(is_timed ? &CleaveDeviceApi::record_timed_event : &CleaveDeviceApi::record_event,
                queue.handle.get(), &handle);
  LaneProgress covered = queue.awaited;
  covered[lane] = queue.recorded = handed_over(lane);
  queue.needs_event = false;
  return queue.events.emplace_back(
      std::make_shared<const DeviceEvent>(link_, handle, lane, ++event_count_, covered));
}

void DeviceQueues::wait_for(const Event& event) {
  ++waits_;
  link_.check(link_.call_unlocked(&CleaveDeviceApi::wait_event, event->handle));
  const auto guard = link_.lock();
  advance(ended_, event->covered);
  for (const Lane lane : kLanes) {
    std::deque<Event>& events = queues_[lane].events;
    while (!events.empty() && events.front()->covered[lane] <= ended_[lane]) events.pop_front();
  }
}

}  // namespace cleave::runtime
