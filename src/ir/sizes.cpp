#include "ir/sizes.h"

#include <algorithm>

namespace cleave::ir {
namespace {

/// `op` is an Op, and may be const.
void visit_dims(auto& op, const auto& action) {
  if (auto* dims = std::get_if<Dims>(&op)) std::ranges::for_each(dims->values, action);
  if (auto* pad = std::get_if<Pad>(&op)) std::ranges::for_each(pad->before, action);
  if (auto* loop = std::get_if<Loop>(&op); loop != nullptr && loop->trips) action(*loop->trips);
  if (auto* check = std::get_if<Check>(&op)) {
    action(check->condition.value);
    std::ranges::for_each(check->message.values, action);
  }
  if (auto* view = std::get_if<View>(&op)) {
    for (auto& coordinate : view->coordinates) {
      action(coordinate.start);
      std::ranges::for_each(coordinate.steps, action);
    }
  }
}

}  // namespace

void for_each_dim(Op& op, FunctionRef<void(Dim&)> action) { visit_dims(op, action); }

std::vector<Dim> dims_in(const Op& op) {
  std::vector<Dim> dims;
  visit_dims(op, [&](const Dim& dim) { dims.push_back(dim); });
  return dims;
}

std::vector<Dim> margins_of(const View& view, const Shape& operand, const Shape& result) {
  std::vector<Dim> margins;
  for (std::size_t axis = 0; axis < operand.size(); ++axis) {
    const auto& [start, steps] = view.coordinates[axis];
    Dim lowest = start;
    Dim highest = start;
    for (std::size_t a = 0; a < result.size(); ++a) {
      lowest = lowest + (min(steps[a], 0) * (result[a] - 1));
      highest = highest + (max(steps[a], 0) * (result[a] - 1));
    }
    margins.push_back(lowest);
    margins.push_back(operand[axis] - 1 - highest);
  }
  return margins;
}

}  // namespace cleave::ir
