#pragma once

#include "ir/ir.h"
#include "support/function_ref.h"

namespace cleave::ir {

/// Calls `action` on each size in the op's own fields.
void for_each_dim(Op& op, FunctionRef<void(Dim&)> action);

/// Lists those sizes.
std::vector<Dim> dims_in(const Op& op);

/// Returns how far the view stays from both ends of each of its operand's axes. If its result has elements,
/// it reads in bounds exactly when none of these is negative.
std::vector<Dim> margins_of(const View& view, const Shape& operand, const Shape& result);

}  // namespace cleave::ir
