#pragma once

#include "ir/ir.h"

namespace cleave::passes {

/// Moves each Scatter behind the other readers of its data that do not need its result. It can then update
/// the data in place.
///
///     next = scatter(table, i, row)         old = table[i]
///     old = table[i]                  =>    next = scatter(table, i, row)
void delay_scatters(ir::Function& function);

}  // namespace cleave::passes
