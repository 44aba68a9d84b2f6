#include "passes/dead_code.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "passes/uses.h"

namespace cleave::passes {
namespace {

class Sweeper {
 public:
  explicit Sweeper(ir::Function& function)
      : function_(function), live_values_(function.values.size()), live_symbols_(function.symbol_count) {}

  void sweep(ir::Block& block) {
    for (const ir::ValueId result : block.results) live_values_[result] = true;
    std::vector<ir::Instruction> kept;
    for (ir::Instruction& instruction : std::views::reverse(block.instructions)) {
      if (!is_live(instruction)) continue;
      drop_dead_results(instruction);
      for (ir::Block& inner : instruction.blocks) sweep(inner);
      for (const ir::ValueId operand : instruction.operands) live_values_[operand] = true;
      for (const Symbol symbol : symbols_read_by(function_, instruction)) live_symbols_[symbol.id] = true;
      kept.push_back(std::move(instruction));
    }
    std::ranges::reverse(kept);
    block.instructions = std::move(kept);
  }

 private:
  bool is_live(const ir::Instruction& instruction) const {
    return std::ranges::any_of(instruction.results, [&](ir::ValueId value) { return live_values_[value]; }) ||
           std::ranges::any_of(instruction.symbols,
                               [&](Symbol symbol) { return live_symbols_[symbol.id]; }) ||
           has_effects(instruction);
  }

  /// A loop's state is kept, since its body may read it. So is a result whose size defines a live symbol,
  /// unless a result that is kept anyway defines it too.
  void drop_dead_results(ir::Instruction& instruction) const {
    if (!instruction.is<ir::If>() && !instruction.is<ir::Loop>()) return;
    const auto* loop = instruction.as<ir::Loop>();
    const std::ptrdiff_t first = std::ssize(instruction.blocks[0].parameters);
    std::set<Symbol> undefined(instruction.symbols.begin(), instruction.symbols.end());
    if (loop != nullptr) undefined.erase(loop->iteration);
    const auto keep = [&](ir::ValueId result) {
      for (const Dim& size : function_.type(result).shape) {
        if (size.symbol()) undefined.erase(*size.symbol());
      }
    };
    const auto is_wanted = [&](const Dim& size) {
      return size.symbol() && undefined.contains(*size.symbol()) && live_symbols_[size.symbol()->id];
    };
    for (std::ptrdiff_t i = 0; i < std::ssize(instruction.results); ++i) {
      if (i < first || live_values_[instruction.results[i]]) keep(instruction.results[i]);
    }
    for (std::ptrdiff_t i = std::ssize(instruction.results) - 1; i >= first; --i) {
      const ir::ValueId result = instruction.results[i];
      if (live_values_[result] || std::ranges::any_of(function_.type(result).shape, is_wanted)) {
        keep(result);
        continue;
      }
      instruction.results.erase(instruction.results.begin() + i);
      for (ir::Block& block : instruction.blocks)
        block.results.erase(block.results.begin() + i + (loop != nullptr ? 1 : 0));
    }
    std::erase_if(instruction.symbols, [&](Symbol symbol) { return undefined.contains(symbol); });
  }

  ir::Function& function_;
  std::vector<bool> live_values_;
  std::vector<bool> live_symbols_;
};

}  // namespace

void remove_dead_code(ir::Function& function) { Sweeper(function).sweep(function.body); }

}  // namespace cleave::passes
