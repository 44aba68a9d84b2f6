#include "passes/hoist.h"

#include <algorithm>
#include <set>

#include "passes/uses.h"

namespace cleave::passes {
namespace {

bool is_plain(const ir::Function& function, const ir::Instruction& instruction) {
  return instruction.blocks.empty() && instruction.symbols.empty() && !instruction.is<ir::Call>() &&
         !has_effects(instruction) && !can_fault(function, instruction);
}

bool has_static_sizes(const ir::Function& function, const ir::Instruction& instruction) {
  return symbols_read_by(function, instruction).empty() &&
         std::ranges::all_of(instruction.operands, [&](ir::ValueId operand) {
           return constant_extents(function.type(operand).shape).has_value();
         });
}

/// Appends the invariant instructions to `before`.
void hoist_from(const ir::Function& function, ir::Instruction& loop, std::vector<ir::Instruction>& before) {
  ir::Block& body = loop.blocks[0];
  std::set<ir::ValueId> varying_values(body.parameters.begin(), body.parameters.end());
  std::set<Symbol> varying_symbols(loop.symbols.begin(), loop.symbols.end());
  bool checked = false;
  std::vector<ir::Instruction> kept;
  for (ir::Instruction& instruction : body.instructions) {
    const bool varies =
        std::ranges::any_of(instruction.operands,
                            [&](ir::ValueId value) { return varying_values.contains(value); }) ||
        std::ranges::any_of(symbols_read_by(function, instruction),
                            [&](Symbol symbol) { return varying_symbols.contains(symbol); });
    // Sizes that are not constants may be in bounds only because a Check in the body has passed.
    if (!varies && is_plain(function, instruction) && (!checked || has_static_sizes(function, instruction))) {
      before.push_back(std::move(instruction));
      continue;
    }
    checked = checked || instruction.is<ir::Check>();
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
