#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "autoplace/costs.h"
#include "plan/residency.h"

namespace cleave::autoplace {

/// A set of DeviceIds, a bit for each.
using DeviceSet = std::uint64_t;
constexpr DeviceId kMostDevices = 64;
constexpr DeviceSet only(DeviceId device) { return DeviceSet{1} << device; }

/// What the mean call is expected to take.
struct Prediction {
  /// The time from its start to its end.
  double time = 0;
  /// These two times are summed over all devices, so what overlaps counts in full.
  double kernels = 0;
  double copies = 0;
  /// The bytes by which devices pass their limits.
  double excess = 0;
};

/// Plays a call through as the runtime would run it: each device does one thing at a time, a step starts when
/// its operands have arrived, and values are copied as plan::Residency says.
class Predictor {
 public:
  /// The costs must outlive it. Their times may change between calls.
  explicit Predictor(const Costs& costs);

  Prediction predict(const Assignment& assignment);
  /// By device: its weights, and the most that the values alive at once take there.
  std::vector<double> peak_bytes(const Assignment& assignment);
  /// Lists the copies whose time `predict` counts.
  std::set<plan::Residency::Copy> copies(const Assignment& assignment);

 private:
  /// A device's time. Steps come in the program's order, but the runtime does not keep one that is ready
  /// waiting for one that is not, so the longest idle stretch is open to later steps.
  struct Lane {
    double end = 0;
    double idle_from = 0;
    double idle_until = 0;

    /// Gives the time at which the work ends.
    double occupy(double ready, double duration);
  };

  /// Gives the time at which the value is on the device, if it needs no further copy.
  double& ready_at(std::int32_t value, DeviceId device) { return ready_[value * device_count_ + device]; }
  void take_shortcuts(const Assignment& assignment);
  void play(const Assignment& assignment);
  void play_steps(const Assignment& assignment, std::size_t count);
  void join(const Workload::Step& step, double start);
  double fetch(std::int32_t value, DeviceId device, double runs, double start);
  double occupy(DeviceId device, double ready, double duration);
  std::vector<double> peaks_as_played(const Assignment& assignment);

  const Costs& costs_;
  DeviceId device_count_;
  /// By step: the values that are not needed after it. Weights are in none.
  std::vector<std::vector<std::int32_t>> last_uses_;
  std::vector<bool> is_weight_;
  /// By value, without those that are guesses.
  std::vector<double> sure_bytes_;
  /// How many steps must be played to learn where loops leave their state.
  std::size_t rehearsed_steps_ = 0;
  bool may_overflow_ = false;

  /// How a step runs under the assignment at hand.
  struct Way {
    /// How often it reads its operands.
    double reads = 0;
    bool is_in_one_kernel = false;
    /// The launches of a shortcut are counted after its first kernel.
    double further_launches = 0;
  };
  std::vector<Way> ways_;
  plan::Residency residency_;
  std::vector<double> ready_;
  /// By value: where it takes memory.
  std::vector<DeviceSet> held_;
  std::vector<Lane> lanes_;
  Prediction prediction_;
  std::vector<plan::Residency::Copy> copies_;
};

}  // namespace cleave::autoplace
