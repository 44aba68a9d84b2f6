#include "passes/sink.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <ranges>
#include <set>

#include "passes/uses.h"

namespace cleave::passes {
namespace {

/// For each value, this holds the side of a branch that has all its readers so far, or else null.
using Sides = std::map<ir::ValueId, ir::Block*>;
using Values = std::set<ir::ValueId>;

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

bool shows_its_operand(const ir::Instruction& instruction) {
  return instruction.is<ir::View>() || instruction.is<ir::Reshape>();
}

/// Adds the values whose memory may be updated in place, if nothing reads them later.
void add_overwritten(const ir::Block& block, Values& values) {
  for (const ir::Instruction& instruction : block.instructions | std::views::reverse) {
    for (const ir::Block& inner : instruction.blocks) add_overwritten(inner, values);
    const std::vector<ir::ValueId>& operands = instruction.operands;
    if (instruction.is<ir::Loop>()) values.insert(operands.begin() + 1, operands.end());
    if (instruction.is<ir::Scatter>() || instruction.is<ir::Concat>() ||
        (shows_its_operand(instruction) && values.contains(instruction.results[0])))
      values.insert(operands[0]);
  }
}

void sink_in(const ir::Function& function, ir::Block& block, Values& overwritten) {
  const auto reads_overwritten = [&](const ir::Instruction& instruction) {
    return std::ranges::any_of(instruction.operands,
                               [&](ir::ValueId id) { return overwritten.contains(id); });
  };
  for (const ir::Instruction& instruction : block.instructions) {
    if (instruction.is<ir::Constant>()) overwritten.erase(instruction.results[0]);
    if (shows_its_operand(instruction) && reads_overwritten(instruction))
      overwritten.insert(instruction.results[0]);
  }

  Sides sides;
  note_reads(sides, block.results, nullptr);
  std::vector<ir::Block*> targets(block.instructions.size());
  for (std::ptrdiff_t i = std::ssize(targets) - 1; i >= 0; --i) {
    ir::Instruction& instruction = block.instructions[i];
    // Another device's work stays, since it may run while the host decides the branch.
    if (instruction.device == ir::kHost && is_movable(function, instruction) &&
        !reads_overwritten(instruction))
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
      sink_in(function, inner, overwritten);
    }
    (targets[i] != nullptr ? sunk[targets[i]] : kept).push_back(std::move(instruction));
  }
  block.instructions = std::move(kept);
}

}  // namespace

void sink_into_branches(ir::Function& function) {
  Values overwritten;
  add_overwritten(function.body, overwritten);
  sink_in(function, function.body, overwritten);
}

}  // namespace cleave::passes
