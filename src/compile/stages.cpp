#include "compile/stages.h"

#include <algorithm>
#include <utility>

#include "ir/print.h"
#include "ir/verify.h"
#include "kernel/verify.h"
#include "runtime/footprint.h"
#include "runtime/print.h"
#include "runtime/verify.h"
#include "support/error.h"

namespace cleave::compile {
namespace {

void check_launch(const runtime::Program& program, const runtime::Launch& launch,
                  const kernel::Kernel& kernel) {
  kernel::verify(kernel);
  if (std::ssize(launch.inputs) != kernel.input_count ||
      launch.inputs.size() + launch.outputs.size() != kernel.buffers.size() ||
      std::ssize(launch.arguments) != kernel.parameter_count) {
    bug("it is given {} inputs, {} outputs and {} arguments, but takes {}, {} and {}", launch.inputs.size(),
        launch.outputs.size(), launch.arguments.size(), kernel.input_count,
        std::ssize(kernel.buffers) - kernel.input_count, kernel.parameter_count);
  }
  for (int i = 0; i < std::ssize(kernel.buffers); ++i) {
    const runtime::Slot slot =
        i < kernel.input_count ? launch.inputs[i] : launch.outputs[i - kernel.input_count];
    if (const DType given = program.slots[slot].dtype; given != kernel.buffers[i])
      bug("b{} is {}, but is given %{}, which is {}", i, name_of(kernel.buffers[i]), slot, name_of(given));
  }
  if (launch.first_fault < 0 || launch.first_fault + kernel.fault_count > std::ssize(program.faults))
    bug("the program lacks the messages of its {} faults", kernel.fault_count);
}

}  // namespace

Stages::Stages(Listing listing) : listing_(std::move(listing)) {}

void Stages::after(std::string_view pass, const ir::Function& function) {
  ir::verify(function, pass);
  if (listing_) list(pass, to_string(function));
}

void Stages::after(std::string_view pass, const passes::Assembly& assembly,
                   std::span<const codegen::cpu::Schedule> schedules,
                   std::span<const codegen::cpu::NativeUnit> natives,
                   const codegen::gpu::NativeUnits& device_natives) {
  const runtime::Program& program = assembly.program;
  const auto schedule_of = [&](const runtime::Launch& launch) {
    return launch.device == runtime::kHost && !schedules.empty() ? &schedules[launch.kernel] : nullptr;
  };
  runtime::verify(program, pass, [&](const runtime::Launch& launch) {
    located(fmt::format("kernel {}", launch.kernel), [&] {
      if (launch.kernel < 0 || launch.kernel >= std::ssize(assembly.kernels))
        bug("there are only {} kernels", assembly.kernels.size());
      const codegen::cpu::Schedule* schedule = schedule_of(launch);
      check_launch(program, launch, schedule != nullptr ? schedule->kernel : assembly.kernels[launch.kernel]);
    });
  });
  if (!listing_) return;

  std::string text = to_string(program);
  std::string kernels;
  const auto add_kernel = [&](const runtime::Step& step) {
    const auto* launch = step.as<runtime::Launch>();
    if (launch == nullptr) return;
    const codegen::cpu::Schedule* schedule = schedule_of(*launch);
    kernels +=
        fmt::format("\nkernel {}\n{}", launch->kernel,
                    schedule != nullptr ? to_string(*schedule) : to_string(assembly.kernels[launch->kernel]));
  };
  runtime::for_each_step(program.body, add_kernel);
  const auto add_unit = [&](const std::string& title, const runtime::Step& control) {
    text += fmt::format("\n{}\n{}", title, to_string(program, control));
    for (const runtime::Block* block : blocks_of(control)) runtime::for_each_step(*block, add_kernel);
  };
  for (const codegen::cpu::NativeUnit& unit : natives)
    add_unit(fmt::format("native {}", unit.call.function), unit.control);
  for (const auto& [kernel, unit] : device_natives)
    add_unit(fmt::format("native kernel {}", kernel), unit.control);
  list(pass, text + kernels);
}

void Stages::after(std::string_view pass, const runtime::Program& program) {
  runtime::verify(program, pass);
  if (listing_) list(pass, to_string(program));
}

void Stages::list(std::string_view pass, std::string text) {
  std::string name = fmt::format("{:02}-{}.ir", count_++, pass);
  std::ranges::replace(name, ' ', '-');
  listing_(name, std::move(text));
}

}  // namespace cleave::compile
