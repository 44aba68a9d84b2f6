#include "passes/winograd/convolution.h"

#include <algorithm>

#include "tensor/weight.h"

namespace cleave::passes::winograd {

using kernel::Axis;
using kernel::Kernel;
using kernel::Load;

Dim stride(const Load& load, const Axis& axis) { return load.offset.coefficient(axis.index).value(); }

Dim Convolution::at(const Dim& dim, const Dim& item, const Dim& y, const Dim& x, const Dim& depth) const {
  return dim.substitute([&](Symbol symbol) -> Dim {
    if (symbol == batch.index) return item;
    if (symbol.id < parameter_count) return symbol;
    if (symbol == row.index) return y;
    if (symbol == column.index) return x;
    return symbol == channel.index || symbol == filter.index ? depth : 0;
  });
}

std::optional<Convolution> match_convolution(const Kernel& kernel) {
  constexpr std::size_t kLongestTail = 32;  // It is written out for each of a tile's outputs.
  if (kernel.product == kernel::kNoExpr || kernel.fault_count != 0 || kernel.exprs.size() > kLongestTail)
    return std::nullopt;
  const auto& sum = *kernel.exprs[kernel.product].as<kernel::Reduction>();
  const std::size_t rank = kernel.axes.size();
  if (kernel.exprs[kernel.product].type != DType::F32 || sum.axes.size() != 3 || rank < 3 || rank > 4)
    return std::nullopt;
  const auto& factors = kernel.exprs[sum.operand].as<kernel::Apply>()->operands;
  // A weight that is decoded stays narrow, and so is not transformed.
  const auto is_loaded = [&](kernel::ExprId factor) {
    const auto* load = kernel.exprs[factor].as<Load>();
    return load != nullptr && kernel.buffers[load->buffer] == DType::F32;
  };
  if (!std::ranges::all_of(factors, is_loaded)) return std::nullopt;
  const Axis batch = rank == 4 ? kernel.axes[0] : Axis{{INT32_MAX}, 1};
  const Convolution c{batch,
                      kernel.axes[rank - 3],
                      kernel.axes[rank - 2],
                      kernel.axes[rank - 1],
                      sum.axes[0],
                      sum.axes[1],
                      sum.axes[2],
                      *kernel.exprs[factors[0]].as<Load>(),
                      *kernel.exprs[factors[1]].as<Load>(),
                      kernel.parameter_count};
  const bool slides = c.tap_row.extent == kTaps && c.tap_column.extent == kTaps &&
                      stride(c.image, c.row) == stride(c.image, c.tap_row) &&
                      stride(c.image, c.column) == stride(c.image, c.tap_column) &&
                      stride(c.image, c.channel) == 1 && stride(c.image, c.filter) == 0;
  const bool shares_weights =
      stride(c.weights, c.batch) == 0 && stride(c.weights, c.row) == 0 && stride(c.weights, c.column) == 0;
  const bool has_fixed_weights = c.channel.extent.is_constant() && c.filter.extent.is_constant() &&
                                 std::ranges::none_of(c.weights.offset.symbols(), [&](Symbol symbol) {
                                   return symbol.id < kernel.parameter_count;
                                 });
  return slides && shares_weights && has_fixed_weights ? std::optional(c) : std::nullopt;
}

Weights::Weights(const Convolution& c, const Tensor& stored)
    : values_(plain_form(stored).to_doubles()),
      first_(c.weights.offset.offset()),
      strides_{stride(c.weights, c.channel).offset(), stride(c.weights, c.filter).offset(),
               stride(c.weights, c.tap_row).offset(), stride(c.weights, c.tap_column).offset()} {}

Dim add_loop(Kernel& kernel, const Dim& extent) {
  if (extent == 1) return 0;
  return kernel.axes.emplace_back(Axis{{kernel.symbol_count++}, extent}).index;
}

TileLoops::TileLoops(Kernel& kernel, const Convolution& c, std::int64_t channels, bool in_order) {
  const std::int64_t group = in_order && channels % 32 == 0 ? 32 : channels;
  batch = add_loop(kernel, c.batch.extent);
  channel = add_loop(kernel, channels / group) * group;
  if (in_order) kernel.independent_axes = static_cast<int>(kernel.axes.size());
  const Dim row = add_loop(kernel, tiles_along(c.row));
  const Dim column = add_loop(kernel, tiles_along(c.column));
  channel = channel + add_loop(kernel, group);
  const auto start = [](const Dim& index, const Axis& axis) {
    return exact_div(axis.extent, kOutputs) ? index * kOutputs
                                            : min(index * kOutputs, axis.extent - kOutputs);
  };
  top = start(row, c.row);
  left = start(column, c.column);
  tile = (((batch * tiles_along(c.row)) + row) * tiles_along(c.column)) + column;
}

}  // namespace cleave::passes::winograd
