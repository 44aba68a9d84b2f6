#pragma once

#include "kernel/processor.h"
#include "passes/fusion/assemble.h"

namespace cleave::passes {

/// Computes float32 convolutions of stride 1 on the host by Winograd's method, where that is predicted to be
/// faster. A 3x3 window takes a quarter of the multiplications, for four times the weights. A 1-D window of 3
/// to 32 taps, which may be dilated, takes about half, for twice the weights. The weights must be constant.
/// If the sizes are not, each launch decides by them. For a 3x3 window:
///
///                            u = transform each 6x6 tile of x
///     y = conv(x, w)    =>   m = u @ transformed w, for each of the 36 places in a tile
///                            y = transform m into tiles of 4x4
///
/// Rounding errors are a few times the direct sum's. Outputs that the rest of their tile could spoil are
/// computed again directly, as guard.h describes. For a line with few channels, these steps are the body of a
/// loop over strips, which threads share.
void use_winograd(Assembly& assembly, const kernel::Processor& processor);

}  // namespace cleave::passes
