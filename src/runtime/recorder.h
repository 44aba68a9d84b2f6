#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/memory/memory.h"
#include "runtime/program.h"
#include "runtime/run_stats.h"

namespace cleave::runtime {

/// A context says where in the model a run currently is.
struct Context {
  struct Nest {
    RunStats::Event::Turn turn;
    const Nest* outer = nullptr;
  };

  /// The source node of the step at hand, or -1.
  std::int32_t origin = -1;
  /// The innermost loop.
  const Nest* nest = nullptr;
  /// This is set while the run is one of several tasks, so that waiting should free the thread for the
  /// others.
  bool is_in_task = false;
};

/// An int64 on a device that has yet to be added to a counter.
struct LateCount {
  int counter = 0;
  Ref times;
};

/// Fills one call's statistics, from any thread.
class Recorder {
 public:
  Recorder(RunStats& run_stats, const Program& program, const Devices& devices);

  bool is_timed() const { return run_stats_.timed; }
  std::int64_t* counters() { return run_stats_.counters.data(); }
  /// Adds `times` to a counter, unless it is negative.
  void count(int counter, std::int64_t times);
  /// Keeps a count for `take_late_counts`, and returns how many are kept.
  std::size_t count_late(LateCount count);
  std::vector<LateCount> take_late_counts();
  void count_launch(DeviceId device);
  void count_transfer(const RunStats::Route& route, std::int64_t bytes);

  /// An event that begins now.
  static RunStats::Event begin(const Context& context, DeviceId device, std::string what,
                               std::int64_t amount);
  /// Ends the event now.
  void end(RunStats::Event event);
  /// Ends the event with the times of its work on a device, once those are known. If the device gives none,
  /// the event takes no time.
  void end(RunStats::Event event, const DeviceTiming& timing);
  /// Counts the waits since the call began, and then waits for the devices' times.
  void finish();

 private:
  void add(RunStats::Event event);
  void read_timings();

  RunStats& run_stats_;
  const Devices& devices_;
  std::vector<std::int64_t> earlier_waits_;
  std::mutex mutex_;
  std::vector<std::pair<RunStats::Event, DeviceTiming>> unread_;
  std::vector<LateCount> late_counts_;
};

}  // namespace cleave::runtime
