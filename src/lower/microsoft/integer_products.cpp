// Products of 8-bit codes, whose sums are scaled to real numbers or to new codes.

#include <optional>

#include "lower/formulas/linear.h"
#include "lower/formulas/quantized_products.h"
#include "lower/microsoft/rules.h"
#include "lower/onnx/recurrent.h"
#include "support/error.h"

namespace cleave::lower::microsoft {
namespace {

/// Returns the real product of two quantised matrices. A vector of scales for `b` is for its columns.
Expr real_product(const Quantized& a, const Quantized& b) {
  const Expr sums = integer_matmul(a.codes, a.zero_point, b.codes, b.zero_point);
  return dequantize(sums, a.scale * along_axis(b.scale, sums, -1), std::nullopt);
}

Outputs dynamic_quantize_matmul(const Site& s) {
  return plus_bias(s, real_product(quantize_dynamically(s[0]), {s[1], s[2], s.input_or(3, s[1].dtype(), 0)}),
                   4);
}

Outputs matmul_integer_to_float(const Site& s) {
  const Quantized a{s[0], s[2], s.input_or(4, s[0].dtype(), 0)};
  return plus_bias(s, real_product(a, {s[1], s[3], s.input_or(5, s[1].dtype(), 0)}), 6);
}

Outputs qgemm(const Site& s) {
  const auto matrix = [&](std::size_t input, std::string_view flag) {
    return transpose(s[input], s.flag(flag) ? Axes{1, 0} : Axes{0, 1});
  };
  const Expr a = matrix(0, "transA");
  Expr sums = integer_matmul(a, reshape(s[2], {}), matrix(3, "transB"), s.optional(5));
  if (s.has(6)) sums = sums + broadcast_to(s[6], sums.shape());
  Expr scale = s.real("alpha", 1) * reshape(s[1], {}) * s[4];
  if (s.has(7)) scale = scale / reshape(s[7], {});
  const Expr y = dequantize(sums, scale, std::nullopt);
  return s.has(7) || s.has(8) ? to_codes(y, reshape(s[8], {})) : y;
}

/// The whole input is quantised once, and the hidden state in each step.
Outputs dynamic_quantize_lstm(const Site& s) {
  Site as_lstm = s;
  for (const std::size_t input : {1, 2}) {
    const Expr weights = s[input];
    as_lstm.inputs[input] = transpose(weights, {0, 2, 1});
  }
  return onnx::lstm(as_lstm, [&](Expr x, Expr weights, onnx::WeightsOf which) {
    const auto parameter = [&](std::size_t input, std::string_view name) {
      const Shape shape = s[input].rank() == 1 ? Shape{s[1].size(0)} : Shape{s[1].size(0), weights.size(0)};
      return pick(conform(s[input], shape, name), 0, which.direction);
    };
    const std::size_t first = which.recurrence ? 10 : 8;
    return real_product(quantize_dynamically(x), {transpose(weights, {1, 0}), parameter(first, "a scale"),
                                                  parameter(first + 1, "a zero point")});
  });
}

}  // namespace

Rules integer_rules() {
  constexpr auto kWide = Rule::kWide;
  return {
      {"com.microsoft.DynamicQuantizeLSTM", dynamic_quantize_lstm,
       "activation_alpha activation_beta activations clip direction hidden_size input_forget", kWide, 12},
      {"com.microsoft.DynamicQuantizeMatMul", dynamic_quantize_matmul, "", kWide, 5},
      {"com.microsoft.MatMulIntegerToFloat", matmul_integer_to_float, "", kWide, 7},
      {"com.microsoft.QGemm", qgemm, "alpha transA transB", kWide, 9},
  };
}

}  // namespace cleave::lower::microsoft
