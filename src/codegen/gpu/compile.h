#pragma once

#include <functional>
#include <span>

#include "codegen/gpu/control/native.h"
#include "kernel/kernel.h"
#include "runtime/program.h"
#include "support/listing.h"

namespace cleave::codegen::gpu {

/// What a device's code depends on.
struct Target {
  runtime::Language language = runtime::Language::OpenCL;
  /// Whether its library multiplies matrices of a type.
  std::function<bool(DType)> can_multiply;
};

/// Writes the kernels of the launches on device `id`, as one module in which each distinct kernel stands
/// once. On entry such a launch's kernel is an index into `kernels`.
void compile(runtime::Program& program, std::span<const kernel::Kernel> kernels, const NativeUnits& natives,
             runtime::DeviceId id, const Target& target, const Listing& listing = {});

}  // namespace cleave::codegen::gpu
