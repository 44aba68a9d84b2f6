#pragma once

#include <cstdint>
#include <vector>

#include "autoplace/workload.h"
#include "plan/plan.h"
#include "plan/profile.h"

namespace cleave::autoplace {

using plan::DeviceId;
using plan::kCpu;

/// A workload on some devices. Times are in microseconds, for the mean call.
struct Costs {
  Workload workload;
  /// By DeviceId, as are the next two.
  std::vector<plan::DeviceProfile> devices;
  /// Bytes.
  std::vector<double> limits;
  /// Then by step: all its runs together.
  std::vector<std::vector<double>> times;
};

/// The device of each step. All but kernels have the cpu.
using Assignment = std::vector<DeviceId>;

/// Times from the devices' figures, and no limits.
Costs estimate_costs(Workload workload, std::vector<plan::DeviceProfile> devices);

/// What share of its time a kernel takes on a device where it is part of a control that is one kernel.
double share_in_one_kernel(const Workload::Step& step, const plan::DeviceProfile& device);

/// One copy between the device and the host.
inline double copy_time(const plan::DeviceProfile& device, double bytes) {
  return device.copy_us + bytes / (device.link_gbps * 1e3);
}

void scale_times(Costs& costs, DeviceId device, double factor);

/// Scales the times of `devices` so that the assignment is predicted to take what it was measured to.
void fit_times(Costs& costs, const std::vector<DeviceId>& devices, const Assignment& assignment,
               double measured);

}  // namespace cleave::autoplace
