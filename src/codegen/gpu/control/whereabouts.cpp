#include "codegen/gpu/control/whereabouts.h"

#include <algorithm>

#include "runtime/footprint.h"

namespace cleave::codegen::gpu {
namespace {

using runtime::DeviceId;
using runtime::Slot;
using runtime::Step;

/// Weights are uploaded only once, so what they cost an arm that is never taken is memory.
constexpr std::int64_t kMostWeightBytes = 1 << 20;

void for_each_launch(const runtime::Block& block, FunctionRef<void(const runtime::Launch&)> action) {
  runtime::for_each_step(block, [&](const Step& step) {
    if (const auto* launch = step.as<runtime::Launch>()) action(*launch);
  });
}

}  // namespace

Whereabouts::Whereabouts(const runtime::Program& program) : program_(program), homes_(find_homes(program)) {
  for_each_launch(program.body, [&](const runtime::Launch& launch) {
    for (const Slot slot : launch.inputs) readers_[{slot, launch.device}].insert(launch.kernel);
  });
}

std::optional<DeviceId> Whereabouts::maker_of(Slot slot) const {
  return slot < std::ssize(homes_) ? runtime::only_device(homes_[slot]) : std::nullopt;
}

bool Whereabouts::is_only_on_host(Slot slot) const {
  return slot < std::ssize(homes_) && homes_[slot] == std::set{runtime::kHost};
}

bool Whereabouts::has_operands(const Step& branch, DeviceId device, const std::set<Slot>& inner) const {
  std::set<int> own;
  for (const runtime::Block* arm : blocks_of(branch))
    for_each_launch(*arm, [&](const runtime::Launch& launch) { own.insert(launch.kernel); });
  std::int64_t weight_bytes = 0;
  for (const Slot slot : footprint_of(program_, branch).reads) {
    const auto all = readers_.find({slot, device});
    const bool is_read_elsewhere = all != readers_.end() && !std::ranges::includes(own, all->second);
    if (program_.slots[slot].constant) {
      weight_bytes += program_.slots[slot].bytes.offset();
    } else if (!is_read_elsewhere && !inner.contains(slot) && maker_of(slot) != device) {
      return false;
    }
  }
  return weight_bytes <= kMostWeightBytes;
}

bool counts_runs(const Step& control) {
  bool counts = false;
  for (const runtime::Block* block : blocks_of(control))
    runtime::for_each_step(
        *block, [&](const Step& step) { counts = counts || step.as<runtime::Count>() != nullptr; });
  return counts;
}

Slot add_scalar(runtime::Program& program, std::string name, DType dtype,
                std::optional<std::int64_t> constant) {
  const Slot slot = program.add_slot(std::move(name), dtype, {});
  if (constant) program.slots[slot].constant = Tensor::from_integers(dtype, {}, {*constant});
  return slot;
}

}  // namespace cleave::codegen::gpu
