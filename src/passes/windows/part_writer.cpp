#include "passes/windows/part_writer.h"

#include <algorithm>

namespace cleave::passes {

using ir::Instruction;
using ir::ValueId;

std::optional<ValueId> PartWriter::compute(const Instruction& whole, const Window& wanted) {
  const std::optional<std::vector<Window>> reads = windows_of_operands(function_, whole, wanted);
  if (!reads) return std::nullopt;
  Instruction part = whole;
  for (std::size_t i = 0; i < reads->size(); ++i)
    part.operands[i] = part_of(whole.operands[i], (*reads)[i], whole);
  if (auto* view = std::get_if<ir::View>(&part.op)) start_at(reads->front(), *view);
  return append(std::move(part), whole.results[0], wanted);
}

ValueId PartWriter::part_of(ValueId value, const Window& window, const Instruction& reader) {
  const auto known =
      std::ranges::find_if(parts_[value], [&](const auto& part) { return part.first == window; });
  if (known != parts_[value].end()) return known->second;
  if (const auto part = recipes_.contains(value) ? compute(recipes_.at(value), window) : std::nullopt)
    return *part;
  if (is_whole(window)) return value;
  ir::View view = identity_view(static_cast<int>(window.size()));
  for (std::size_t axis = 0; axis < window.size(); ++axis) {
    if (window[axis]) view.coordinates[axis].start = window[axis]->start;
  }
  return append(
      {.op = std::move(view), .operands = {value}, .origin = reader.origin, .device = reader.device}, value,
      window);
}

ValueId PartWriter::append(Instruction instruction, ValueId whole, const Window& window) {
  instruction.results = {add_(whole, shape_of(window, function_.type(whole).shape))};
  into_.push_back(std::move(instruction));
  return parts_[whole].emplace_back(window, into_.back().results[0]).second;
}

}  // namespace cleave::passes
