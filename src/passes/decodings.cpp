#include "passes/decodings.h"

namespace cleave::passes {
namespace {

struct Derivation {
  /// The number of Maps that compute the value from constants, or -1 if it is not made so.
  int maps = -1;
  bool has_narrow_source = false;
};

void derive_in(const ir::Block& block, std::vector<Derivation>& derivations) {
  constexpr int kMostMaps = 32;
  for (const ir::Instruction& instruction : block.instructions) {
    for (const ir::Block& inner : instruction.blocks) derive_in(inner, derivations);
    if (const auto* constant = instruction.as<ir::Constant>()) {
      derivations[instruction.results[0]] = {
          0, constant->value.size() > 1 && size_of(constant->value.dtype()) <= 2};
    } else if (instruction.is<ir::View>()) {
      derivations[instruction.results[0]] = derivations[instruction.operands[0]];
    } else if (const auto* map = instruction.as<ir::Map>(); map != nullptr && can_decode(map->op)) {
      Derivation result{.maps = 1};
      for (const ir::ValueId operand : instruction.operands) {
        const Derivation& source = derivations[operand];
        result.maps += source.maps < 0 ? kMostMaps : source.maps;
        result.has_narrow_source = result.has_narrow_source || source.has_narrow_source;
      }
      if (result.maps <= kMostMaps && result.has_narrow_source) derivations[instruction.results[0]] = result;
    }
  }
}

}  // namespace

std::vector<bool> find_weights(const ir::Function& function) {
  std::vector<Derivation> derivations(function.values.size());
  derive_in(function.body, derivations);
  std::vector<bool> weights;
  weights.reserve(derivations.size());
  for (const Derivation& each : derivations) weights.push_back(each.maps >= 0);
  return weights;
}

}  // namespace cleave::passes
