#pragma once

#include "codegen/cpu/evaluate.h"
#include "codegen/cpu/schedule.h"

namespace cleave::codegen::cpu {

/// Emits the tasks of a matrix product or a convolution, with the rest of the kernel applied to each finished
/// tile.
void emit_tiles(Code& code, const kernel::Kernel& kernel, const Tiling& tiling, const Operands& operands);

}  // namespace cleave::codegen::cpu
