#pragma once

#include <span>

#include "codegen/cpu/extension.h"
#include "codegen/cpu/llvm/target.h"
#include "codegen/cpu/native.h"
#include "codegen/cpu/schedule.h"
#include "kernel/kernel.h"
#include "runtime/program.h"
#include "runtime/threads/workers.h"
#include "support/listing.h"

namespace cleave::codegen::cpu {

/// Gives the program the machine code, not yet loaded, of its launches on the host and of `natives`. On entry
/// a launch's kernel is an index into `kernels` and `schedules`. Afterwards it is one into
/// Program::host_kernels, where launches with the same code share an entry.
void compile(runtime::Program& program, std::span<const kernel::Kernel> kernels,
             std::span<const Schedule> schedules, std::span<const NativeUnit> natives, const Target& target,
             runtime::Workers& workers, const Listing& listing, std::span<Extension> extensions);

}  // namespace cleave::codegen::cpu
