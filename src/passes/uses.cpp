#include "passes/uses.h"

#include <algorithm>

#include "ir/sizes.h"

namespace cleave::passes {

std::vector<Symbol> symbols_read_by(const ir::Function& function, const ir::Instruction& instruction) {
  std::vector<Symbol> symbols;
  const auto add = [&](const Dim& dim) { std::ranges::copy(dim.symbols(), std::back_inserter(symbols)); };
  for (const ir::ValueId result : instruction.results)
    std::ranges::for_each(function.type(result).shape, add);
  std::ranges::for_each(dims_in(instruction.op), add);
  return symbols;
}

bool has_effects(const ir::Instruction& instruction) {
  if (const auto* call = instruction.as<ir::Call>()) return call->routine->has_effects;
  return instruction.is<ir::Check>() || instruction.is<ir::Count>() ||
         std::ranges::any_of(instruction.blocks, [](const ir::Block& block) {
           return std::ranges::any_of(block.instructions, has_effects);
         });
}

bool can_fault(const ir::Function& function, const ir::Instruction& instruction) {
  if (const auto* map = instruction.as<ir::Map>()) {
    const bool divides = map->op == ir::ScalarOp::Div || map->op == ir::ScalarOp::Rem;
    return divides && is_integer(function.type(instruction.results[0]).dtype);
  }
  return instruction.is<ir::Gather>() || instruction.is<ir::Scatter>();
}

bool is_movable(const ir::Function& function, const ir::Instruction& instruction) {
  return instruction.blocks.empty() && instruction.symbols.empty() && !instruction.is<ir::Call>() &&
         !has_effects(instruction) && !can_fault(function, instruction);
}

bool is_broadcast(const ir::Function& function, const ir::Instruction& instruction) {
  const auto* view = instruction.as<ir::View>();
  if (view == nullptr) return false;
  const Shape& shape = function.type(instruction.results[0]).shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto stays = [&](const ir::Coordinate& coordinate) { return coordinate.steps[axis] == 0; };
    if (shape[axis] != 1 && std::ranges::all_of(view->coordinates, stays)) return true;
  }
  return false;
}

}  // namespace cleave::passes
