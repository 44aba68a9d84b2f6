#include <algorithm>
#include <functional>
#include <utility>

#include "passes/attention/attention.h"
#include "passes/attention/chain.h"

namespace cleave::passes {
namespace {

using ir::ValueId;

/// A block's queries are a multiple of this, which fills the tiles of a product. Fewer would not repay
/// reading the keys and the values again.
constexpr std::int64_t kQueryMultiple = 12;
constexpr std::int64_t kMostQueries = 96;
constexpr std::int64_t kBlocksThatRepayACopy = 8;

/// How a result of [heads..., queries, features] is cut. The last block of queries is moved back until it is
/// whole.
struct Blocks {
  /// `shorten` may put a symbol in the place of a size.
  Blocks(const Shape& result, const Dim& rows_in_cache, Symbol index, FunctionRef<Dim(const Dim&)> shorten)
      : queries(result[result.size() - 2]), window(result.size()) {
    const Dim most = min(max(rows_in_cache, kQueryMultiple), kMostQueries);
    size = shorten(
        min(ceil_div(ceil_div(queries, ceil_div(queries, most)), kQueryMultiple) * kQueryMultiple, queries));
    tasks = count = shorten(ceil_div(queries, size));
    if (count != 1)
      window[result.size() - 2] = Span{min(floor_mod(index, count) * size, queries - size), size};
    for (std::ptrdiff_t axis = std::ssize(result) - 3; axis >= 0; --axis) {
      if (result[axis] != 1) window[axis] = Span{floor_mod(floor_div(index, tasks), result[axis]), 1};
      tasks = tasks * result[axis];
    }
  }

  Dim queries;
  /// The queries of one block, the blocks of one head, and those of all heads.
  Dim size;
  Dim count;
  Dim tasks;
  /// The part of the result that task number `index` makes.
  Window window;
};

class AttentionTiler {
 public:
  AttentionTiler(ir::Function& function, Layouts& layouts, std::int64_t score_bytes)
      : function_(function), layouts_(layouts), score_bytes_(score_bytes) {}

  bool rewrite(Chain& chain) {
    const Shape shape = function_.type(chain.result()).shape;
    // The scores of one query are few, and the heads that share their keys read them together.
    if (shape[shape.size() - 2] == 1) return false;
    const ir::Type& scores = function_.type(chain.scores());
    const Dim rows = floor_div(score_bytes_, scores.shape.back() * size_of(scores.dtype));
    TileLoop loop{.index = {function_.symbol_count++}, .origin = chain.instructions().back().origin};
    if (!needs_only_own_scores(chain, Blocks(shape, rows, loop.index, std::identity()).window)) return false;

    Instructions tiled;
    const Blocks blocks(shape, rows, loop.index,
                        [&](const Dim& size) { return symbol_for(size, chain, tiled); });
    const auto add = [&](ValueId like, Shape sizes) {
      complete_layouts();
      layouts_.push_back(Order(layouts_[like]));
      return add_value(function_, like, std::move(sizes));
    };
    loop.count = blocks.tasks;
    loop.tiles = {chain.append_part(chain.windows_for(blocks.window).value(), add, loop.body)};
    if (is_nonnegative(blocks.count - kBlocksThatRepayACopy)) {
      copy_factor(chain.instructions().front(), loop.body, tiled);
      copy_factor(chain.instructions().back(), loop.body, tiled);
    }
    Shape stacked = shape;
    stacked[shape.size() - 2] = blocks.count * blocks.size;
    const ValueId joined = stacked == shape ? chain.result() : add(chain.result(), stacked);
    loop.wholes = {joined};
    append_tile_loop(function_, tiled, std::move(loop));
    if (joined != chain.result()) drop_repeats(blocks, joined, chain, tiled);
    chain.replace_by(tiled);
    complete_layouts();
    return true;
  }

 private:
  /// If a task needed more of the scores than its own rows, the tasks would repeat each other's work.
  bool needs_only_own_scores(const Chain& chain, const Window& part) const {
    const std::optional<Chain::Windows> windows = chain.windows_for(part);
    if (!windows) return false;
    const Shape& shape = function_.type(chain.scores()).shape;
    int whole_axes = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      whole_axes += windows->at(chain.scores())[axis] || shape[axis] == 1 ? 0 : 1;
    return whole_axes <= (part[part.size() - 2] ? 1 : 2);
  }

  /// Every block reads all of its head's keys and values. This has the body read them from a copy in which
  /// each head is in one piece, and each long row starts a cache line. Any earlier copy fuses with it.
  void copy_factor(const ir::Instruction& product, Instructions& body, Instructions& before) {
    constexpr std::int64_t kLineBytes = 64;
    constexpr std::int64_t kLinesOfALongRow = 8;
    const std::vector<int>& labels = product.as<ir::Contract>()->rhs;
    const int column = function_.type(product.results[0]).rank() - 1;
    if (std::ranges::count(labels, column) == 0 || std::ranges::count(labels, column - 1) != 0) return;
    const ValueId factor = product.operands[1];
    const ir::Type type = function_.type(factor);
    Order order = row_major(type.rank());
    std::ranges::sort(order, {}, [&](int axis) { return std::pair(labels[axis] == column, labels[axis]); });
    Shape padded = type.shape;
    const std::int64_t line = kLineBytes / size_of(type.dtype);
    Dim& row = padded[order.back()];
    if (is_nonnegative(row - (kLinesOfALongRow * line))) row = ceil_div(row, line) * line;

    const ValueId zero =
        append_instruction(function_, before, ir::Constant{Tensor(type.dtype, {})}, {}, {type.dtype, {}});
    complete_layouts();
    const ValueId copy = append_instruction(function_, before, ir::Pad{Shape(padded.size())}, {factor, zero},
                                            {type.dtype, padded});
    before.back().origin = product.origin;
    const ValueId shown = append_slice(function_, before, copy, order.back(), 0, type.shape[order.back()]);
    layouts_.insert(layouts_.end(), 2, order);
    for (ir::Instruction& instruction : body) std::ranges::replace(instruction.operands, factor, shown);
  }

  /// Binds a symbol to the size, unless an earlier layer has. Layers that share their symbols share their
  /// code.
  Dim symbol_for(const Dim& size, const Chain& chain, Instructions& into) {
    if (size.is_constant()) return size;
    const auto binds_it = [&](const ir::Instruction& first, const ir::Instruction& second) {
      const auto* dims = first.as<ir::Dims>();
      return dims != nullptr && dims->values == Shape{size} && second.is<ir::Bind>() &&
             second.operands == first.results;
    };
    const std::span<const ir::Instruction> earlier = chain.earlier();
    if (const auto found = std::ranges::adjacent_find(earlier, binds_it); found != earlier.end())
      return found[1].symbols[0];
    const ValueId value = append_instruction(function_, into, ir::Dims{{size}}, {}, {DType::I64, {}});
    into.push_back({ir::Bind{}, {value}, {}, {Symbol{function_.symbol_count++}}});
    return into.back().symbols[0];
  }

  /// Defines the chain's result as `joined` without the queries that the last block repeats.
  void drop_repeats(const Blocks& blocks, ValueId joined, const Chain& chain, Instructions& into) {
    const auto append = [&](ir::Op op, std::vector<ValueId> operands, DType dtype = DType::I64) {
      return append_instruction(function_, into, std::move(op), std::move(operands),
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

    const Shape shape = function_.type(chain.result()).shape;
    const std::size_t axis = shape.size() - 2;
    ir::View spread{{{0, Shape(shape.size())}}};
    spread.coordinates[0].steps[axis] = 1;
    ir::Gather gather{row_major(static_cast<int>(shape.size()))};
    gather.axes[axis] = ir::kIndexed;
    const ValueId indices =
        append_instruction(function_, into, std::move(spread), {rows}, {DType::I64, shape});
    into.push_back(
        {std::move(gather), {joined, indices}, {chain.result()}, {}, {}, chain.instructions().back().origin});
  }

  /// Makes the new values row-major.
  void complete_layouts() {
    while (layouts_.size() < function_.values.size())
      layouts_.push_back(row_major(function_.values[layouts_.size()].type.rank()));
  }

  ir::Function& function_;
  Layouts& layouts_;
  std::int64_t score_bytes_;
};

}  // namespace

void tile_attention(ir::Function& function, Layouts& layouts, const kernel::Processor& processor) {
  // A softmax keeps two or three values of this size, which must stay in the cache beside the keys and
  // values.
  const std::int64_t score_bytes = processor.l2_cache_bytes / 8;
  AttentionTiler tiler(function, layouts, score_bytes);
  for_each_chain(function, score_bytes, [&](Chain& chain) { return tiler.rewrite(chain); });
}

}  // namespace cleave::passes
