#include "passes/sink.h"

#include <iterator>
#include <map>

#include "passes/uses.h"

namespace cleave::passes {
namespace {

/// For each value, this holds the side of a branch that has all its readers so far, or else null.
using Sides = std::map<ir::ValueId, ir::Block*>;

void note_reads(Sides& sides, const std::vector<ir::ValueId>& values, ir::Block* side) {
  for (const ir::ValueId value : values) {
    ir::Block*& known = sides.try_emplace(value, side).first->second;
    if (known != side) known = nullptr;
  }
}

void note_reads(Sides& sides, const ir::Block& block, ir::Block* side) {
  note_reads(sides, block.results, side);
  for (const ir::Instruction& instruction : block.instructions) {
    note_reads(sides, instruction.operands, side);
    for (const ir::Block& inner : instruction.blocks) note_reads(sides, inner, side);
  }
}

void sink_in(const ir::Function& function, ir::Block& block) {
  Sides sides;
  note_reads(sides, block.results, nullptr);
  std::vector<ir::Block*> targets(block.instructions.size());
  for (std::ptrdiff_t i = std::ssize(targets) - 1; i >= 0; --i) {
    ir::Instruction& instruction = block.instructions[i];
    // Another device's work stays, since it may run while the host decides the branch.
    if (instruction.device == ir::kHost && is_movable(function, instruction))
      targets[i] = sides[instruction.results[0]];
    note_reads(sides, instruction.operands, targets[i]);
    for (ir::Block& inner : instruction.blocks)
      note_reads(sides, inner, instruction.is<ir::If>() ? &inner : nullptr);
  }

  std::vector<ir::Instruction> kept;
  std::map<ir::Block*, std::vector<ir::Instruction>> sunk;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    ir::Instruction& instruction = block.instructions[i];
    for (ir::Block& inner : instruction.blocks) {
      std::vector<ir::Instruction>& first = sunk[&inner];
      inner.instructions.insert(inner.instructions.begin(), std::move_iterator(first.begin()),
                                std::move_iterator(first.end()));
      sink_in(function, inner);
    }
    (targets[i] != nullptr ? sunk[targets[i]] : kept).push_back(std::move(instruction));
  }
  block.instructions = std::move(kept);
}

}  // namespace

void sink_into_branches(ir::Function& function) { sink_in(function, function.body); }

}  // namespace cleave::passes
