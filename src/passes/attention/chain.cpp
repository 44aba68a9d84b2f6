#include "passes/attention/chain.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "passes/decodings.h"
#include "passes/uses.h"

namespace cleave::passes {
namespace {

using ir::Instruction;
using ir::ValueId;

/// Bounds the search from each product.
constexpr std::ptrdiff_t kLongestSearch = 128;

class ChainFinder {
 public:
  ChainFinder(const ir::Function& function, std::int64_t least_bytes, bool on_host)
      : function_(function), least_bytes_(least_bytes), on_host_(on_host) {
    survey(function.body);
  }

  void visit(ir::Block& block, FunctionRef<bool(Chain&)> rewrite) {
    for (Instruction& instruction : block.instructions) {
      for (ir::Block& inner : instruction.blocks) visit(inner, rewrite);
    }
    for (std::ptrdiff_t at = 0; at < std::ssize(block.instructions); ++at) {
      std::vector<std::ptrdiff_t> places = follow(block.instructions, at);
      if (places.empty()) continue;
      // A chain's first instruction goes with it, so the one in its place is looked at next.
      if (Chain chain(function_, recipes_, block.instructions, std::move(places)); rewrite(chain)) --at;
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
  /// as large as the scores, so it must be cut into parts along with them.
  void note_recipe(const Instruction& instruction) {
    constexpr int kLongestRecipe = 16;
    if (instruction.device != ir::kHost || !(instruction.is<ir::View>() || instruction.is<ir::Map>()) ||
        can_fault(function_, instruction))
      return;
    int length = 1;
    bool has_recipes = true;
    for (const ValueId operand : instruction.operands) {
      has_recipes = has_recipes && lengths_.contains(operand);
      length += has_recipes ? lengths_.at(operand) : 0;
    }
    const ValueId result = instruction.results[0];
    if (has_recipes && length <= kLongestRecipe) {
      lengths_[result] = length;
      recipes_[result] = instruction;
    } else if (is_broadcast(function_, instruction)) {
      lengths_[result] = 0;
    }
  }

  /// A product with weights is left alone, since each part would read them all again.
  bool is_product_of_variables(const Instruction& instruction) const {
    return instruction.is<ir::Contract>() && (instruction.device == ir::kHost) == on_host_ &&
           std::ranges::none_of(instruction.operands, [&](ValueId operand) {
             return operand < std::ssize(is_weight_) && is_weight_[operand];
           });
  }

  /// Gives the places of the chain that starts at `first`, or none.
  std::vector<std::ptrdiff_t> follow(const Instructions& instructions, std::ptrdiff_t first) {
    if (!is_product_of_variables(instructions[first])) return {};
    const ValueId scores = instructions[first].results[0];
    if (function_.type(scores).rank() == 0 ||
        bytes_of(function_.type(scores)).value_or(INT64_MAX) < least_bytes_)
      return {};
    std::vector<std::ptrdiff_t> places{first};
    std::set<ValueId> made{scores};
    std::int64_t unread = uses_[scores];
    bool reduces = false;
    for (std::ptrdiff_t at = first + 1; at < std::min(first + kLongestSearch, std::ssize(instructions));
         ++at) {
      const Instruction& instruction = instructions[at];
      const std::int64_t reads =
          std::ranges::count_if(instruction.operands, [&](ValueId value) { return made.contains(value); });
      if (reads == 0) continue;
      if (instruction.device != instructions[first].device || instruction.results.size() != 1) break;
      places.push_back(at);
      const ValueId result = instruction.results[0];
      if (instruction.is<ir::Contract>()) {
        if (unread == reads && reduces && is_product_of_variables(instruction) &&
            function_.type(result).rank() >= 2)
          return places;
        break;
      }
      made.insert(result);
      unread += uses_[result] - reads;
      reduces = reduces || instruction.is<ir::Reduce>();
    }
    return {};
  }

  const ir::Function& function_;
  std::int64_t least_bytes_;
  bool on_host_;
  std::map<ValueId, int> uses_;
  std::vector<bool> is_weight_ = find_weights(function_);
  Recipes recipes_;
  /// For each broadcast and each value that has a recipe, this counts the instructions that make it again.
  std::map<ValueId, int> lengths_;
};

}  // namespace

Chain::Chain(const ir::Function& function, const Recipes& recipes, Instructions& block,
             std::vector<std::ptrdiff_t> places)
    : function_(function), recipes_(recipes), block_(block), places_(std::move(places)) {
  for (const std::ptrdiff_t at : places_) instructions_.push_back(block[at]);
}

std::optional<Chain::Windows> Chain::windows_for(const Window& part) const {
  std::set<ValueId> made;
  for (const Instruction& instruction : instructions_) made.insert(instruction.results[0]);
  Windows windows{{result(), part}};
  for (const Instruction& instruction : std::views::reverse(instructions_)) {
    const auto wanted = windows.find(instruction.results[0]);
    if (wanted == windows.end()) return std::nullopt;
    for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
      const std::optional<Window> read = window_of_operand(function_, instruction, i, wanted->second);
      const ValueId operand = instruction.operands[i];
      if (!read || (made.contains(operand) && windows.try_emplace(operand, *read).first->second != *read))
        return std::nullopt;
    }
  }
  return windows;
}

ValueId Chain::append_part(const Windows& windows, AddValue add, Instructions& into) const {
  PartWriter writer(function_, recipes_, add, into);
  ValueId part = 0;
  for (const Instruction& whole : instructions_)
    part = writer.compute(whole, windows.at(whole.results[0])).value();
  return part;
}

void Chain::replace_by(const Instructions& replacement) {
  block_.insert(block_.begin() + places_.back() + 1, replacement.begin(), replacement.end());
  for (const std::ptrdiff_t at : std::views::reverse(places_)) block_.erase(block_.begin() + at);
}

void for_each_chain(ir::Function& function, std::int64_t least_bytes, FunctionRef<bool(Chain&)> rewrite) {
  ChainFinder(function, least_bytes, /*on_host=*/true).visit(function.body, rewrite);
}

void for_each_device_chain(ir::Function& function, FunctionRef<bool(Chain&)> rewrite) {
  ChainFinder(function, 0, /*on_host=*/false).visit(function.body, rewrite);
}

}  // namespace cleave::passes
