#include "codegen/cpu/packed_offset.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "tensor/shape.h"

namespace cleave::codegen::cpu {
namespace {

/// The indices of a kernel's loops and lookups.
struct Indices {
  explicit Indices(const kernel::Kernel& kernel) {
    for (const kernel::Axis& axis : kernel.axes) extents[axis.index] = axis.extent;
    for (const kernel::Expr& expr : kernel.exprs) {
      if (const auto* lookup = expr.as<kernel::Lookup>()) {
        extents[lookup->symbol] = lookup->extent;
        looked_up.insert(lookup->symbol);
      }
    }
  }

  std::map<Symbol, Dim> extents;
  std::set<Symbol> looked_up;
};

/// Moves the part of `rest` that steps along the loop into the result, if that stays within the loop.
std::optional<Dim> take_coordinate(Dim& rest, const Packing::Loop& loop, const Indices& indices) {
  if (loop.stride <= 0 || rest.offset() < 0) return std::nullopt;
  Dim coordinate = rest.offset() / loop.stride;
  Dim highest = coordinate;
  for (const Dim::Term& term : rest.terms()) {
    if (term.coefficient < loop.stride || term.coefficient % loop.stride != 0) continue;
    const std::optional<Symbol> index =
        term.factors.size() == 1 ? Dim(term.factors[0]).symbol() : std::nullopt;
    if (!index || !indices.extents.contains(*index)) return std::nullopt;
    coordinate = coordinate + (Dim(*index) * (term.coefficient / loop.stride));
    highest = highest + ((indices.extents.at(*index) - 1) * (term.coefficient / loop.stride));
  }
  rest = rest - (coordinate * loop.stride);
  return is_nonnegative(loop.extent - 1 - highest) ? std::optional(coordinate) : std::nullopt;
}

}  // namespace

std::optional<Dim> packed_offset(const kernel::Kernel& kernel, const Dim& offset, const Packing& packing) {
  if (packing.group != 1 || packing.subtracted != 0) return std::nullopt;
  std::vector<Packing::Loop> loops = packing.outer;
  loops.insert(loops.end(), packing.depth.begin(), packing.depth.end());
  loops.push_back(packing.columns);
  std::vector<std::size_t> order(loops.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](std::size_t loop) { return loops[loop].stride; });

  const Indices indices(kernel);
  Shape coordinates(loops.size());
  Dim rest = offset - packing.start;
  for (const std::size_t loop : order) {
    const std::optional<Dim> coordinate = take_coordinate(rest, loops[loop], indices);
    if (!coordinate) return std::nullopt;
    coordinates[loop] = *coordinate;
  }
  const Dim& column = coordinates.back();
  const auto is_looked_up = [&](Symbol index) { return indices.looked_up.contains(index); };
  if (rest != 0 || !std::ranges::all_of(column.symbols(), is_looked_up)) return std::nullopt;

  const std::int64_t width = packing.panel_width;
  const Dim panel = floor_div(column, width);
  Dim place = 0;
  std::size_t next = 0;
  for (const Packing::Loop& loop : packing.outer) place = (place * loop.extent) + coordinates[next++];
  place = (place * packing.panel_count()) + panel;
  for (const Packing::Loop& loop : packing.depth) place = (place * loop.extent) + coordinates[next++];
  return (place * width) + column - min(panel * width, packing.columns.extent - width);
}

}  // namespace cleave::codegen::cpu
