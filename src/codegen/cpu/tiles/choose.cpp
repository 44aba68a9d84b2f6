#include "codegen/cpu/tiles/choose.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "codegen/cpu/tiles/outliers.h"
#include "tensor/weight.h"

namespace cleave::codegen::cpu {
namespace {

using kernel::Axis;
using kernel::ExprId;
using kernel::Kernel;
using kernel::Load;

std::int64_t ceil_quotient(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

const Load& load_of(const Kernel& kernel, const kernel::Factor& factor) {
  return *kernel.exprs[factor.load].as<Load>();
}

// Dot instructions.

/// Bounds the magnitude of an expression of bytes.
std::int64_t magnitude_of(const Kernel& kernel, ExprId bytes, Constants constants) {
  const kernel::Expr& expr = kernel.exprs[bytes];
  if (const auto* load = expr.as<Load>(); load != nullptr && constants[load->buffer])
    return spread_of(*constants[load->buffer]).largest_magnitude;
  if (const std::optional<std::int64_t> mask = mask_of(kernel, bytes); mask && *mask >= 0) return *mask;
  return expr.type == DType::U8 ? UINT8_MAX : -INT8_MIN;
}

/// Notes the subtraction, if the expression is the Load of a uint8 less a constant, as an int8.
void find_centring(const Kernel& kernel, ExprId bytes, ExprId load, Tiling& tiling) {
  const auto cast = operands_if(kernel, bytes, ir::ScalarOp::Cast);
  if (cast.empty() || kernel.exprs[bytes].type != DType::I8 || kernel.exprs[load].type != DType::U8) return;
  const auto less = operands_if(kernel, cast[0], ir::ScalarOp::Sub);
  if (less.empty() || less[0] != load) return;
  if (const auto* middle = kernel.exprs[less[1]].as<kernel::Literal>()) {
    tiling.centring = cast[0];
    tiling.middle = static_cast<int>(middle->integer);
  }
}

/// Returns how many steps of these signed weights fit in 16 bits nearly everywhere, if they are about normal.
/// More than two would gain nothing, as the additions then set the pace.
int count_usual_steps(const Spread& weights) {
  constexpr double kDeviations = 3;
  for (const int steps : {2, 1}) {
    const double terms = 2 * steps;
    if ((terms * std::abs(weights.mean)) + (kDeviations * std::sqrt(terms) * weights.deviation) <= kMostInRun)
      return steps;
  }
  return 0;
}

/// Dots need one factor that is signed and one that is not. The scalars' terms must lie side by side. The
/// vectors' decoding is done on all the bytes of a register at once, so it may vary only with which code of
/// a byte it takes.
void choose_dots(const Kernel& kernel, const kernel::Product& product, Constants constants, Dot dot,
                 Tiling& tiling) {
  constexpr std::int64_t kMostCodes = 4;
  constexpr std::int64_t kMostSteps = 8;
  const std::optional<ExprId> scalars = bytes_of(kernel, product.left);
  const std::optional<ExprId> vectors = bytes_of(kernel, product.right);
  if (scalars != product.left.load || !vectors || kernel.exprs[*scalars].type == kernel.exprs[*vectors].type)
    return;
  const Load& codes = load_of(kernel, product.right);
  const auto is_stored = [&](const Axis& axis) { return codes.offset.mentions(axis.index); };
  const Axis& first = product.terms.front();
  const bool picks_codes = !is_stored(first);
  const auto stored = std::span(product.terms).subspan(picks_codes ? 1 : 0);
  if (!ir::is_byte(kernel.buffers[codes.buffer]) || stored.empty() ||
      !std::ranges::all_of(stored, is_stored) || (picks_codes && first.extent.offset() > kMostCodes) ||
      stride_of(load_of(kernel, product.left), stored.back()) != 1)
    return;
  const auto is_alike_in_all_lanes = [&](ExprId part) {
    const auto* index = kernel.exprs[part].as<kernel::Index>();
    if (index != nullptr) return picks_codes && index->value.substitute(first.index, 0).is_constant();
    return part == product.right.load || kernel.exprs[part].as<Load>() == nullptr;
  };
  if (!std::ranges::all_of(kernel::parts_of(kernel, *vectors), is_alike_in_all_lanes)) return;

  tiling.dots = true;
  find_centring(kernel, *vectors, product.right.load, tiling);
  if (dot != Dot::Pairs) return;
  const std::optional<Tensor>& stored_weights = constants[codes.buffer];
  const bool is_centred = stored_weights && tiling.centring != kernel::kNoExpr;
  const std::int64_t largest =
      is_centred ? std::max<std::int64_t>(tiling.middle,
                                          spread_of(*stored_weights).largest_magnitude - tiling.middle)
                 : magnitude_of(kernel, *vectors, constants);
  const std::int64_t pair = 2 * magnitude_of(kernel, *scalars, constants) * largest;
  tiling.steps_in_16_bits =
      static_cast<int>(std::min(INT16_MAX / std::max<std::int64_t>(pair, 1), kMostSteps));
  // The steps for the codes of one byte go together.
  if (picks_codes && tiling.steps_in_16_bits < first.extent.offset()) tiling.steps_in_16_bits = 0;

  if (tiling.gathers || picks_codes || !product.blocks.empty() || kernel.exprs[*vectors].type != DType::I8 ||
      (*vectors != product.right.load && !is_centred))
    return;
  Spread weights = spread_of(*stored_weights);
  weights.mean -= tiling.middle;
  if (const int usual = count_usual_steps(weights); usual > tiling.steps_in_16_bits)
    tiling.usual_steps = usual;
}

/// Whether each column of vectors that are not packed has the terms of each step side by side.
bool has_terms_in_words(const kernel::Product& product, const Load& vectors, const Axis& columns) {
  const Axis& innermost = product.terms.back();
  return extent_of(product.terms).is_constant() && innermost.extent.offset() % kDotTerms == 0 &&
         stride_of(vectors, innermost) == 1 && stride_of(vectors, columns);
}

// The shape of a tile.

/// The registers that a tile needs for its sums, the operands that it keeps, and what a step works out.
int count_registers(int rows, int vectors, const Target& target, const Kernel& kernel, const Tiling& tiling) {
  const int kept = std::min(rows, vectors);
  int count = (rows * vectors) + kept + 1;
  if (tiling.usual_steps > 0) return (rows * vectors) + (tiling.usual_steps * (kept + 2)) + 1;
  if (tiling.dots && target.dot == Dot::Pairs) count += tiling.steps_in_16_bits > 0 ? 2 : kept + 2;
  // `sdot` also sums an excess for each signed operand, and holds two constants.
  if (tiling.dots && target.dot == Dot::Sdot)
    count += 2 + (kernel.exprs[tiling.scalars.load].type == DType::I8 ? rows : vectors);
  if (tiling.sum == kernel.product) return count;
  // The totals of the blocks are touched less often, so some may lie on the stack. All may, if the registers
  // are needed for the bytes whose next codes are still to come, and for two masks.
  const int totals = rows * vectors * target.vector_registers / 48;
  return count + (tiling.dots && target.dot != Dot::Pairs ? std::max(totals, vectors + 2) : totals);
}

/// Estimates the cycles of one step of the sum, for one tile. The multipliers, the loads or the latency of a
/// multiply-add set its pace. Of the tiles that keep the multipliers busy, the one that loads least is best.
double cycles_of_step(const kernel::Processor& processor, int rows, int vectors) {
  return std::max({rows * vectors / processor.multiply_add_ports, (rows + vectors) / processor.load_ports,
                   processor.multiply_add_latency}) +
         (processor.load_overhead * (rows + 2 * vectors));
}

/// Sets the rows and the vectors of the best tile, of those with `fewest_vectors` to `most_vectors`.
void search_tiles(std::int64_t row_count, std::int64_t columns, int fewest_vectors, int most_vectors,
                  const Kernel& kernel, const Target& target, Tiling& tiling) {
  constexpr int kMostRows = 8;  // Each may need a pointer in a register.
  double best = std::numeric_limits<double>::infinity();
  for (int rows = 1; rows <= std::min<std::int64_t>(kMostRows, row_count); ++rows) {
    for (int vectors = fewest_vectors; vectors <= most_vectors && vectors * tiling.lanes <= columns;
         ++vectors) {
      if (count_registers(rows, vectors, target, kernel, tiling) > target.vector_registers) continue;
      const std::int64_t tiles =
          ceil_quotient(row_count, rows) * ceil_quotient(columns, vectors * tiling.lanes);
      const double cycles = cycles_of_step(target.processor, rows, vectors) * static_cast<double>(tiles);
      if (cycles >= best) continue;
      best = cycles;
      tiling.rows = rows;
      tiling.vector_count = vectors;
    }
  }
}

/// Sets the rows of a tile whose width is given.
void choose_rows(const Kernel& kernel, const Target& target, Tiling& tiling) {
  const Dim rows = extent_of(tiling.row_axes);
  search_tiles(guess(rows), guess(kernel.axes.back().extent), tiling.vector_count, tiling.vector_count,
               kernel, target, tiling);
  // One row waits for memory, and would meet each outlier too seldom for the processor to predict it.
  if (tiling.rows == 1) tiling.usual_steps = 0;
  if (tiling.row_axes.size() == 1 && !rows.is_constant()) tiling.few_rows = tiling.rows / 3;
}

void choose_tile(const Kernel& kernel, const Target& target, Tiling& tiling) {
  constexpr int kMostVectors = 8;
  constexpr std::int64_t kManyRows = 840;  // Every height of a tile divides it.
  const Dim rows = extent_of(tiling.row_axes);
  const std::int64_t columns = guess(kernel.axes.back().extent);
  tiling.lanes =
      static_cast<int>(std::min(target.vector_bytes / size_of(kernel.exprs[kernel.product].type), columns));
  // Steps that are summed in 16 bits leave few registers, and with one vector the loads would set the pace.
  const int fewest_vectors = tiling.usual_steps > 0 && columns >= 2 * tiling.lanes ? 2 : 1;
  // A width that is not known may turn out small, and then a wide tile could not be used.
  const int most_vectors =
      kernel.axes.back().extent.is_constant() && tiling.usual_steps == 0 ? kMostVectors : 2;
  search_tiles(tiling.packed.empty() ? guess(rows) : kManyRows, columns, fewest_vectors, most_vectors, kernel,
               target, tiling);
  if (tiling.packed.empty()) return;
  // The width of the panels is that for many rows, so that one packed form serves every size.
  choose_rows(kernel, target, tiling);
}

void set_block_tiles(const Kernel& kernel, std::int64_t most, Tiling& tiling) {
  const std::optional<std::int64_t> tiles = count_tiles(kernel, tiling).tiles.constant();
  tiling.block_tiles = tiles ? ceil_quotient(*tiles, ceil_quotient(*tiles, most)) : most;
}

/// The terms of a panel that is not packed lie far apart, as those of attention's keys do, so no prefetcher
/// follows them. If they are few, the panel stays in the first cache for as many rows as fit beside it.
void block_short_panels(const Kernel& kernel, std::int64_t depth, const Target& target, Tiling& tiling) {
  if (!tiling.packed.empty() || tiling.row_axes.empty()) return;
  const std::int64_t line_bytes = depth * size_of(kernel.exprs[tiling.sum].type);
  const std::int64_t lines = target.processor.l1_cache_bytes / std::max<std::int64_t>(line_bytes, 1);
  if (lines > tiling.width() + tiling.rows)
    set_block_tiles(kernel, (lines - tiling.width()) / tiling.rows, tiling);
}

/// If the vectors all fit in cache, each tile of rows goes through every panel, and its results are written
/// in order, except with short panels. If not, each panel is fetched once for as many rows as fit, and so it
/// is if it must be decoded.
void choose_block(const Kernel& kernel, const kernel::Product& product, const Target& target,
                  Tiling& tiling) {
  // The rest of the cache is left for the other factor and the results.
  const std::int64_t cache_budget = target.processor.l2_cache_bytes / 4;
  const auto bytes_in = [&](const kernel::Factor& factor) {
    return size_of(kernel.buffers[load_of(kernel, factor).buffer]);
  };
  // Blocks cost little where they are not needed, so a size that is not known is taken to be large.
  constexpr std::int64_t kLargeExtent = 2048;
  const Dim terms = extent_of(product.blocks) * extent_of(product.terms);
  const std::int64_t depth = terms.constant().value_or(kLargeExtent);
  const std::int64_t columns = kernel.axes.back().extent.constant().value_or(kLargeExtent);
  const bool decodes = !tiling.dots && product.blocks.empty() &&
                       (tiling.vectors.value != tiling.vectors.load || tiling.halved || tiling.gathers);
  const bool fits = depth * columns * bytes_in(tiling.vectors) <= cache_budget;
  if (fits && !decodes) return block_short_panels(kernel, depth, target, tiling);
  tiling.prefetches = !tiling.packed.empty() && !fits;
  if (tiling.row_axes.empty()) return;
  // The windows of a convolution overlap, so a row adds less than its depth.
  const std::int64_t step =
      guess(stride_of(load_of(kernel, tiling.scalars), tiling.row_axes.back()).value_or(depth));
  const std::int64_t row_bytes = std::clamp(step, depth / 9, depth) * bytes_in(tiling.scalars);
  // Each block decodes its panels again, so a long decoding needs more tiles to repay it.
  const std::int64_t fewest =
      std::max<std::int64_t>(std::ssize(kernel::parts_of(kernel, tiling.vectors.value)) / 2, 8);
  set_block_tiles(kernel,
                  std::max(cache_budget / 2 / std::max<std::int64_t>(row_bytes * tiling.rows, 1), fewest),
                  tiling);
  tiling.copies_panels = !tiling.dots && (tiling.packed.empty() || decodes) && tiling.block_tiles >= 4 &&
                         terms.is_constant() &&
                         depth * tiling.width() * size_of(kernel.exprs[product.sum].type) <= cache_budget;
}

/// Lists the vectors' Load, and the other constants that vary both from column to column and along the sum.
void choose_packed_loads(const Kernel& kernel, const kernel::Product& product, Constants constants,
                         Tiling& tiling) {
  tiling.packed.push_back({tiling.vectors.load});
  for (const ExprId part : kernel::parts_of(kernel, kernel.product)) {
    const auto* load = kernel.exprs[part].as<Load>();
    if (load == nullptr || part == tiling.vectors.load || !is_packable(kernel, *load, constants)) continue;
    const auto varies = [&](const Axis& axis) { return load->offset.mentions(axis.index); };
    if (varies(kernel.axes.back()) && std::ranges::none_of(tiling.row_axes, varies) &&
        (std::ranges::any_of(product.terms, varies) || std::ranges::any_of(product.blocks, varies)))
      tiling.packed.push_back({part});
  }
}

/// Many models are trained or published in 16 bits, and exported in float32. A product of few rows waits for
/// its weights, so it is up to twice as fast with half their bytes. The choice does not depend on the rows,
/// so that one packed form serves every size.
std::optional<DType> choose_halved(const Tensor& weights, const Target& target) {
  if (!weights.weight() || weights.byte_size() <= target.processor.l2_cache_bytes / 2) return std::nullopt;
  const std::optional<DType> type = weights.weight()->exact_half_type();
  return type == DType::F16 && !target.widens_float16 ? std::nullopt : type;
}

}  // namespace

std::optional<Tiling> schedule_tiles(const Kernel& kernel, Constants constants, const Target& target) {
  const std::optional<kernel::Product> product = kernel::product_of(kernel);
  if (!product || product->columns.empty() || product->columns.back().index != kernel.axes.back().index)
    return std::nullopt;
  const Axis& last = kernel.axes.back();
  Tiling tiling{.sum = product->sum, .scalars = product->left, .vectors = product->right};
  const std::vector<Symbol> varied = kernel::free_axes(kernel)[tiling.vectors.value];
  for (const Axis& axis : std::span(kernel.axes).first(kernel.axes.size() - 1))
    (std::ranges::binary_search(varied, axis.index) ? tiling.batch_axes : tiling.row_axes).push_back(axis);

  const Load& vectors = load_of(kernel, tiling.vectors);
  const Dim blocks = extent_of(product->blocks);
  if (!vectors.offset.mentions(last.index) || !is_nonnegative(kernel::kProductRun - blocks))
    return std::nullopt;
  // The rows of a tile share the places of their terms.
  const Dim along_terms = offset_along(load_of(kernel, tiling.scalars), product->terms);
  if (std::ranges::any_of(tiling.row_axes,
                          [&](const Axis& axis) { return along_terms.mentions(axis.index); }))
    return std::nullopt;
  // A Load that varies with no term may be read outside the sum too.
  const auto moves_vectors = [&](const Axis& axis) { return vectors.offset.mentions(axis.index); };
  if (is_packable(kernel, vectors, constants) && std::ranges::any_of(product->terms, moves_vectors) &&
      (extent_of(tiling.batch_axes) * blocks * extent_of(product->terms) * last.extent).is_constant()) {
    choose_packed_loads(kernel, *product, constants, tiling);
    if (kernel.buffers[vectors.buffer] == DType::F32)
      tiling.halved = choose_halved(*constants[vectors.buffer], target);
  }
  tiling.gathers = tiling.packed.empty() && stride_of(vectors, last) != 1;
  if (target.dot != Dot::None && last.extent.constant() >= target.vector_bytes / kDotTerms &&
      size_of(kernel.exprs[kernel.product].type) == kDotTerms &&
      (!tiling.packed.empty() || (tiling.gathers && has_terms_in_words(*product, vectors, last))))
    choose_dots(kernel, *product, constants, target.dot, tiling);
  if (tiling.packed.empty() && !tiling.dots && !product->blocks.empty()) return std::nullopt;
  choose_tile(kernel, target, tiling);
  choose_block(kernel, *product, target, tiling);
  if (!tiling.gathers) return tiling;
  // Columns that do not fill a vector, such as the heads that share a cache, are better summed along their
  // terms, which lie side by side.
  const bool is_narrow = tiling.lanes * size_of(kernel.exprs[kernel.product].type) < target.vector_bytes;
  if (!tiling.dots && (!tiling.copies_panels || is_narrow)) return std::nullopt;
  if (tiling.row_axes.size() == 1 && !tiling.row_axes[0].extent.is_constant())
    tiling.few_rows = tiling.dots ? 1 : tiling.rows;
  return tiling;
}

Tiling retile_dots(const Kernel& kernel, Tiling tiling, const Target& target) {
  const int width = tiling.width();
  const std::int64_t block_rows = tiling.block_tiles * tiling.rows;
  tiling.steps_in_16_bits = tiling.usual_steps = 0;
  tiling.lanes = std::gcd(width, target.vector_bytes / kDotTerms);
  tiling.vector_count = width / tiling.lanes;
  choose_rows(kernel, target, tiling);
  if (tiling.block_tiles > 1) tiling.block_tiles = ceil_quotient(block_rows, tiling.rows);
  return tiling;
}

}  // namespace cleave::codegen::cpu
