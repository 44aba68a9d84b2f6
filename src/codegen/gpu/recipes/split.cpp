#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "codegen/gpu/generate.h"
#include "codegen/gpu/products.h"
#include "codegen/gpu/recipes/recipe.h"
#include "kernel/cost.h"

namespace cleave::codegen::gpu {
namespace {

using ir::ReduceOp;
using kernel::ExprId;
using kernel::Kernel;
using kernel::Workbench;

/// A large GPU has about as many multiprocessors.
constexpr std::int64_t kEnoughGroups = 128;
/// A group that does this many operations takes about as long as two more launches.
constexpr std::int64_t kLongGroup = 1 << 16;
constexpr double kOperationsPerGroup = 1 << 14;
/// One team merges the parts of a row, so they must not be a long reduction themselves.
constexpr std::int64_t kMostParts = 1024;

/// A tile of this many results reuses what it loads well.
constexpr std::int64_t kGoodTile = std::int64_t{64} * 64;
/// The parts of a product must be long and many, to repay storing a result for each.
constexpr std::int64_t kFewestPartTerms = 128;
constexpr std::int64_t kFewestProductParts = 4;

/// A Reduction that is inside no other.
struct Cut {
  ExprId reduction;
  /// The kernel's axes that it varies with.
  std::vector<kernel::Axis> rows;
  /// Each part has this length.
  std::int64_t length = 1;
};

bool has_axis(Axes axes, Symbol symbol) {
  return std::ranges::count(axes, symbol, &kernel::Axis::index) != 0;
}

/// Gives an empty list if the kernel's outermost Reductions cannot be cut.
std::vector<Cut> outermost_reductions(const Kernel& kernel) {
  const std::vector<std::vector<Symbol>> free = free_axes(kernel);
  std::vector<Cut> cuts;
  std::vector<kernel::Axis> rebound = kernel.axes;
  bool has_nested = false;
  for (ExprId id = 0; id < std::ssize(kernel.exprs); ++id) {
    const auto* reduction = kernel.exprs[id].as<kernel::Reduction>();
    if (reduction == nullptr) continue;
    if (reduction->form != kernel::Reduction::Form::Plain) return {};
    Cut cut{id, kernel.axes};
    std::erase_if(cut.rows,
                  [&](const kernel::Axis& axis) { return std::ranges::count(free[id], axis.index) == 0; });
    if (cut.rows.size() < free[id].size()) {
      has_nested = true;
      rebound.insert(rebound.end(), reduction->axes.begin(), reduction->axes.end());
      continue;
    }
    // Cutting makes one loop of the axes, out of which a Reduction inside could no longer be hoisted.
    const auto is_rebound = [&](const kernel::Axis& axis) { return has_axis(rebound, axis.index); };
    if ((has_nested && reduction->axes.size() > 1) || std::ranges::any_of(reduction->axes, is_rebound))
      return {};
    cuts.push_back(std::move(cut));
  }
  return cuts;
}

/// Has everything in `kernel` that mentions `axes` use their point number `point`.
void go_to_point(Kernel& kernel, const std::vector<kernel::Axis>& axes, const Dim& point) {
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Dim steps = floor_div(point, extent_of(Axes(axes).subspan(i + 1)));
    const Dim index = i == 0 ? steps : floor_mod(steps, axes[i].extent);
    for_each_dim(kernel, [&](Dim& dim) { dim = dim.substitute(axes[i].index, index); });
  }
}

/// Adds a stage that reduces each part, and gives what merges their results.
kernel::Expr reduce_in_parts(Workbench& bench, const Cut& cut, bool is_product) {
  const kernel::Expr whole = bench.kernel.exprs[cut.reduction];
  const auto& [op, axes, operand, form] = std::get<kernel::Reduction>(whole.node);
  const DType type = bench.kernel.exprs[operand].type;
  const kernel::Axis part = bench.add_axis(ceil_div(extent_of(axes), cut.length));
  const kernel::Axis term = bench.add_axis(cut.length);
  const Dim point = part.index * cut.length + term.index;
  const auto place = [&](const Dim& of) { return of * extent_of(cut.rows) + flat_index(cut.rows); };

  // The last part repeats the last element. Only sums and products must leave the repeats out.
  const bool is_even = part.extent * cut.length == extent_of(axes);
  ExprId element = operand;
  if (!is_even && (op == ReduceOp::Sum || op == ReduceOp::Product)) {
    const ExprId at = bench.add({DType::I64, kernel::Index{point}});
    const ExprId end = bench.add({DType::I64, kernel::Index{extent_of(axes)}});
    const ExprId is_inside = bench.add({DType::Bool, kernel::Apply{ir::ScalarOp::Less, {at, end}}});
    const int identity = op == ReduceOp::Product ? 1 : 0;
    const ExprId neutral = bench.add({type, kernel::Literal{static_cast<double>(identity), identity}});
    element = bench.add({type, kernel::Apply{ir::ScalarOp::Select, {is_inside, operand, neutral}}});
  }
  std::vector<kernel::Store> stores;
  const auto keep = [&](ReduceOp kept, DType as) {
    stores.push_back({bench.add_scratch(as, part.extent * extent_of(cut.rows)), place(part.index),
                      bench.add({as, kernel::Reduction{kept, {term}, element}})});
  };
  keep(op == ReduceOp::ArgMin ? ReduceOp::Min : op == ReduceOp::ArgMax ? ReduceOp::Max : op, type);
  if (finds_position(op)) keep(op, DType::I64);

  Kernel parts = bench.kernel;
  parts.axes = cut.rows;
  parts.axes.insert(parts.axes.begin(), part);
  parts.stores = stores;
  if (is_product) parts.product = stores[0].value;
  go_to_point(parts, axes, is_even ? point : min(point, extent_of(axes) - 1));
  bench.add_stage(parts);

  const ExprId partial = bench.add({type, kernel::Load{stores[0].buffer, place(part.index)}});
  kernel::Expr merged{whole.type, kernel::Reduction{op, {part}, partial}};
  if (!finds_position(op)) return merged;
  const Symbol best = bench.add_axis(part.extent).index;
  bench.add({DType::I64, kernel::Lookup{best, bench.add(merged), part.extent}});
  const ExprId start = bench.add({DType::I64, kernel::Index{best * cut.length}});
  const ExprId within = bench.add({DType::I64, kernel::Load{stores[1].buffer, place(best)}});
  return {DType::I64, kernel::Apply{ir::ScalarOp::Add, {start, within}}};
}

/// Adds a stage that computes the Reduction, and has the rest read its result.
void store_reduction(Workbench& bench, const Cut& cut) {
  const int buffer = bench.add_scratch(bench.kernel.exprs[cut.reduction].type, extent_of(cut.rows));
  Kernel alone = bench.kernel;
  alone.axes = cut.rows;
  alone.stores = {{buffer, flat_index(cut.rows), cut.reduction}};
  bench.add_stage(alone);
  bench.kernel.exprs[cut.reduction].node = kernel::Load{buffer, flat_index(cut.rows)};
}

/// Tiles have no room for a test on each term, so the parts are even.
std::optional<Recipe> split_product(const Kernel& kernel, const kernel::Product& factors) {
  const std::int64_t results = extent_of(kernel.axes).constant().value_or(0);
  const std::int64_t terms = extent_of(factors.terms).constant().value_or(0);
  if (results == 0) return std::nullopt;
  std::int64_t parts = std::min(kEnoughGroups * kGoodTile / results, terms / kFewestPartTerms);
  while (parts >= kFewestProductParts && terms % parts != 0) --parts;
  if (parts < kFewestProductParts) return std::nullopt;

  Workbench bench = workbench_for(kernel);
  kernel::Expr merged = reduce_in_parts(bench, {kernel.product, kernel.axes, terms / parts}, true);
  bench.kernel.exprs[kernel.product] = std::move(merged);
  bench.add_stage(bench.kernel);
  return recipe_of(std::move(bench), 1);
}

/// Such that a group, which takes as many rows at once as it did before, has a fair amount of work.
std::int64_t part_length(const Kernel& kernel, const Cut& cut, const Dim& groups, const Dim& operations) {
  const Dim length = extent_of(std::get<kernel::Reduction>(kernel.exprs[cut.reduction].node).axes);
  const double per_term =
      likely_value(operations) / std::max(likely_value(groups) * likely_value(length), 1.0);
  const double fair = std::exp2(std::round(std::log2(kOperationsPerGroup / std::max(per_term, 1.0))));
  return std::max(static_cast<std::int64_t>(fair), length.constant().value_or(0) / kMostParts + 1);
}

}  // namespace

std::optional<Recipe> split_reductions(const Kernel& kernel) {
  const auto is_conditional = [](const kernel::Store& store) { return store.when != kernel::kNoExpr; };
  if (kernel.serial || std::ranges::any_of(kernel.stores, is_conditional)) return std::nullopt;
  if (const std::optional<kernel::Product> factors = tiled_product(kernel))
    return factors->blocks.empty() ? split_product(kernel, *factors) : std::nullopt;
  std::vector<Cut> cuts = outermost_reductions(kernel);
  if (cuts.empty()) return std::nullopt;
  const Dim groups = count_groups(kernel);
  const Dim operations = count_operations(kernel) + extent_of(kernel.axes);
  const Dim pays = min(min(groups, kEnoughGroups - groups), at_least(operations, groups * kLongGroup));
  if (is_nonnegative(-pays)) return std::nullopt;
  // With short Reductions and rows, more work only ever means more groups.
  const auto is_short = [](Axes axes) {
    return known_limit(extent_of(axes)).value_or(kLongGroup) < kMostParts;
  };
  const auto stays_small = [&](const Cut& cut) {
    return is_short(std::get<kernel::Reduction>(kernel.exprs[cut.reduction].node).axes) &&
           (cut.rows.size() == kernel.axes.size() || is_short(Axes(kernel.axes).subspan(cut.rows.size())));
  };
  if (!pays.is_constant() && std::ranges::all_of(cuts, stays_small)) return std::nullopt;

  Workbench bench = workbench_for(kernel);
  Dim applies = pays;
  for (Cut& cut : cuts) {
    const Dim length = extent_of(std::get<kernel::Reduction>(kernel.exprs[cut.reduction].node).axes);
    cut.length = part_length(kernel, cut, groups, operations);
    if (!is_nonnegative(cut.length - length)) {
      kernel::Expr merged = reduce_in_parts(bench, cut, false);
      bench.kernel.exprs[cut.reduction] = std::move(merged);
      applies = min(applies, length);
    }
    // The last launch can merge the last Reduction, unless a row has many points to share out.
    if (&cut != &cuts.back() || cut.rows.size() < kernel.axes.size()) store_reduction(bench, cut);
  }
  if (bench.stages.empty()) return std::nullopt;
  bench.add_stage(bench.kernel);
  return recipe_of(std::move(bench), applies);
}

}  // namespace cleave::codegen::gpu
