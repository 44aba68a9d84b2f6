#pragma once

#include "lower/item.h"
#include "support/function_ref.h"

/// Matrix products.
namespace cleave::lower {

/// A function with the arguments of `ir::contract`, which stands in for it.
using Contraction = FunctionRef<Expr(Expr, const Axes&, Expr, const Axes&, int)>;

/// Computes NumPy's `matmul`: a vector is treated as a matrix whose added axis is dropped again, and batch
/// axes broadcast.
Expr matmul(Expr a, Expr b);
Expr matmul(Expr a, Expr b, Contraction multiply);

/// Sums `x[..., k] * weights[n, k]` over `k`.
Expr dense(Expr x, Expr weights);

}  // namespace cleave::lower
