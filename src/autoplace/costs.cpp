#include "autoplace/costs.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "autoplace/predictor.h"

namespace cleave::autoplace {
namespace {

/// A multiprocessor needs about this many threads to hide its latencies.
constexpr double kThreadsPerGpuCore = 512;
/// The runtime gives a kernel another core for about each this many operations.
constexpr double kOperationsPerCore = 200'000;
/// What a core's caches serve fast enough to leave the time to the arithmetic. Each has a share of its own
/// only where a loop brings it the same data again.
constexpr double kCachedBytes = 1 << 20;
/// A kernel inside a native function: a few scalar instructions.
constexpr double kInlineMicroseconds = 0.0005;
/// A kernel inside a GPU's: a barrier and a trip to memory, for one group of at most this many threads.
constexpr double kBarrierMicroseconds = 0.2;
constexpr double kThreadsInOneGroup = 256;

double time_of_one_run(const Workload::Step& step, const plan::DeviceProfile& device, bool is_host) {
  const Work& work = step.work;
  const double arithmetic = work.operations / (device.gflops * 1e3);
  const auto moving = [&](double bytes) { return bytes / (device.memory_gbps * 1e3); };
  if (device.is_gpu) {
    const double occupancy = std::min(1.0, std::max(work.threads, 1.0) / (device.cores * kThreadsPerGpuCore));
    return device.launch_us + std::max(arithmetic, moving(work.bytes)) / occupancy;
  }
  const double cores =
      std::clamp(std::min(work.operations / kOperationsPerCore, work.threads), 1.0, device.cores);
  const bool is_inline = is_host && step.is_nested && cores == 1;
  return (is_inline ? kInlineMicroseconds : device.launch_us) +
         std::max(arithmetic * device.cores / cores,
                  moving(work.bytes - kCachedBytes * (step.runs > 1 ? cores : 1)));
}

}  // namespace

double share_in_one_kernel(const Workload::Step& step, const plan::DeviceProfile& device) {
  // Its data is small enough to stay in the caches of the one core that runs it.
  const double occupancy =
      device.is_gpu ? std::clamp(step.work.threads, 1.0, kThreadsInOneGroup) / kThreadsPerGpuCore : 1;
  const double time =
      kBarrierMicroseconds + step.work.operations * device.cores / (device.gflops * 1e3 * occupancy);
  return time / time_of_one_run(step, device, /*is_host=*/false);
}

Costs estimate_costs(Workload workload, std::vector<plan::DeviceProfile> devices) {
  Costs costs{std::move(workload), std::move(devices)};
  costs.limits.assign(costs.devices.size(), INFINITY);
  for (const plan::DeviceProfile& device : costs.devices) {
    const bool is_host = costs.times.empty();
    std::vector<double>& times = costs.times.emplace_back();
    for (const Workload::Step& step : costs.workload.steps) {
      times.push_back(step.kind == Workload::Kind::Kernel ? step.runs * time_of_one_run(step, device, is_host)
                                                          : 0);
    }
  }
  return costs;
}

void scale_times(Costs& costs, DeviceId device, double factor) {
  for (double& time : costs.times[device]) time *= factor;
}

void fit_times(Costs& costs, const std::vector<DeviceId>& devices, const Assignment& assignment,
               double measured) {
  // A bisection of the factor's exponent: copies and overlap keep the time from being proportional to it.
  constexpr double kFirstStep = 4;
  constexpr int kSteps = 16;
  Predictor predictor(costs);
  for (int i = 0; i < kSteps; ++i) {
    const double step = std::ldexp(kFirstStep, -i);
    const double factor = std::exp2(predictor.predict(assignment).time < measured ? step : -step);
    for (const DeviceId device : devices) scale_times(costs, device, factor);
  }
}

}  // namespace cleave::autoplace
