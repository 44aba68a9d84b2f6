#include "codegen/gpu/compile.h"

#include <fmt/core.h>

#include <map>
#include <utility>

#include "codegen/gpu/build.h"
#include "kernel/cost.h"
#include "runtime/footprint.h"

namespace cleave::codegen::gpu {

void compile(runtime::Program& program, std::span<const kernel::Kernel> kernels, const NativeUnits& natives,
             runtime::DeviceId id, const Target& target, const Listing& listing) {
  ModuleDraft module(target.language);
  runtime::DeviceCode code{id};
  std::map<std::pair<std::string, bool>, int> distinct;
  runtime::for_each_step(program.body, [&](runtime::Step& step) {
    auto* launch = step.as<runtime::Launch>();
    if (launch == nullptr || launch->device != id) return;
    const kernel::Kernel& kernel = kernels[launch->kernel];
    const bool is_gated = launch->gate.has_value();
    const auto native = natives.find(launch->kernel);
    const NativeUnit* unit = native != natives.end() ? &native->second : nullptr;
    std::string text =
        unit != nullptr
            ? generate_native(program, *unit, kernels, target.language, "", is_gated).function.text
            : to_string(kernel);
    const auto [entry, is_new] =
        distinct.try_emplace({std::move(text), is_gated}, program.device_kernels.size());
    launch->kernel = entry->second;
    if (!is_new) return;
    runtime::KernelNote note{"native control flow"};
    if (unit != nullptr) {
      module.add(program, *unit, kernels, is_gated);
    } else {
      module.add(kernel, recipes_for(kernel, target.can_multiply), is_gated);
      note = {describe_loops(kernel), count_operations(kernel)};
    }
    code.kernels.push_back(entry->second);
    program.device_kernels.push_back({module.kernels().back(), kernel.fault_count > 0, std::move(note)});
  });
  if (distinct.empty()) return;
  if (listing)
    listing(fmt::format("device-{}.{}", id, target.language == Language::Cuda ? "cu" : "cl"),
            module.source());
  code.source = module.source();
  program.device_code.push_back(std::move(code));
}

}  // namespace cleave::codegen::gpu
