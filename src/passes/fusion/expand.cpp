#include "passes/fusion/expand.h"

#include <algorithm>
#include <map>

#include "passes/uses.h"
#include "support/error.h"
#include "support/match.h"

namespace cleave::passes {
namespace {

using ir::Instruction;
using ir::ScalarOp;
using kernel::ExprId;

DType computed_as(const Expander& x, ir::ValueId value) { return compute_type(x.function.type(value).dtype); }

/// Kernels compute float16 and bfloat16 in float32, so each result is rounded as if it had been stored.
ExprId rounded(const Expander& x, const Instruction& instruction, ExprId value) {
  const DType stored = x.function.type(instruction.results[0]).dtype;
  return stored == compute_type(stored) ? value : x.draft.add({DType::F32, kernel::Narrow{stored, value}});
}

/// Whether the result is always a value that the operands' type can hold.
bool is_exact(ScalarOp op) {
  using enum ScalarOp;
  return op == Neg || op == Abs || op == Floor || op == Ceil || op == Round || op == Rem || op == Min ||
         op == Max || op == Select;
}

/// A 64-bit integer that float64 can hold, and that rounds to fewer bits as `value` does: in a large one, a
/// single bit says whether any of the lowest was set.
ExprId with_sticky_bit(Draft& draft, DType type, ExprId value) {
  constexpr std::int64_t kLowBits = (1 << 11) - 1;
  const auto apply = [&](ScalarOp op, std::vector<ExprId> operands) {
    return draft.add({is_comparison(op) ? DType::Bool : type, kernel::Apply{op, std::move(operands)}});
  };
  const auto number = [&](std::int64_t integer) {
    return draft.add({type, kernel::Literal{.integer = integer}});
  };
  const ExprId carry =
      apply(ScalarOp::Add, {apply(ScalarOp::And, {value, number(kLowBits)}), number(kLowBits)});
  const ExprId sticky = apply(ScalarOp::And, {apply(ScalarOp::Or, {value, carry}), number(~kLowBits)});
  const ExprId is_large = apply(ScalarOp::Less, {number(INT32_MAX), apply(ScalarOp::Abs, {value})});
  return apply(ScalarOp::Select, {is_large, sticky, value});
}

ExprId expand_cast(const Expander& x, const Instruction& cast, ExprId value) {
  const DType from = x.function.type(cast.operands[0]).dtype;
  const DType to = x.function.type(cast.results[0]).dtype;
  if (from == to) return value;
  // Passing through float32 on the way to a 16-bit float must not round. An integer that it would round is
  // infinite as a float16 anyway.
  const bool needs_float64 =
      to == DType::BF16 ? size_of(from) >= 4 && from != DType::F32 : to == DType::F16 && from == DType::F64;
  const DType through = needs_float64 ? DType::F64 : compute_type(to);
  if (needs_float64 && is_integer(from) && size_of(from) == 8) value = with_sticky_bit(x.draft, from, value);
  if (compute_type(from) != through) value = x.draft.add({through, kernel::Apply{ScalarOp::Cast, {value}}});
  return rounded(x, cast, value);
}

ExprId expand_map(const Expander& x, const Instruction& map, ScalarOp op, const Position& position,
                  Fetch fetch) {
  kernel::Apply apply{.op = op};
  for (const ir::ValueId operand : map.operands)
    apply.operands.push_back(x.element(operand, position, fetch));
  if (op == ScalarOp::Cast) return expand_cast(x, map, apply.operands[0]);
  if (can_fault(x.function, map))
    apply.fault = x.draft.add_fault({origin_of(x.function, map) + ": an integer is divided by zero"});
  const ExprId result = x.draft.add({computed_as(x, map.results[0]), std::move(apply)});
  return is_exact(op) ? result : rounded(x, map, result);
}

/// The data may turn out to be a broadcast or a literal, whose element does not depend on an index. Choosing
/// between two copies of the element by each index keeps that index's check, and costs no instruction.
ExprId expand_gather(const Expander& x, const Instruction& instruction, const ir::Gather& gather,
                     const Position& position) {
  const Position place =
      x.address(instruction, gather.axes, std::span(instruction.operands).subspan(1), position);
  ExprId value = x.element(instruction.operands[0], place, Fetch::Load);
  for (std::size_t axis = 0; axis < place.size(); ++axis) {
    if (gather.axes[axis] != ir::kIndexed) continue;
    const ExprId index = x.draft.add({DType::I64, kernel::Index{place[axis]}});
    const ExprId either = x.draft.add({DType::Bool, kernel::Apply{ScalarOp::Cast, {index}}});
    value = x.draft.add(
        {computed_as(x, instruction.results[0]), kernel::Apply{ScalarOp::Select, {either, value, value}}});
  }
  return value;
}

ExprId add_reduction(const Expander& x, DType type, kernel::Reduction reduction) {
  if (reduction.axes.empty())
    return finds_position(reduction.op) ? x.draft.add({type, kernel::Literal{}}) : reduction.operand;
  x.draft.has_reduction = true;
  return x.draft.add({type, std::move(reduction)});
}

ExprId expand_reduce(const Expander& x, const Instruction& instruction, const ir::Reduce& reduce,
                     const Position& position) {
  const ir::ValueId operand = instruction.operands[0];
  const Shape& shape = x.function.type(operand).shape;
  Order reduced = x.layouts[operand];
  std::erase_if(reduced, [&](int axis) { return !std::ranges::binary_search(reduce.axes, axis); });
  Shape extents;
  for (const int axis : reduced) extents.push_back(shape[axis]);

  kernel::Reduction reduction{.op = reduce.op};
  const Position indices = x.draft.add_reduction_axes(extents, position, reduction.axes);
  Position inner = position;
  for (const int axis : reduce.axes) {
    inner.insert(inner.begin() + axis, indices[std::ranges::find(reduced, axis) - reduced.begin()]);
  }
  reduction.operand = x.element(operand, inner, Fetch::Compute);
  const ExprId result = add_reduction(x, computed_as(x, instruction.results[0]), std::move(reduction));
  const bool picks = reduce.op != ir::ReduceOp::Sum && reduce.op != ir::ReduceOp::Product;
  return picks ? result : rounded(x, instruction, result);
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

  kernel::Reduction reduction;
  const Position indices = x.draft.add_reduction_axes(extents, position, reduction.axes);
  const DType type = computed_as(x, instruction.results[0]);
  const auto factor = [&](ir::ValueId operand, const std::vector<int>& labels) {
    Position inner;
    for (const int label : labels) {
      inner.push_back(label < rank ? position[label]
                                   : indices[std::distance(summed.begin(), summed.find(label))]);
    }
    const ExprId element = x.element(operand, inner, Fetch::Load);
    return computed_as(x, operand) == type ? element
                                           : x.draft.add({type, kernel::Apply{ScalarOp::Cast, {element}}});
  };
  const ExprId lhs = factor(instruction.operands[0], contract.lhs);
  const ExprId rhs = factor(instruction.operands[1], contract.rhs);
  reduction.operand = x.draft.add({type, kernel::Apply{ScalarOp::Mul, {lhs, rhs}}});
  const bool sums = !reduction.axes.empty();
  const ExprId result = add_reduction(x, type, std::move(reduction));
  if (sums && x.draft.points() != 1 && x.draft.product == kernel::kNoExpr) x.draft.product = result;
  x.draft.origin = instruction.origin;
  return rounded(x, instruction, result);
}

}  // namespace

ExprId Expander::expand(const Instruction& instruction, const Position& position, Fetch fetch) const {
  const std::span<const ir::ValueId> operands = instruction.operands;
  return match(
      instruction.op, [&](const ir::Iota&) { return draft.add({DType::I64, kernel::Index{position[0]}}); },
      [&](const ir::Map& map) { return expand_map(*this, instruction, map.op, position, fetch); },
      [&](const ir::View& view) { return element(operands[0], view_position(view, position), fetch); },
      [&](const ir::Gather& gather) { return expand_gather(*this, instruction, gather, position); },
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
