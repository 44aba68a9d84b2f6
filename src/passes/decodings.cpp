#include "passes/decodings.h"

#include "ir/derivation.h"

namespace cleave::passes {
namespace {

void derive_in(const ir::Function& function, const ir::Block& block,
               std::vector<ir::Derivation>& derivations) {
  for (const ir::Instruction& instruction : block.instructions) {
    for (const ir::Block& inner : instruction.blocks) derive_in(function, inner, derivations);
    if (instruction.results.size() != 1) continue;
    std::vector<ir::Derivation> operands;
    operands.reserve(instruction.operands.size());
    for (const ir::ValueId operand : instruction.operands) operands.push_back(derivations[operand]);
    const ir::ValueId result = instruction.results[0];
    derivations[result] = ir::derivation_of(instruction.op, operands, function.type(result));
  }
}

}  // namespace

std::vector<bool> find_weights(const ir::Function& function) {
  std::vector<ir::Derivation> derivations(function.values.size());
  derive_in(function, function.body, derivations);
  std::vector<bool> weights;
  weights.reserve(derivations.size());
  for (const ir::Derivation& each : derivations) weights.push_back(each.is_constant && each.is_affine);
  return weights;
}

}  // namespace cleave::passes
