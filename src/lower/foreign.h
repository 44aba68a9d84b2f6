#pragma once

#include <span>

#include "lower/site.h"

namespace cleave::lower {

/// Lowers a node to a call of `routine`. The outputs are tensors of the element types that `values` states.
/// The routine decides each rank that is not stated there, and each size that is not a number.
Items lower_foreign(const Site& site, const Routine& routine, std::span<const graph::Value> values);

}  // namespace cleave::lower
