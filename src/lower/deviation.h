#pragma once

#include <optional>

#include "lower/site.h"

namespace cleave::lower {

/// Exporters write a normalisation's divisor as `Sqrt(Add(ReduceMean(Pow(x, 2)), epsilon))`.
/// docs/reference/accuracy.md lists its other spellings. In float16 the square overflows from 256 on, which
/// real activations exceed, and their whole row would become zeros. Each of these ops therefore reads the
/// float32 result of the one before it, as in a fused normalisation.
///
/// Lowers the node if it is such an op on 16-bit floats, and otherwise returns nothing.
std::optional<Item> step_towards_deviation(const Rule& rule, const Site& site);

}  // namespace cleave::lower
