#include "ir/builder/selection.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <numeric>
#include <set>
#include <utility>
#include <variant>
#include <vector>

#include "ir/builder/views.h"
#include "tensor/packing.h"

namespace cleave::ir {
namespace {

/// Returns a cut unless all the selected places lie from `first` to below `end`. The start must lie there.
std::optional<Division> cut_to_stay_within(const Selection& selection, std::int64_t first, std::int64_t end) {
  std::int64_t room_above = end - 1 - selection.start;
  std::int64_t room_below = selection.start - first;
  int widest = 0;
  for (int axis = 0; axis < std::ssize(selection.shape); ++axis) {
    const std::int64_t step = selection.steps[axis];
    (step > 0 ? room_above : room_below) -= std::abs(step) * (selection.shape[axis] - 1);
    if (std::abs(step) > std::abs(selection.steps[widest])) widest = axis;
  }
  if (room_above >= 0 && room_below >= 0) return std::nullopt;
  const std::int64_t step = selection.steps[widest];
  const std::int64_t size = selection.shape[widest];
  const std::int64_t room = (step > 0 ? room_above : room_below) + (std::abs(step) * (size - 1));
  return Division{Division::Kind::Cut, widest,
                  std::clamp<std::int64_t>((room / std::abs(step)) + 1, 1, size - 1)};
}

/// Leaves the quotients of the selected places in `places`, and returns the remainders. If those are not
/// affine, it returns a division instead.
std::variant<Selection, Division> take_remainders(Selection& places, std::int64_t divisor) {
  Selection rest = places;
  rest.start %= divisor;
  places.start /= divisor;
  for (std::int64_t& step : rest.steps) step %= divisor;
  for (std::int64_t& step : places.steps) step /= divisor;
  const std::optional<Division> cut = cut_to_stay_within(rest, 0, divisor);
  if (!cut) return rest;
  // The remainders along an axis repeat, so an axis of whole periods takes one piece for them all.
  for (int axis = 0; axis < std::ssize(rest.shape); ++axis) {
    const std::int64_t size = rest.shape[axis];
    const std::int64_t period = divisor / std::gcd(divisor, rest.steps[axis]);
    if (period == 1 || size < 2 * period) continue;
    return size % period == 0 ? Division{Division::Kind::Split, axis, period}
                              : Division{Division::Kind::Cut, axis, size - (size % period)};
  }
  return *cut;
}

void add_scaled(Selection& sum, const Selection& term, std::int64_t factor) {
  sum.start += term.start * factor;
  for (std::size_t axis = 0; axis < sum.steps.size(); ++axis) sum.steps[axis] += term.steps[axis] * factor;
}

/// The elements of its operands that an instruction reads for a Selection of its result.
using Selected = std::vector<std::pair<ValueId, Selection>>;

std::variant<Selected, Division> through_view(Expr value, const Instruction& view, Selection places) {
  const Extents strides =
      row_major_strides(*constant_extents(Expr(value.builder(), view.operands[0]).shape()));
  const std::vector<Coordinate>& coordinates = view.as<View>()->coordinates;
  Selection read{places.shape, 0, Extents(places.shape.size())};
  std::vector<Packing::Loop> loops;
  for (const Dim& size : value.shape()) loops.push_back({size.offset(), 0});
  for (std::size_t from = 0; from < coordinates.size(); ++from) {
    read.start += coordinates[from].start.offset() * strides[from];
    for (std::size_t axis = 0; axis < loops.size(); ++axis)
      loops[axis].stride += coordinates[from].steps[axis].offset() * strides[from];
  }
  for (loops = simplified(loops); loops.size() > 1; loops.pop_back()) {
    const std::variant<Selection, Division> rest = take_remainders(places, loops.back().extent);
    if (const auto* division = std::get_if<Division>(&rest)) return *division;
    add_scaled(read, std::get<Selection>(rest), loops.back().stride);
  }
  if (!loops.empty()) add_scaled(read, places, loops[0].stride);
  return Selected{{view.operands[0], read}};
}

std::variant<Selected, Division> through_concat(Expr value, const Instruction& concat, Selection places) {
  const int axis = concat.as<Concat>()->axis;
  const auto run_of = [&](Expr x) { return product(sizes_of(x, axis, x.rank())).offset(); };
  std::variant<Selection, Division> rest = take_remainders(places, run_of(value));
  if (const auto* division = std::get_if<Division>(&rest)) return *division;
  auto& read = std::get<Selection>(rest);
  auto part = concat.operands.begin();
  for (; read.start >= run_of({value.builder(), *part}); ++part)
    read.start -= run_of({value.builder(), *part});
  const std::int64_t run = run_of({value.builder(), *part});
  if (const std::optional<Division> cut = cut_to_stay_within(read, 0, run)) return *cut;
  add_scaled(read, places, run);
  return Selected{{*part, read}};
}

std::variant<Selected, Division> through(Expr value, const Selection& selection) {
  const Instruction& definition = *value.builder().known(value.id()).definition;
  if (definition.is<View>()) return through_view(value, definition, selection);
  if (definition.is<Concat>()) return through_concat(value, definition, selection);
  Selected selected;
  for (const ValueId operand : definition.operands) selected.emplace_back(operand, selection);
  return selected;
}

std::optional<Division> search_division(Expr value, const Selection& selection,
                                        std::set<std::pair<ValueId, Selection>>& seen) {
  if (!seen.emplace(value.id(), selection).second) return std::nullopt;
  const std::variant<Selected, Division> next = through(value, selection);
  if (const auto* division = std::get_if<Division>(&next)) return *division;
  for (const auto& [operand, read] : std::get<Selected>(next)) {
    if (const auto division = search_division({value.builder(), operand}, read, seen)) return division;
  }
  return std::nullopt;
}

/// The View is not folded even if it is small, since all the pieces are to read the one constant.
Expr select_from_constant(Expr constant, const Selection& selection) {
  Builder& builder = constant.builder();
  const Expr flat = flatten(constant);
  builder.name(flat, builder.known(constant.id()).value.name);
  return builder.append({.op = View{{{selection.start, to_shape(selection.steps)}}},
                         .operands = {flat.id()},
                         .device = builder.source.device},
                        {{constant.dtype(), to_shape(selection.shape)}})[0];
}

Expr build_selection(Expr value, const Selection& selection,
                     std::map<std::pair<ValueId, Selection>, Expr>& built) {
  Builder& builder = value.builder();
  const auto [entry, is_new] = built.try_emplace({value.id(), selection});
  if (!is_new) return entry->second;
  if (builder.defined_by<Constant>(value) != nullptr)
    return entry->second = select_from_constant(value, selection);
  const Selected selected = std::get<Selected>(through(value, selection));
  Exprs operands;
  for (const auto& [operand, read] : selected)
    operands.push_back(build_selection({builder, operand}, read, built));
  const Map* map = builder.defined_by<Map>(value);
  return entry->second = map == nullptr ? operands[0]
                                        : builder.emit(*map, operands, {value.dtype(), operands[0].shape()});
}

/// A step along an axis of size 1 is never taken, so it must not be mistaken for a wide one.
Selection without_idle_steps(Selection selection) {
  for (std::size_t axis = 0; axis < selection.shape.size(); ++axis) {
    if (selection.shape[axis] == 1) selection.steps[axis] = 0;
  }
  return selection;
}

}  // namespace

Selection Selection::all_of(Expr value) {
  const Extents shape = *constant_extents(value.shape());
  return without_idle_steps({shape, 0, row_major_strides(shape)});
}

Selection Selection::split(int axis, std::int64_t inner) const {
  Selection result = *this;
  result.shape[axis] = inner;
  result.shape.insert(result.shape.begin() + axis, shape[axis] / inner);
  result.steps.insert(result.steps.begin() + axis, steps[axis] * inner);
  return without_idle_steps(std::move(result));
}

std::array<Selection, 2> Selection::cut(int axis, std::int64_t at) const {
  Selection first = *this;
  Selection second = *this;
  first.shape[axis] = at;
  second.shape[axis] -= at;
  second.start += at * steps[axis];
  return {without_idle_steps(std::move(first)), without_idle_steps(std::move(second))};
}

std::optional<Division> next_division(Expr value, const Selection& selection) {
  std::set<std::pair<ValueId, Selection>> seen;
  return search_division(value, selection, seen);
}

Expr build_affine(Expr value, const Selection& selection) {
  std::map<std::pair<ValueId, Selection>, Expr> built;
  return build_selection(value, selection, built);
}

}  // namespace cleave::ir
