#pragma once

#include "graph/boundary.h"
#include "runtime/program.h"

namespace cleave::bundle {

/// Removes the steps of a finished program that serve only the outputs that are not `wanted`, and returns an
/// empty vector for each of those. It needs no compiler, and so it keeps or removes a kernel, a branch or a
/// loop as a whole. Steps that may hold an assertion stay, and so do those with effects other than drawing
/// random numbers. The program's callees must have been found.
///
/// Returns false if some omitted output is still computed. A compiler could then do better: an output that
/// other work reads has kept that work from being fused or tiled.
bool omit_outputs(runtime::Program& program, const graph::OutputSet& wanted, std::size_t output_count);

}  // namespace cleave::bundle
