#pragma once

#include "codegen/cpu/evaluate.h"
#include "codegen/cpu/plan.h"

namespace cleave::codegen::cpu {

/// Emits the tasks of an elementwise kernel that reads across the order in which it writes.
void emit_squares(Code& code, const kernel::Kernel& kernel, const Squares& squares, const Operands& operands);

}  // namespace cleave::codegen::cpu
