#include "runtime/recorder.h"

#include <algorithm>
#include <utility>

namespace cleave::runtime {

using Clock = std::chrono::steady_clock;

Recorder::Recorder(RunStats& run_stats, const Program& program, const Devices& devices)
    : run_stats_(run_stats), devices_(devices) {
  run_stats.counters.resize(std::max<std::size_t>(run_stats.counters.size(), program.counter_count));
  run_stats.launches.resize(devices.size());
  run_stats.waits.resize(devices.size());
  for (const std::shared_ptr<Device>& device : devices)
    earlier_waits_.push_back(device ? device->waits() : 0);
}

void Recorder::count(int counter, std::int64_t times) {
  const std::lock_guard guard(mutex_);
  if (times > 0) run_stats_.counters[counter] += times;
}

std::size_t Recorder::count_late(LateCount count) {
  const std::lock_guard guard(mutex_);
  late_counts_.push_back(std::move(count));
  return late_counts_.size();
}

std::vector<LateCount> Recorder::take_late_counts() {
  const std::lock_guard guard(mutex_);
  return std::exchange(late_counts_, {});
}

void Recorder::count_launch(DeviceId device) {
  const std::lock_guard guard(mutex_);
  ++run_stats_.launches[device];
}

void Recorder::count_transfer(const RunStats::Route& route, std::int64_t bytes) {
  const std::lock_guard guard(mutex_);
  RunStats::Traffic& traffic = run_stats_.transfers[route];
  ++traffic.count;
  traffic.bytes += bytes;
}

RunStats::Event Recorder::begin(const Context& context, DeviceId device, std::string what,
                                std::int64_t amount) {
  RunStats::Event event{.origin = context.origin,
                        .what = std::move(what),
                        .device = device,
                        .thread = std::this_thread::get_id(),
                        .amount = amount};
  for (const Context::Nest* nest = context.nest; nest != nullptr; nest = nest->outer)
    event.turns.push_back(nest->turn);
  std::ranges::reverse(event.turns);
  event.begin = event.end = Clock::now();
  return event;
}

void Recorder::end(RunStats::Event event) {
  event.end = Clock::now();
  const std::lock_guard guard(mutex_);
  add(std::move(event));
}

void Recorder::end(RunStats::Event event, const DeviceTiming& timing) {
  // Timings are read in batches of this size. Reading drains the device's queues, but each unread timing
  // holds two of the driver's events.
  constexpr std::size_t kMostUnread = 4096;
  const std::lock_guard guard(mutex_);
  unread_.emplace_back(std::move(event), timing);
  if (unread_.size() == kMostUnread) read_timings();
}

void Recorder::finish() {
  const std::lock_guard guard(mutex_);
  for (std::size_t id = 0; id < devices_.size(); ++id) {
    if (devices_[id]) run_stats_.waits[id] += devices_[id]->waits() - earlier_waits_[id];
  }
  read_timings();
}

void Recorder::read_timings() {
  for (auto& [event, timing] : std::exchange(unread_, {})) {
    if (const auto interval = timing.read()) {
      event.lane = interval->lane;
      event.begin = interval->begin;
      event.end = interval->end;
    }
    add(std::move(event));
  }
}

void Recorder::add(RunStats::Event event) {
  if (event.lane == Lane::Compute) {
    RunStats::Time& time = run_stats_.times[{event.origin, event.device, event.what}];
    ++time.runs;
    time.seconds += std::chrono::duration<double>(event.end - event.begin).count();
    time.operations += static_cast<double>(event.amount);
  }
  if (run_stats_.events.size() < run_stats_.most_events) {
    run_stats_.events.push_back(std::move(event));
  } else {
    ++run_stats_.dropped_events;
  }
}

}  // namespace cleave::runtime
