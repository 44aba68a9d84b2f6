#include "passes/tile_loops.h"

#include <algorithm>
#include <utility>

#include "passes/loop_version.h"
#include "passes/parallel_axis.h"

namespace cleave::passes {
namespace {

using ir::Instruction;
using ir::ValueId;

// A tile, or a loop over one item, must be small enough to become native code, with its values on the stack.
constexpr std::int64_t kMostStateBytes = 4 << 10;
constexpr std::int64_t kMostLocalBytes = 192 << 10;
constexpr int kMostComputations = 48;
constexpr std::int64_t kLeastLoneItemBytes = 2 << 10;
constexpr std::int64_t kMostMultiplyAdds = 128 << 10;
/// A shorter reduction of open length waits for its own loops and not for memory, and tiles only slow it
/// down.
constexpr std::int64_t kLeastOpenTerms = 32;

struct Tiles {
  ParallelAxes axes;
  /// A tile's extent along the parallel axis.
  Dim size;
  /// The tiles pay only if these hold. The size is then at most the axis's.
  std::vector<Condition> conditions;
};

class Tiler {
 public:
  Tiler(ir::Function& function, const kernel::Processor& processor)
      : function_(function), processor_(processor), true_constants_(find_true_constants(function.body)) {}

  void tile_in(ir::Block& block) {
    Instructions done;
    for (Instruction& instruction : block.instructions) {
      note(instruction);
      for (ir::Block& inner : instruction.blocks) tile_in(inner);
      if (!has_counted_state(instruction) ||
          (!tile_as_it_is(instruction, done) && !add_version(instruction, done)))
        done.push_back(std::move(instruction));
    }
    block.instructions = std::move(done);
  }

 private:
  void note(const Instruction& instruction) {
    if (instruction.is<ir::View>()) viewed_[instruction.results[0]] = instruction.operands[0];
    if (const auto* dims = instruction.as<ir::Dims>()) dims_[instruction.results[0]] = dims->values;
  }

  bool has_counted_state(const Instruction& loop) const {
    return is_counted(loop, true_constants_) && !loop.blocks[0].parameters.empty() &&
           function_.type(loop.results[0]).rank() > 0;
  }

  /// This and the next function return whether they have moved the loop into `done`.
  bool tile_as_it_is(Instruction& loop, Instructions& done) {
    const std::optional<Tiles> tiles = choose_tiles(loop);
    if (!tiles || !tiles->conditions.empty()) return false;
    rewrite(std::move(loop), *tiles, done);
    return true;
  }

  /// Gives a loop with open sizes a version that is tiled, or else one whose sizes are small constants.
  bool add_version(Instruction& loop, Instructions& done) {
    std::optional<LoopVersion> version = version_loop(function_, loop, dims_, /*one_item=*/false);
    if (!version) return false;
    for (const Instruction& instruction : version->instructions.back().blocks[0].instructions)
      note(instruction);
    if (const std::optional<Tiles> tiles = choose_tiles(version->instructions.back())) {
      Instruction copy = std::move(version->instructions.back());
      version->instructions.pop_back();
      rewrite(std::move(copy), *tiles, version->instructions);
      version->conditions.insert(version->conditions.end(), tiles->conditions.begin(),
                                 tiles->conditions.end());
    } else {
      if (!is_small(version->instructions.back()))
        version = version_loop(function_, loop, dims_, /*one_item=*/true);
      if (!version || version->conditions.empty() || !is_small(version->instructions.back())) return false;
    }
    append_versions(function_, done, *std::move(version), std::move(loop));
    return true;
  }

  /// Whether the loop will become native code, which repays a second copy.
  bool is_small(const Instruction& loop) const {
    const auto fits = [&](ValueId value, std::int64_t limit) {
      return bytes_of(function_.type(value)).value_or(INT64_MAX) <= limit;
    };
    int computations = 0;
    for (const Instruction& instruction : loop.blocks[0].instructions) {
      if (instruction.is<ir::View>() || instruction.results.empty()) continue;
      if (++computations > kMostComputations || !fits(instruction.results[0], kMostLocalBytes)) return false;
      if (instruction.is<ir::Contract>() &&
          !is_nonnegative(kMostMultiplyAdds - multiply_adds_of(instruction)))
        return false;
    }
    return std::ranges::all_of(loop.blocks[0].parameters,
                               [&](ValueId state) { return fits(state, kMostStateBytes); });
  }

  Dim multiply_adds_of(const Instruction& instruction) const {
    const ir::Type& result = function_.type(instruction.results[0]);
    Dim count = product(result.shape);
    for (int axis = 0; const int label : instruction.as<ir::Contract>()->lhs) {
      const Dim& size = function_.type(instruction.operands[0]).shape[axis++];
      if (label >= result.rank()) count = count * size;
    }
    return count;
  }

  std::optional<ParallelAxes> find_parallel_axes(const Instruction& loop) const {
    const ir::Block& body = loop.blocks[0];
    const Shape& first = function_.type(loop.results[0]).shape;
    // Stacks and state that changes its size rule out tiles.
    if (loop.symbols.size() != 1 || loop.results.size() != body.parameters.size()) return std::nullopt;
    ParallelAxes axes;
    for (const ValueId state : body.parameters) {
      const ir::Type& type = function_.type(state);
      if (type.rank() == 0 || first.empty() || type.shape[0] != first[0]) return std::nullopt;
      axes[state] = 0;
    }
    for (const Instruction& instruction : body.instructions) {
      const Flow flow = follow_parallel_axis(function_, instruction, axes);
      // Whatever does not depend on the state would be repeated for each tile, so it must be free.
      const bool is_free =
          instruction.is<ir::View>() || instruction.is<ir::Constant>() || instruction.is<ir::Dims>();
      if (flow == Flow::Parallel ? shares_an_operand(instruction, axes) : flow == Flow::Stops || !is_free)
        return std::nullopt;
    }
    const auto stays_parallel = [&](ValueId next) { return axes.contains(next) && axes.at(next) == 0; };
    return std::all_of(body.results.begin() + 1, body.results.end(), stays_parallel) ? std::optional(axes)
                                                                                     : std::nullopt;
  }

  /// Gives the value's bytes for each position along the parallel axis.
  Dim bytes_per_item(ValueId value, const Dim& extent) const {
    const ir::Type& type = function_.type(value);
    const Dim bytes = product(type.shape) * size_of(type.dtype);
    return exact_div(bytes, extent).value_or(floor_div(bytes, extent));
  }

  std::optional<Tiles> choose_tiles(const Instruction& loop) const {
    const std::optional<ParallelAxes> axes = find_parallel_axes(loop);
    if (!axes) return std::nullopt;
    const Dim extent = function_.type(loop.results[0]).shape[0];
    std::set<ValueId> streamed(loop.blocks[0].parameters.begin(), loop.blocks[0].parameters.end());
    Dim local = 0;
    int computations = 0;
    for (const Instruction& instruction : loop.blocks[0].instructions) {
      if (!axes->contains(instruction.results[0]) || instruction.is<ir::View>()) continue;
      local = local + bytes_per_item(instruction.results[0], extent);
      ++computations;
      for (const ValueId operand : instruction.operands) {
        if (!axes->contains(operand))
          streamed.insert(viewed_.contains(operand) ? viewed_.at(operand) : operand);
      }
    }
    // Memory for a tile's values is set aside before the loop.
    if (computations > kMostComputations || local.mentions(loop.symbols[0])) return std::nullopt;
    Dim total = 0;
    Dim state = 0;
    for (const ValueId value : streamed) {
      // A value that all the items share is a small part of each.
      const Dim bytes = bytes_per_item(value, extent);
      if (extent.is_constant() || !bytes.mentions(extent.symbols()[0])) total = total + bytes;
    }
    for (const ValueId value : loop.results) state = max(state, bytes_per_item(value, extent));
    if (total.mentions(loop.symbols[0])) return std::nullopt;

    // Tiles pay only for work that overflows the second-level cache. Each then fills most of the first.
    const Dim most =
        min(floor_div(kMostStateBytes, max(state, 1)), floor_div(kMostLocalBytes, max(local, 1)));
    Tiles tiles{*axes,
                min(max(floor_div(processor_.l1_cache_bytes * 3 / 4, total), 1), most),
                {less_equal(1, most), less_equal(2, extent),
                 less_equal(2 * processor_.l2_cache_bytes, total * extent)}};
    if (!extent.is_constant() && total.constant() >= kLeastLoneItemBytes && most.is_constant()) {
      // A tile of one item suits every extent, if it is large enough to fill the vectors.
      tiles = {*axes, 1, {less_equal(1, most)}};
    }
    for (const Instruction& instruction : loop.blocks[0].instructions) {
      const auto* reduce = instruction.as<ir::Reduce>();
      if (reduce == nullptr) continue;
      Dim terms = 1;
      for (const int axis : reduce->axes) terms = terms * function_.type(instruction.operands[0]).shape[axis];
      if (!terms.is_constant()) tiles.conditions.push_back(less_equal(kLeastOpenTerms, terms));
    }
    const auto is_known_to_be = [](bool answer) {
      return [answer](const Condition& condition) { return condition.known() == answer; };
    };
    if (std::ranges::any_of(tiles.conditions, is_known_to_be(false))) return std::nullopt;
    std::erase_if(tiles.conditions, is_known_to_be(true));
    while (extent.is_constant() && tiles.size.is_constant() && extent.offset() % tiles.size.offset() != 0)
      tiles.size = tiles.size - 1;
    return tiles;
  }

  /// The last tile is moved back until it is whole.
  void rewrite(Instruction loop, const Tiles& tiles, Instructions& done) {
    const Dim extent = function_.type(loop.results[0]).shape[0];
    Dim size = tiles.size;
    if (!size.is_constant()) {
      const ValueId value = append_instruction(function_, done, ir::Dims{{size}}, {}, {DType::I64, {}});
      done.push_back({ir::Bind{}, {value}, {}, {Symbol{function_.symbol_count++}}});
      size = done.back().symbols[0];
    }
    TileLoop outer{
        .index = {function_.symbol_count++}, .count = ceil_div(extent, size), .origin = loop.origin};
    const Dim count = outer.count;
    const bool divides = count * size == extent;
    const Dim first = divides ? outer.index * size : min(outer.index * size, extent - size);
    ir::Block& body = loop.blocks[0];
    body.instructions = restrict_to_tile(function_, std::move(body.instructions), tiles.axes, first, size);
    const std::vector<ValueId> results = loop.results;
    for (std::size_t i = 0; i < results.size(); ++i) {
      Shape shape = function_.type(body.parameters[i]).shape;
      loop.operands[i + 1] = append_slice(function_, outer.body, loop.operands[i + 1], 0, first, size);
      loop.results[i] = add_value(function_, results[i], shape);
      shape[0] = count * size;
      outer.wholes.push_back(divides ? results[i] : add_value(function_, results[i], shape));
    }
    outer.tiles = loop.results;
    outer.body.push_back(std::move(loop));
    const std::vector<ValueId> joined = outer.wholes;
    append_tile_loop(function_, done, std::move(outer));

    const Dim early = (count - 1) * size;
    for (std::size_t i = 0; !divides && i < results.size(); ++i) {
      const ValueId head = append_slice(function_, done, joined[i], 0, 0, early);
      const ValueId tail =
          append_slice(function_, done, joined[i], 0, early + (count * size) - extent, extent - early);
      done.push_back({ir::Concat{0}, {head, tail}, {results[i]}});
    }
  }

  ir::Function& function_;
  const kernel::Processor& processor_;
  std::set<ValueId> true_constants_;
  std::map<ValueId, ValueId> viewed_;
  KnownDims dims_;
};

}  // namespace

void tile_loops(ir::Function& function, const kernel::Processor& processor) {
  Tiler(function, processor).tile_in(function.body);
}

}  // namespace cleave::passes
