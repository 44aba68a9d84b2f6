#include "lower/onnx/window.h"

#include <algorithm>
#include <cmath>

#include "lower/formulas/quantized_products.h"
#include "lower/formulas/statistics.h"
#include "lower/onnx/rules.h"
#include "support/error.h"

namespace cleave::lower::onnx {
namespace {

Shape spatial_sizes(Expr x) { return sizes_of(x, 2, x.rank()); }
Axes spatial_axes(Expr x) { return axis_range(2, x.rank()); }

std::string auto_pad(const Site& s) {
  return s.has("auto_pad") && s.text("auto_pad").empty()
             ? "NOTSET"
             : s.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

/// Splits the padding between both ends. If the total is odd, the extra element goes to the end if `upper`,
/// and otherwise to the start.
void share_padding(Slide& slide, const Dim& total, bool upper) {
  const Dim half = floor_div(total, 2);
  slide.before = upper ? half : total - half;
  slide.after = total - slide.before;
}

Shape taps_of(const Site& s, Expr weights) {
  if (s.has("kernel_shape")) {
    conform(weights, chain(sizes_of(weights, 0, 2), to_shape(s.integers("kernel_shape"))), "the weight");
  }
  return spatial_sizes(weights);
}

Expr with_bias(const Site& s, Expr y, std::size_t input) {
  return s.has(input) ? y + per_channel(s[input], y) : y;
}

Outputs conv_transpose(const Site& s) {
  const Shape sizes = spatial_sizes(s[0]);
  Window window = window_of(s, sizes, taps_of(s, s[1]));
  const Extents extra = s.integers("output_padding", sizes.size(), 0);
  const Extents stated = s.integers("output_shape");
  if (!stated.empty() && stated.size() < sizes.size()) reject("output_shape has too few sizes");
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    Slide& slide = window[axis];
    if (!stated.empty() || auto_pad(s).starts_with("SAME")) {
      const Dim full = ((sizes[axis] - 1) * slide.stride) + slide.reach() + extra[axis];
      const Dim wanted =
          stated.empty() ? sizes[axis] * slide.stride : stated[stated.size() - sizes.size() + axis];
      share_padding(slide, max(full - wanted, 0), auto_pad(s) == "SAME_UPPER");
      slide.after = full - wanted - slide.before;
    }
    slide.after = slide.after - extra[axis];
  }
  return with_bias(s, lower::conv_transpose(s[0], s[1], window, s.integer("group", 1)), 2);
}

Outputs causal_conv_with_state(const Site& s) {
  const Expr x = s[0];
  const Slide slide{.taps = s[1].size(2), .dilation = s.integer("dilation", 1)};
  if (slide.dilation < 1) reject("dilation is {}, but must be 1 or more", slide.dilation);
  const Shape history{x.size(0), x.size(1), slide.reach() - 1};
  const Expr past =
      s.has(3) ? conform(s[3], history, "past_state") : fill(s.builder, {x.dtype(), history}, 0);
  const Expr all = ir::concat({past, x}, 2);
  const Expr taps = view(all, chain(x.shape(), Shape{slide.taps}),
                         {ir::along(0, 4), ir::along(1, 4), {0, {0, 0, 1, slide.dilation}}});
  const Expr weights = pick(conform(s[1], {x.size(1), 1, slide.taps}, "the weight"), 1, 0);
  const Expr y = with_bias(s, contract(taps, {0, 1, 2, 3}, weights, {1, 3}, 3), 2);
  const bool gated = s.choice("activation", {"none", "silu", "swish"}) != "none";
  return {gated ? y * sigmoid(y) : y, slice(all, 2, x.size(2), history[2])};
}

Window pool_window(const Site& s) {
  return window_of(s, spatial_sizes(s[0]), to_shape(s.integers("kernel_shape")));
}

/// Each element's index in the flattened tensor, with the spatial axes reversed if `column_major`.
Expr flat_indices(Expr x, bool column_major) {
  Axes order = axis_range(0, x.rank());
  if (column_major) std::reverse(order.begin() + 2, order.end());
  return transpose(reshape(iota(x.builder(), product(x.shape())), transpose(x, order).shape()), order);
}

Outputs max_pool(const Site& s) {
  const Expr x = s[0];
  const Window window = pool_window(s);
  if (!s.wants(1)) return lower::max_pool(s.inputs[0], window);
  const Expr largest = lower::max_pool(x, window);
  const auto taps = [&](Expr each, double fill) {
    return merge_axes(windows_of(each, window, scalar(s.builder, each.dtype(), fill)), x.rank(),
                      x.rank() - 2);
  };
  const Expr indices = taps(flat_indices(x, s.flag("storage_order")), -1);
  const Expr values = taps(x, -HUGE_VAL);
  // The padding has the type's lowest value, so it can tie with data. It must not win such a tie.
  const Expr wins =
      (indices >= 0) & (is_equal(values, unsqueeze(largest, x.rank())) | ~is_equal(values, values));
  const Expr tap = reduce(ReduceOp::ArgMax, cast(wins, DType::I32), {x.rank()});
  return {largest,
          gather(indices, chain(axis_range(0, x.rank()), Axes{ir::kIndexed}), {tap}, largest.shape())};
}

Outputs max_unpool(const Site& s) {
  const Expr x = s[0];
  Shape shape = sizes_of(x, 0, 2);
  for (const Slide& slide : pool_window(s)) {
    shape.push_back(((x.size(std::ssize(shape)) - 1) * slide.stride) + slide.taps - slide.before -
                    slide.after);
  }
  if (s.has(2)) shape = read_sizes(s[2]);
  const Expr zeros = fill(s.builder, {x.dtype(), {product(shape)}}, 0);
  return reshape(scatter(zeros, {ir::kIndexed}, {conform(s[1], x.shape(), "the indices")}, x), shape);
}

Outputs lp_pool(const Site& s) {
  const double p = s.real("p", 2);
  return power(sum_pool(power(abs(s[0]), p), pool_window(s)), 1 / p);
}

Outputs global_lp_pool(const Site& s) {
  const double p = s.real("p", 2);
  return power(sum(power(abs(s[0]), p), spatial_axes(s[0]), true), 1 / p);
}

Outputs lrn(const Site& s) {
  const Expr x = s[0];
  const std::int64_t size = s.integer("size");
  Window window(x.rank() > 1 ? x.rank() - 1 : 1);
  window[0] = {.taps = size, .before = (size - 1) / 2, .after = size / 2};
  const Expr squares = pick(sum_pool(unsqueeze(x * x, 1), window), 1, 0);
  return x / power(s.real("bias", 1) + (s.real("alpha", 1e-4) / static_cast<double>(size) * squares),
                   s.real("beta", 0.75));
}

Outputs col2im(const Site& s) {
  Builder& b = s.builder;
  const Shape image = read_sizes(s[1]);
  const Shape block = read_sizes(s[2]);
  const Window window = window_of(s, image, block);
  // Padding goes to one spare element after the image.
  const Dim size = product(image);
  const Expr targets =
      windows_of(reshape(iota(b, size), chain(Shape{1, 1}, image)), window, integer(b, size));
  const int spatial = static_cast<int>(image.size());
  const Dim count = product(sizes_of(targets, 2, 2 + spatial));
  const Expr by_tap = transpose(reshape(targets, {count, product(block)}), {1, 0});
  const Expr columns = split_axis(s[0], 1, {floor_div(s[0].size(1), product(block)), product(block)});
  const Shape outer = sizes_of(columns, 0, 2);
  const Expr sums =
      scatter(fill(b, {columns.dtype(), chain(outer, Shape{size + 1})}, 0), {0, 1, ir::kIndexed}, {by_tap},
              conform(columns, chain(outer, by_tap.shape()), "the input"), ScalarOp::Add);
  return reshape(slice(sums, 2, 0, size), chain(outer, image));
}

}  // namespace

Window window_of(const Site& s, const Shape& sizes, const Shape& taps) {
  const std::size_t rank = sizes.size();
  if (taps.size() != rank)
    reject("the kernel has {} axes, but the input has {} spatial axes", taps.size(), rank);
  const Extents strides = s.integers("strides", rank, 1);
  const Extents dilations = s.integers("dilations", rank, 1);
  const Extents pads = s.integers("pads", 2 * rank, 0);
  const std::string mode = auto_pad(s);
  Window window;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    Slide& slide = window.emplace_back(Slide{taps[axis], strides[axis], dilations[axis]});
    slide.ceil = s.flag("ceil_mode") && !mode.starts_with("SAME") && slide.stride > 1;
    if (mode == "NOTSET") {
      slide.before = pads[axis];
      slide.after = pads[rank + axis];
    } else if (mode != "VALID") {
      const Dim last_start = (ceil_div(sizes[axis], slide.stride) - 1) * slide.stride;
      share_padding(slide, max(last_start + slide.reach() - sizes[axis], 0), mode == "SAME_UPPER");
    }
  }
  return window;
}

Window convolution_window(const Site& s, Expr x, Expr weights) {
  return window_of(s, spatial_sizes(x), taps_of(s, weights));
}

Rules window_rules() {
  using S = const Site&;
  constexpr auto kWide = Rule::kWide;
  return {
      {"AveragePool",
       [](S s) -> Outputs { return average_pool(s[0], pool_window(s), s.flag("count_include_pad")); },
       "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides", kWide},
      {"CausalConvWithState", causal_conv_with_state, "activation dilation", kWide},
      {"Col2Im", col2im, "dilations pads strides", kWide},
      {"Conv",
       [](S s) -> Outputs {
         return conv(s.item(0), s.item(1), s.optional(2), convolution_window(s, s[0], s[1]),
                     s.integer("group", 1));
       },
       "auto_pad dilations group kernel_shape pads strides", kWide},
      {"ConvTranspose", conv_transpose,
       "auto_pad dilations group kernel_shape output_padding output_shape pads strides", kWide},
      {"GlobalAveragePool", [](S s) -> Outputs { return mean(s[0], spatial_axes(s[0])); }, "", kWide},
      {"GlobalLpPool", global_lp_pool, "p", kWide},
      {"GlobalMaxPool", [](S s) -> Outputs { return reduce(ReduceOp::Max, s[0], spatial_axes(s[0]), true); }},
      {"LRN", lrn, "alpha beta bias size", kWide},
      {"LpPool", lp_pool, "auto_pad ceil_mode dilations kernel_shape p pads strides", kWide},
      {"MaxPool", max_pool, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
      {"MaxUnpool", max_unpool, "kernel_shape pads strides"},
  };
}

}  // namespace cleave::lower::onnx
