#include "lower/formulas/window.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "lower/formulas/statistics.h"
#include "support/error.h"

namespace cleave::lower {
namespace {

int rank_of(const Window& window) { return static_cast<int>(window.size()); }

Expr reduce_taps(ir::ReduceOp op, Expr x, const Window& window, double fill) {
  const Expr windows = windows_of(x, window, scalar(x.builder(), x.dtype(), fill));
  return reduce(op, windows, axis_range(x.rank(), windows.rank()));
}

/// Drops the taps at either end of the window that meet only padding, as most do on a very short input.
/// Returns the weights of those that stay.
Expr trim_taps(Expr weights, int axis, Slide& slide, const Dim& size) {
  if (!constant_extents(Shape{size, slide.taps, slide.before, slide.after})) return weights;
  const Dim last_start = (position_count(weights.builder(), slide, size) - 1) * slide.stride;
  const Dim first = max(ceil_div(slide.before - last_start, slide.dilation), 0);
  const Dim end = min(ceil_div(slide.before + size, slide.dilation), slide.taps);
  if (end.offset() <= first.offset()) return weights;
  slide.before = slide.before - (first * slide.dilation);
  slide.after = slide.after - ((slide.taps - end) * slide.dilation);
  slide.taps = end - first;
  return slice(weights, axis, first, slide.taps);
}

/// The sum over taps and channels of [batch, channels, positions..., taps...], as [batch, positions...,
/// outputs].
Expr mix_channels(Expr windows, Expr weights, int spatial, std::int64_t groups, Contraction multiply) {
  const Axes positions = axis_range(1, 1 + spatial);
  const bool depthwise = groups > 1 && weights.size(0) == groups && weights.size(1) == 1;
  const int output = 1 + spatial + (groups == 1 || depthwise ? 0 : 1);
  const Axes taps = axis_range(output + 1, output + 1 + spatial);
  const int channel = output + 1 + spatial;
  if (depthwise) {
    return multiply(windows, chain(Axes{0, output}, positions, taps), pick(weights, 1, 0),
                    chain(Axes{output}, taps), output + 1);
  }
  if (groups == 1) {
    return multiply(windows, chain(Axes{0, channel}, positions, taps), weights,
                    chain(Axes{output, channel}, taps), output + 1);
  }
  const int group = output - 1;
  const Expr grouped = multiply(split_axis(windows, 1, {groups, weights.size(1)}),
                                chain(Axes{0, group, channel}, positions, taps),
                                split_axis(weights, 0, {groups, floor_div(weights.size(0), groups)}),
                                chain(Axes{group, output, channel}, taps), output + 1);
  return merge_axes(grouped, group, 2);
}

/// Each input position `i` has a product for each tap `t`, which belongs to position `i * stride + t *
/// dilation - before` of the result. This adds them up along one spatial axis, and drops its axis of taps.
Expr overlap_add(Expr products, int tap_axis, int position_axis, const Slide& slide) {
  using ir::Operand;
  Builder& builder = products.builder();
  if (slide.stride < 1 || slide.dilation < 1) reject("strides and dilations must be 1 or more");
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the builder grows below.
  const Dim inputs = products.size(position_axis);
  const Dim outputs = ((inputs - 1) * slide.stride) + slide.reach() - slide.before - slide.after;
  builder.require(less_equal(0, outputs),
                  say("pads {} and {} remove more than all of the result", {slide.before, slide.after}));

  // For each output, the inputs that lie within the window's reach of it, from the nearest back.
  const Shape grid{ceil_div(slide.reach(), slide.stride), outputs};
  const Expr at = positions(builder, grid, 1) + Operand::size(slide.before);
  const Expr input = (at / Operand::size(slide.stride)) - positions(builder, grid, 0);
  const Expr distance = at - (input * Operand::size(slide.stride));
  const Expr tap = distance / Operand::size(slide.dilation);
  const Expr meets = (input >= 0) & (input < Operand::size(inputs)) & (distance >= 0) &
                     (tap < Operand::size(slide.taps)) &
                     is_equal(tap * Operand::size(slide.dilation), distance);

  Shape shape = products.shape();
  shape[tap_axis] = grid[0];
  shape[position_axis] = outputs;
  const auto over = [&](Expr table) { return spread(table, shape, {tap_axis, position_axis}); };
  Axes axes = axis_range(0, products.rank());
  axes[tap_axis] = axes[position_axis] = ir::kIndexed;
  const Expr terms =
      gather(products, axes, {over(select(meets, tap, 0)), over(select(meets, input, 0))}, shape);
  return sum(select(over(meets), terms, 0), {tap_axis});
}

}  // namespace

Dim position_count(Builder& builder, const Slide& slide, const Dim& size) {
  if (slide.stride < 1 || slide.dilation < 1) reject("strides and dilations must be 1 or more");
  builder.require(less(0, slide.taps), say("a window has {} taps", {slide.taps}));
  const Dim room = slide.before + size + slide.after - slide.reach();
  builder.require(less_equal(slide.ceil ? 1 - slide.stride : 0, room),
                  say("a window of {} does not fit in a size of {}", {slide.reach(), room + slide.reach()}));
  if (!slide.ceil) return floor_div(room, slide.stride) + 1;
  // The `min` would mention the size twice, so it is left out where no window can start after the data.
  if (slide.keeps_last || is_nonnegative(slide.reach() - slide.after - slide.stride))
    return ceil_div(room, slide.stride) + 1;
  return min(ceil_div(room, slide.stride) + 1, ceil_div(slide.before + size, slide.stride));
}

Expr windows_of(Expr x, const Window& window, Expr fill) {
  const int spatial = rank_of(window);
  if (x.rank() != 2 + spatial)
    reject("the input has rank {}, but a window of {} axes needs {}", x.rank(), spatial, 2 + spatial);
  const int rank = 2 + (2 * spatial);
  Shape shape = sizes_of(x, 0, 2);
  Shape before(2);
  Shape after(2);
  std::vector<ir::Coordinate> coordinates{ir::along(0, rank), ir::along(1, rank)};
  for (int axis = 0; axis < spatial; ++axis) {
    const Slide& slide = window[axis];

    shape.push_back(position_count(x.builder(), slide, x.size(2 + axis)));
    before.push_back(slide.before);
    after.push_back(slide.after + (slide.ceil ? slide.stride - 1 : 0));
    coordinates.push_back(ir::along(2 + axis, rank, slide.stride));
    coordinates.back().steps[2 + spatial + axis] = slide.dilation;
  }
  for (const Slide& slide : window) shape.push_back(slide.taps);
  return view(pad(x, before, after, fill), shape, coordinates);
}

Expr conv(Expr x, Expr weights, Window window, std::int64_t groups) {
  return conv(x, weights, std::move(window), groups, scalar(x.builder(), x.dtype(), 0),
              std::ref(ir::contract));
}

Expr conv(Expr x, Expr weights, Window window, std::int64_t groups, Expr fill, Contraction multiply) {
  if (groups < 1) reject("the number of groups is {}, but must be 1 or more", groups);
  x.builder().require(equal(x.size(1), weights.size(1) * groups),
                      say("the input has {} channels, but weights of shape {} in {} groups need {}",
                          {x.size(1), weights.shape(), groups, weights.size(1) * groups}));
  for (int axis = 2; axis < 2 + rank_of(window); ++axis)
    weights = trim_taps(weights, axis, window[axis - 2], x.size(axis));
  const Expr windows = windows_of(x, window, fill);
  return move_axis(mix_channels(windows, weights, rank_of(window), groups, multiply), -1, 1);
}

// Every input meets every tap in one product, whose results are then added up where they overlap. Stretching
// the input or padding the weights would multiply by zeros, which turns an infinity into NaN.
Expr conv_transpose(Expr x, Expr weights, const Window& window, std::int64_t groups) {
  if (groups < 1) reject("the number of groups is {}, but must be 1 or more", groups);
  const int spatial = rank_of(window);
  if (x.rank() != 2 + spatial)
    reject("the input has rank {}, but a window of {} axes needs {}", x.rank(), spatial, 2 + spatial);
  if (x.dtype() != weights.dtype())
    reject("the input is {}, but the weights are {}", name_of(x.dtype()), name_of(weights.dtype()));
  x.builder().require(equal(x.size(1), weights.size(0)),
                      say("the input has {} channels, but weights of shape {} need {}",
                          {x.size(1), weights.shape(), weights.size(0)}));
  const DType wide = compute_type(x.dtype());
  const Shape by_group{groups, floor_div(x.size(1), groups)};

  // The products lie as [batch, positions..., taps..., group, output].
  const int group = 1 + (2 * spatial);
  const int channel = group + 2;
  Expr y = contract(split_axis(cast(x, wide), 1, by_group),
                    chain(Axes{0, group, channel}, axis_range(1, 1 + spatial)),
                    split_axis(cast(weights, wide), 0, by_group),
                    chain(Axes{group, channel, group + 1}, axis_range(1 + spatial, group)), channel);
  y = move_axis(merge_axes(y, group, 2), -1, 1);
  for (int axis = 0; axis < spatial; ++axis)
    y = overlap_add(move_axis(y, 2 + spatial, 2), 2, 3 + axis, window[axis]);
  return cast(y, x.dtype());
}

Expr max_pool(Expr x, const Window& window) { return reduce_taps(ir::ReduceOp::Max, x, window, -HUGE_VAL); }

Expr sum_pool(Expr x, const Window& window) { return reduce_taps(ir::ReduceOp::Sum, x, window, 0); }

Expr average_pool(Expr x, const Window& window, bool count_padding) {
  Builder& builder = x.builder();
  const Shape shape = windows_of(x, window, scalar(builder, x.dtype(), 0)).shape();
  Expr count = scalar(builder, DType::I64, 1);
  for (int axis = 0; axis < rank_of(window); ++axis) {
    const Slide& slide = window[axis];
    if (!slide.ceil && (count_padding || (slide.before == 0 && slide.after == 0))) {
      count = count * ir::Operand::size(slide.taps);
      continue;
    }
    const Shape grid{shape[2 + axis], slide.taps};
    const Expr at = (positions(builder, grid, 0) * static_cast<double>(slide.stride)) +
                    (positions(builder, grid, 1) * static_cast<double>(slide.dilation));
    const Dim end = slide.before + x.size(2 + axis) + (count_padding ? slide.after : 0);
    const Expr inside =
        (at >= ir::Operand::size(count_padding ? 0 : slide.before)) & (at < ir::Operand::size(end));
    Shape column(rank_of(window) - axis, 1);
    column[0] = grid[0];
    count = count * reshape(maximum(sum(cast(inside, DType::I64), {1}), slide.keeps_last ? 1 : 0), column);
  }
  return average(x, count, [&](Expr terms) { return sum_pool(terms, window); });
}

}  // namespace cleave::lower
