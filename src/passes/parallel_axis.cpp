#include "passes/parallel_axis.h"

#include <algorithm>
#include <utility>

#include "support/match.h"

namespace cleave::passes {
namespace {

using ir::Instruction;
using ir::ValueId;

std::optional<int> result_axis_of_view(const ir::View& view, int operand_axis, const Shape& shape,
                                       const Dim& extent) {
  const ir::Coordinate& position = view.coordinates[operand_axis];
  const auto axis = std::ranges::find(position.steps, 1) - position.steps.begin();
  if (position.start != 0 || axis == std::ssize(position.steps) ||
      std::ranges::count(position.steps, 0) != std::ssize(position.steps) - 1)
    return std::nullopt;
  const auto moves = [&](const ir::Coordinate& coordinate) { return coordinate.steps[axis] != 0; };
  return shape[axis] == extent && std::ranges::count_if(view.coordinates, moves) == 1
             ? std::optional<int>(axis)
             : std::nullopt;
}

const std::vector<int>& labels_of(const ir::Contract& contract, std::size_t operand) {
  return operand == 0 ? contract.lhs : contract.rhs;
}

/// Gives the result's parallel axis, if that of operand `known` is `axis`.
std::optional<int> result_axis_of(const ir::Function& function, const Instruction& instruction,
                                  std::size_t known, int axis) {
  using Axis = std::optional<int>;
  return match(
      instruction.op, [&](const ir::Map&) -> Axis { return axis; },
      [&](const ir::View& view) {
        return result_axis_of_view(view, axis, function.type(instruction.results[0]).shape,
                                   function.type(instruction.operands[0]).shape[axis]);
      },
      [&](const ir::Reduce& reduce) -> Axis {
        if (std::ranges::count(reduce.axes, axis) != 0) return std::nullopt;
        return axis - std::ranges::count_if(reduce.axes, [&](int dropped) { return dropped < axis; });
      },
      [&](const ir::Contract& contract) -> Axis {
        const int label = labels_of(contract, known)[axis];
        return label < function.type(instruction.results[0]).rank() ? Axis(label) : std::nullopt;
      },
      [](const auto&) -> Axis { return std::nullopt; });
}

/// The axis of a Map's or Contract's operand that becomes the result's parallel axis, if it has one.
std::optional<int> operand_axis_of(const Instruction& instruction, std::size_t operand, int result_axis) {
  const auto* contract = instruction.as<ir::Contract>();
  if (contract == nullptr) return result_axis;
  const std::vector<int>& labels = labels_of(*contract, operand);
  const auto found = std::ranges::find(labels, result_axis);
  return found == labels.end() ? std::nullopt : std::optional<int>(found - labels.begin());
}

}  // namespace

Flow follow_parallel_axis(const ir::Function& function, const Instruction& instruction, ParallelAxes& axes) {
  std::optional<int> result_axis;
  for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
    const auto known = axes.find(instruction.operands[i]);
    if (known == axes.end()) continue;
    const std::optional<int> axis = result_axis_of(function, instruction, i, known->second);
    if (!axis || result_axis.value_or(*axis) != *axis || instruction.device != ir::kHost) return Flow::Stops;
    result_axis = axis;
  }
  if (!result_axis) return Flow::Unrelated;
  axes[instruction.results[0]] = *result_axis;
  return Flow::Parallel;
}

bool shares_an_operand(const Instruction& instruction, const ParallelAxes& axes) {
  const int axis = axes.at(instruction.results[0]);
  return !operand_axis_of(instruction, 0, axis) || !operand_axis_of(instruction, 1, axis);
}

Instructions restrict_to_tile(ir::Function& function, Instructions instructions, const ParallelAxes& axes,
                              const Dim& first, const Dim& tile) {
  for (const auto& [value, axis] : axes) function.values[value].type.shape[axis] = tile;
  Instructions result;
  for (Instruction& instruction : instructions) {
    const auto result_axis = axes.find(instruction.results[0]);
    for (std::size_t i = 0; result_axis != axes.end() && i < instruction.operands.size(); ++i) {
      ValueId& operand = instruction.operands[i];
      const std::optional<int> axis = operand_axis_of(instruction, i, result_axis->second);
      if (axis && !axes.contains(operand))
        operand = append_slice(function, result, operand, *axis, first, tile);
    }
    result.push_back(std::move(instruction));
  }
  return result;
}

}  // namespace cleave::passes
