#pragma once

#include <map>
#include <span>
#include <vector>

#include "ir/ir.h"
#include "passes/order.h"

namespace cleave::passes {

/// Holds, for each value id, the order that the value has if it is stored.
using Layouts = std::vector<Order>;

/// The orders that earlier passes have chosen for the results of some Pads.
using ChosenOrders = std::map<ir::ValueId, Order>;

/// Chooses the order of each value's axes in memory. A value keeps the order of what it is made from, also
/// across the edges of branches and loops, so a convolution's channels stay innermost between layers.
///
///     a = conv(x, w)         a = conv(x, w)    in the order N, H, W, C
///     b = relu(a)       =>   b = relu(a)       in the order N, H, W, C
///     return b               return copy(b)    in the order N, C, H, W
///
/// It adds a copy where one order is needed: row-major for the function's results, Calls, stacks and
/// the Reshapes that merge axes which lie apart, and the same order on both sides of an edge. A cache (see
/// passes/caches.h) has the axis along which it grows outermost, even if it is a parameter or a result of the
/// function.
Layouts choose_layouts(ir::Function& function, const ChosenOrders& chosen);

/// For each of the values that is not row-major, gives its position among them and its outermost axis.
std::map<int, int> outermost_axes(const ir::Function& function, const Layouts& layouts,
                                  std::span<const ir::ValueId> values);

}  // namespace cleave::passes
