#include "codegen/cpu/schedule_launches.h"

#include "codegen/cpu/pack.h"
#include "runtime/footprint.h"

namespace cleave::codegen::cpu {

std::vector<Schedule> schedule_launches(runtime::Program& program, std::span<const kernel::Kernel> kernels,
                                        const Target& target) {
  std::vector<Schedule> schedules(kernels.size());
  Packer packer(program);
  std::vector<runtime::Launch*> launches;
  runtime::for_each_step(program.body, [&](runtime::Step& step) {
    auto* launch = step.as<runtime::Launch>();
    if (launch != nullptr && launch->device == runtime::kHost) launches.push_back(launch);
  });
  for (runtime::Launch* launch : launches) {
    std::vector<std::optional<Tensor>> constants;
    constants.reserve(launch->inputs.size());
    for (const runtime::Slot slot : launch->inputs) constants.push_back(program.slots[slot].constant);
    schedules[launch->kernel] = schedule_kernel(kernels[launch->kernel], constants, target);
    packer.pack(schedules[launch->kernel], *launch);
  }
  for (runtime::Launch* launch : launches) packer.follow(schedules[launch->kernel], *launch);
  return schedules;
}

}  // namespace cleave::codegen::cpu
