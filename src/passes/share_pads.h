#pragma once

#include "ir/ir.h"

namespace cleave::passes {

/// Makes one padded copy of a value serve all that pad it with the same constant, as convolutions of several
/// widths do.
///
///     a = pad(x, 1)         p = pad(x, 3)
///     b = pad(x, 3)    =>   a = p[2:-2]
///                           b = p
void share_pads(ir::Function& function);

}  // namespace cleave::passes
