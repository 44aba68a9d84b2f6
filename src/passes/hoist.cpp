#include "passes/hoist.h"

#include <algorithm>
#include <set>

#include "ir/sizes.h"
#include "passes/uses.h"

namespace cleave::passes {
namespace {

/// Inside a loop, sizes may fit only because the loop has started, or because a Check in its body has passed.
bool fits_whatever_the_sizes(const ir::Function& function, const ir::Instruction& instruction) {
  const Shape& result = function.type(instruction.results[0]).shape;
  if (!std::ranges::all_of(result, is_nonnegative)) return false;
  if (instruction.operands.empty()) return true;
  const Shape& operand = function.type(instruction.operands[0]).shape;
  if (instruction.is<ir::Reshape>()) return product(result) == product(operand);
  const auto* view = instruction.as<ir::View>();
  return view == nullptr || std::ranges::all_of(margins_of(*view, operand, result), is_nonnegative);
}

/// Appends the invariant instructions to `before`.
void hoist_from(const ir::Function& function, ir::Instruction& loop, std::vector<ir::Instruction>& before) {
  ir::Block& body = loop.blocks[0];
  std::set<ir::ValueId> varying_values(body.parameters.begin(), body.parameters.end());
  std::set<Symbol> varying_symbols(loop.symbols.begin(), loop.symbols.end());
  std::vector<ir::Instruction> kept;
  for (ir::Instruction& instruction : body.instructions) {
    const bool varies =
        std::ranges::any_of(instruction.operands,
                            [&](ir::ValueId value) { return varying_values.contains(value); }) ||
        std::ranges::any_of(symbols_read_by(function, instruction),
                            [&](Symbol symbol) { return varying_symbols.contains(symbol); });
    if (!varies && is_movable(function, instruction) && fits_whatever_the_sizes(function, instruction)) {
      before.push_back(std::move(instruction));
      continue;
    }
    varying_values.insert(instruction.results.begin(), instruction.results.end());
    varying_symbols.insert(instruction.symbols.begin(), instruction.symbols.end());
    kept.push_back(std::move(instruction));
  }
  body.instructions = std::move(kept);
}

void hoist_in(const ir::Function& function, ir::Block& block) {
  std::vector<ir::Instruction> result;
  for (ir::Instruction& instruction : block.instructions) {
    for (ir::Block& inner : instruction.blocks) hoist_in(function, inner);
    if (instruction.is<ir::Loop>()) hoist_from(function, instruction, result);
    result.push_back(std::move(instruction));
  }
  block.instructions = std::move(result);
}

}  // namespace

void hoist_invariants(ir::Function& function) { hoist_in(function, function.body); }

}  // namespace cleave::passes
