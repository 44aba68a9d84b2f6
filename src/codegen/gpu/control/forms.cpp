#include "codegen/gpu/control/forms.h"

#include <algorithm>

#include "codegen/gpu/control/gates.h"
#include "runtime/footprint.h"

namespace cleave::codegen::gpu {

std::map<std::int32_t, Form> forms_on_one_device(runtime::Program program,
                                                 std::vector<kernel::Kernel> kernels) {
  using runtime::Step;
  std::map<std::int32_t, Form> forms;
  const auto merge = [](runtime::DeviceId& device) { device = std::min(device, 1); };
  runtime::for_each_step(program.body, [&](Step& step) {
    if (!blocks_of(step).empty()) forms[step.origin] = Form::Gated;
    if (auto* allocate = step.as<runtime::Allocate>()) merge(allocate->device);
    if (auto* reuse = step.as<runtime::ReuseOrCopy>()) merge(reuse->device);
    if (auto* launch = step.as<runtime::Launch>()) merge(launch->device);
    if (auto* op = step.as<runtime::CustomOp>()) merge(op->device);
    if (auto* loop = step.as<runtime::Loop>()) {
      for (runtime::Stack& stack : loop->stacks) merge(stack.device);
    }
  });
  if (forms.empty()) return forms;

  const NativeUnits units = extract_natives(program, kernels, /*stepwise=*/false);
  add_gates(program, kernels, units, /*stepwise=*/false);
  runtime::for_each_step(program.body, [&](const Step& step) {
    const auto* loop = step.as<runtime::Loop>();
    if (step.as<runtime::Branch>() != nullptr || (loop != nullptr && !loop->gate)) forms.erase(step.origin);
  });
  for (const auto& [kernel, unit] : units) {
    for (const runtime::Block* block : blocks_of(unit.control)) {
      runtime::for_each_step(*block, [&](const Step& step) {
        if (!blocks_of(step).empty()) forms[step.origin] = Form::InUnit;
      });
    }
    forms[unit.control.origin] = Form::Unit;
  }
  return forms;
}

}  // namespace cleave::codegen::gpu
