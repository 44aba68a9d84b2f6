#include "kernel/cost.h"

#include <algorithm>
#include <map>
#include <set>

#include "support/match.h"

namespace cleave::kernel {
namespace {

/// The unit is one multiply-add, of which a core does this many in a cycle.
constexpr std::int64_t kUnitsPerCycle = 16;
/// Moving an element to or from the second-level cache.
constexpr std::int64_t kMemoryUnits = 3;
/// The typical number of terms that a sorted sum looks at.
constexpr std::int64_t kBisections = 12;

std::int64_t units_of(const Expr& expr) {
  return match(
      expr.node, [](const Literal&) -> std::int64_t { return 0; }, [](const Load&) { return kMemoryUnits; },
      [](const Apply& apply) -> std::int64_t {
        if (is_transcendental(apply.op)) return 16;
        return apply.op == ir::ScalarOp::Div || apply.op == ir::ScalarOp::Sqrt ? 8 : 1;
      },
      [](const auto&) -> std::int64_t { return 1; });
}

/// The sum of `weight` over every time that an expression is computed.
Dim total(const Kernel& kernel, FunctionRef<std::int64_t(ExprId)> weight) {
  std::map<Symbol, Dim> extents;
  for (const Axis& axis : kernel.axes) extents[axis.index] = axis.extent;
  for (const Expr& expr : kernel.exprs) {
    if (const auto* reduction = expr.as<Reduction>()) {
      for (const Axis& axis : reduction->axes)
        extents[axis.index] =
            reduction->form == Reduction::Form::Sorted ? min(axis.extent, kBisections) : axis.extent;
    }
  }
  Dim sum = 0;
  const std::vector<std::vector<Symbol>> axes = free_axes(kernel);
  for (ExprId id = 0; id < std::ssize(kernel.exprs); ++id) {
    Dim count = weight(id);
    for (const Symbol axis : axes[id]) count = count * extents.at(axis);
    sum = sum + count;
  }
  // Stores under different conditions are taken to share the points evenly.
  std::set<ExprId> conditions;
  for (const Store& store : kernel.stores) conditions.insert(store.when);
  return conditions.size() > 1 ? floor_div(sum, std::ssize(conditions)) : sum;
}

}  // namespace

Dim estimate_cycles(const Kernel& kernel) {
  // A kernel that may skip points is taken to need one in this many.
  constexpr std::int64_t kPointsPerNeeded = 16;
  const Dim stores = extent_of(kernel.axes) * (kMemoryUnits * std::ssize(kernel.stores));
  return floor_div(stores + total(kernel, [&](ExprId id) { return units_of(kernel.exprs[id]); }),
                   kUnitsPerCycle * (kernel.needed == kNoExpr ? 1 : kPointsPerNeeded));
}

Dim count_operations(const Kernel& kernel) {
  if (kernel.needed != kNoExpr) return 0;  // The count depends on the data.
  return total(kernel, [&](ExprId id) {
    const auto reduces_it = [&](const Expr& expr) {
      const auto* reduction = expr.as<Reduction>();
      return reduction != nullptr && reduction->operand == id && reduction->form != Reduction::Form::Table;
    };
    return std::ranges::count_if(kernel.exprs, reduces_it) +
           (kernel.exprs[id].as<Apply>() != nullptr ? 1 : 0);
  });
}

}  // namespace cleave::kernel
