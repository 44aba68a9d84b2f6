#pragma once

#include <cstdint>
#include <optional>

#include "lower/formulas/linear.h"
#include "lower/formulas/quantization.h"
#include "lower/formulas/window.h"

/// Matrix products and convolutions of quantised tensors.
namespace cleave::lower {

/// Returns the int32 sums of NumPy's `matmul` of 8-bit codes less their zero points. A vector of zero points
/// is for the rows of `a`, or the columns of `b`.
Expr integer_matmul(Expr a, const std::optional<Expr>& a_zero, Expr b, const std::optional<Expr>& b_zero);

/// Does the same for `conv`. `x` has one zero point, and the weights may have one for each output.
Expr integer_conv(Expr x, const std::optional<Expr>& x_zero, Expr weights,
                  const std::optional<Expr>& weights_zero, const Window& window, std::int64_t groups);

/// Multiplies the last axis of `a` with each row of a matrix whose rows are whole blocks, in integers. The
/// codes are unsigned, and the zero points are integers. It first rounds each block of `a` to the int8
/// multiples of one step, which is its largest magnitude over 127.
Expr rounded_block_matmul(Expr a, const BlockQuantized& weights);

/// The int32 sums of a product, and what makes real numbers of them. The parameters are scalars, or vectors
/// along `axis`.
struct ScaledSums {
  Expr sums;
  Expr scale;
  std::optional<Expr> bias;
  int axis = 0;

  Expr real() const;
  /// Gives `real() / divisor` by dividing the parameters, which spares a division for each element but may
  /// round differently. Gives nothing unless their quotients are finite constants.
  std::optional<Expr> over(Expr divisor) const;
};

// These ops compute what they would on the items' tensors, but read the codes where an item has an Encoding
// that serves. If both have 8-bit codes, the sums are of integers, and nothing is rounded until they are
// scaled. For that, `matmul` also needs its second factor to be a constant.

Item matmul(const Item& a, const Item& b);
Item conv(const Item& x, const Item& weights, const std::optional<Expr>& bias, const Window& window,
          std::int64_t groups);
/// Compares the codes, which are fewer bytes.
Expr max_pool(const Item& x, const Window& window);
/// Decodes only the chosen slices of a tensor in blocks.
Expr take(const Item& data, Expr indices, int axis);
/// Transposes a matrix, and its Encoding with it.
Item transposed(const Item& matrix);

}  // namespace cleave::lower
