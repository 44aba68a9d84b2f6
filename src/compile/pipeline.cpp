#include "compile/pipeline.h"

#include <utility>

#include "codegen/cpu/compile.h"
#include "codegen/cpu/native.h"
#include "codegen/cpu/schedule_launches.h"
#include "codegen/cpu/share_code.h"
#include "codegen/cpu/tabulate.h"
#include "codegen/gpu/control/gates.h"
#include "compile/stages.h"
#include "passes/attention/attention.h"
#include "passes/batch_products.h"
#include "passes/dead_code.h"
#include "passes/delay_scatters.h"
#include "passes/fusion/fuse.h"
#include "passes/fusion/join_launches.h"
#include "passes/hoist.h"
#include "passes/layout.h"
#include "passes/program/lifetimes.h"
#include "passes/program/memory_plan.h"
#include "passes/program/tasks.h"
#include "passes/share_pads.h"
#include "passes/sink.h"
#include "passes/tile_loops.h"
#include "passes/windows/narrow.h"
#include "passes/winograd/winograd.h"
#include "runtime/loader/load.h"

namespace cleave::compile {
namespace {

/// Runs the passes that every device shares.
passes::Assembly assemble_kernels(ir::Function function, const kernel::Processor& processor, Stages& stages) {
  const auto tidy_after = [&](std::string_view pass) {
    passes::remove_dead_code(function);
    stages.after(pass, function);
  };
  stages.after("lowering", function);
  passes::remove_dead_code(function);
  passes::hoist_invariants(function);
  tidy_after("hoisting");
  passes::sink_into_branches(function);
  tidy_after("sinking");
  passes::share_pads(function);
  tidy_after("sharing pads");
  passes::narrow_products(function);
  tidy_after("narrowing products");
  passes::delay_scatters(function);
  tidy_after("delaying scatters");
  passes::tile_loops(function, processor);
  tidy_after("tiling loops");
  passes::batch_products(function);
  tidy_after("batching products");
  passes::read_caches_directly(function);
  tidy_after("reading caches directly");
  passes::form_attention(function);
  tidy_after("forming attention");
  passes::split_single_queries(function);
  tidy_after("splitting single queries");
  const passes::GroupedValues grouped = passes::keep_attention_in_groups(function);
  const passes::ChosenOrders chosen = passes::tile_attention(function, processor);
  tidy_after("tiling attention");
  const passes::Layouts layouts = passes::choose_layouts(function, chosen);
  passes::hoist_invariants(function);
  tidy_after("choosing layouts");

  passes::Assembly assembly = passes::assemble(function, passes::fuse(function, layouts, grouped));
  assembly.program.parameter_axes = passes::outermost_axes(function, layouts, function.body.parameters);
  assembly.program.result_axes = passes::outermost_axes(function, layouts, function.body.results);
  passes::join_launches(assembly);
  stages.after("fusion", assembly);
  passes::use_winograd(assembly, processor);
  stages.after("winograd", assembly);
  return assembly;
}

}  // namespace

passes::Assembly to_kernels(ir::Function function) {
  Stages stages;
  return assemble_kernels(std::move(function), kernel::Processor(), stages);
}

runtime::Program generate(ir::Function function, const codegen::cpu::Target& host,
                          std::span<const std::optional<codegen::gpu::Target>> devices,
                          runtime::Workers& workers, const PipelineOptions& options) {
  Stages stages(options.listing);
  passes::Assembly assembly = assemble_kernels(std::move(function), host.processor, stages);
  auto& [program, kernels] = assembly;

  codegen::gpu::NativeUnits device_natives;
  if (devices.size() > 1) {
    device_natives = codegen::gpu::extract_natives(program, kernels, options.stepwise);
    stages.after("extracting device natives", assembly, {}, {}, device_natives);
    codegen::gpu::add_gates(program, kernels, device_natives, options.stepwise);
    stages.after("adding gates", assembly);
  }

  codegen::cpu::tabulate(program, kernels, host);
  stages.after("tabulating", assembly);
  auto schedules = codegen::cpu::schedule_launches(program, kernels, host);
  stages.after("scheduling", assembly, schedules);
  codegen::cpu::share_code(program, schedules);
  stages.after("sharing code", assembly, schedules);
  const auto natives = codegen::cpu::extract_natives(program, options.stepwise);
  stages.after("extracting natives", assembly, schedules, natives);

  codegen::cpu::compile(program, kernels, schedules, natives, host, workers, options.listing,
                        options.extensions);
  for (runtime::DeviceId id = 0; id < std::ssize(devices); ++id) {
    if (devices[id])
      codegen::gpu::compile(program, kernels, device_natives, id, *devices[id], options.listing);
  }
  stages.after("code generation", program);

  passes::find_tasks(program);
  stages.after("finding tasks", program);
  passes::plan_lifetimes(program);
  stages.after("planning lifetimes", program);
  passes::plan_memory(program);
  stages.after("planning memory", program);
  return std::move(program);
}

runtime::Program to_program(ir::Function function, const runtime::Devices& devices,
                            const codegen::cpu::Target& target, runtime::Workers& workers,
                            const PipelineOptions& options) {
  std::vector<std::optional<codegen::gpu::Target>> targets;
  for (const std::shared_ptr<runtime::Device>& device : devices) {
    targets.emplace_back();
    if (device) targets.back() = {device->language(), [&](DType type) { return device->can_multiply(type); }};
  }
  runtime::Program program = generate(std::move(function), target, targets, workers, options);
  load_code(program, devices);
  return program;
}

}  // namespace cleave::compile
