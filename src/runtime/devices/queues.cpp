#include "runtime/devices/queues.h"

#include <algorithm>
#include <exception>
#include <utility>

namespace cleave::runtime {
namespace {

constexpr std::array<Lane, kLaneCount> kLanes = {Lane::Compute, Lane::Upload, Lane::Download};
/// The host is never more than two such batches ahead.
constexpr int kBatchSize = 256;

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
  if (has_unmarked_work_) finish();
  for (const DeviceBlock* block : work.reads) order_after(work.lane, block->written);
  for (const DeviceBlock* block : work.writes) {
    for (const Mark& use : block->used) order_after(work.lane, use);
  }
  const bool is_timed = work.timing != nullptr && link_.api().elapsed != nullptr;
  const Mark begin = is_timed && !work.timing->begin_ ? record(work.lane, true) : nullptr;

  has_unmarked_work_ = true;
  link_.check(enqueue(queues_[work.lane].handle.get()));
  Mark end = record(work.lane, is_timed);
  has_unmarked_work_ = false;

  if (begin) work.timing->begin_ = begin;
  if (is_timed) work.timing->end_ = end;
  for (DeviceBlock* block : work.reads) block->used[work.lane] = end;
  for (DeviceBlock* block : work.writes) block->written = block->used[work.lane] = end;
  return end;
}

bool DeviceQueues::has_ended(const Mark& mark) const {
  const auto guard = link_.lock();
  return !mark || mark->number <= queues_[mark->lane].ended;
}

void DeviceQueues::wait(const Mark& mark) {
  if (has_ended(mark)) return;
  ++waits_;
  // The wait is done without the lock, so that other threads can go on queueing work.
  link_.check(link_.call_unlocked(&CleaveDeviceApi::wait_event, mark->handle));
  const auto guard = link_.lock();
  std::uint64_t& ended = queues_[mark->lane].ended;
  ended = std::max(ended, mark->number);
}

void DeviceQueues::finish() {
  auto guard = link_.lock();
  const bool was_unmarked = has_unmarked_work_;
  ByLane<Mark> marks;
  for (const Lane lane : kLanes) marks[lane] = was_unmarked ? record(lane) : queues_[lane].last;
  // If some running work has no event, new work could not be ordered after it. The lock is then kept, so that
  // none is queued.
  if (!was_unmarked) guard.unlock();

  std::exception_ptr failure;
  for (const Mark& mark : marks) {
    try {
      wait(mark);
    } catch (const Error&) {
      if (!failure) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
  if (was_unmarked) has_unmarked_work_ = false;
}

void DeviceQueues::drain() noexcept {
  try {
    finish();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next wait reports it.
  }
}

DeviceTiming::Interval DeviceQueues::interval(const Mark& begin, const Mark& end) {
  const auto guard = link_.lock();
  if (!anchor_ || anchor_->number < end->number) {
    finish();
    Mark anchor = record(Lane::Compute, true);
    wait(anchor);
    anchor_time_ = std::chrono::steady_clock::now();
    anchor_ = std::move(anchor);
  }
  const auto since_begin = [&](const Mark& later) {
    std::int64_t nanoseconds = 0;
    link_.require(&CleaveDeviceApi::elapsed, begin->handle, later->handle, &nanoseconds);
    return std::chrono::nanoseconds(nanoseconds);
  };
  // CUDA gives times as floats, so a short time must not be computed as the difference of two long ones.
  const auto start = anchor_time_ - since_begin(anchor_);
  return {begin->lane, start, start + since_begin(end)};
}

/// Keeps the host from running far ahead. A loop with only a trip count reads nothing back, so OpenCL would
/// accept its launches without end, and a timeout could not stop it.
void DeviceQueues::keep_pace() {
  auto guard = link_.lock();
  if (++batch_size_ < kBatchSize) return;
  batch_size_ = 0;
  const Mark earlier = std::exchange(batch_start_, queues_[Lane::Compute].last);
  guard.unlock();
  wait(earlier);
}

Mark DeviceQueues::record(Lane lane, bool is_timed) {
  CleaveEvent* event = nullptr;
  link_.require(is_timed ? &CleaveDeviceApi::record_timed_event : &CleaveDeviceApi::record_event,
                queues_[lane].handle.get(), &event);
  return queues_[lane].last = std::make_shared<const DeviceEvent>(link_, event, lane, ++event_count_);
}

void DeviceQueues::order_after(Lane lane, const Mark& mark) {
  if (!mark || mark->lane == lane || has_ended(mark)) return;
  std::uint64_t& awaited = queues_[lane].awaited[mark->lane];
  if (awaited >= mark->number) return;
  link_.require(&CleaveDeviceApi::order_after, queues_[lane].handle.get(), mark->handle);
  awaited = mark->number;
}

}  // namespace cleave::runtime
