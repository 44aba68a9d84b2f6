#include "passes/windows/part_writer.h"

#include <algorithm>

namespace cleave::passes {

using ir::Instruction;
using ir::ValueId;

ValueId PartWriter::part_of(ValueId value, const Window& window, const Instruction& reader) {
  const auto known =
      std::ranges::find_if(parts_[value], [&](const auto& part) { return part.first == window; });
  if (known != parts_[value].end()) return known->second;

  const auto recipe = recipes_.find(value);
  if (const auto reads =
          recipe != recipes_.end() ? windows_of_operands(function_, recipe->second, window) : std::nullopt) {
    Instruction part = recipe->second;
    for (std::size_t i = 0; i < reads->size(); ++i)
      part.operands[i] = part_of(part.operands[i], (*reads)[i], recipe->second);
    if (auto* view = std::get_if<ir::View>(&part.op)) start_at(reads->front(), *view);
    return append(std::move(part), value, window);
  }

  if (is_whole(window)) return value;
  ir::View view = identity_view(static_cast<int>(window.size()));
  for (std::size_t axis = 0; axis < window.size(); ++axis) {
    if (window[axis]) view.coordinates[axis].start = window[axis]->start;
  }
  return append(
      {.op = std::move(view), .operands = {value}, .origin = reader.origin, .device = reader.device}, value,
      window);
}

void PartWriter::provide(ValueId value, const Window& window, ValueId part) {
  parts_[value].emplace_back(window, part);
}

ValueId PartWriter::append(Instruction instruction, ValueId whole, const Window& window) {
  const ValueId part = add_value(function_, whole, shape_of(window, function_.type(whole).shape));
  instruction.results = {part};
  into_.push_back(std::move(instruction));
  provide(whole, window, part);
  return part;
}

}  // namespace cleave::passes
