#pragma once

#include "ir/ir.h"

namespace cleave::passes {

/// Where each iteration of a counted loop multiplies its own slice of a sequence by fixed weights, alone or
/// joined to its state, multiplies the whole sequence before the loop. One matrix product reads the weights
/// once, where each iteration would read them again. Invariants must have been hoisted.
void batch_products(ir::Function& function);

}  // namespace cleave::passes
