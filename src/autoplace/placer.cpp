#include "autoplace/placer.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "autoplace/calibrate.h"
#include "autoplace/describe_workload.h"
#include "autoplace/reasons.h"
#include "autoplace/search/automatic.h"
#include "autoplace/trials.h"
#include "support/error.h"

namespace cleave::autoplace {
namespace {

/// A device is tried if it would be chosen with kernels this many times as fast as estimated.
constexpr double kOptimism = 2;
/// Each compiles the model again.
constexpr int kMostTrials = 3;
/// A call in a trial may take this many times as long as on the cpu, and these microseconds for its uploads.
constexpr double kSlowestTrial = 20;
constexpr double kTrialGrace = 10e6;
constexpr int kMostRefits = 4;

/// Adds the machine's devices to the draft's, and gives the figures of all.
std::vector<plan::DeviceProfile> gather_devices(plan::Plan& draft, const Setting& setting) {
  const auto figures = [&](const std::string& name) {
    const plan::DeviceProfile* listed = setting.profile != nullptr ? setting.profile->find(name) : nullptr;
    if (listed != nullptr) return *listed;
    return calibrate(name == "cpu" ? nullptr : setting.plugins.open(name), setting.options.threads);
  };
  std::vector<plan::DeviceProfile> devices;
  devices.reserve(draft.devices.size());
  for (const std::string& name : draft.devices) devices.push_back(figures(name));
  const std::vector<plan::Machine::Device> present = setting.machine.list_devices();
  for (const plan::Machine::Device& device : present) {
    // A card that two drivers reach has its memory and its cores only once.
    const bool is_taken = std::ranges::any_of(present, [&](const plan::Machine::Device& other) {
      const bool is_same = other.name == device.name || (!device.uuid.empty() && other.uuid == device.uuid);
      return is_same && std::ranges::count(draft.devices, other.name) != 0;
    });
    if (device.is_delegate || is_taken || std::ssize(devices) == kMostDevices) continue;
    try {
      devices.push_back(figures(device.name));
      draft.devices.push_back(device.name);
      if (!device.warning.empty()) draft.warnings.push_back(device.warning);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::RunFailed) throw;
      draft.warnings.push_back(
          fmt::format("auto leaves out {}, which failed: {}", device.name, error.what()));
    }
  }
  return devices;
}

/// Gives each node the measured node that stands for it: itself, or the branch or loop that ran as one
/// function.
void find_timed_ancestors(const graph::Block& block, const std::map<std::int32_t, double>& times,
                          std::int32_t outer, std::vector<std::int32_t>& timed_ancestors) {
  for (const graph::Node& node : block.nodes) {
    timed_ancestors[node.id] = times.contains(node.id) ? node.id : outer;
    for (const graph::Block& inner : node.blocks)
      find_timed_ancestors(inner, times, timed_ancestors[node.id], timed_ancestors);
  }
}

/// Shares each node's measured time among its kernels, in proportion to their estimates.
void adopt_host_times(Costs& costs, const graph::Graph& graph, const std::map<std::int32_t, double>& times) {
  std::vector<std::int32_t> timed_ancestors(graph.node_count);
  find_timed_ancestors(graph.body, times, -1, timed_ancestors);
  const auto timed_ancestor = [&](std::size_t step) {
    const std::int32_t node = costs.workload.steps[step].node;
    return node < 0 ? node : timed_ancestors[node];
  };
  std::vector<double>& host = costs.times[kCpu];
  std::map<std::int32_t, double> estimates;
  for (std::size_t step = 0; step < host.size(); ++step) estimates[timed_ancestor(step)] += host[step];
  for (std::size_t step = 0; step < host.size(); ++step) {
    const std::int32_t node = timed_ancestor(step);
    if (node >= 0 && host[step] > 0) host[step] *= times.at(node) / estimates[node];
  }
}

std::vector<std::string> untaken_blocks(const partition::Scope& scope,
                                        const std::vector<std::int64_t>& entries) {
  std::vector<std::string> names;
  for (const partition::Step& step : scope.steps) {
    const auto* control = std::get_if<partition::Control>(&step);
    for (std::size_t i = 0; control != nullptr && i < control->scopes.size(); ++i) {
      const partition::Scope& inner = control->scopes[i];
      if (entries[inner.block->id] == 0) {
        names.push_back(inner.name);
      } else {
        std::ranges::move(untaken_blocks(inner, entries), std::back_inserter(names));
      }
    }
  }
  return names;
}

class Placer {
 public:
  Placer(plan::Draft draft, const Sample& sample, const Setting& setting)
      : draft_(std::move(draft)), graph_(*draft_.plan.graph), sample_(sample), setting_(setting) {
    std::vector<plan::DeviceProfile> devices = gather_devices(draft_.plan, setting);
    groups_ = find_groups(draft_, setting.machine);
    kernels_ = kernels_by_group(graph_, sample.types, groups_, setting.ops);
    estimate(std::move(devices));
  }

  plan::Plan place(Forecast* forecast) && {
    const bool is_open = has_rival();
    if (may_run() && (is_open || forecast != nullptr)) {
      setting_.profile != nullptr ? count() : measure(is_open || is_forced_off_the_host());
    }
    const Assignment best = pick();
    plan::Plan plan = plan_for(best);
    add_figures(plan, costs_, groups_, best);
    if (forecast != nullptr) *forecast = forecast_for(best);
    return plan;
  }

 private:
  DeviceId device_count() const { return static_cast<DeviceId>(costs_.devices.size()); }

  void estimate(std::vector<plan::DeviceProfile> devices) {
    costs_ = estimate_costs(describe_workload(kernels_, graph_, entries_), std::move(devices));
    for (DeviceId id = 0; id < device_count(); ++id) costs_.limits[id] = limit_of(costs_.devices[id].name);
  }

  double limit_of(const std::string& device) const { return static_cast<double>(setting_.limits.of(device)); }

  bool may_run() const { return !sample_.calls.empty() && !acts_outside(graph_, setting_.ops); }

  /// If no device might run any kernel faster than the cpu, it does not matter how often each runs.
  bool has_rival() const {
    for (DeviceId device = 1; device < device_count(); ++device) {
      for (std::size_t step = 0; step < costs_.workload.steps.size(); ++step) {
        if (costs_.times[device][step] < kOptimism * costs_.times[kCpu][step]) return true;
      }
    }
    return false;
  }

  /// By a pin, or by its memory.
  bool is_forced_off_the_host() const {
    const Assignment on_host = everything_on(kCpu, &PlacementGroup::allowed);
    return std::ranges::max(on_host) != kCpu || judge(on_host).first > 0;
  }

  Assignment everything_on(DeviceId device, DeviceSet PlacementGroup::* devices) const {
    return autoplace::everything_on(device, costs_.workload, groups_, devices);
  }

  plan::Plan plan_for(const Assignment& assignment) const {
    return plan::finish(settle(draft_, groups_, costs_.workload, assignment));
  }

  session::Engine host_engine(bool counts, bool times) const {
    return autoplace::host_engine(draft_.plan,
                                  {.threads = setting_.options.threads,
                                   .count = counts,
                                   .time = times,
                                   .timeout = setting_.options.timeout},
                                  setting_.plugins);
  }

  void adopt_counts(const session::Engine& engine) {
    entries_ = engine.counts().run_stats.counters;
    estimate(costs_.devices);
  }

  /// For a machine that is not here, the calls can show only how often each block runs.
  void count() {
    if (graph_.block_count == 1) return;
    session::Engine engine = host_engine(true, false);
    for (const std::vector<Tensor>& inputs : sample_.calls) engine.run(inputs);
    adopt_counts(engine);
  }

  void count_and_time_nodes() {
    session::Engine engine = host_engine(true, true);
    const std::map<std::int32_t, double> times = time_nodes(engine, sample_.calls);
    adopt_counts(engine);
    adopt_host_times(costs_, graph_, times);
  }

  void measure(bool tries_devices) {
    count_and_time_nodes();
    session::Engine engine = host_engine(false, false);
    const Assignment on_host = everything_on(kCpu, &PlacementGroup::capable);
    const double time = time_of_call(engine, sample_.calls);
    record(on_host, {kCpu}, time);
    if (tries_devices) try_devices(time);
    // No device may win only because the machine was busy for a moment.
    if (!tried_.empty()) record(on_host, {kCpu}, std::min(time, time_of_call(engine, sample_.calls)));
  }

  void record(const Assignment& assignment, const std::vector<DeviceId>& devices, double time) {
    measured_[assignment] = time;
    fit_times(costs_, devices, assignment, time);
  }

  /// Times what the costs suggest, and corrects them by the result, until they suggest nothing new.
  void try_devices(double host_time) {
    std::vector<bool> is_tried(device_count());
    const auto scale_untried = [&](double factor) {
      for (DeviceId device = 1; device < device_count(); ++device) {
        if (!is_tried[device]) scale_times(costs_, device, factor);
      }
    };
    for (int trial = 0; trial < kMostTrials; ++trial) {
      scale_untried(1 / kOptimism);
      const auto [assignment, fits] = choose_to_fit();
      scale_untried(kOptimism);
      if (!fits || measured_.contains(assignment)) return;
      std::vector<DeviceId> used;
      for (DeviceId device = 1; device < device_count(); ++device) {
        if (std::ranges::count(assignment, device) == 0) continue;
        used.push_back(device);
        is_tried[device] = true;
      }
      record(assignment, used, time_trial(assignment, host_time));
      tried_.push_back(assignment);
    }
  }

  /// One that fails, or takes far longer than the cpu, counts as taking the time that it was allowed.
  double time_trial(const Assignment& assignment, double host_time) {
    const std::chrono::duration<double, std::micro> allowed(kTrialGrace + kSlowestTrial * host_time);
    const session::EngineOptions options{.threads = setting_.options.threads, .timeout = allowed};
    try {
      session::Engine engine = trial_engine(plan_for(assignment), options, setting_.plugins);
      return time_of_call(engine, sample_.calls);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::RunFailed) throw;
      draft_.plan.warnings.push_back(fmt::format("auto tried a placement that failed: {}", error.what()));
      return allowed.count();
    }
  }

  /// A cut stores values that were fused away, so the plan's own kernels may need more than the search saw.
  /// The search's limits then shrink by the difference.
  std::pair<Assignment, bool> choose_to_fit() {
    for (int refit = 0;; ++refit) {
      Assignment assignment = choose(costs_, groups_);
      if (!is_tight(assignment) || !shrink_limits(assignment)) return {std::move(assignment), true};
      if (refit == kMostRefits) return {std::move(assignment), false};
    }
  }

  bool is_tight(const Assignment& assignment) const {
    constexpr double kSafeShare = 0.25;
    const std::vector<double> peaks = Predictor(costs_).peak_bytes(assignment);
    return !std::ranges::equal(peaks, costs_.limits,
                               [](double peak, double limit) { return peak <= kSafeShare * limit; });
  }

  bool shrink_limits(const Assignment& assignment) {
    plan::Plan plan = plan_for(assignment);
    find_peaks(plan, sample_.types, setting_.ops);
    const std::vector<std::int64_t>& peaks = plan.peak_bytes;
    const std::vector<double> expected = Predictor(costs_).peak_bytes(assignment);
    bool shrank = false;
    for (std::size_t i = 0; i < peaks.size(); ++i) {
      const double excess = static_cast<double>(peaks[i]) - limit_of(plan.devices[i]);
      if (excess <= 0) continue;
      const auto id = std::ranges::find(draft_.plan.devices, plan.devices[i]) - draft_.plan.devices.begin();
      costs_.limits[id] = std::max(0.0, std::min(costs_.limits[id], expected[id]) - excess);
      shrank = true;
    }
    return shrank;
  }

  /// The bytes by which it does not fit, and its time: as measured, or else as predicted.
  std::pair<double, double> judge(const Assignment& assignment) const {
    const Prediction prediction = Predictor(costs_).predict(assignment);
    const auto found = measured_.find(assignment);
    return {prediction.excess, found != measured_.end() ? found->second : prediction.time};
  }

  Assignment pick() {
    if (measured_.empty()) return choose_to_fit().first;
    // Once placements have been timed, a further one does not win on an estimate alone.
    std::vector<Assignment> candidates =
        tried_.empty() ? std::vector<Assignment>{choose_to_fit().first} : tried_;
    for (DeviceId device = 0; device < device_count(); ++device)
      candidates.push_back(everything_on(device, &PlacementGroup::allowed));
    return std::ranges::min(candidates, {}, [&](const Assignment& candidate) { return judge(candidate); });
  }

  Forecast forecast_for(const Assignment& chosen) const {
    Forecast forecast{
        .chosen = judge(chosen).second,
        .is_measured = measured_.contains(chosen),
        .is_counted = may_run(),
        .profile = {setting_.profile != nullptr && setting_.profile->is_estimate, costs_.devices}};
    for (DeviceId device = 0; device < device_count(); ++device) {
      const Assignment alone = everything_on(device, &PlacementGroup::capable);
      const auto [excess, time] = judge(alone);
      forecast.alone.push_back({costs_.devices[device].name, excess > 0 ? std::nullopt : std::optional(time),
                                measured_.contains(alone)});
    }
    if (!entries_.empty()) forecast.untaken = untaken_blocks(draft_.plan.partition.main, entries_);
    return forecast;
  }

  plan::Draft draft_;
  const graph::Graph& graph_;
  const Sample& sample_;
  const Setting& setting_;
  PlacementGroups groups_;
  passes::Assembly kernels_;
  /// By block id. Empty if the calls were not counted.
  std::vector<std::int64_t> entries_;
  Costs costs_;
  std::map<Assignment, double> measured_;
  /// Those that were measured and obey the pins.
  std::vector<Assignment> tried_;
};

}  // namespace

plan::Plan choose_devices(plan::Draft draft, const Sample& sample, const Setting& setting,
                          Forecast* forecast) {
  return Placer(std::move(draft), sample, setting).place(forecast);
}

}  // namespace cleave::autoplace
