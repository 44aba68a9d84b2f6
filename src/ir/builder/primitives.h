#pragma once

#include <optional>
#include <vector>

#include "ir/builder/builder.h"
#include "ir/builder/views.h"

/// The primitives that are neither views, arithmetic nor control flow, with their operands checked.
namespace cleave::ir {

Expr iota(Builder& builder, const Dim& count);
/// Returns a tensor of this shape, in which each element is its own index along `axis`.
Expr positions(Builder& builder, const Shape& shape, int axis);

/// A negative amount removes elements.
Expr pad(Expr x, const Shape& before, const Shape& after, Expr value);
Expr concat(const Exprs& parts, std::int64_t axis);
/// Joins the parts along a new axis.
Expr stack(const Exprs& parts, std::int64_t axis);

/// The indices, of any integer type, broadcast to the shape. Axes that are not indexed must be long enough.
Expr gather(Expr data, const Axes& axes, const Exprs& indices, const Shape& shape);
/// NumPy's `take`: the axis is replaced by those of the indices.
Expr take(Expr data, Expr indices, int axis);
Expr scatter(Expr data, const Axes& axes, const Exprs& indices, Expr updates,
             std::optional<ScalarOp> combine = std::nullopt);

/// With `keep`, the axes stay, with size 1.
Expr reduce(ReduceOp op, Expr x, Axes axes, bool keep = false);
inline Expr sum(Expr x, const Axes& axes, bool keep = false) { return reduce(ReduceOp::Sum, x, axes, keep); }

/// See Contract. Requires axes with one label to have one size.
Expr contract(Expr lhs, const Axes& lhs_labels, Expr rhs, const Axes& rhs_labels, int rank);
/// Does the same with any two 8-bit integers, and sums in int32.
Expr contract_bytes(Expr lhs, const Axes& lhs_labels, Expr rhs, const Axes& rhs_labels, int rank);

/// Calls a routine. The sizes of results that only the routine knows are new symbols, which `symbols` lists.
Exprs call(Builder& builder, Routine routine, const Exprs& operands, const std::vector<Type>& results,
           std::vector<Symbol> symbols = {});

}  // namespace cleave::ir
