#include "kernel/product.h"

#include <algorithm>
#include <utility>

namespace cleave::kernel {
namespace {

const Reduction* as_sum(const Expr& expr) {
  const auto* reduction = expr.as<Reduction>();
  return reduction != nullptr && reduction->op == ir::ReduceOp::Sum ? reduction : nullptr;
}

std::optional<Factor> factor_of(const Kernel& kernel, ExprId value,
                                const std::vector<std::vector<Symbol>>& axes) {
  Factor factor{.value = value};
  for (const ExprId part : parts_of(kernel, value)) {
    const bool is_largest = factor.load == kNoExpr || axes[part].size() > axes[factor.load].size();
    if (kernel.exprs[part].as<Load>() != nullptr && is_largest) factor.load = part;
  }
  return factor.load == kNoExpr ? std::nullopt : std::optional(factor);
}

}  // namespace

std::vector<ExprId> parts_of(const Kernel& kernel, ExprId root) {
  std::vector<bool> is_part(root + 1);
  is_part[root] = true;
  std::vector<ExprId> parts;
  for (ExprId id = root; id >= 0; --id) {
    if (!is_part[id]) continue;
    parts.push_back(id);
    for (const ExprId input : inputs_of(kernel, id)) is_part[input] = true;
  }
  std::ranges::reverse(parts);
  return parts;
}

std::optional<ExprId> bytes_of(const Kernel& kernel, const Factor& factor) {
  const auto source = operands_if(kernel, factor.value, ir::ScalarOp::Cast);
  if (source.empty() || kernel.exprs[factor.value].type != DType::I32) return std::nullopt;
  return ir::is_byte(kernel.exprs[source[0]].type) ? std::optional(source[0]) : std::nullopt;
}

std::optional<Product> product_of(const Kernel& kernel) {
  if (kernel.product == kNoExpr || as_sum(kernel.exprs[kernel.product]) == nullptr) return std::nullopt;
  Product product{.sum = kernel.product};
  for (const ExprId part : parts_of(kernel, kernel.exprs[kernel.product].as<Reduction>()->operand)) {
    const Expr& expr = kernel.exprs[part];
    if (expr.as<Lookup>() != nullptr) return std::nullopt;
    if (expr.as<Reduction>() == nullptr) continue;
    if (as_sum(expr) == nullptr || product.sum != kernel.product) return std::nullopt;
    product.sum = part;
    product.blocks = kernel.exprs[kernel.product].as<Reduction>()->axes;
  }
  const Reduction& sum = *kernel.exprs[product.sum].as<Reduction>();
  const auto* term = kernel.exprs[sum.operand].as<Apply>();
  if (term == nullptr || term->op != ir::ScalarOp::Mul) return std::nullopt;
  const std::vector<std::vector<Symbol>> axes = free_axes(kernel);
  const std::optional<Factor> left = factor_of(kernel, term->operands[0], axes);
  const std::optional<Factor> right = factor_of(kernel, term->operands[1], axes);
  if (!left || !right) return std::nullopt;

  const auto varies = [&](const Factor& factor, const Axis& axis) {
    return std::ranges::binary_search(axes[factor.value], axis.index);
  };
  product.left = *left;
  product.right = *right;
  product.terms = sum.axes;
  // Stores are contiguous along the last axis, so that one goes with the columns.
  if (!kernel.axes.empty() && varies(*left, kernel.axes.back())) std::swap(product.left, product.right);
  for (const Axis& axis : kernel.axes) {
    const bool in_left = varies(product.left, axis);
    const bool in_right = varies(product.right, axis);
    (in_left == in_right ? product.batch : in_left ? product.rows : product.columns).push_back(axis);
  }
  return product;
}

}  // namespace cleave::kernel
