#include <algorithm>
#include <map>
#include <utility>

#include "kernel/kernel.h"
#include "passes/attention/attention.h"
#include "passes/attention/chain.h"

namespace cleave::passes {
namespace {

using ir::Instruction;
using ir::ValueId;

/// Each group reads its keys and values anew, where tiles would share them among many queries. That costs
/// less than two more launches only up to so many multiplications, in all and in one group.
constexpr std::int64_t kMostGroupedWork = 1 << 25;
constexpr std::int64_t kMostWorkOfAGroup = 1 << 19;
/// A branch or a loop whose values are all this small may be one kernel as a whole, which is better still.
constexpr std::int64_t kTinyFactorBytes = 1 << 16;

class GroupMarker {
 public:
  GroupMarker(ir::Function& function, Layouts& layouts) : function_(function), layouts_(layouts) {}

  bool rewrite(Chain& chain) {
    const std::optional<Weights> weights = weights_of(chain);
    if (!weights || !goes_row_by_row(chain, *weights) || is_tiny_and_nested(chain)) return false;
    const Dim fits = room_for(chain, *weights);
    if (is_nonnegative(-fits)) return false;
    if (is_nonnegative(fits - 1)) {
      mark(chain.instructions(), *weights);
      return false;
    }

    std::map<ValueId, ValueId> copies;
    ir::Block grouped = copy(chain, copies);
    mark(grouped.instructions, {copies.at(weights->value), weights->axis});
    ir::Block plain = copy(chain, copies);
    Instructions branch;
    const ValueId room =
        append_instruction(function_, branch, ir::Dims{{max(fits, 0)}}, {}, {DType::I64, {}});
    const ValueId has_room =
        append_instruction(function_, branch, ir::Map{ir::ScalarOp::Cast}, {room}, {DType::Bool, {}});
    layouts_.resize(function_.values.size());
    const Instruction& last = chain.instructions().back();
    branch.push_back({ir::If{},
                      {has_room},
                      {chain.result()},
                      {},
                      {std::move(grouped), std::move(plain)},
                      last.origin,
                      last.device});
    chain.replace_by(branch);
    return true;
  }

  GroupedValues finish() && { return std::move(grouped_); }

 private:
  /// The factor of the last product that comes from the scores, and its axis of keys.
  struct Weights {
    ValueId value = 0;
    int axis = 0;
  };

  const Shape& shape(ValueId value) const { return function_.type(value).shape; }

  std::optional<Weights> weights_of(const Chain& chain) const {
    const Instruction& last = chain.instructions().back();
    const auto is_made = [&](ValueId value) {
      return std::ranges::any_of(chain.instructions(),
                                 [&](const Instruction& each) { return each.results[0] == value; });
    };
    const bool is_left = is_made(last.operands[0]);
    if (is_left == is_made(last.operands[1])) return std::nullopt;
    const std::vector<int>& labels = is_left ? last.as<ir::Contract>()->lhs : last.as<ir::Contract>()->rhs;
    const int features = function_.type(chain.result()).rank() - 1;
    const auto is_not_a_row = [&](int label) { return label >= features; };
    const auto keys = std::ranges::find_if(labels, is_not_a_row);
    if (std::ranges::count_if(labels, is_not_a_row) != 1 || *keys == features) return std::nullopt;
    return Weights{last.operands[is_left ? 0 : 1], static_cast<int>(keys - labels.begin())};
  }

  /// Whether one row of the result needs one row of the scores, whose elements can fill a table.
  bool goes_row_by_row(const Chain& chain, const Weights& weights) {
    const Shape& scores = shape(chain.scores());
    const Shape& result = shape(chain.result());
    const auto is_narrow_enough = [&](const Instruction& each) {
      return size_of(function_.type(each.results[0]).dtype) <= size_of(DType::F32) &&
             (each.is<ir::Map>() || each.is<ir::View>() || each.is<ir::Reduce>() || each.is<ir::Contract>());
    };
    if (scores.back() == 1 || result.back() == 1 || shape(weights.value)[weights.axis] == 1 ||
        !std::ranges::all_of(chain.instructions(), is_narrow_enough) ||
        !std::ranges::is_sorted(layouts_[chain.result()]))
      return false;
    Window row(result.size());
    for (int axis = 0; axis + 1 < std::ssize(result); ++axis) {
      if (result[axis] != 1) row[axis] = Span{Symbol{function_.symbol_count + axis}, 1};
    }
    const std::optional<Chain::Windows> windows = chain.windows_for(row);
    if (!windows) return false;
    const Window& read = windows->at(chain.scores());
    return !read.back() && product(shape_of(read, scores)) == scores.back();
  }

  bool is_tiny_and_nested(const Chain& chain) const {
    const auto is_tiny = [&](ValueId value) {
      return bytes_of(function_.type(value)).value_or(INT64_MAX) <= kTinyFactorBytes;
    };
    return !chain.is_in(function_.body) &&
           std::ranges::all_of(chain.instructions().front().operands, is_tiny);
  }

  /// Gives a size that is positive where the chain fits in groups, and gains by it.
  Dim room_for(const Chain& chain, const Weights& weights) const {
    const Instruction& first = chain.instructions().front();
    const Shape& scores = shape(chain.scores());
    Dim terms = 1;
    for (std::size_t axis = 0; axis < shape(first.operands[0]).size(); ++axis) {
      if (first.as<ir::Contract>()->lhs[axis] >= std::ssize(scores))
        terms = terms * shape(first.operands[0])[axis];
    }
    const Shape& result = shape(chain.result());
    const Dim keys = max(scores.back(), shape(weights.value)[weights.axis]);
    const Dim work = keys * (terms + result.back());
    const Dim rows = product(Shape(result.begin(), result.end() - 1));
    return 1 +
           min(kernel::kLongestTable - keys, min(kMostWorkOfAGroup - work, kMostGroupedWork - (rows * work)));
  }

  void mark(const Instructions& chain, const Weights& weights) {
    for (const Instruction& instruction : std::span(chain).first(chain.size() - 1))
      grouped_[instruction.results[0]] = std::nullopt;
    const ValueId scores = chain.front().results[0];
    grouped_[scores] = function_.type(scores).rank() - 1;
    grouped_[weights.value] = weights.axis;
  }

  ir::Block copy(const Chain& chain, std::map<ValueId, ValueId>& copies) {
    ir::Block block{.instructions = chain.instructions()};
    for (Instruction& instruction : block.instructions) {
      for (ValueId& operand : instruction.operands)
        operand = copies.contains(operand) ? copies.at(operand) : operand;
      ValueId& result = instruction.results[0];
      layouts_.push_back(Order(layouts_[result]));
      const ValueId fresh = add_value(function_, result, shape(result));
      copies[std::exchange(result, fresh)] = fresh;
    }
    block.results = block.instructions.back().results;
    return block;
  }

  ir::Function& function_;
  Layouts& layouts_;
  GroupedValues grouped_;
};

}  // namespace

GroupedValues keep_attention_in_groups(ir::Function& function, Layouts& layouts) {
  GroupMarker marker(function, layouts);
  for_each_device_chain(function, [&](Chain& chain) { return marker.rewrite(chain); });
  return std::move(marker).finish();
}

}  // namespace cleave::passes
