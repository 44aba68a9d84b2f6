#pragma once

#include "ir/ir.h"
#include "kernel/processor.h"

namespace cleave::passes {

/// Tiles the state of a counted loop on the host, and moves the loop over tiles outermost. It applies where
/// the state's first axis is parallel, and each iteration reads more than the cache holds.
///
///     for t in 0..n:              for each tile i:
///       h = h * a + b        =>     for t in 0..n:
///                                     h[i] = h[i] * a[i] + b[i]
///
/// The new outer loop has no state, so threads can share it.
///
/// Where sizes are open, the tiles are in a version of the loop (see loop_version.h) that runs if they pay. A
/// small loop that cannot be tiled gets a version for a batch of one instead, which becomes native code.
void tile_loops(ir::Function& function, const kernel::Processor& processor);

}  // namespace cleave::passes
