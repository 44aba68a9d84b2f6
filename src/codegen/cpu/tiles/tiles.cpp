#include "codegen/cpu/tiles/tiles.h"

#include <algorithm>
#include <ranges>

#include "codegen/cpu/tiles/sums.h"

namespace cleave::codegen::cpu {
namespace {

using kernel::Axis;

class TileEmitter {
 public:
  TileEmitter(Code& code, const kernel::Kernel& kernel, const Tiling& tiling, const Operands& operands)
      : code_(code),
        kernel_(kernel),
        tiling_(tiling),
        operands_(operands),
        evaluator_(code, kernel, operands, register_lanes(), register_lanes()),
        tiled_{code, kernel, tiling, operands, evaluator_},
        counts_(count_tiles(kernel, tiling)) {}

  /// Tasks count through the panels of a block, then the blocks of a batch.
  void emit() {
    Scope outermost = evaluator_.outermost_scope();
    const auto number = [&](const Dim& dim) { return evaluator_.number(dim, outermost); };
    const Val panels = number(counts_.panels);
    const Val blocks = number(counts_.blocks);
    const Val columns = number(kernel_.axes.back().extent);
    const Val width = code_.integer(tiling_.width());
    code_.loop(operands_.begin, operands_.end, 1, [&](Val task) {
      const Val panel = remainder(task, panels);
      const Val batch = tiling_.batch_axes.empty() ? code_.integer(0) : quotient(task, panels * blocks);
      const Val block = quotient(task, panels) - batch * blocks;
      Scope scope = outermost;
      scope.bind_flat(tiling_.batch_axes, batch);
      const Val index = batch * panels + panel;
      code_.when(
          columns >= width,
          [&] {
            emit_block(scope, block, index, smaller(panel * width, columns - width), tiling_.vector_count,
                       tiling_.lanes);
          },
          [&] {
            code_.loop(code_.integer(0), columns, 1,
                       [&](Val column) { emit_block(scope, block, index, column, 1, 1); });
          });
    });
  }

 private:
  /// A tile of few columns has fewer lanes, but the Reductions outside it run along axes of their own.
  int register_lanes() const {
    return static_cast<int>(code_.target().vector_bytes / size_of(kernel_.exprs[kernel_.product].type));
  }

  void emit_block(const Scope& outer, Val block, Val panel_index, Val column, int vector_count, int lanes) {
    const Scope scope = outer.with_vector(kernel_.axes.back().index, column, vector_count * lanes);
    const Panel stored(tiled_, scope, panel_index, lanes);
    const auto emit_tiles = [&] {
      Panel panel = stored;
      if (tiling_.copies_panels) copy_panel(tiled_, scope, panel);
      const Val size = code_.integer(tiling_.block_tiles);
      const Val tiles = evaluator_.number(counts_.tiles, scope);
      panel.look_ahead(tiling_.block_tiles == 1 || tiles.constant() ? size : smaller(tiles, size));
      const auto emit_tile_at = [&](Val tile) {
        std::vector<Scope> rows = rows_of(tile, scope);
        code_.when(is_needed(rows), [&] { emit_tile(rows, panel); });
      };
      if (tiling_.block_tiles == 1) return emit_tile_at(block);
      code_.loop(block * size, smaller(block * size + size, tiles), 1, emit_tile_at);
    };
    if (tiling_.few_rows == 0) return emit_tiles();
    const Val row_count = evaluator_.number(tiling_.row_axes[0].extent, scope);
    code_.when(row_count > code_.integer(tiling_.few_rows), emit_tiles, [&] {
      code_.loop(code_.integer(0), row_count, 1, [&](Val row) {
        if (tiling_.gathers && !tiling_.dots) return emit_untiled(scope.with(tiling_.row_axes[0].index, row));
        Panel panel = stored;
        panel.look_ahead(code_.integer(1));
        emit_tile({scope.with(tiling_.row_axes[0].index, row)}, panel);
      });
    });
  }

  void emit_untiled(Scope row) {
    row.reduces_lane_by_lane = stride_of(tiled_.load(tiling_.vectors.load), tiled_.terms().back()) == 1;
    evaluator_.store_all(row);
  }

  std::vector<Scope> rows_of(Val tile, const Scope& scope) {
    std::vector<Scope> rows(tiling_.rows, scope);
    if (tiling_.row_axes.empty()) return rows;
    const Symbol innermost = tiling_.row_axes.back().index;
    const Dim row_count = extent_of(tiling_.row_axes);
    const Val first = tile * code_.integer(tiling_.rows);
    // Rows that never straddle two lines of an image are a fixed distance apart, and need one pointer between
    // them.
    if (exact_div(tiling_.row_axes.back().extent, tiling_.rows) ||
        (tiling_.row_axes.size() == 1 && row_count.is_constant())) {
      rows[0].bind_flat(tiling_.row_axes, smaller(first, evaluator_.number(row_count - tiling_.rows, scope)));
      for (int row = 1; row < tiling_.rows; ++row)
        rows[row] = rows[0].with(innermost, rows[0].symbols[innermost.id] + code_.integer(row));
      return rows;
    }
    const Val last = evaluator_.number(row_count - 1, scope);
    rows[0].bind_flat(tiling_.row_axes, first);
    for (int row = 1; row < tiling_.rows; ++row)
      rows[row] = next_row(rows[row - 1], first + code_.integer(row) <= last);
    return rows;
  }

  /// Counts on from `row` if `moves`, carrying from axis to axis, which is cheaper than dividing.
  Scope next_row(Scope row, Val moves) {
    for (const Axis& axis : std::views::reverse(tiling_.row_axes)) {
      Val& index = row.symbols[axis.index.id];
      index = index + code_.cast(moves, DType::I64);
      if (axis.index == tiling_.row_axes.front().index) break;
      moves = equal(index, evaluator_.number(axis.extent, row));
      index = select(moves, code_.integer(0), index);
    }
    return row;
  }

  Val is_needed(std::vector<Scope>& rows) {
    if (kernel_.needed == kernel::kNoExpr) return code_.integer(1, DType::Bool);
    Val any = code_.integer(0, DType::Bool);
    for (Scope& row : rows) any = any | evaluator_.value(kernel_.needed, row);
    return any;
  }

  void emit_tile(std::vector<Scope> rows, const Panel& panel) {
    const bool is_cached =
        is_nonnegative(code_.target().processor.l2_cache_bytes -
                       (extent_of(kernel_.axes) * size_of(kernel_.exprs[kernel_.product].type)));
    if (rows.size() > 1 && !is_cached)
      std::ranges::for_each(rows, [&](const Scope& row) { fetch_tail(row); });
    const Tile tile = tiling_.sum == kernel_.product ? sum_terms(rows, panel) : sum_blocks(rows, panel);
    // This many vectors hide the latency of a long tail, and still mostly fit in the registers.
    constexpr int kVectorsTogether = 6;
    const std::size_t together = std::max(kVectorsTogether / panel.vector_count(), 1);
    for (std::size_t row = 0; row < rows.size(); ++row) {
      Val& result = rows[row].values[kernel_.product];
      for (const Val sum : tile[row]) result = result ? code_.concat(result, sum) : sum;
    }
    for (std::size_t first = 0; first < rows.size(); first += together) {
      const std::span<Scope> group = std::span(rows).subspan(first, std::min(together, rows.size() - first));
      if (group.size() > 1) evaluator_.compute_together(kernel_.product, group);
      for (Scope& row : group) evaluator_.store_all(row);
    }
  }

  /// Asks for what the work after the product reads and writes in a row, so that it arrives during the sum.
  void fetch_tail(const Scope& row) {
    const auto fetch = [&](int buffer, const Dim& offset) {
      const auto is_bound = [&](Symbol symbol) { return static_cast<bool>(row.symbols[symbol.id]); };
      if (offset.coefficient(*row.vector_axis) != 1 || !offset.mentions(tiling_.row_axes.back().index) ||
          !std::ranges::all_of(offset.symbols(), is_bound))
        return;
      const Pointer start = code_.advance(operands_.buffers[buffer], evaluator_.number(offset, row));
      for (std::int64_t at = row.lanes - 1; at >= 0; at -= kCacheLine / size_of(start.element))
        code_.prefetch(code_.advance(start, code_.integer(at)), Cache::First);
    };
    for (const kernel::Expr& expr : kernel_.exprs) {
      if (const auto* load = expr.as<kernel::Load>()) fetch(load->buffer, load->offset);
    }
    for (const kernel::Store& store : kernel_.stores) fetch(store.buffer, store.offset);
  }

  Tile sum_terms(std::span<const Scope> rows, const Panel& panel) const {
    return (tiling_.dots ? sum_dots : sum_products)(tiled_, rows, panel);
  }

  /// Adds up what the kernel makes of each block's sums.
  Tile sum_blocks(const std::vector<Scope>& rows, const Panel& panel) {
    const kernel::Reduction& blocks = *kernel_.exprs[kernel_.product].as<kernel::Reduction>();
    const Val zero = code_.cast(code_.integer(0), kernel_.exprs[kernel_.product].type);
    std::vector<std::vector<Variable>> totals(rows.size());
    for (std::vector<Variable>& row : totals) {
      while (std::ssize(row) < panel.vector_count())
        row.push_back(code_.variable(code_.splat(zero, panel.lanes())));
    }
    code_.loop(code_.integer(0), evaluator_.number(extent_of(blocks.axes), rows[0]), 1, [&](Val block) {
      std::vector<Scope> inner = rows;
      for (Scope& row : inner) row.bind_flat(blocks.axes, block);
      const Tile sums = sum_terms(inner, panel);
      for (std::size_t row = 0; row < rows.size(); ++row) {
        for (int vector = 0; vector < panel.vector_count(); ++vector) {
          Scope scope = panel.narrowed(inner[row], vector);
          scope.values[tiling_.sum] = sums[row][vector];
          totals[row][vector].set(add_term(totals[row][vector].get(), blocks.operand, scope));
        }
      }
    });
    Tile tile(rows.size());
    for (std::size_t row = 0; row < rows.size(); ++row) {
      for (const Variable& total : totals[row]) tile[row].push_back(total.get());
    }
    return tile;
  }

  Val add_term(Val total, kernel::ExprId term, Scope& scope) {
    const auto* product = kernel_.exprs[term].as<kernel::Apply>();
    if (product == nullptr || product->op != ir::ScalarOp::Mul) return total + evaluator_.value(term, scope);
    const Val left = evaluator_.value(product->operands[0], scope);
    return code_.multiply_add(left, evaluator_.value(product->operands[1], scope), total);
  }

  Code& code_;
  const kernel::Kernel& kernel_;
  const Tiling& tiling_;
  const Operands& operands_;
  Evaluator evaluator_;
  TiledKernel tiled_;
  TileCounts counts_;
};

}  // namespace

void emit_tiles(Code& code, const kernel::Kernel& kernel, const Tiling& tiling, const Operands& operands) {
  TileEmitter(code, kernel, tiling, operands).emit();
}

}  // namespace cleave::codegen::cpu
