#include "api/compile.h"

#include <utility>

#include "codegen/cpu/compile.h"
#include "codegen/gpu/compile.h"
#include "ir/verify.h"
#include "passes/batch_products.h"
#include "passes/dead_code.h"
#include "passes/fuse.h"
#include "passes/hoist.h"
#include "passes/layout.h"
#include "passes/lifetimes.h"
#include "passes/tasks.h"
#include "passes/tile_attention.h"
#include "passes/tile_loops.h"
#include "passes/winograd.h"

namespace cleave::api {

passes::Assembly plan_kernels(ir::Function function) {
  const auto run = [&](void (*pass)(ir::Function&), std::string_view name) {
    pass(function);
    passes::remove_dead_code(function);
    ir::verify(function, name);
  };
  ir::verify(function, "lowering");
  passes::remove_dead_code(function);
  run(passes::hoist_invariants, "hoisting");
  run(passes::batch_products, "batching products");
  run(passes::tile_loops, "tiling loops");
  run(passes::tile_attention, "tiling attention");
  const passes::Layouts layouts = passes::choose_layouts(function);
  run(passes::hoist_invariants, "choosing layouts");
  passes::Assembly assembly = passes::assemble(function, passes::fuse(function, layouts));
  passes::use_winograd(assembly);
  return assembly;
}

runtime::Program compile(ir::Function function, const runtime::Devices& devices,
                         const codegen::cpu::Target& target, runtime::Workers& workers) {
  auto [program, kernels] = plan_kernels(std::move(function));
  codegen::cpu::compile(program, kernels, target, workers);
  for (runtime::DeviceId id = 1; id < std::ssize(devices); ++id)
    codegen::gpu::compile(program, kernels, id, *devices[id]);
  passes::find_tasks(program);
  passes::plan_lifetimes(program);
  return std::move(program);
}

}  // namespace cleave::api
