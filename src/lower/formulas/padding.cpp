#include "lower/formulas/padding.h"

namespace cleave::lower {

using ir::Operand;

Expr source_of(Border border, Expr at, const Dim& size) {
  const Operand last = Operand::size(size - 1);
  if (border == Border::Edge) return clamp(at, 0, last);
  if (border == Border::Wrap) return floor_mod(at, Operand::size(max(size, 1)));
  if (border == Border::Reflect) return last - abs((abs(at) % Operand::size(max(2 * (size - 1), 1))) - last);
  const Expr phase = maximum(at, -1 - at) % Operand::size(max(2 * size, 1));
  return minimum(phase, Operand::size((2 * size) - 1) - phase);
}

Expr pad_with(Border border, Expr x, const Shape& before, const Shape& after) {
  Builder& builder = x.builder();
  Shape shape;
  Axes axes;
  Exprs indices;
  for (int axis = 0; axis < x.rank(); ++axis) {
    shape.push_back(before[axis] + x.size(axis) + after[axis]);
    const Dim start = at_least(builder, -before[axis], 0);
    const Dim kept = x.size(axis) - start - at_least(builder, -after[axis], 0);
    builder.require(less_equal(0, kept),
                    say("pads {} and {} remove more than all of shape {}", {before, after, x.shape()}));
    x = slice(x, axis, start, kept);
    axes.push_back(kept == shape[axis] ? axis : ir::kIndexed);
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axes[axis] != ir::kIndexed) continue;
    const Expr at = iota(builder, shape[axis]) - Operand::size(max(before[axis], 0));
    indices.push_back(spread(source_of(border, at, x.size(axis)), shape, {axis}));
  }
  return indices.empty() ? x : gather(x, axes, indices, shape);
}

Expr floor_mod(Expr a, const Operand& b) {
  const Expr divisor = b.like(a);
  const Expr rest = a % divisor;
  if (is_unsigned_integer(a.dtype())) return rest;
  return select(((rest < 0) & (divisor > 0)) | ((rest > 0) & (divisor < 0)), rest + divisor, rest);
}

}  // namespace cleave::lower
