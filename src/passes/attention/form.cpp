#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>
#include <vector>

#include "passes/attention/attention.h"
#include "passes/decodings.h"
#include "passes/uses.h"
#include "passes/windows/part_writer.h"

namespace cleave::passes {
namespace {

using ir::Instruction;
using ir::ValueId;

/// Bounds the search from each product.
constexpr std::ptrdiff_t kLongestSearch = 128;

/// Whether every window of the View's result reads a window of its operand.
bool keeps_windows(const ir::View& view) {
  return std::ranges::all_of(view.coordinates, [](const ir::Coordinate& coordinate) {
    return std::ranges::all_of(coordinate.steps, is_nonnegative) &&
           std::ranges::count(coordinate.steps, 0) + 1 >= std::ssize(coordinate.steps);
  });
}

class AttentionFinder {
 public:
  explicit AttentionFinder(ir::Function& function) : function_(function) { survey(function.body); }

  void visit(Instructions& instructions) {
    for (Instruction& instruction : instructions) {
      for (ir::Block& inner : instruction.blocks) visit(inner.instructions);
    }
    for (std::ptrdiff_t at = 0; at < std::ssize(instructions); ++at) {
      const std::vector<std::ptrdiff_t> places = follow(instructions, at);
      if (places.empty()) continue;
      Instructions chain;
      for (const std::ptrdiff_t place : places) chain.push_back(std::move(instructions[place]));
      instructions[places.back()] = as_attention(std::move(chain));
      for (const std::ptrdiff_t place : places | std::views::reverse | std::views::drop(1))
        instructions.erase(instructions.begin() + place);
      // The chain's first instruction went with it, so the one in its place is looked at next.
      --at;
    }
  }

 private:
  void survey(const ir::Block& block) {
    for (const ValueId result : block.results) ++uses_[result];
    for (const Instruction& instruction : block.instructions) {
      for (const ValueId operand : instruction.operands) ++uses_[operand];
      for (const ir::Block& inner : instruction.blocks) survey(inner);
      note_recipe(instruction);
    }
  }

  /// A causal mask compares a column of positions with a row of them. Such arithmetic on broadcast values is
  /// as large as the scores, so the weighing does it again, and it is cut into parts along with them.
  void note_recipe(const Instruction& instruction) {
    constexpr int kLongestRecipe = 16;
    const auto* view = instruction.as<ir::View>();
    if (view == nullptr && (!instruction.is<ir::Map>() || can_fault(function_, instruction))) return;
    int length = 1;
    bool has_recipe = view == nullptr || keeps_windows(*view);
    for (const ValueId operand : instruction.operands) {
      has_recipe = has_recipe && lengths_.contains(operand);
      length += has_recipe ? lengths_.at(operand) : 0;
    }
    const ValueId result = instruction.results[0];
    if (has_recipe && length <= kLongestRecipe) {
      lengths_[result] = length;
      recipes_[instruction.device][result] = instruction;
    } else if (is_broadcast(function_, instruction)) {
      lengths_[result] = 0;
    }
  }

  /// A product with weights is left alone, since each part would read them all again.
  bool is_product_of_variables(const Instruction& instruction) const {
    return instruction.is<ir::Contract>() &&
           std::ranges::none_of(instruction.operands, [&](ValueId operand) { return is_weight_[operand]; });
  }

  /// Gives the places of the chain of instructions from the product at `first` to a second one, or none.
  /// Nothing else may read what lies between those.
  std::vector<std::ptrdiff_t> follow(const Instructions& instructions, std::ptrdiff_t first) {
    if (!is_product_of_variables(instructions[first])) return {};
    const ValueId products = instructions[first].results[0];
    if (function_.type(products).rank() == 0) return {};
    std::vector<std::ptrdiff_t> places{first};
    std::set<ValueId> made{products};
    std::int64_t unread = uses_[products];
    bool reduces = false;
    for (std::ptrdiff_t at = first + 1; at < std::min(first + kLongestSearch, std::ssize(instructions));
         ++at) {
      const Instruction& instruction = instructions[at];
      const std::int64_t reads =
          std::ranges::count_if(instruction.operands, [&](ValueId value) { return made.contains(value); });
      if (reads == 0) continue;
      if (instruction.device != instructions[first].device) break;
      places.push_back(at);
      if (is_product_of_variables(instruction) && reads == 1 && unread == 1 && reduces &&
          function_.type(instruction.results[0]).rank() >= 2)
        return places;
      if (!instruction.is<ir::Map>() && !instruction.is<ir::View>() && !instruction.is<ir::Reshape>() &&
          !instruction.is<ir::Reduce>())
        break;
      made.insert(instruction.results[0]);
      unread += uses_[instruction.results[0]] - reads;
      reduces = reduces || instruction.is<ir::Reduce>();
    }
    return {};
  }

  Instruction as_attention(Instructions chain) {
    const Instruction& first = chain.front();
    Instruction& last = chain.back();
    const ValueId weights = chain[chain.size() - 2].results[0];
    ir::Contract with_values = *last.as<ir::Contract>();
    if (last.operands[1] == weights) {
      std::swap(with_values.lhs, with_values.rhs);
      std::swap(last.operands[0], last.operands[1]);
    }

    ir::Block weighing{.parameters = first.results, .results = {weights}};
    PartWriter copier(function_, recipes_[last.device], weighing.instructions);
    for (Instruction& instruction : std::span(chain).subspan(1, chain.size() - 2)) {
      for (ValueId& operand : instruction.operands)
        operand = copier.part_of(operand, Window(function_.type(operand).rank()), instruction);
      weighing.instructions.push_back(std::move(instruction));
    }
    return {ir::Attention{*first.as<ir::Contract>(), std::move(with_values), first.origin},
            {first.operands[0], first.operands[1], last.operands[1]},
            last.results,
            {},
            {std::move(weighing)},
            last.origin,
            last.device};
  }

  ir::Function& function_;
  std::map<ValueId, int> uses_;
  std::vector<bool> is_weight_ = find_weights(function_);
  std::map<ir::DeviceId, Recipes> recipes_;
  /// For each broadcast and each value that has a recipe, this counts the instructions that make it again.
  std::map<ValueId, int> lengths_;
};

}  // namespace

void form_attention(ir::Function& function) { AttentionFinder(function).visit(function.body.instructions); }

}  // namespace cleave::passes
