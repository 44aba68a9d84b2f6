#include "passes/windows/windows.h"

#include <algorithm>
#include <utility>

#include "support/match.h"

namespace cleave::passes {
namespace {

std::optional<Window> window_through_view(const ir::View& view, const Window& wanted) {
  Window read;
  for (const ir::Coordinate& coordinate : view.coordinates) {
    Span span{coordinate.start, 1};
    bool meets_span = false;
    bool meets_whole = false;
    for (std::size_t axis = 0; axis < wanted.size(); ++axis) {
      const Dim& step = coordinate.steps[axis];
      if (step == 0) continue;
      (wanted[axis] ? meets_span : meets_whole) = true;
      if (!wanted[axis]) continue;
      if (!is_nonnegative(step)) return std::nullopt;
      span = {span.start + (step * wanted[axis]->start), span.count + (step * (wanted[axis]->count - 1))};
      if (step != 1) span.count = span.count * min(wanted[axis]->count, 1);
    }
    if (meets_span && meets_whole) return std::nullopt;
    read.push_back(meets_span ? std::optional(span) : std::nullopt);
  }
  return read;
}

/// The two shapes must end alike. Along the axes before that, the window must take everything, or one
/// position.
std::optional<Window> window_through_reshape(const Shape& from, const Shape& to, const Window& wanted) {
  const auto alike = std::mismatch(from.rbegin(), from.rend(), to.rbegin(), to.rend()).first - from.rbegin();
  Window read(from.size());
  std::copy(wanted.end() - alike, wanted.end(), read.end() - alike);
  if (std::count(wanted.begin(), wanted.end() - alike, std::nullopt) == std::ssize(to) - alike) return read;
  Dim flat = 0;
  for (std::ptrdiff_t axis = 0; axis < std::ssize(to) - alike; ++axis) {
    if (shape_of(wanted, to)[axis] != 1) return std::nullopt;
    flat = (flat * to[axis]) + (wanted[axis] ? wanted[axis]->start : 0);
  }
  for (std::ptrdiff_t axis = std::ssize(from) - alike - 1; axis >= 0; --axis) {
    if (from[axis] != 1) read[axis] = Span{axis == 0 ? flat : floor_mod(flat, from[axis]), 1};
    flat = floor_div(flat, from[axis]);
  }
  return read;
}

}  // namespace

Shape shape_of(const Window& window, const Shape& whole) {
  Shape shape = whole;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (window[axis]) shape[axis] = window[axis]->count;
  }
  return shape;
}

bool is_whole(const Window& window) { return std::ranges::none_of(window, &std::optional<Span>::has_value); }

void start_at(const Window& window, ir::View& view) {
  for (std::size_t axis = 0; axis < window.size(); ++axis) {
    if (window[axis]) view.coordinates[axis].start = 0;
  }
}

std::optional<Window> window_of_operand(const ir::Function& function, const ir::Instruction& instruction,
                                        std::size_t operand, const Window& wanted) {
  using Result = std::optional<Window>;
  return match(
      instruction.op, [&](const ir::Map&) -> Result { return wanted; },
      [&](const ir::View& view) { return window_through_view(view, wanted); },
      [&](const ir::Reshape&) {
        return window_through_reshape(function.type(instruction.operands[0]).shape,
                                      function.type(instruction.results[0]).shape, wanted);
      },
      [&](const ir::Reduce& reduce) -> Result {
        Window read = wanted;
        for (const int axis : reduce.axes) read.emplace(read.begin() + axis);
        return read;
      },
      [&](const ir::Contract& contract) -> Result {
        Window read;
        for (const int label : operand == 0 ? contract.lhs : contract.rhs)
          read.push_back(label < std::ssize(wanted) ? wanted[label] : std::nullopt);
        return read;
      },
      [](const auto&) -> Result { return std::nullopt; });
}

std::optional<std::vector<Window>> windows_of_operands(const ir::Function& function,
                                                       const ir::Instruction& instruction,
                                                       const Window& wanted) {
  std::vector<Window> reads;
  for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
    std::optional<Window> read = window_of_operand(function, instruction, i, wanted);
    if (!read) return std::nullopt;
    reads.push_back(*std::move(read));
  }
  return reads;
}

}  // namespace cleave::passes
