#include <algorithm>
#include <span>
#include <utility>

#include "kernel/kernel.h"
#include "passes/attention/attention.h"
#include "passes/attention/decomposition.h"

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
  explicit GroupMarker(ir::Function& function) : function_(function) {}

  void rewrite(Instruction attention, bool is_nested, Instructions& into) {
    const Decomposition parts(function_, attention);
    const std::optional<int> key_axis = key_axis_of(parts);
    if (attention.device == ir::kHost || !key_axis || !goes_row_by_row(parts, *key_axis) ||
        (is_nested && is_tiny(parts)))
      return into.push_back(std::move(attention));
    const Dim excess = excess_of(parts, *key_axis);
    if (is_nonnegative(excess - 1)) return into.push_back(std::move(attention));
    if (is_nonnegative(-excess)) {
      mark(parts.instructions(), parts.products(), parts.weights(), *key_axis);
      into.insert(into.end(), parts.instructions().begin(), parts.instructions().end());
      return;
    }

    ir::Block grouped;
    PartWriter writer = parts.writer(grouped.instructions);
    const auto copy_of = [&](ValueId value) {
      return writer.part_of(value, Window(shape(value).size()), attention);
    };
    grouped.results = {copy_of(parts.result())};
    const ValueId products = copy_of(parts.products());
    const ValueId weights = copy_of(parts.weights());
    mark(grouped.instructions, products, weights, *key_axis);
    append_attention_if(function_, max(excess, 0), std::move(attention), std::move(grouped), into);
  }

  GroupedValues finish() && { return std::move(grouped_); }

 private:
  const Shape& shape(ValueId value) const { return function_.type(value).shape; }

  /// Gives the axis of the weights that is summed over, if all their others are rows of the result.
  std::optional<int> key_axis_of(const Decomposition& parts) const {
    const std::vector<int>& labels = parts.with_values().as<ir::Contract>()->lhs;
    const int features = function_.type(parts.result()).rank() - 1;
    const auto is_not_a_row = [&](int label) { return label >= features; };
    const auto keys = std::ranges::find_if(labels, is_not_a_row);
    if (std::ranges::count_if(labels, is_not_a_row) != 1 || *keys == features) return std::nullopt;
    return static_cast<int>(keys - labels.begin());
  }

  /// Whether one row of the result needs one row of the products, whose elements can fill a table.
  bool goes_row_by_row(const Decomposition& parts, int key_axis) const {
    const Shape& products = shape(parts.products());
    const Shape& result = shape(parts.result());
    const auto fits_a_table = [&](const Instruction& each) {
      const ValueId value = each.results[0];
      return !each.is<ir::Reshape>() &&
             (size_of(function_.type(value).dtype) <= size_of(DType::F32) || !parts.needs_products(value));
    };
    if (products.back() == 1 || result.back() == 1 || shape(parts.weights())[key_axis] == 1 ||
        !std::ranges::all_of(parts.instructions(), fits_a_table))
      return false;
    Window row(result.size());
    for (int axis = 0; axis + 1 < std::ssize(result); ++axis) {
      if (result[axis] != 1) row[axis] = Span{Symbol{function_.symbol_count + axis}, 1};
    }
    const std::optional<Decomposition::Windows> windows = parts.windows_for(parts.result(), row);
    if (!windows) return false;
    const Window& read = windows->at(parts.products());
    return !read.back() && product(shape_of(read, products)) == products.back();
  }

  bool is_tiny(const Decomposition& parts) const {
    return std::ranges::all_of(parts.with_keys().operands, [&](ValueId value) {
      return bytes_of(function_.type(value)).value_or(INT64_MAX) <= kTinyFactorBytes;
    });
  }

  /// Gives a size that is positive where the attention does not fit in groups, or would lose by it.
  Dim excess_of(const Decomposition& parts, int key_axis) const {
    const Instruction& first = parts.with_keys();
    const Shape& products = shape(parts.products());
    Dim terms = 1;
    for (std::size_t axis = 0; axis < shape(first.operands[0]).size(); ++axis) {
      if (first.as<ir::Contract>()->lhs[axis] >= std::ssize(products))
        terms = terms * shape(first.operands[0])[axis];
    }
    const Shape& result = shape(parts.result());
    const Dim keys = max(products.back(), shape(parts.weights())[key_axis]);
    const Dim work = keys * (terms + result.back());
    const Dim rows = product(Shape(result.begin(), result.end() - 1));
    return max(keys - kernel::kLongestTable, max(work - kMostWorkOfAGroup, (rows * work) - kMostGroupedWork));
  }

  void mark(const Instructions& kernel, ValueId products, ValueId weights, int key_axis) {
    for (const Instruction& instruction : std::span(kernel).first(kernel.size() - 1))
      grouped_[instruction.results[0]] = std::nullopt;
    grouped_[products] = function_.type(products).rank() - 1;
    grouped_[weights] = key_axis;
  }

  ir::Function& function_;
  GroupedValues grouped_;
};

}  // namespace

GroupedValues keep_attention_in_groups(ir::Function& function) {
  GroupMarker marker(function);
  rewrite_attention(function.body, [&](Instruction attention, const ir::Block& block, Instructions& into) {
    marker.rewrite(std::move(attention), &block != &function.body, into);
  });
  return std::move(marker).finish();
}

}  // namespace cleave::passes
