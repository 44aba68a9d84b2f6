#include <memory>

#include "lower/formulas/quantized_products.h"
#include "lower/onnx/rules.h"
#include "lower/onnx/window.h"
#include "support/error.h"

namespace cleave::lower::onnx {
namespace {

/// Lines up a scale or zero point that is for the whole input, or for each position along the node's axis.
Expr per_axis(const Site& s, Expr parameter) {
  return parameter.rank() > 1 ? reshape(parameter, {}) : along_axis(parameter, s[0], s.integer("axis", 1));
}

/// Does the same for a parameter that may also be for each block along that axis.
Expr per_block(const Site& s, Expr parameter) {
  const Expr x = s[0];
  const std::int64_t block = s.integer("block_size", 0);
  if (block <= 0) return per_axis(s, parameter);
  const int axis = s.axis(x, 1);
  Shape blocks = x.shape();
  blocks[axis] = ceil_div(x.size(axis), block);
  return take(conform(parameter, blocks, "a blocked scale or zero point"),
              iota(s.builder, x.size(axis)) / Operand::size(block), axis);
}

DType stated_dtype(const Site& s, std::string_view attribute, DType fallback) {
  return s.integer(attribute, 0) != 0 ? dtype_of(s.integer(attribute)) : fallback;
}

/// Arithmetic with a narrow scale is done in float32.
DType scale_dtype(const Site& s) { return is_narrow(s[1].dtype()) ? DType::F32 : s[1].dtype(); }

Outputs quantize_linear(const Site& s) {
  const DType precision =
      stated_dtype(s, "precision", is_integer(s[1].dtype()) ? DType::F64 : scale_dtype(s));
  const Expr scale = per_block(s, cast(s[1], precision));
  const Expr zero_point =
      s.has(2) ? per_block(s, s[2]) : scalar(s.builder, stated_dtype(s, "output_dtype", DType::U8), 0);
  const auto quantize = [&](Expr x) {
    return to_codes(cast(cast(x, precision) / scale, compute_type(precision)), zero_point,
                    s.flag("saturate", true));
  };
  const bool is_uniform = scale.rank() == 0 && zero_point.rank() == 0 && !is_narrow(zero_point.dtype());
  if (!is_uniform) return quantize(s[0]);
  const ScaledSums* sums = precision == s[0].dtype() ? s.inputs[0].scaled_sums.get() : nullptr;
  const std::optional<Expr> steps = sums != nullptr ? sums->over(scale) : std::nullopt;
  return steps ? to_codes(*steps, zero_point) : before_moving(s[0], quantize);
}

Outputs dequantize_linear(const Site& s) {
  const DType dtype = stated_dtype(s, "output_dtype", scale_dtype(s));
  if (is_float(s[0].dtype())) unsupported("dequantising {} is not supported", name_of(s[0].dtype()));
  const Expr scale = cast(s[1], compute_type(dtype));
  if (const std::int64_t block = s.integer("block_size", 0); block > 0) {
    const Encoding blocks{s[0], scale, s.optional(2), s.axis(s[0], 1), block};
    Item result = cast(decode({s[0], scale, blocks.zero_point, blocks.axis, block}), dtype);
    result.encoding = std::make_shared<const Encoding>(blocks);
    return result;
  }
  const std::optional<Expr> zero_point = s.has(2) ? std::optional(per_axis(s, s[2])) : std::nullopt;
  const Expr real = dequantize(s[0], per_axis(s, scale), zero_point);
  Item result = cast(real, dtype);
  // A product must see the rounding to a 16-bit float, so it cannot go back to the codes.
  if (real.dtype() != dtype) return result;
  const std::int64_t axis = s.integer("axis", 1);
  const auto flat = [](Expr parameter) { return parameter.rank() > 1 ? reshape(parameter, {}) : parameter; };
  result.encoding = std::make_shared<const Encoding>(
      Encoding{s[0], flat(scale), s.has(2) ? std::optional(flat(s[2])) : std::nullopt,
               static_cast<int>(axis < 0 ? axis + s[0].rank() : axis)});
  return result;
}

Outputs dynamic_quantize_linear(const Site& s) {
  const Quantized x = quantize_dynamically(s[0]);
  return {x.codes, x.scale, x.zero_point};
}

Expr integer_convolution(const Site& s, Expr x, std::size_t x_zero, Expr weights, std::size_t weights_zero) {
  return integer_conv(x, s.optional(x_zero), weights, s.optional(weights_zero),
                      convolution_window(s, x, weights), s.integer("group", 1));
}

Expr requantize(const Site& s, Expr sums, Expr scale) {
  const Expr multiplier = scale / reshape(cast(s[6], DType::F32), {});
  return to_codes(cast(sums, DType::F32) * multiplier, reshape(s[7], {}));
}

Outputs qlinear_matmul(const Site& s) {
  const Expr sums = integer_matmul(s[0], s.optional(2), s[3], s.optional(5));
  return requantize(
      s, sums, along_axis(cast(s[1], DType::F32), sums, -2) * along_axis(cast(s[4], DType::F32), sums, -1));
}

Outputs qlinear_conv(const Site& s) {
  Expr sums = integer_convolution(s, s[0], 2, s[3], 5);
  if (s.has(8)) sums = sums + spread(s[8], sums.shape(), {1});
  return requantize(s, sums, along_axis(reshape(s[1], {}) * s[4], sums, 1));
}

}  // namespace

Rules quantized_rules() {
  using S = const Site&;
  constexpr std::string_view kWindow = "auto_pad dilations group kernel_shape pads strides";
  return {
      {"ConvInteger", [](S s) -> Outputs { return integer_convolution(s, s[0], 2, s[1], 3); }, kWindow},
      {"DequantizeLinear", dequantize_linear, "axis block_size output_dtype"},
      {"DynamicQuantizeLinear", dynamic_quantize_linear},
      {"MatMulInteger",
       [](S s) -> Outputs { return integer_matmul(s[0], s.optional(2), s[1], s.optional(3)); }},
      {"QLinearConv", qlinear_conv, kWindow},
      {"QLinearMatMul", qlinear_matmul},
      {"QuantizeLinear", quantize_linear, "axis block_size output_dtype precision saturate"},
  };
}

}  // namespace cleave::lower::onnx
