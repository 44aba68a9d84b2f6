#include "passes/dead_code.h"

#include <algorithm>
#include <ranges>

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

  /// A result whose size defines a symbol is kept, and so is a loop's state, which its body may read.
  void drop_dead_results(ir::Instruction& instruction) const {
    if (instruction.blocks.empty()) return;
    const auto* loop = instruction.as<ir::Loop>();
    const auto defines_symbol = [&](const Dim& dim) {
      return dim.symbol() && std::ranges::count(instruction.symbols, *dim.symbol()) != 0 &&
             (loop == nullptr || *dim.symbol() != loop->iteration);
    };
    const std::ptrdiff_t first = std::ssize(instruction.blocks[0].parameters);
    for (std::ptrdiff_t i = std::ssize(instruction.results) - 1; i >= first; --i) {
      const ir::ValueId result = instruction.results[i];
      if (live_values_[result] || std::ranges::any_of(function_.type(result).shape, defines_symbol)) continue;
      instruction.results.erase(instruction.results.begin() + i);
      for (ir::Block& block : instruction.blocks)
        block.results.erase(block.results.begin() + i + (loop != nullptr ? 1 : 0));
    }
  }

  ir::Function& function_;
  std::vector<bool> live_values_;
  std::vector<bool> live_symbols_;
};

}  // namespace

void remove_dead_code(ir::Function& function) { Sweeper(function).sweep(function.body); }

}  // namespace cleave::passes
