// The stores are sorted by their places, and those to one place keep their order. Each place then has one
// thread, which does exactly what a single thread would have done there.

#include <algorithm>
#include <utility>

#include "codegen/gpu/collisions.h"
#include "codegen/gpu/index.h"
#include "codegen/gpu/recipes/recipe.h"
#include "kernel/sort.h"

namespace cleave::codegen::gpu {
namespace {

/// One thread makes fewer stores than this in the time that the sort's launches take.
constexpr std::int64_t kFewestSortedStores = 256;
/// Sorting costs some hundreds of operations for each store, which so many busy threads would have saved.
constexpr std::int64_t kMostSortedRows = 512;
constexpr std::int64_t kEnoughScatterThreads = 1 << 15;

/// Whether the same points collide at every position along the axis.
bool only_shifts(const kernel::Kernel& kernel, Symbol axis) {
  const Dim& offset = kernel.stores[0].offset;
  const std::optional<Dim> step = offset.coefficient(axis);
  const auto is_parameter = [&](Symbol symbol) { return symbol.id < kernel.parameter_count; };
  if (!step || !std::ranges::all_of(step->symbols(), is_parameter)) return false;
  const std::vector<std::vector<Symbol>> free = free_axes(kernel);
  for (std::size_t id = 0; id < kernel.exprs.size(); ++id) {
    const auto* lookup = kernel.exprs[id].as<kernel::Lookup>();
    if (lookup != nullptr && offset.mentions(lookup->symbol) && std::ranges::count(free[id], axis) != 0)
      return false;
  }
  return true;
}

std::vector<kernel::Axis> joined(std::vector<kernel::Axis> outer, Axes inner) {
  outer.insert(outer.end(), inner.begin(), inner.end());
  return outer;
}

}  // namespace

std::optional<Recipe> sorted_scatter(const kernel::Kernel& kernel) {
  if (!kernel.serial || kernel.stores.size() != 1 ||
      std::ranges::any_of(kernel.exprs, &kernel::Expr::as<kernel::Reduction>))
    return std::nullopt;
  // Each row is sorted by itself, and its columns share that order.
  std::vector<kernel::Axis> rows;
  std::vector<kernel::Axis> ordered;
  std::vector<kernel::Axis> columns;
  for (const kernel::Axis& axis : kernel.axes) {
    const bool is_apart = keeps_stores_apart(kernel, axis.index);
    (!is_apart ? ordered : only_shifts(kernel, axis.index) ? columns : rows).push_back(axis);
  }
  const Dim count = extent_of(ordered);
  const Dim threads = extent_of(rows) * extent_of(columns);
  const Dim pays = min(min(at_least(count, kFewestSortedStores), at_least(kMostSortedRows, extent_of(rows))),
                       min(threads, kEnoughScatterThreads - threads));
  if (is_nonnegative(-pays)) return std::nullopt;

  kernel::Workbench bench = workbench_for(kernel);
  const Dim row_start = flat_index(rows) * count;
  Dim place = kernel.stores[0].offset;
  for (const kernel::Axis& axis : columns) place = place.substitute(axis.index, 0);
  const int places = bench.add_scratch(DType::I64, extent_of(rows) * count);
  bench.add_stage(joined(rows, ordered), {{places, row_start + flat_index(ordered), bench.index(place)}});
  const int order = add_sort(bench, {places, extent_of(rows), count, count});

  const kernel::Axis rank = bench.add_axis(count);
  const Dim point = bench.lookup(bench.load(order, row_start + rank.index), count);
  std::vector<Dim> extents;
  extents.reserve(ordered.size());
  for (const kernel::Axis& axis : ordered) extents.push_back(axis.extent);
  const std::vector<Dim> indices = bench.unflatten(point, extents);
  bench.kernel.segments = {rank.index, bench.load(places, row_start + point)};
  bench.kernel.axes = joined(joined(rows, Axes(&rank, 1)), columns);
  for (std::size_t i = 0; i < ordered.size(); ++i)
    for_each_dim(bench.kernel, [&](Dim& dim) { dim = dim.substitute(ordered[i].index, indices[i]); });
  bench.add_stage(bench.kernel);
  return recipe_of(std::move(bench), pays);
}

}  // namespace cleave::codegen::gpu
