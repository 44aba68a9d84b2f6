#pragma once

#include "ir/ir.h"

namespace cleave::passes {

/// Code sinking: moves into one side of a branch the host's work that nothing else reads and that cannot
/// fail. What reads a value that may be updated in place stays, since a later read would force a copy.
///
///     e = exp(x)                  if c:
///     if c: y = e + 1      =>       e = exp(x)
///     else: y = x                   y = e + 1
///                                 else: y = x
void sink_into_branches(ir::Function& function);

}  // namespace cleave::passes
