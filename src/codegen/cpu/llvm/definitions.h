#pragma once

#include "codegen/cpu/llvm/code.h"

/// What the dot instructions compute, as Intel's and Arm's manuals define them. An emulated target uses these
/// in their place. Like the instructions, they take their operands as bits, whatever types those have.
namespace cleave::codegen::cpu::definitions {

/// Arm's `usdot` has the same definition. Its sums wrap around, as do those of `sdot`.
Val vpdpbusd(Val sums, Val a, Val b);
Val sdot(Val sums, Val a, Val b);
Val pmaddubsw(Val a, Val b);
Val pmaddwd(Val a, Val b);

}  // namespace cleave::codegen::cpu::definitions
