#include "passes/attention/decomposition.h"

#include <algorithm>
#include <ranges>
#include <set>

namespace cleave::passes {

using ir::Instruction;
using ir::ValueId;

Decomposition::Decomposition(ir::Function& function, const Instruction& attention) : function_(function) {
  const auto& [with_keys, with_values, first_origin] = *attention.as<ir::Attention>();
  const ir::Block& weighing = attention.blocks[0];
  const std::vector<ValueId>& operands = attention.operands;
  instructions_.push_back(
      {with_keys, {operands[0], operands[1]}, weighing.parameters, {}, {}, first_origin, attention.device});
  instructions_.insert(instructions_.end(), weighing.instructions.begin(), weighing.instructions.end());
  instructions_.push_back({with_values,
                           {weighing.results[0], operands[2]},
                           attention.results,
                           {},
                           {},
                           attention.origin,
                           attention.device});
  for (const Instruction& instruction : instructions_) recipes_[instruction.results[0]] = instruction;
}

const Instruction* Decomposition::maker_of(ValueId value) const {
  const auto found = recipes_.find(value);
  return found != recipes_.end() ? &found->second : nullptr;
}

bool Decomposition::needs_products(ValueId value, const std::vector<ValueId>& known) const {
  std::set<ValueId> needed{value};
  for (const Instruction& instruction : std::views::reverse(instructions_)) {
    const ValueId made = instruction.results[0];
    if (needed.contains(made) && std::ranges::count(known, made) == 0)
      needed.insert(instruction.operands.begin(), instruction.operands.end());
  }
  return needed.contains(products());
}

std::optional<Decomposition::Windows> Decomposition::windows_for(ValueId value, const Window& part) const {
  Windows windows{{value, part}};
  for (const Instruction& instruction : std::views::reverse(instructions_)) {
    const auto wanted = windows.find(instruction.results[0]);
    if (wanted == windows.end()) continue;
    for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
      const std::optional<Window> read = window_of_operand(function_, instruction, i, wanted->second);
      const ValueId operand = instruction.operands[i];
      if (!read ||
          (maker_of(operand) != nullptr && windows.try_emplace(operand, *read).first->second != *read))
        return std::nullopt;
    }
  }
  return windows;
}

ValueId Decomposition::append_part(const Window& part, Instructions& into) const {
  return writer(into).part_of(result(), part, with_values());
}

void append_attention_if(ir::Function& function, const Dim& size, Instruction attention, ir::Block otherwise,
                         Instructions& into) {
  const ValueId number = append_instruction(function, into, ir::Dims{{size}}, {}, {DType::I64, {}});
  const ValueId predicate =
      append_instruction(function, into, ir::Map{ir::ScalarOp::Cast}, {number}, {DType::Bool, {}});
  Instruction branch{ir::If{}, {predicate}, attention.results, {}, {}, attention.origin, attention.device};
  attention.results = {add_value(function, branch.results[0], function.type(branch.results[0]).shape)};
  branch.blocks = {{.instructions = {attention}, .results = attention.results}, std::move(otherwise)};
  into.push_back(std::move(branch));
}

void rewrite_attention(ir::Block& block, AttentionRewrite rewrite) {
  Instructions done;
  for (Instruction& instruction : block.instructions) {
    for (ir::Block& inner : instruction.blocks) rewrite_attention(inner, rewrite);
    instruction.is<ir::Attention>() ? rewrite(std::move(instruction), block, done)
                                    : done.push_back(std::move(instruction));
  }
  block.instructions = std::move(done);
}

}  // namespace cleave::passes
