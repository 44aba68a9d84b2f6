#include "lower/formulas/linear.h"

#include <functional>

#include "support/error.h"

namespace cleave::lower {
namespace {

Shape batch_of(Expr x) { return sizes_of(x, 0, std::max(x.rank() - 2, 0)); }

/// Drops the batch axes along which `x` only repeats, and returns the labels of those that stay.
Axes keep_batch_axes(Expr& x, const Shape& batch) {
  const Shape own = batch_of(x);
  const std::size_t missing = batch.size() - own.size();
  Shape stretched = x.shape();
  Shape kept;
  Axes labels;
  for (std::size_t axis = 0; axis < own.size(); ++axis) {
    const Dim& size = batch[missing + axis];
    if (own[axis] == 1 && size != 1) continue;
    stretched[axis] = size;
    kept.push_back(size);
    labels.push_back(static_cast<int>(missing + axis));
  }
  x = reshape(broadcast_to(x, stretched), chain(kept, sizes_of(x, static_cast<int>(own.size()), x.rank())));
  return labels;
}

}  // namespace

Expr matmul(Expr a, Expr b) { return matmul(a, b, std::ref(ir::contract)); }

Expr matmul(Expr a, Expr b, Contraction multiply) {
  if (a.rank() == 0 || b.rank() == 0) reject("a matrix product needs operands of rank 1 or more");
  const Shape batch = broadcast_shapes(a.builder(), batch_of(a), batch_of(b));
  int rank = static_cast<int>(batch.size());
  const Axes row = a.rank() > 1 ? Axes{rank++} : Axes{};
  const Axes column = b.rank() > 1 ? Axes{rank++} : Axes{};
  const Axes a_labels = chain(keep_batch_axes(a, batch), row, Axes{rank});
  const Axes b_labels = chain(keep_batch_axes(b, batch), Axes{rank}, column);
  return multiply(a, a_labels, b, b_labels, rank);
}

Expr dense(Expr x, Expr weights) {
  const int rank = x.rank();
  return contract(x, chain(axis_range(0, rank - 1), Axes{rank}), weights, {rank - 1, rank}, rank);
}

}  // namespace cleave::lower
