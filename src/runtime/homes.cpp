#include "runtime/homes.h"

#include <utility>

#include "runtime/footprint.h"
#include "support/match.h"

namespace cleave::runtime {

Homes find_homes(const Program& program) {
  Homes homes(program.slots.size());
  bool has_grown = true;
  const auto add = [&](const std::vector<Slot>& slots, DeviceId device) {
    for (const Slot slot : slots) has_grown = homes[slot].insert(device).second || has_grown;
  };
  const auto pass_on = [&](const std::vector<Slot>& from, const std::vector<Slot>& to) {
    for (std::size_t i = 0; i < to.size(); ++i) {
      for (const DeviceId device : homes[from[i]]) add({to[i]}, device);
    }
  };
  add(program.parameters, kHost);
  for (Slot slot = 0; slot < std::ssize(program.slots); ++slot) {
    if (program.slots[slot].constant) add({slot}, kHost);
  }
  const auto visit = [&](const Step& step) {
    match(
        step.action, [&](const Allocate& allocate) { add({allocate.slot}, allocate.device); },
        [&](const ReuseOrCopy& reuse) { add({reuse.to}, reuse.device); },
        [&](const Call& call) { add(call.site.outputs, kHost); },
        [&](const CustomOp& op) { add(op.site.outputs, op.device); },
        [&](const Branch& branch) {
          pass_on(branch.on_true.results, branch.results);
          pass_on(branch.on_false.results, branch.results);
        },
        [&](const Loop& loop) {
          pass_on(loop.initial, loop.results);
          pass_on(loop.body.results, loop.results);
          pass_on(loop.results, loop.parameters);
          for (const Stack& stack : loop.stacks) add({stack.result}, stack.device);
        },
        [](const auto&) {});
  };
  while (std::exchange(has_grown, false)) for_each_step(program.body, visit);
  return homes;
}

std::optional<DeviceId> only_device(const std::set<DeviceId>& homes) {
  if (homes.size() != (homes.contains(kHost) ? 2 : 1)) return std::nullopt;
  return *homes.rbegin();
}

}  // namespace cleave::runtime
