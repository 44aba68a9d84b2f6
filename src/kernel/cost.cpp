#include "kernel/cost.h"

#include <map>

#include "support/match.h"

namespace cleave::kernel {
namespace {

/// The unit is one multiply-add, of which a core does this many in a cycle.
constexpr std::int64_t kUnitsPerCycle = 16;
/// Moving an element to or from the second-level cache.
constexpr std::int64_t kMemoryUnits = 3;

std::int64_t units_of(const Expr& expr) {
  return match(
      expr.node, [](const Literal&) -> std::int64_t { return 0; }, [](const Load&) { return kMemoryUnits; },
      [](const Apply& apply) -> std::int64_t {
        if (is_transcendental(apply.op)) return 16;
        return apply.op == ir::ScalarOp::Div || apply.op == ir::ScalarOp::Sqrt ? 8 : 1;
      },
      [](const auto&) -> std::int64_t { return 1; });
}

}  // namespace

Dim estimate_cycles(const Kernel& kernel) {
  std::map<Symbol, Dim> extents;
  Dim points = 1;
  for (const Axis& axis : kernel.axes) points = points * (extents[axis.index] = axis.extent);
  for (const Expr& expr : kernel.exprs) {
    if (const auto* fold = expr.as<Fold>()) {
      for (const Axis& axis : fold->axes) extents[axis.index] = axis.extent;
    }
  }

  Dim units = points * (kMemoryUnits * std::ssize(kernel.stores));
  const std::vector<std::vector<Symbol>> axes = free_axes(kernel);
  for (ExprId id = 0; id < std::ssize(kernel.exprs); ++id) {
    Dim count = units_of(kernel.exprs[id]);
    for (const Symbol axis : axes[id]) count = count * extents.at(axis);
    units = units + count;
  }
  return floor_div(units, kUnitsPerCycle);
}

}  // namespace cleave::kernel
