#include <algorithm>
#include <ranges>
#include <utility>

#include "passes/attention/attention.h"
#include "passes/attention/decomposition.h"
#include "passes/attention/online_softmax.h"

namespace cleave::passes {
namespace {

using ir::Instruction;
using ir::ValueId;

/// Fewer queries in a block would not repay reading the keys and the values again.
constexpr std::int64_t kFewestQueries = 12;
constexpr std::int64_t kMostQueries = 96;
/// The keys of a piece are a multiple of this, which fills the tiles of a product at every vector width.
constexpr std::int64_t kKeyMultiple = 48;
/// Up to this many queries read the keys where they lie, since a copy would cost more than the arithmetic.
constexpr std::int64_t kFewQueries = 16;
/// A GPU needs large launches, and has memory for this many bytes of scores.
constexpr std::int64_t kDeviceScoreBytes = 64 << 20;

/// Gives the fewest blocks of at most `most` queries. Where sizes are constant, it gives up to twice as many
/// if those fill the tiles of a product better.
Dim count_blocks(const Dim& queries, const Dim& most) {
  constexpr std::int64_t kRowsOfATile = 4;
  Dim best = ceil_div(queries, most);
  if (!best.is_constant() || best == 1) return best;
  const auto rows_computed = [&](const Dim& count) {
    return (count * ceil_div(ceil_div(queries, count), kRowsOfATile)).offset();
  };
  for (const std::int64_t count : std::views::iota(best.offset(), 2 * best.offset())) {
    if (rows_computed(count) < rows_computed(best)) best = count;
  }
  return best;
}

/// How a result of [heads..., queries, features] is cut. The last block of queries is moved back until it is
/// whole.
struct Blocks {
  /// `shorten` may put a symbol in the place of a size.
  Blocks(const Shape& result, const Dim& most, bool cuts_heads, Symbol index,
         FunctionRef<Dim(const Dim&)> shorten)
      : queries(result[result.size() - 2]), window(result.size()) {
    size = shorten(ceil_div(queries, count_blocks(queries, most)));
    tasks = count = shorten(ceil_div(queries, size));
    if (count != 1)
      window[result.size() - 2] = Span{min(floor_mod(index, count) * size, queries - size), size};
    for (std::ptrdiff_t axis = std::ssize(result) - 3; axis >= 0 && cuts_heads; --axis) {
      if (result[axis] != 1) window[axis] = Span{floor_mod(floor_div(index, tasks), result[axis]), 1};
      tasks = tasks * result[axis];
    }
  }

  Dim queries;
  /// The queries of one block, the blocks of one head, and the tiles in all.
  Dim size;
  Dim count;
  Dim tasks;
  /// The part of the result that task number `index` makes.
  Window window;
};

class AttentionTiler {
 public:
  AttentionTiler(ir::Function& function, std::int64_t cached_bytes)
      : function_(function), cached_bytes_(cached_bytes) {}

  void rewrite(Instruction attention, Instructions& into) {
    const Decomposition parts(function_, attention);
    const ir::Type products = function_.type(parts.products());
    const Shape result = shape(parts.result());
    const bool on_host = attention.device == ir::kHost;
    const Dim bytes = product(products.shape) * size_of(products.dtype);
    const Dim excess = bytes - (on_host ? cached_bytes_ : kDeviceScoreBytes);
    // The scores of one query are few, and the heads that share their keys read them together.
    if (result[result.size() - 2] == 1 || is_nonnegative(-excess) || !can_be_cut(parts, on_host)) {
      into.insert(into.end(), parts.instructions().begin(), parts.instructions().end());
    } else if (on_host) {
      tile_for_host(std::move(attention), into);
    } else if (is_nonnegative(excess)) {
      tile_for_device(parts, into);
    } else {
      // Joining the tiles takes launches of its own, which modest sizes are spared.
      ir::Block whole;
      whole.results = {parts.append_part(Window(result.size()), whole.instructions)};
      append_attention_if(function_, max(excess, 0), std::move(attention), std::move(whole), into);
      Instructions& large = into.back().blocks[0].instructions;
      const Decomposition inner(function_, std::exchange(large, {})[0]);
      tile_for_device(inner, large);
    }
  }

  ChosenOrders finish() && { return std::move(orders_); }

 private:
  const Shape& shape(ValueId value) const { return function_.type(value).shape; }

  /// If a tile needed more of the products than its own rows, the tiles would repeat each other's work.
  bool can_be_cut(const Decomposition& parts, bool cuts_heads) const {
    const Shape& result = shape(parts.result());
    const int queries = static_cast<int>(result.size()) - 2;
    const auto any = [&](int axis) { return Symbol{function_.symbol_count + axis}; };
    Window tile(result.size());
    tile[queries] = Span{any(queries), any(queries + 1)};
    for (int axis = 0; axis < queries && cuts_heads; ++axis) {
      if (result[axis] != 1) tile[axis] = Span{any(axis), 1};
    }
    const std::optional<Decomposition::Windows> windows = parts.windows_for(parts.result(), tile);
    if (!windows) return false;
    const Window& read = windows->at(parts.products());
    int whole_axes = 0;
    for (std::size_t axis = 0; axis < read.size(); ++axis)
      whole_axes += read[axis] || shape(parts.products())[axis] == 1 ? 0 : 1;
    return cuts_heads ? whole_axes <= 1 : !is_whole(read);
  }

  void tile_for_host(Instruction attention, Instructions& into) {
    const Shape result = shape(attention.results[0]);
    if (!is_nonnegative(kFewQueries - result[result.size() - 2])) {
      const ir::Attention op = *attention.as<ir::Attention>();
      copy_factor(attention, 1, op.with_keys.rhs, attention.blocks[0].parameters[0], into);
      copy_factor(attention, 2, op.with_values.rhs, attention.results[0], into);
    }
    const Decomposition parts(function_, attention);
    const std::optional<Softmax> softmax = find_softmax(function_, parts, zeros_);
    const Dim keys = shape(softmax ? softmax->scores : parts.products()).back();
    const std::int64_t cached = cached_bytes_ / size_of(function_.type(parts.products()).dtype);
    const Dim most = softmax ? kMostQueries : min(max(floor_div(cached, keys), kFewestQueries), kMostQueries);

    const auto shorten = [&](const Dim& size) { return symbol_for(size, into); };
    TileLoop loop{.index = {function_.symbol_count++}, .origin = attention.origin};
    const Blocks blocks(result, most, /*cuts_heads=*/true, loop.index, shorten);
    loop.count = blocks.tasks;
    if (softmax) {
      const std::int64_t size = ((cached / kMostQueries / kKeyMultiple) + 1) * kKeyMultiple;
      const Dim count = shorten(max(ceil_div(keys, size) - 1, 0));
      const KeyPieces pieces{count, size, shorten(keys - (count * size))};
      loop.tiles = {append_online(function_, parts, *softmax, blocks.window, pieces, loop.body)};
    } else {
      loop.tiles = {parts.append_part(blocks.window, loop.body)};
    }

    Shape stacked = result;
    stacked[result.size() - 2] = blocks.count * blocks.size;
    const ValueId joined = stacked == result ? parts.result() : add_value(function_, parts.result(), stacked);
    loop.wholes = {joined};
    append_tile_loop(function_, into, std::move(loop));
    if (joined != parts.result()) drop_repeats(blocks, joined, parts.with_values(), into);
  }

  /// Each tile has all the heads, and whole rows of scores.
  void tile_for_device(const Decomposition& parts, Instructions& into) {
    const Instruction& last = parts.with_values();
    const ir::Type result = function_.type(parts.result());
    const ir::Type products = function_.type(parts.products());
    const int axis = result.rank() - 2;
    const Dim tiles = ceil_div(product(products.shape) * size_of(products.dtype), kDeviceScoreBytes);
    const auto shorten = [&](const Dim& size) { return symbol_for(size, into); };
    TileLoop loop{.index = {function_.symbol_count++}, .origin = last.origin, .device = last.device};
    const Blocks blocks(result.shape, shorten(ceil_div(result.shape[axis], tiles)), /*cuts_heads=*/false,
                        loop.index, shorten);
    loop.count = blocks.count;
    loop.tiles = {parts.append_part(blocks.window, loop.body)};
    Shape by_tile = shape(loop.tiles[0]);
    by_tile.insert(by_tile.begin(), blocks.count);
    const ValueId stack = add_value(function_, parts.result(), by_tile);
    loop.wholes = {stack};
    append_tile_loop(function_, into, std::move(loop));

    ir::View by_head = identity_view(result.rank() + 1);
    std::rotate(by_head.coordinates.begin(), by_head.coordinates.begin() + axis,
                by_head.coordinates.begin() + axis + 1);
    std::rotate(by_tile.begin(), by_tile.begin() + 1, by_tile.begin() + axis + 1);
    Shape stacked = result.shape;
    stacked[axis] = blocks.count * blocks.size;
    const ValueId moved = append_like(function_, into, last, by_head, {stack}, {result.dtype, by_tile});
    drop_repeats(blocks, append_like(function_, into, last, ir::Reshape{}, {moved}, {result.dtype, stacked}),
                 last, into);
  }

  /// Every block reads all of its head's keys and values. This has it read them from a copy in which each
  /// head is in one piece. A row of open or great length takes an odd number of cache lines, so that the rows
  /// start lines, and do not compete for one set of the cache.
  void copy_factor(Instruction& attention, std::size_t operand, const std::vector<int>& labels,
                   ValueId multiplied, Instructions& into) {
    constexpr std::int64_t kLineBytes = 64;
    constexpr std::int64_t kLinesOfALongRow = 8;
    const int column = function_.type(multiplied).rank() - 1;
    if (std::ranges::count(labels, column) == 0 || std::ranges::count(labels, column - 1) != 0) return;
    ValueId& factor = attention.operands[operand];
    const ir::Type type = function_.type(factor);
    Order order = row_major(type.rank());
    std::ranges::sort(order, {}, [&](int axis) { return std::pair(labels[axis] == column, labels[axis]); });
    Shape padded = type.shape;
    const std::int64_t line = kLineBytes / size_of(type.dtype);
    Dim& row = padded[order.back()];
    if (!is_nonnegative((kLinesOfALongRow * line) - row))
      row = symbol_for(((2 * floor_div(ceil_div(row, line), 2)) + 1) * line, into);

    const ValueId zero =
        append_like(function_, into, attention, ir::Constant{Tensor(type.dtype, {})}, {}, {type.dtype, {}});
    const ValueId copy = append_like(function_, into, attention, ir::Pad{Shape(padded.size())},
                                     {factor, zero}, {type.dtype, padded});
    factor = append_slice(function_, into, copy, order.back(), 0, type.shape[order.back()]);
    orders_[copy] = std::move(order);
  }

  /// Binds a symbol to the size, unless an earlier layer has.
  Dim symbol_for(const Dim& size, Instructions& into) {
    if (size.is_constant()) return size;
    const auto binds_it = [&](const Instruction& first, const Instruction& second) {
      const auto* dims = first.as<ir::Dims>();
      return dims != nullptr && dims->values == Shape{size} && second.is<ir::Bind>() &&
             second.operands == first.results;
    };
    if (const auto found = std::ranges::adjacent_find(into, binds_it); found != into.end())
      return found[1].symbols[0];
    const ValueId value = append_instruction(function_, into, ir::Dims{{size}}, {}, {DType::I64, {}});
    into.push_back({ir::Bind{}, {value}, {}, {Symbol{function_.symbol_count++}}});
    return into.back().symbols[0];
  }

  /// Defines the result of `last` as `joined` without the queries that the last block repeats.
  void drop_repeats(const Blocks& blocks, ValueId joined, const Instruction& last, Instructions& into) {
    const auto append = [&](ir::Op op, std::vector<ValueId> operands, DType dtype = DType::I64) {
      return append_like(function_, into, last, std::move(op), std::move(operands),
                         {dtype, {blocks.queries}});
    };
    const auto each = [&](const Dim& size) {
      return append(ir::View{},
                    {append_instruction(function_, into, ir::Dims{{size}}, {}, {DType::I64, {}})});
    };
    const ValueId query = append(ir::Iota{}, {});
    const ValueId is_early =
        append(ir::Map{ir::ScalarOp::Less}, {query, each((blocks.count - 1) * blocks.size)}, DType::Bool);
    const ValueId later =
        append(ir::Map{ir::ScalarOp::Add}, {query, each((blocks.count * blocks.size) - blocks.queries)});
    const ValueId rows = append(ir::Map{ir::ScalarOp::Select}, {is_early, query, later});

    const Shape result = shape(last.results[0]);
    const std::size_t axis = result.size() - 2;
    ir::View spread{{{0, Shape(result.size())}}};
    spread.coordinates[0].steps[axis] = 1;
    ir::Gather gather{row_major(static_cast<int>(result.size()))};
    gather.axes[axis] = ir::kIndexed;
    const ValueId indices =
        append_like(function_, into, last, std::move(spread), {rows}, {DType::I64, result});
    into.push_back({std::move(gather), {joined, indices}, last.results, {}, {}, last.origin, last.device});
  }

  ir::Function& function_;
  std::int64_t cached_bytes_;
  std::set<ValueId> zeros_ = find_zeros(function_.body);
  ChosenOrders orders_;
};

}  // namespace

ChosenOrders tile_attention(ir::Function& function, const kernel::Processor& processor) {
  // A softmax keeps two or three values of this size, which must stay in the cache beside the keys and
  // values.
  AttentionTiler tiler(function, processor.l2_cache_bytes / 8);
  rewrite_attention(function.body, [&](Instruction attention, const ir::Block&, Instructions& into) {
    tiler.rewrite(std::move(attention), into);
  });
  return std::move(tiler).finish();
}

}  // namespace cleave::passes
