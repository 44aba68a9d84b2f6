#pragma once

#include "codegen/cpu/extension.h"
#include "codegen/cpu/llvm/target.h"
#include "codegen/gpu/compile.h"
#include "ir/ir.h"
#include "passes/fusion/assemble.h"
#include "runtime/frame.h"
#include "runtime/program.h"
#include "runtime/threads/workers.h"
#include "support/listing.h"

namespace cleave::compile {

struct PipelineOptions {
  /// Leaves the branches and loops that count their runs to the scheduler, which can time each iteration.
  bool stepwise = false;
  Listing listing;
  /// These receive the code for other processors than the host's.
  std::span<codegen::cpu::Extension> extensions;
};

/// Turns primitives into steps and kernels, by the passes that every device shares.
passes::Assembly to_kernels(ir::Function function);

/// Turns primitives into a program whose code is not loaded. `devices` is indexed by id, and has no value for
/// a device that runs no kernels.
runtime::Program generate(ir::Function function, const codegen::cpu::Target& host,
                          std::span<const std::optional<codegen::gpu::Target>> devices,
                          runtime::Workers& workers, const PipelineOptions& options = {});

/// Turns primitives into a program that is ready to run on `devices`.
runtime::Program to_program(ir::Function function, const runtime::Devices& devices,
                            const codegen::cpu::Target& target, runtime::Workers& workers,
                            const PipelineOptions& options = {});

}  // namespace cleave::compile
