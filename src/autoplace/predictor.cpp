#include "autoplace/predictor.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

namespace cleave::autoplace {
namespace {

using Kind = Workload::Kind;

template <typename Action>
void for_each_device(DeviceSet devices, const Action& action) {
  for (; devices != 0; devices &= devices - 1) action(std::countr_zero(devices));
}

}  // namespace

double Predictor::Lane::occupy(double ready, double duration) {
  if (const double start = std::max(ready, idle_from); start < idle_until) {
    const double room = idle_until - start;
    idle_from = std::min(start + duration, idle_until);
    if (duration <= room) return idle_from;
    duration -= room;
  }
  if (ready - end > idle_until - idle_from) {
    idle_from = end;
    idle_until = ready;
  }
  return end = std::max(end, ready) + duration;
}

Predictor::Predictor(const Costs& costs)
    : costs_(costs),
      device_count_(static_cast<DeviceId>(costs.devices.size())),
      last_uses_(costs.workload.steps.size()),
      is_weight_(costs.workload.values.size(), true) {
  const auto& [values, steps, shortcuts] = costs.workload;
  std::vector<std::size_t> last_use(values.size());
  std::vector<bool> comes_round(values.size());
  for (std::size_t i = 0; i < steps.size(); ++i) {
    for (const std::int32_t value : steps[i].reads) {
      last_use[value] = i;
      comes_round[value] = is_weight_[value] || comes_round[value];
    }
    for (const std::int32_t value : steps[i].writes) {
      last_use[value] = i;
      is_weight_[value] = false;
    }
  }
  for (std::int32_t value = 0; value < std::ssize(values); ++value) {
    sure_bytes_.push_back(values[value].is_guess ? 0 : values[value].bytes);
    if (is_weight_[value]) continue;
    last_uses_[last_use[value]].push_back(value);
    if (comes_round[value]) rehearsed_steps_ = std::max(rehearsed_steps_, last_use[value]);
  }
  may_overflow_ = std::reduce(sure_bytes_.begin(), sure_bytes_.end()) > std::ranges::min(costs.limits);
}

Prediction Predictor::predict(const Assignment& assignment) {
  play(assignment);
  if (!may_overflow_) return prediction_;
  const std::vector<double> peaks = peaks_as_played(assignment);
  for (DeviceId device = 0; device < device_count_; ++device)
    prediction_.excess += std::max(0.0, peaks[device] - costs_.limits[device]);
  return prediction_;
}

std::vector<double> Predictor::peak_bytes(const Assignment& assignment) {
  play(assignment);
  return peaks_as_played(assignment);
}

std::set<plan::Residency::Copy> Predictor::copies(const Assignment& assignment) {
  play(assignment);
  return {copies_.begin(), copies_.end()};
}

void Predictor::take_shortcuts(const Assignment& assignment) {
  ways_.clear();
  for (const Workload::Step& step : costs_.workload.steps) ways_.push_back({step.runs});
  for (const Workload::Shortcut& shortcut : costs_.workload.shortcuts) {
    const DeviceId device = assignment[shortcut.kernels.front()];
    const auto is_there = [&](std::int32_t step) {
      return step == Workload::kNone || assignment[step] == device;
    };
    if (device == kCpu || !is_there(shortcut.maker) || !std::ranges::all_of(shortcut.kernels, is_there))
      continue;
    for (const std::int32_t step : shortcut.kernels) ways_[step].is_in_one_kernel |= shortcut.is_one_kernel;
    for (const auto& [step, count] : shortcut.reads) ways_[step].reads = count;
    ways_[shortcut.kernels.front()].further_launches += shortcut.launches;
  }
}

void Predictor::play(const Assignment& assignment) {
  take_shortcuts(assignment);
  residency_.reset(is_weight_.size(), device_count_);
  ready_.assign(is_weight_.size() * device_count_, 0);
  if (rehearsed_steps_ > 0) {
    play_steps(assignment, rehearsed_steps_);
    std::ranges::fill(ready_, 0);
  }
  play_steps(assignment, assignment.size());
}

void Predictor::play_steps(const Assignment& assignment, std::size_t count) {
  lanes_.assign(device_count_, {});
  prediction_ = {};
  copies_.clear();
  for (std::size_t i = 0; i < count; ++i) {
    const Workload::Step& step = costs_.workload.steps[i];
    const double start = step.after == Workload::kNone ? 0 : ready_at(step.after, kCpu);
    if (step.kind == Kind::Join) {
      join(step, start);
      continue;
    }
    const DeviceId device = assignment[i];
    const plan::DeviceProfile& profile = costs_.devices[device];
    const Way& way = ways_[i];
    double end = start;
    for (const std::int32_t value : step.reads) {
      if (way.reads > 0) end = std::max(end, fetch(value, device, way.reads, start));
    }
    const double launches = (way.is_in_one_kernel ? 0 : step.runs) + way.further_launches;
    const double duration =
        costs_.times[device][i] * (way.is_in_one_kernel ? share_in_one_kernel(step, profile) : 1) +
        way.further_launches * profile.launch_us;
    prediction_.kernels += duration;
    end = occupy(device, end, duration);
    // The host queues a GPU's kernel without waiting for its operands, but not for free.
    if (profile.is_gpu) occupy(kCpu, start, launches * profile.launch_us);
    for (const std::int32_t value : step.writes) {
      residency_.make(value, device, step.runs);
      std::fill_n(&ready_at(value, kCpu), device_count_, end);
    }
  }
}

void Predictor::join(const Workload::Step& step, double start) {
  residency_.join(step.writes[0], step.reads, step.shares);
  for (DeviceId device = 0; device < device_count_; ++device) {
    double ready = start;
    for (const std::int32_t operand : step.reads) ready = std::max(ready, ready_at(operand, device));
    ready_at(step.writes[0], device) = ready;
  }
}

double Predictor::fetch(std::int32_t value, DeviceId device, double runs, double start) {
  residency_.for_each_copy(value, device, runs, [&](const plan::Residency::Copy& copy, double count) {
    const double ready = std::max(start, ready_at(value, copy.from));
    const DeviceId link = copy.from == kCpu ? copy.to : copy.from;
    const double bytes = costs_.workload.values[value].bytes;
    const double duration = count * copy_time(costs_.devices[link], bytes);
    // Staging reads and writes the host's memory, which the cpu's kernels then cannot use.
    if (costs_.devices[link].is_gpu)
      occupy(kCpu, ready, count * 2 * bytes / (costs_.devices[kCpu].memory_gbps * 1e3));
    prediction_.copies += duration;
    ready_at(value, copy.to) = std::max(ready_at(value, copy.to), occupy(link, ready, duration));
    residency_.record(copy, count);
    copies_.push_back(copy);
  });
  return ready_at(value, device);
}

double Predictor::occupy(DeviceId device, double ready, double duration) {
  if (duration <= 0) return ready;
  const double end = lanes_[costs_.devices[device].is_gpu ? device : kCpu].occupy(ready, duration);
  prediction_.time = std::max(prediction_.time, end);
  return end;
}

std::vector<double> Predictor::peaks_as_played(const Assignment& assignment) {
  std::vector<double> weights(device_count_);
  std::vector<double> alive(device_count_);
  std::vector<double> peaks(device_count_);
  held_.assign(is_weight_.size(), 0);
  const auto hold = [&](std::int32_t value, DeviceId device) {
    if ((held_[value] & only(device)) == 0)
      (is_weight_[value] ? weights : alive)[device] += sure_bytes_[value];
    held_[value] |= only(device);
  };
  const auto note_peaks = [&] {
    for (DeviceId device = 0; device < device_count_; ++device)
      peaks[device] = std::max(peaks[device], alive[device]);
  };
  for (std::size_t i = 0; i < assignment.size(); ++i) {
    const Workload::Step& step = costs_.workload.steps[i];
    const bool is_join = step.kind == Kind::Join;
    for (const std::int32_t value : step.writes) {
      for (DeviceId device = 0; device < device_count_; ++device) {
        if (residency_.is_home(value, device)) hold(value, device);
      }
    }
    for (std::size_t j = 0; j < step.reads.size() && !is_join; ++j) hold(step.reads[j], assignment[i]);
    // A join's result takes over the memory of its operand.
    if (!is_join) note_peaks();
    for (const std::int32_t value : last_uses_[i])
      for_each_device(held_[value], [&](DeviceId device) { alive[device] -= sure_bytes_[value]; });
    if (is_join) note_peaks();
  }
  for (DeviceId device = 0; device < device_count_; ++device) peaks[device] += weights[device];
  return peaks;
}

}  // namespace cleave::autoplace
