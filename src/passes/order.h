#pragma once

#include <optional>
#include <vector>

#include "tensor/shape.h"

namespace cleave::passes {

/// A value's axes as they lie in memory, outermost first.
using Order = std::vector<int>;

Order row_major(int rank);

/// `order` without the axes of size 1, whose places make no difference.
Order significant_axes(const Shape& shape, const Order& order);

/// Gives the order in which the result of a Reshape has the same bytes as its operand. There is one if the
/// axes that it merges lie side by side in memory.
///
///     [N, C, H, W] in the order N, H, W, C   =>   [N, C, H * W] in the order N, H * W, C
std::optional<Order> order_after_reshape(const Shape& from, const Order& order, const Shape& to);

}  // namespace cleave::passes
