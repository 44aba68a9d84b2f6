#pragma once

#include "ir/ir.h"

namespace cleave::passes {

/// Where a large product on the host feeds a second one through elementwise work and reductions, as
/// attention's scores do, computes the whole chain a few heads or queries at a time, so that the scores never
/// leave the cache. The sizes must be constants.
void tile_attention(ir::Function& function);

}  // namespace cleave::passes
