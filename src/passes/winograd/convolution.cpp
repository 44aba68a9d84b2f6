#include "passes/winograd/convolution.h"

#include <algorithm>
#include <numeric>

#include "tensor/weight.h"

namespace cleave::passes::winograd {

using kernel::Axis;
using kernel::Kernel;
using kernel::Load;

namespace {

/// Stands for an axis that the kernel lacks. No kernel has so many symbols.
Axis absent_axis() { return {{INT32_MAX}, 1}; }

/// Gives the slide, if the image is read at `position + dilation * tap`.
std::optional<Slide> match_slide(const Load& image, const Axis& position, const Axis& tap, bool is_line) {
  constexpr std::int64_t kLongestWindow = 32;  // The guard's sums are written out for each tap.
  const std::int64_t taps = tap.extent.constant().value_or(0);
  const Dim step = stride(image, position);
  if (step == 0 || taps < 3 || taps > (is_line ? kLongestWindow : 3)) return std::nullopt;
  const std::int64_t dilation = exact_div(stride(image, tap), step).value_or(0).constant().value_or(0);
  if (dilation < 1 || (!is_line && dilation != 1)) return std::nullopt;
  return Slide{position, tap, dilation};
}

/// With few channels, the transforms of a long line would wait for memory longer than the products take. Such
/// a line is done in strips whose tiles stay in the cache.
void cut_line(Convolution& c, const kernel::Processor& processor) {
  constexpr std::int64_t kFewestTiles = 32;  // Each strip reads all the weights.
  constexpr std::int64_t kProductRows = 6;
  Slide& slide = c.column;
  const std::int64_t tile_bytes = c.places() * (size_of(c.channel) + size_of(c.filter)) * 4;
  const std::int64_t tiles = processor.l2_cache_bytes / 4 / std::max<std::int64_t>(tile_bytes, 1);
  if (tiles >= kFewestTiles) {
    const std::int64_t step = kProductRows / std::gcd(slide.dilation, kProductRows);
    slide.strip_blocks = std::max<std::int64_t>(tiles / slide.dilation / step, 1) * step;
  }
  slide.covers_all = slide.strip_blocks == 0 && slide.pieces() == 1 && slide.dilation == 1;
}

}  // namespace

Dim stride(const Load& load, const Axis& axis) { return load.offset.coefficient(axis.index).value(); }

Dim Slide::whole_blocks() const {
  const std::int64_t together = std::max<std::int64_t>(strip_blocks, 1);
  return floor_div(max(position.extent - overreach(), 0), together * block_size()) * together;
}

Dim Convolution::at(const Dim& dim, const Dim& item, const Dim& y, const Dim& x, const Dim& depth) const {
  return dim.substitute([&](Symbol symbol) -> Dim {
    if (symbol == batch.index) return first_item + item;
    if (symbol.id < parameter_count) return symbol;
    if (symbol == row.position.index) return y;
    if (symbol == column.position.index) return first_column + x;
    return symbol == channel.index || symbol == filter.index ? depth : 0;
  });
}

std::optional<Convolution> match_convolution(const Kernel& kernel, const kernel::Processor& processor) {
  if (kernel.product == kernel::kNoExpr || kernel.fault_count != 0) return std::nullopt;
  const auto& sum = *kernel.exprs[kernel.product].as<kernel::Reduction>();
  const std::size_t rank = kernel.axes.size();
  const std::size_t depth = sum.axes.size();
  if (kernel.exprs[kernel.product].type != DType::F32 || depth < 2 || depth > 3 || rank < depth ||
      rank > depth + 1)
    return std::nullopt;
  const bool is_line = depth == 2;
  const std::size_t longest_tail = is_line ? 64 : 32;  // It is written out for each of a tile's outputs.
  const auto* term = kernel.exprs[sum.operand].as<kernel::Apply>();
  // A weight that is decoded stays narrow, and so is not transformed.
  const auto is_loaded = [&](kernel::ExprId factor) {
    const auto* load = kernel.exprs[factor].as<Load>();
    return load != nullptr && kernel.buffers[load->buffer] == DType::F32;
  };
  if (kernel.exprs.size() > longest_tail || term == nullptr ||
      !std::ranges::all_of(term->operands, is_loaded))
    return std::nullopt;
  const Load& image = *kernel.exprs[term->operands[0]].as<Load>();
  const std::optional<Slide> row = is_line ? Slide{absent_axis(), absent_axis()}
                                           : match_slide(image, kernel.axes[rank - 3], sum.axes[0], false);
  const std::optional<Slide> column = match_slide(image, kernel.axes[rank - 2], sum.axes[depth - 2], is_line);
  if (!row || !column) return std::nullopt;
  Convolution c{rank > depth ? kernel.axes[0] : absent_axis(),
                kernel.axes.back(),
                sum.axes.back(),
                *row,
                *column,
                image,
                *kernel.exprs[term->operands[1]].as<Load>(),
                kernel.parameter_count};
  const bool has_channels_last = stride(c.image, c.channel) == 1 && stride(c.image, c.filter) == 0;
  const bool shares_weights = stride(c.weights, c.batch) == 0 && stride(c.weights, c.row.position) == 0 &&
                              stride(c.weights, c.column.position) == 0;
  const bool has_fixed_weights = c.channel.extent.is_constant() && c.filter.extent.is_constant() &&
                                 std::ranges::none_of(c.weights.offset.symbols(), [&](Symbol symbol) {
                                   return symbol.id < kernel.parameter_count;
                                 });
  if (!has_channels_last || !shares_weights || !has_fixed_weights) return std::nullopt;
  if (is_line) cut_line(c, processor);
  return c;
}

Convolution strip_of(Convolution whole, const Dim& item, const Dim& strip) {
  const std::int64_t length = whole.column.strip_blocks * whole.column.block_size();
  whole.first_item = item;
  whole.first_column = strip * length;
  whole.batch.extent = 1;
  whole.column.position.extent = length + whole.column.overreach();
  return whole;
}

Weights::Weights(const Convolution& c, const Tensor& stored)
    : plain_(plain_form(stored)),
      values_(plain_.elements<float>().data()),
      channel_stride_(stride(c.weights, c.channel).offset()),
      filter_stride_(stride(c.weights, c.filter).offset()) {
  for (std::int64_t i = 0; i < size_of(c.row.tap); ++i) {
    for (std::int64_t j = 0; j < size_of(c.column.tap); ++j) {
      taps_.push_back(c.weights.offset.offset() + (i * stride(c.weights, c.row.tap).offset()) +
                      (j * stride(c.weights, c.column.tap).offset()));
    }
  }
}

Dim add_loop(Kernel& kernel, const Dim& extent) {
  if (extent == 1) return 0;
  return kernel.axes.emplace_back(Axis{{kernel.symbol_count++}, extent}).index;
}

TileLoops::TileLoops(Kernel& kernel, const Convolution& c, Over over, std::int64_t channels, bool in_order) {
  const std::int64_t group = in_order && channels % 32 == 0 ? 32 : channels;
  batch = add_loop(kernel, c.batch.extent);
  channel = add_loop(kernel, channels / group) * group;
  if (in_order) kernel.independent_axes = static_cast<int>(kernel.axes.size());
  const Dim row = add_loop(kernel, c.row.blocks());
  const Dim column = add_loop(kernel, c.column.blocks() + (over == Over::Inputs ? c.column.pieces() - 1 : 0));
  const Dim phase = add_loop(kernel, c.column.dilation);
  channel = channel + add_loop(kernel, group);
  const auto start = [](const Dim& block, const Slide& slide) {
    const Dim first = block * slide.block_size();
    return slide.overlaps() ? min(first, slide.position.extent - slide.block_size()) : first;
  };
  top = start(row, c.row);
  left = start(column, c.column) + phase;
  tile = (((batch * c.row.tiles()) + row) * c.column.tiles()) + (column * c.column.dilation) + phase;
}

}  // namespace cleave::passes::winograd
