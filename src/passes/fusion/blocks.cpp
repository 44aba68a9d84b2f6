#include "passes/fusion/blocks.h"

#include <vector>

namespace cleave::passes {
namespace {

struct BlockSurvey {
  const ir::Function& function;
  std::vector<int> uses = std::vector<int>(function.values.size());
  /// For a product of bytes this holds no operand, and for a Map its first.
  std::map<ir::ValueId, std::optional<ir::ValueId>> sources;
  /// Each sum's operand, by its result.
  std::map<ir::ValueId, ir::ValueId> sums;

  void add(const ir::Block& block) {
    for (const ir::ValueId result : block.results) ++uses[result];
    for (const ir::Instruction& instruction : block.instructions) {
      for (const ir::Block& inner : instruction.blocks) add(inner);
      for (const ir::ValueId operand : instruction.operands) ++uses[operand];
      const auto* reduce = instruction.as<ir::Reduce>();
      if (reduce != nullptr && reduce->op == ir::ReduceOp::Sum)
        sums[instruction.results[0]] = instruction.operands[0];
      if (instruction.is<ir::Map>() && sources.contains(instruction.operands[0]))
        sources[instruction.results[0]] = instruction.operands[0];
      if (instruction.is<ir::Contract>() && ir::is_byte(function.type(instruction.operands[0]).dtype))
        sources[instruction.results[0]] = std::nullopt;
    }
  }
};

}  // namespace

std::map<ir::ValueId, ir::ValueId> find_block_products(const ir::Function& function) {
  BlockSurvey survey{function};
  survey.add(function.body);
  std::map<ir::ValueId, ir::ValueId> products;
  for (auto [sum, value] : survey.sums) {
    if (!survey.sources.contains(value)) continue;
    while (survey.uses[value] == 1 && survey.sources.at(value)) value = *survey.sources.at(value);
    if (survey.uses[value] == 1) products[sum] = value;
  }
  return products;
}

std::optional<Shifts> as_shifts(const Tensor& constant) {
  constexpr std::int64_t kMostCodes = 4;
  if (constant.dtype() != DType::U8 || constant.rank() != 1 || constant.size() < 2 ||
      constant.size() > kMostCodes)
    return std::nullopt;
  const Shifts shifts{constant.integer_at(0), constant.integer_at(1) - constant.integer_at(0)};
  for (std::int64_t i = 2; i < constant.size(); ++i) {
    if (constant.integer_at(i) != shifts.first + (i * shifts.step)) return std::nullopt;
  }
  return shifts;
}

}  // namespace cleave::passes
