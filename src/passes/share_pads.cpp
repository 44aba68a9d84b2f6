#include "passes/share_pads.h"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "passes/rewrite.h"

namespace cleave::passes {
namespace {

/// The elements that a Pad adds before each axis, and then those after each.
std::optional<Extents> margins_of(const ir::Function& function, const ir::Instruction& pad) {
  Shape margins = pad.as<ir::Pad>()->before;
  const Shape& data = function.type(pad.operands[0]).shape;
  for (std::size_t axis = 0; axis < data.size(); ++axis)
    margins.push_back(function.type(pad.results[0]).shape[axis] - data[axis] - margins[axis]);
  return std::ranges::all_of(margins, is_nonnegative) ? constant_extents(margins) : std::nullopt;
}

class PadSharer {
 public:
  explicit PadSharer(ir::Function& function) : function_(function) {}

  void rewrite(ir::Block& block) {
    std::map<Key, Shared> groups;
    for (ir::Instruction& instruction : block.instructions) {
      for (ir::Block& inner : instruction.blocks) rewrite(inner);
      const auto* constant = instruction.as<ir::Constant>();
      if (constant != nullptr && constant->value.rank() == 0 && !constant->value.is_packed()) {
        const std::byte* bytes = constant->value.data();
        scalars_[instruction.results[0]] = {bytes, bytes + constant->value.byte_size()};
      }
      if (const std::optional<Key> key = key_of(instruction))
        groups[*key].add(*margins_of(function_, instruction));
    }
    Instructions done;
    for (ir::Instruction& instruction : block.instructions) {
      if (const std::optional<Key> key = key_of(instruction); key && groups[*key].count > 1)
        show_part_of(groups[*key], instruction, done);
      done.push_back(std::move(instruction));
    }
    block.instructions = std::move(done);
  }

 private:
  /// The data, the device, the bytes of the fill, and which axes grow. Margins on other axes would multiply.
  using Key = std::tuple<ir::ValueId, ir::DeviceId, std::vector<std::byte>, std::vector<bool>>;

  struct Shared {
    int count = 0;
    Extents margins;
    std::optional<ir::ValueId> value;

    void add(const Extents& own) {
      ++count;
      margins.resize(own.size());
      std::ranges::transform(margins, own, margins.begin(), std::ranges::max);
    }
  };

  std::optional<Key> key_of(const ir::Instruction& instruction) const {
    if (!instruction.is<ir::Pad>() || !scalars_.contains(instruction.operands[1])) return std::nullopt;
    const std::optional<Extents> margins = margins_of(function_, instruction);
    if (!margins) return std::nullopt;
    std::vector<bool> grows(margins->size() / 2);
    for (std::size_t axis = 0; axis < grows.size(); ++axis)
      grows[axis] = (*margins)[axis] + (*margins)[grows.size() + axis] > 0;
    return Key{instruction.operands[0], instruction.device, scalars_.at(instruction.operands[1]), grows};
  }

  /// Turns the Pad into a View. The first of a group makes the shared copy.
  void show_part_of(Shared& shared, ir::Instruction& pad, Instructions& before) {
    Shape shape = function_.type(pad.operands[0]).shape;
    const std::size_t rank = shape.size();
    if (!shared.value) {
      for (std::size_t axis = 0; axis < rank; ++axis)
        shape[axis] = shape[axis] + shared.margins[axis] + shared.margins[rank + axis];
      shared.value = add_value(function_, pad.results[0], shape);
      before.push_back(pad);
      before.back().op = ir::Pad{Shape(shared.margins.begin(), shared.margins.begin() + std::ssize(shape))};
      before.back().results = {*shared.value};
    }
    ir::View view = identity_view(static_cast<int>(rank));
    for (std::size_t axis = 0; axis < rank; ++axis)
      view.coordinates[axis].start = shared.margins[axis] - pad.as<ir::Pad>()->before[axis];
    pad.op = std::move(view);
    pad.operands = {*shared.value};
  }

  ir::Function& function_;
  /// The bytes of each scalar constant.
  std::map<ir::ValueId, std::vector<std::byte>> scalars_;
};

}  // namespace

void share_pads(ir::Function& function) { PadSharer(function).rewrite(function.body); }

}  // namespace cleave::passes
