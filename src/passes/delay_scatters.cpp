#include "passes/delay_scatters.h"

#include <algorithm>
#include <iterator>

namespace cleave::passes {
namespace {

/// Whether the instruction, or anything inside it, reads the value.
bool reads_value(const ir::Instruction& instruction, ir::ValueId value) {
  return std::ranges::count(instruction.operands, value) != 0 ||
         std::ranges::any_of(instruction.blocks, [&](const ir::Block& block) {
           return std::ranges::count(block.results, value) != 0 ||
                  std::ranges::any_of(block.instructions, [&](const ir::Instruction& inner) {
                    return reads_value(inner, value);
                  });
         });
}

void delay_in(ir::Block& block) {
  const auto end = block.instructions.end();
  for (auto at = end; at != block.instructions.begin();) {
    --at;
    for (ir::Block& inner : at->blocks) delay_in(inner);
    if (!at->is<ir::Scatter>()) continue;
    auto last_reader = at;
    for (auto later = std::next(at); later != end && !reads_value(*later, at->results[0]); ++later) {
      if (reads_value(*later, at->operands[0])) last_reader = later;
    }
    std::rotate(at, std::next(at), std::next(last_reader));
  }
}

}  // namespace

void delay_scatters(ir::Function& function) { delay_in(function.body); }

}  // namespace cleave::passes
