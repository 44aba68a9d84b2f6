#include "passes/attention/softmax.h"

#include <algorithm>
#include <vector>

namespace cleave::passes {
namespace {

using ir::Instruction;
using ir::ScalarOp;
using ir::ValueId;

const Instruction* map_that_makes(const Decomposition& parts, ValueId value, ScalarOp op) {
  const Instruction* maker = parts.maker_of(value);
  return maker != nullptr && maker->is<ir::Map>() && maker->as<ir::Map>()->op == op ? maker : nullptr;
}

/// A matrix product may broadcast the heads of the weights. This gives them as they were before that.
ValueId before_broadcast(const Decomposition& parts) {
  const Instruction& maker = *parts.maker_of(parts.weights());
  const auto* view = maker.as<ir::View>();
  if (view == nullptr) return parts.weights();
  const Shape& from = parts.shape(maker.operands[0]);
  const Shape& to = parts.shape(parts.weights());
  if (from.size() != to.size()) return parts.weights();
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    const bool may_repeat = axis + 2 < to.size() && to[axis] != 1;
    ir::Coordinate straight{0, Shape(to.size())};
    straight.steps[axis] = may_repeat || to[axis] == 1 ? view->coordinates[axis].steps[axis] : 1;
    if (view->coordinates[axis] != straight || (!may_repeat && from[axis] != to[axis]))
      return parts.weights();
  }
  return maker.operands[0];
}

/// Gives `w` if the value is `select(not (w == w), 0, w)`, and otherwise the value.
ValueId before_clearing_nans(const Decomposition& parts, ValueId value, const std::set<ValueId>& zeros) {
  const Instruction* choice = map_that_makes(parts, value, ScalarOp::Select);
  const Instruction* is_nan =
      choice != nullptr ? map_that_makes(parts, choice->operands[0], ScalarOp::Not) : nullptr;
  const Instruction* test =
      is_nan != nullptr ? map_that_makes(parts, is_nan->operands[0], ScalarOp::Equal) : nullptr;
  const bool clears = test != nullptr && test->operands == std::vector(2, choice->operands[2]) &&
                      zeros.contains(choice->operands[1]);
  return clears ? choice->operands[2] : value;
}

void add_zeros(const ir::Block& block, std::set<ValueId>& zeros) {
  for (const Instruction& instruction : block.instructions) {
    for (const ir::Block& inner : instruction.blocks) add_zeros(inner, zeros);
    const auto* constant = instruction.as<ir::Constant>();
    if (constant != nullptr ? constant->value.size() == 1 && constant->value.double_at(0) == 0
                            : instruction.is<ir::View>() && zeros.contains(instruction.operands[0]))
      zeros.insert(instruction.results[0]);
  }
}

}  // namespace

std::optional<Softmax> find_softmax(const ir::Function& function, const Decomposition& parts,
                                    const std::set<ValueId>& zeros) {
  const ir::Type& weights = function.type(parts.weights());
  const int keys = weights.rank() - 1;
  std::vector<int> by_query(weights.rank());
  for (int axis = 0; axis <= keys; ++axis) by_query[axis] = axis < keys ? axis : keys + 1;
  if ((weights.dtype != DType::F32 && weights.dtype != DType::F64) ||
      parts.with_values().as<ir::Contract>()->lhs != by_query ||
      function.type(parts.result()).rank() != weights.rank())
    return std::nullopt;

  const ValueId used = before_broadcast(parts);
  const ValueId normalised = before_clearing_nans(parts, used, zeros);
  const ScalarOp scaling =
      map_that_makes(parts, normalised, ScalarOp::Div) != nullptr ? ScalarOp::Div : ScalarOp::Mul;
  const Instruction* scaled = map_that_makes(parts, normalised, scaling);
  const Instruction* raised =
      scaled != nullptr ? map_that_makes(parts, scaled->operands[0], ScalarOp::Exp) : nullptr;
  const Instruction* shifted =
      raised != nullptr ? map_that_makes(parts, raised->operands[0], ScalarOp::Sub) : nullptr;
  if (shifted == nullptr) return std::nullopt;

  const auto reduction_of = [&](ValueId value, ir::ReduceOp op) -> std::optional<ValueId> {
    for (const Instruction& each : parts.instructions()) {
      const auto* reduce = each.as<ir::Reduce>();
      if (reduce != nullptr && reduce->op == op && reduce->axes == std::vector{keys} &&
          each.operands[0] == value)
        return each.results[0];
    }
    return std::nullopt;
  };
  const std::optional<ValueId> largest = reduction_of(shifted->operands[0], ir::ReduceOp::Max);
  const std::optional<ValueId> total = reduction_of(raised->results[0], ir::ReduceOp::Sum);
  if (!largest || !total) return std::nullopt;
  const Softmax softmax{shifted->operands[0], *largest, shifted->operands[1], *total,
                        scaled->operands[1],  scaling,  normalised != used};

  const auto is_one_for_each_row = [&](ValueId value, const std::vector<ValueId>& sources) {
    const Instruction* maker = parts.maker_of(value);
    return maker != nullptr && maker->is<ir::View>() && !parts.needs_products(value, sources) &&
           std::ranges::all_of(maker->as<ir::View>()->coordinates,
                               [](const ir::Coordinate& along) { return along.steps.back() == 0; });
  };
  Window one_key(weights.rank());
  one_key.back() = Span{Symbol{function.symbol_count}, 1};
  const std::optional<Decomposition::Windows> windows = parts.windows_for(softmax.scores, one_key);
  if (!is_one_for_each_row(softmax.shift, {*largest}) ||
      !is_one_for_each_row(softmax.factor, {*largest, *total}) || !windows ||
      !windows->contains(parts.products()) || !windows->at(parts.products()).back())
    return std::nullopt;
  // Only if the shift is the largest score itself does one NaN make its whole row NaN.
  if (softmax.clears_nans && parts.maker_of(softmax.shift)->operands[0] != *largest) return std::nullopt;
  return softmax;
}

std::set<ValueId> find_zeros(const ir::Block& block) {
  std::set<ValueId> zeros;
  add_zeros(block, zeros);
  return zeros;
}

}  // namespace cleave::passes
