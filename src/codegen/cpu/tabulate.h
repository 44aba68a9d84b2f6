#pragma once

#include <span>

#include "codegen/cpu/llvm/target.h"
#include "kernel/kernel.h"
#include "runtime/program.h"

namespace cleave::codegen::cpu {

/// Replaces long arithmetic on one code with a table of its results, in the kernels for the CPU. That goes
/// for a byte that is made from a byte, as by a quantised activation, and for a float32 that is made from 4
/// bits:
///
///     y = quantise(sigmoid(dequantise(x)))    ->    y = table[x]
///
/// Arithmetic that gives back every code as it was is dropped.
void tabulate(runtime::Program& program, std::span<kernel::Kernel> kernels, const Target& target);

}  // namespace cleave::codegen::cpu
