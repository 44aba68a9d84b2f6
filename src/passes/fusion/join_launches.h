#pragma once

#include "passes/fusion/assemble.h"

namespace cleave::passes {

/// Makes one launch of the neighbouring launches on a device that fill parts of one value, as those of a
/// Concat or a Pad do. A part that has a Reduction keeps its own launch, since it needs its own schedule.
///
///     for i < 3: y[i] = a[i]                for t < 8:
///     for i < 5: y[3 + i] = -b[i]     =>      y[t] = a[t] when t < 3
///                                             y[t] = -b[t - 3] when 3 <= t
void join_launches(Assembly& assembly);

}  // namespace cleave::passes
