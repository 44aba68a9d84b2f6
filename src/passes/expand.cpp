#include "passes/expand.h"

#include <algorithm>
#include <map>

#include "passes/uses.h"
#include "support/error.h"
#include "support/match.h"

namespace cleave::passes {
namespace {

using ir::Instruction;
using kernel::ExprId;

DType computed_as(const Expander& x, ir::ValueId value) { return compute_type(x.function.type(value).dtype); }

ExprId expand_map(const Expander& x, const Instruction& map, ir::ScalarOp op, const Position& position) {
  const DType stored = x.function.type(map.results[0]).dtype;
  const DType type = compute_type(stored);
  kernel::Apply apply{.op = op};
  for (const ir::ValueId operand : map.operands)
    apply.operands.push_back(x.element(operand, position, Fetch::Compute));
  if (can_fault(x.function, map))
    apply.fault = x.draft.add_fault({origin_of(x.function, map) + ": an integer is divided by zero"});
  if (op != ir::ScalarOp::Cast) return x.draft.add({type, apply});

  const ExprId cast =
      computed_as(x, map.operands[0]) == type ? apply.operands[0] : x.draft.add({type, apply});
  const bool rounds = stored != type && stored != x.function.type(map.operands[0]).dtype;
  return rounds ? x.draft.add({type, kernel::Narrow{stored, cast}}) : cast;
}

ExprId add_fold(const Expander& x, DType type, kernel::Fold fold) {
  if (fold.axes.empty())
    return finds_position(fold.op) ? x.draft.add({type, kernel::Literal{}}) : fold.operand;
  x.draft.has_fold = true;
  return x.draft.add({type, std::move(fold)});
}

ExprId expand_reduce(const Expander& x, const Instruction& instruction, const ir::Reduce& reduce,
                     const Position& position) {
  const ir::ValueId operand = instruction.operands[0];
  const Shape& shape = x.function.type(operand).shape;
  Order reduced = x.layouts[operand];
  std::erase_if(reduced, [&](int axis) { return !std::ranges::binary_search(reduce.axes, axis); });
  Shape extents;
  for (const int axis : reduced) extents.push_back(shape[axis]);

  kernel::Fold fold{.op = reduce.op};
  const Position indices = x.draft.add_fold_axes(extents, position, fold.axes);
  Position inner = position;
  for (const int axis : reduce.axes) {
    inner.insert(inner.begin() + axis, indices[std::ranges::find(reduced, axis) - reduced.begin()]);
  }
  fold.operand = x.element(operand, inner, Fetch::Compute);
  return add_fold(x, computed_as(x, instruction.results[0]), std::move(fold));
}

ExprId expand_contract(const Expander& x, const Instruction& instruction, const ir::Contract& contract,
                       const Position& position) {
  const int rank = static_cast<int>(position.size());
  std::map<int, Dim> summed;
  for (std::size_t axis = 0; axis < contract.lhs.size(); ++axis) {
    if (contract.lhs[axis] >= rank)
      summed[contract.lhs[axis]] = x.function.type(instruction.operands[0]).shape[axis];
  }
  Shape extents;
  for (const auto& [label, extent] : summed) extents.push_back(extent);

  kernel::Fold fold;
  const Position indices = x.draft.add_fold_axes(extents, position, fold.axes);
  const auto factor = [&](ir::ValueId operand, const std::vector<int>& labels) {
    Position inner;
    for (const int label : labels) {
      inner.push_back(label < rank ? position[label]
                                   : indices[std::distance(summed.begin(), summed.find(label))]);
    }
    return x.element(operand, inner, Fetch::Load);
  };
  const DType type = computed_as(x, instruction.results[0]);
  const ExprId lhs = factor(instruction.operands[0], contract.lhs);
  const ExprId rhs = factor(instruction.operands[1], contract.rhs);
  fold.operand = x.draft.add({type, kernel::Apply{ir::ScalarOp::Mul, {lhs, rhs}}});
  const bool sums = !fold.axes.empty();
  const ExprId result = add_fold(x, type, std::move(fold));
  if (sums && x.draft.points() != 1) x.draft.product = result;
  x.draft.origin = instruction.origin;
  return result;
}

}  // namespace

ExprId Expander::expand(const Instruction& instruction, const Position& position, Fetch fetch) const {
  const std::span<const ir::ValueId> operands = instruction.operands;
  return match(
      instruction.op, [&](const ir::Iota&) { return draft.add({DType::I64, kernel::Index{position[0]}}); },
      [&](const ir::Map& map) { return expand_map(*this, instruction, map.op, position); },
      [&](const ir::View& view) { return element(operands[0], view_position(view, position), fetch); },
      [&](const ir::Gather& gather) {
        return element(operands[0], address(instruction, gather.axes, operands.subspan(1), position),
                       Fetch::Load);
      },
      [&](const ir::Reduce& reduce) { return expand_reduce(*this, instruction, reduce, position); },
      [&](const ir::Contract& contract) { return expand_contract(*this, instruction, contract, position); },
      [&](const auto&) -> ExprId {
        bug("{} cannot be part of an expression", origin_of(function, instruction));
      });
}

Position Expander::address(const Instruction& instruction, const std::vector<int>& axes,
                           std::span<const ir::ValueId> operands, const Position& position) const {
  const Shape& shape = function.type(instruction.operands[0]).shape;
  auto next_index = operands.begin();
  Position place;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis] != ir::kIndexed) {
      place.push_back(position[axes[axis]]);
      continue;
    }
    const ExprId index = element(*next_index++, position, Fetch::Compute);
    place.push_back(draft.add_lookup(index, shape[axis], position, origin_of(function, instruction)));
  }
  return place;
}

Dim offset_of(const Shape& shape, const Order& order, const Position& position) {
  Dim offset = 0;
  for (const int axis : order) offset = offset * shape[axis] + position[axis];
  return offset;
}

Position view_position(const ir::View& view, const Position& position) {
  Position inner;
  for (const ir::Coordinate& coordinate : view.coordinates) {
    Dim& place = inner.emplace_back(coordinate.start);
    for (std::size_t axis = 0; axis < position.size(); ++axis)
      place = place + coordinate.steps[axis] * position[axis];
  }
  return inner;
}

std::string origin_of(const ir::Function& function, const Instruction& instruction) {
  const bool known = instruction.origin >= 0 && instruction.origin < std::ssize(function.origins);
  return known ? function.origins[instruction.origin] : "the model";
}

}  // namespace cleave::passes
