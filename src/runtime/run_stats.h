#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "runtime/devices/lane.h"

namespace cleave::runtime {

/// These statistics record what calls actually ran.
struct RunStats {
  /// An index into the devices in use, where 0 is the host.
  using DeviceId = std::int32_t;

  /// A value's name, and the devices that it went from and to.
  using Route = std::tuple<std::string, DeviceId, DeviceId>;
  struct Traffic {
    std::int64_t count = 0;
    std::int64_t bytes = 0;
  };

  /// A source node's id, a device, and what ran there for it.
  using Work = std::tuple<std::int32_t, DeviceId, std::string>;
  struct Time {
    std::int64_t runs = 0;
    double seconds = 0;
    double operations = 0;
  };

  /// One run of a kernel, or one copy.
  struct Event {
    struct Turn {
      /// The id of the loop's source node.
      std::int32_t loop = -1;
      std::int64_t iteration = 0;
    };

    /// The id of the source node that it was for, or -1.
    std::int32_t origin = -1;
    /// This describes the kernel's loops, or names the value that was copied.
    std::string what;
    DeviceId device = 0;
    Lane lane = Lane::Compute;
    /// The thread that ran or queued it.
    std::thread::id thread;
    std::chrono::steady_clock::time_point begin;
    std::chrono::steady_clock::time_point end;
    /// These are the iterations of the enclosing loops, the outermost first.
    std::vector<Turn> turns;
    /// Arithmetic operations, or bytes copied.
    std::int64_t amount = 0;
  };

  /// If this is set, a run fills `times`, and keeps up to `most_events` in `events`.
  bool timed = false;
  /// How often each of the graph's blocks was entered, by id.
  std::vector<std::int64_t> counters;
  /// This counts the launches on each device.
  std::vector<std::int64_t> launches;
  /// This counts how often the host blocked on each device while the calls ran.
  std::vector<std::int64_t> waits;
  std::map<Route, Traffic> transfers;
  std::map<Work, Time> times;
  std::size_t most_events = 0;
  std::vector<Event> events;
  std::int64_t dropped_events = 0;

  void add(const RunStats& other);
};

}  // namespace cleave::runtime
