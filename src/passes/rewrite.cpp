#include "passes/rewrite.h"

#include <utility>

namespace cleave::passes {

using ir::ValueId;

std::optional<std::int64_t> bytes_of(const ir::Type& type) {
  return (product(type.shape) * size_of(type.dtype)).constant();
}

ValueId add_value(ir::Function& function, ValueId like, Shape shape) {
  function.values.push_back({{function.type(like).dtype, std::move(shape)}, function.values[like].name});
  return static_cast<ValueId>(function.values.size() - 1);
}

ValueId append_instruction(ir::Function& function, Instructions& into, ir::Op op,
                           std::vector<ValueId> operands, ir::Type type) {
  into.push_back({std::move(op), std::move(operands), {static_cast<ValueId>(function.values.size())}});
  function.values.push_back({std::move(type)});
  return into.back().results[0];
}

ValueId append_like(ir::Function& function, Instructions& into, const ir::Instruction& like, ir::Op op,
                    std::vector<ValueId> operands, ir::Type type) {
  append_instruction(function, into, std::move(op), std::move(operands), std::move(type));
  into.back().origin = like.origin;
  into.back().device = like.device;
  return into.back().results[0];
}

ir::View identity_view(int rank) {
  ir::View view{std::vector<ir::Coordinate>(rank, {0, Shape(rank)})};
  for (int axis = 0; axis < rank; ++axis) view.coordinates[axis].steps[axis] = 1;
  return view;
}

ValueId append_slice(ir::Function& function, Instructions& into, ValueId value, int axis, const Dim& first,
                     const Dim& count) {
  Shape shape = function.type(value).shape;
  shape[axis] = count;
  ir::View view = identity_view(function.type(value).rank());
  view.coordinates[axis].start = first;
  into.push_back({std::move(view), {value}, {add_value(function, value, shape)}});
  return into.back().results[0];
}

ValueId append_true(ir::Function& function, Instructions& into) {
  return append_instruction(function, into, ir::Constant{Tensor::from_integers(DType::Bool, {}, {1})}, {},
                            {DType::Bool, {}});
}

void append_tile_loop(ir::Function& function, Instructions& into, TileLoop loop) {
  const ValueId always = append_true(function, into);
  ir::Block body{.instructions = std::move(loop.body), .results = {always}};
  std::vector<ValueId> stacks;
  for (const ValueId tile : loop.tiles) {
    body.results.push_back(tile);
    Shape shape = function.type(tile).shape;
    shape.insert(shape.begin(), loop.count);
    stacks.push_back(add_value(function, tile, shape));
  }
  into.push_back({ir::Loop{loop.index, loop.count, /*is_tiling=*/loop.device == ir::kHost},
                  {always},
                  stacks,
                  {loop.index},
                  {std::move(body)},
                  loop.origin,
                  loop.device});
  for (std::size_t i = 0; i < stacks.size(); ++i)
    into.push_back({ir::Reshape{}, {stacks[i]}, {loop.wholes[i]}, {}, {}, loop.origin, loop.device});
}

std::set<ValueId> find_true_constants(const ir::Block& block) {
  std::set<ValueId> found;
  for (const ir::Instruction& instruction : block.instructions) {
    const auto* constant = instruction.as<ir::Constant>();
    if (constant != nullptr && constant->value.dtype() == DType::Bool && constant->value.rank() == 0 &&
        constant->value.integer_at(0) != 0) {
      found.insert(instruction.results[0]);
    }
    for (const ir::Block& inner : instruction.blocks) found.merge(find_true_constants(inner));
  }
  return found;
}

bool is_counted(const ir::Instruction& instruction, const std::set<ValueId>& true_constants) {
  const auto* loop = instruction.as<ir::Loop>();
  return loop != nullptr && loop->trips && true_constants.contains(instruction.operands[0]) &&
         true_constants.contains(instruction.blocks[0].results[0]);
}

}  // namespace cleave::passes
