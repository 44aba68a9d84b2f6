#pragma once

#include <span>
#include <vector>

#include "ir/ir.h"
#include "kernel/workbench.h"

namespace cleave::passes {

/// Whether it calls one of cleave's routines on a device. Its kernels then read only the first operand. The
/// others are constants, or are sizes that the result's type has too.
bool is_routine_on_device(const ir::Instruction& instruction);

/// The kernels that stand for such a call. Buffer 0 is the first operand, and buffer 1 is the result.
struct RoutineKernels {
  kernel::Workbench bench;
  std::vector<Dim> arguments;
};

/// `constant` gives the value of an operand that is a constant integer.
RoutineKernels write_routine(const ir::Function& function, const ir::Instruction& call,
                             FunctionRef<std::int64_t(ir::ValueId)> constant);

}  // namespace cleave::passes
