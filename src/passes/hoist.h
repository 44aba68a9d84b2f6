#pragma once

#include "ir/ir.h"

namespace cleave::passes {

/// Moves out of each loop the work that is the same in every iteration and cannot fail.
void hoist_invariants(ir::Function& function);

}  // namespace cleave::passes
