#include "codegen/cpu/packed_offset.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "tensor/shape.h"

namespace cleave::codegen::cpu {
namespace {

/// Returns the extents of a kernel's loops and lookups, by their indices.
std::map<Symbol, Dim> extents_of_indices(const kernel::Kernel& kernel) {
  std::map<Symbol, Dim> extents;
  for (const kernel::Axis& axis : kernel.axes) extents[axis.index] = axis.extent;
  for (const kernel::Expr& expr : kernel.exprs) {
    if (const auto* lookup = expr.as<kernel::Lookup>()) extents[lookup->symbol] = lookup->extent;
    if (const auto* reduction = expr.as<kernel::Reduction>()) {
      for (const kernel::Axis& axis : reduction->axes) extents[axis.index] = axis.extent;
    }
  }
  return extents;
}

/// Moves the part of `rest` that steps along the loop into the result. Unless `is_bounded`, that must be seen
/// to stay within the loop.
std::optional<Dim> take_coordinate(Dim& rest, const Packing::Loop& loop, const std::map<Symbol, Dim>& extents,
                                   bool is_bounded) {
  if (loop.stride <= 0 || rest.offset() < 0) return std::nullopt;
  Dim coordinate = rest.offset() / loop.stride;
  Dim highest = coordinate;
  for (const Dim::Term& term : rest.terms()) {
    if (term.coefficient < loop.stride || term.coefficient % loop.stride != 0) continue;
    const std::optional<Symbol> index =
        term.factors.size() == 1 ? Dim(term.factors[0]).symbol() : std::nullopt;
    if (!index || !extents.contains(*index)) return std::nullopt;
    coordinate = coordinate + (Dim(*index) * (term.coefficient / loop.stride));
    highest = highest + ((extents.at(*index) - 1) * (term.coefficient / loop.stride));
  }
  rest = rest - (coordinate * loop.stride);
  return is_bounded || is_nonnegative(loop.extent - 1 - highest) ? std::optional(coordinate) : std::nullopt;
}

/// Returns the position along each loop as a linear function of the kernel's indices, if it is one.
std::optional<Shape> linear_coordinates(const kernel::Kernel& kernel, Dim offset,
                                        const std::vector<Packing::Loop>& loops, bool holds_all) {
  std::vector<std::size_t> order(loops.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](std::size_t loop) { return loops[loop].stride; });
  const std::map<Symbol, Dim> extents = extents_of_indices(kernel);
  Shape coordinates(loops.size());
  for (const std::size_t loop : order) {
    const auto coordinate = take_coordinate(offset, loops[loop], extents, holds_all && loop == order[0]);
    if (!coordinate) return std::nullopt;
    coordinates[loop] = *coordinate;
  }
  return offset == 0 ? std::optional(coordinates) : std::nullopt;
}

Dim place_in(const Packing& packing, const Shape& coordinates) {
  auto next = coordinates.begin();
  const auto flat = [&](const std::vector<Packing::Loop>& loops) {
    Dim place = 0;
    for (const Packing::Loop& loop : loops) place = (place * loop.extent) + *next++;
    return place;
  };
  const Dim matrix = flat(packing.outer);
  const Dim depth = flat(packing.depth);
  const std::int64_t width = packing.panel_width;
  const Dim panel = packing.panel_count() == 1 ? 0 : floor_div(*next, width);
  const Dim first = panel * width;
  const Dim column =
      *next - (packing.columns.extent % width == 0 ? first : min(first, packing.columns.extent - width));
  // Each run of the depth is filled up to whole groups.
  const std::int64_t group = packing.group;
  const std::int64_t filling = (group - (packing.run % group)) % group;
  const Dim row = depth + (floor_div(depth, packing.run) * filling);
  return (((matrix * packing.panel_count()) + panel) * packing.panel_size()) +
         (((floor_div(row, group) * width) + column) * group) + floor_mod(row, group);
}

}  // namespace

std::optional<Dim> packed_offset(const kernel::Kernel& kernel, const Dim& offset, const Packing& packing,
                                 std::int64_t size) {
  std::vector<Packing::Loop> loops = packing.outer;
  loops.insert(loops.end(), packing.depth.begin(), packing.depth.end());
  loops.push_back(packing.columns);
  const bool holds_all = packs_all(packing, size);
  if (const auto coordinates = linear_coordinates(kernel, offset - packing.start, loops, holds_all))
    return place_in(packing, *coordinates);
  if (!holds_all) return std::nullopt;
  Shape coordinates;
  for (const Packing::Loop& loop : loops)
    coordinates.push_back(floor_mod(floor_div(offset, loop.stride), loop.extent));
  return place_in(packing, coordinates);
}

}  // namespace cleave::codegen::cpu
