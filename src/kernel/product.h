#pragma once

#include <optional>
#include <vector>

#include "kernel/kernel.h"

namespace cleave::kernel {

/// One side of a product: a Load, and any arithmetic that decodes it, such as `(code - zero) * scale`.
struct Factor {
  ExprId value = kNoExpr;
  /// The Load that varies with the most axes. It is `value` itself if there is nothing to decode.
  ExprId load = kNoExpr;
};

/// Kernel::product as `result[batch, row, column] = sum of left[batch, row, term] * right[batch, term,
/// column]`. Each of the four stands for any number of axes, so a convolution is such a product too.
///
/// Where weights are quantised in blocks, that sum is one block's, and Kernel::product adds up a function of
/// it over the blocks: `sum over blocks of scale[block, column] * sum over terms of left * right`.
struct Product {
  /// The Reduction over the terms.
  ExprId sum = kNoExpr;
  Factor left;
  /// If only one factor varies with the kernel's last axis, it is this one.
  Factor right;
  std::vector<Axis> batch;
  std::vector<Axis> rows;
  std::vector<Axis> columns;
  std::vector<Axis> terms;
  std::vector<Axis> blocks;
};

/// Returns nothing if Kernel::product is unset, or does not have that form.
std::optional<Product> product_of(const Kernel& kernel);

/// Returns the bytes that the factor widens to int32, if it does so.
std::optional<ExprId> bytes_of(const Kernel& kernel, const Factor& factor);

/// The expression and all that it is computed from, in order.
std::vector<ExprId> parts_of(const Kernel& kernel, ExprId root);

}  // namespace cleave::kernel
