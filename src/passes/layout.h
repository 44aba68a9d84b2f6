#pragma once

#include <span>
#include <vector>

#include "ir/ir.h"

namespace cleave::passes {

/// A value's axes as they lie in memory, outermost first.
using Order = std::vector<int>;

/// The order of each value, by id, should it be stored.
using Layouts = std::vector<Order>;

/// Lets each value keep the order of what it is made from, across the edges of branches and loops, so that a
/// convolution's channels stay innermost with no transposes between layers. Adds a copy where one order is
/// needed: row-major for the function's results, Reshapes, Calls and stacks, and one order for both sides of
/// an edge.
Layouts choose_layouts(ir::Function& function);

Order row_major(int rank);

/// `order` without the axes of size 1, whose places make no difference.
Order significant_axes(const Shape& shape, const Order& order);

}  // namespace cleave::passes
