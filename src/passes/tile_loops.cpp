#include "passes/tile_loops.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "support/match.h"

namespace cleave::passes {
namespace {

using ir::Instruction;
using ir::ValueId;

/// More than a second-level cache.
constexpr std::int64_t kStreamedBytes = 2 << 20;
/// Most of a first-level cache.
constexpr std::int64_t kTileBytes = 24 << 10;
// A tile must be small enough to become native code, with its values on the stack.
constexpr std::int64_t kMostStateBytes = 4 << 10;
constexpr std::int64_t kMostLocalBytes = 192 << 10;
constexpr int kMostComputations = 48;

std::optional<std::int64_t> bytes_of(const ir::Type& type) {
  return (product(type.shape) * size_of(type.dtype)).constant();
}

/// For each value that depends on the state, the axis along which it holds the rows.
using RowAxes = std::map<ValueId, int>;

std::optional<int> row_axis_of_view(const ir::View& view, int operand_axis, const Shape& shape,
                                    const Dim& rows) {
  const ir::Coordinate& row = view.coordinates[operand_axis];
  const auto axis = std::ranges::find(row.steps, 1) - row.steps.begin();
  if (row.start != 0 || axis == std::ssize(row.steps) ||
      std::ranges::count(row.steps, 0) != std::ssize(row.steps) - 1)
    return std::nullopt;
  const auto moves = [&](const ir::Coordinate& coordinate) { return coordinate.steps[axis] != 0; };
  return shape[axis] == rows && std::ranges::count_if(view.coordinates, moves) == 1 ? std::optional<int>(axis)
                                                                                    : std::nullopt;
}

/// The result's row axis, given that operand `known` has its rows along `axis`. Nothing if rows meet, or if
/// they share weights, which a tile would read all over again.
std::optional<int> row_axis_of(const ir::Function& function, const Instruction& instruction,
                               std::size_t known, int axis, const Dim& rows) {
  using Axis = std::optional<int>;
  return match(
      instruction.op, [&](const ir::Map&) -> Axis { return axis; },
      [&](const ir::View& view) {
        return row_axis_of_view(view, axis, function.type(instruction.results[0]).shape, rows);
      },
      [&](const ir::Reduce& reduce) -> Axis {
        if (std::ranges::count(reduce.axes, axis) != 0) return std::nullopt;
        return axis - std::ranges::count_if(reduce.axes, [&](int dropped) { return dropped < axis; });
      },
      [&](const ir::Contract& contract) -> Axis {
        const int label = (known == 0 ? contract.lhs : contract.rhs)[axis];
        const bool on_both = std::ranges::count(known == 0 ? contract.rhs : contract.lhs, label) != 0;
        return on_both && label < function.type(instruction.results[0]).rank() ? Axis(label) : std::nullopt;
      },
      [](const auto&) -> Axis { return std::nullopt; });
}

/// The axis of operand `index` that becomes the result's row axis.
int operand_row_axis(const Instruction& instruction, std::size_t index, int result_axis) {
  const auto* contract = instruction.as<ir::Contract>();
  if (contract == nullptr) return result_axis;
  const std::vector<int>& labels = index == 0 ? contract->lhs : contract->rhs;
  return static_cast<int>(std::ranges::find(labels, result_axis) - labels.begin());
}

class Tiler {
 public:
  explicit Tiler(ir::Function& function) : function_(function) {}

  void tile_in(ir::Block& block) {
    std::vector<Instruction> done;
    for (Instruction& instruction : block.instructions) {
      if (const auto* constant = instruction.as<ir::Constant>();
          constant != nullptr && constant->value.size() == 1 && constant->value.integer_at(0) != 0) {
        true_values_.insert(instruction.results[0]);
      }
      if (instruction.is<ir::View>()) viewed_[instruction.results[0]] = instruction.operands[0];
      for (ir::Block& inner : instruction.blocks) tile_in(inner);
      const std::optional<RowAxes> axes = is_counted(instruction) ? find_rows(instruction) : std::nullopt;
      if (const std::int64_t tile = axes ? choose_tile(instruction, *axes) : 0; tile != 0) {
        rewrite(std::move(instruction), *axes, tile, done);
      } else {
        done.push_back(std::move(instruction));
      }
    }
    block.instructions = std::move(done);
  }

 private:
  bool is_counted(const Instruction& loop) const {
    return loop.is<ir::Loop>() && loop.as<ir::Loop>()->trips && loop.symbols.size() == 1 &&
           !loop.results.empty() && loop.results.size() == loop.blocks[0].parameters.size() &&
           true_values_.contains(loop.operands[0]) && true_values_.contains(loop.blocks[0].results[0]);
  }

  std::optional<RowAxes> find_rows(const Instruction& loop) const {
    const ir::Block& body = loop.blocks[0];
    const Shape& first = function_.type(loop.results[0]).shape;
    RowAxes axes;
    for (const ValueId state : body.parameters) {
      const ir::Type& type = function_.type(state);
      if (type.rank() == 0 || first.empty() || type.shape[0] != first[0] || !bytes_of(type))
        return std::nullopt;
      axes[state] = 0;
    }
    for (const Instruction& instruction : body.instructions) {
      std::optional<int> result_axis;
      for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
        const auto known = axes.find(instruction.operands[i]);
        if (known == axes.end()) continue;
        const std::optional<int> axis = row_axis_of(function_, instruction, i, known->second, first[0]);
        if (!axis || result_axis.value_or(*axis) != *axis || instruction.device != ir::kHost)
          return std::nullopt;
        result_axis = axis;
      }
      // Whatever does not depend on the state would be repeated for each tile, so it must be free.
      if (!result_axis && !instruction.is<ir::View>() && !instruction.is<ir::Constant>() &&
          !instruction.is<ir::Dims>())
        return std::nullopt;
      if (result_axis) axes[instruction.results[0]] = *result_axis;
    }
    const auto keeps_rows = [&](ValueId next) { return axes.contains(next) && axes.at(next) == 0; };
    return std::all_of(body.results.begin() + 1, body.results.end(), keeps_rows) ? std::optional(axes)
                                                                                 : std::nullopt;
  }

  /// The rows in a tile, or 0 if tiles would not pay.
  std::int64_t choose_tile(const Instruction& loop, const RowAxes& axes) const {
    const std::int64_t rows = function_.type(loop.results[0]).shape[0].offset();
    std::set<ValueId> streamed(loop.blocks[0].parameters.begin(), loop.blocks[0].parameters.end());
    std::int64_t local = 0;
    int computations = 0;
    for (const Instruction& instruction : loop.blocks[0].instructions) {
      if (!axes.contains(instruction.results[0])) continue;
      const std::optional<std::int64_t> bytes = bytes_of(function_.type(instruction.results[0]));
      if (!bytes) return 0;
      if (instruction.is<ir::View>()) continue;
      local += *bytes;
      ++computations;
      for (const ValueId operand : instruction.operands) {
        if (!axes.contains(operand))
          streamed.insert(viewed_.contains(operand) ? viewed_.at(operand) : operand);
      }
    }
    std::int64_t total = 0;
    std::int64_t state = 0;
    for (const ValueId value : streamed) total += bytes_of(function_.type(value)).value_or(0);
    for (const ValueId value : loop.results) state = std::max(state, *bytes_of(function_.type(value)));
    if (total < kStreamedBytes || computations > kMostComputations || rows < 2) return 0;
    for (std::int64_t tile = std::max<std::int64_t>(kTileBytes * rows / total, 1); tile > 0; --tile) {
      if (rows % tile == 0 && state / rows * tile <= kMostStateBytes &&
          local / rows * tile <= kMostLocalBytes)
        return tile;
    }
    return 0;
  }

  ValueId add_value(ValueId like, Shape shape) {
    function_.values.push_back({{function_.type(like).dtype, std::move(shape)}, function_.values[like].name});
    return static_cast<ValueId>(function_.values.size() - 1);
  }

  ValueId slice(ValueId value, int axis, const Dim& first, std::int64_t tile,
                std::vector<Instruction>& into) {
    Shape shape = function_.type(value).shape;
    shape[axis] = tile;
    ir::View view;
    for (int along = 0; along < std::ssize(shape); ++along) {
      view.coordinates.push_back({along == axis ? first : 0, Shape(shape.size())});
      view.coordinates.back().steps[along] = 1;
    }
    into.push_back({view, {value}, {add_value(value, shape)}});
    return into.back().results[0];
  }

  void rewrite(Instruction loop, const RowAxes& axes, std::int64_t tile, std::vector<Instruction>& done) {
    const std::int64_t rows = function_.type(loop.results[0]).shape[0].offset();
    const Symbol index{function_.symbol_count++};
    for (const auto& [value, axis] : axes) function_.values[value].type.shape[axis] = tile;
    std::vector<Instruction> steps;
    for (Instruction& instruction : loop.blocks[0].instructions) {
      const auto row_axis = axes.find(instruction.results[0]);
      for (std::size_t i = 0; row_axis != axes.end() && i < instruction.operands.size(); ++i) {
        ValueId& operand = instruction.operands[i];
        if (!axes.contains(operand))
          operand = slice(operand, operand_row_axis(instruction, i, row_axis->second), index * Dim(tile),
                          tile, steps);
      }
      steps.push_back(std::move(instruction));
    }
    loop.blocks[0].instructions = std::move(steps);

    const ValueId always = loop.operands[0];
    Instruction outer{ir::Loop{index, rows / tile},     {always},   {}, {index},
                      {ir::Block{.results = {always}}}, loop.origin};
    ir::Block& body = outer.blocks[0];
    std::vector<Instruction> joins;
    for (std::size_t i = 0; i < loop.results.size(); ++i) {
      const ValueId whole = loop.results[i];
      Shape shape = function_.type(loop.blocks[0].parameters[i]).shape;
      loop.operands[i + 1] = slice(loop.operands[i + 1], 0, index * Dim(tile), tile, body.instructions);
      body.results.push_back(loop.results[i] = add_value(whole, shape));
      shape.insert(shape.begin(), rows / tile);
      joins.push_back({ir::Reshape{}, {outer.results.emplace_back(add_value(whole, shape))}, {whole}});
    }
    body.instructions.push_back(std::move(loop));
    done.push_back(std::move(outer));
    std::ranges::move(joins, std::back_inserter(done));
  }

  ir::Function& function_;
  std::set<ValueId> true_values_;
  std::map<ValueId, ValueId> viewed_;
};

}  // namespace

void tile_loops(ir::Function& function) { Tiler(function).tile_in(function.body); }

}  // namespace cleave::passes
