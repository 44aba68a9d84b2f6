#pragma once

#include "ir/ir.h"

namespace cleave::passes {

/// Where a counted loop on the host treats each row of its state's first axis apart, and streams more than
/// the cache holds in each iteration, runs the whole loop on a few rows at a time. The new outer loop has no
/// state, so threads can share it.
void tile_loops(ir::Function& function);

}  // namespace cleave::passes
