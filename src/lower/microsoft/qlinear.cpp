// Ops that dequantise their inputs, do what an op of ONNX does, and quantise its result. Each quantised input
// is followed by its scale and its zero point.

#include <string_view>
#include <utility>

#include "lower/as_onnx.h"
#include "lower/formulas/quantization.h"
#include "lower/formulas/statistics.h"
#include "lower/microsoft/rules.h"
#include "support/error.h"

namespace cleave::lower::microsoft {
namespace {

Expr real_input(const Site& s, std::size_t input) {
  return dequantize(s[input], reshape(s[input + 1], {}),
                    reshape(s.input_or(input + 2, s[input].dtype(), 0), {}));
}

/// The result's scale is the input of that index, and its zero point is the next.
Expr quantized_result(const Site& s, Expr y, std::size_t scale) {
  return to_codes(y / reshape(s[scale], {}), reshape(s.input_or(scale + 1, s[0].dtype(), 0), {}));
}

/// Applies an op of ONNX to a first input that may have its channels last, and then so has the result.
Expr with_channels(const Site& s, std::string_view op, Items inputs, bool are_last) {
  if (are_last) inputs[0] = move_axis(inputs[0].tensor(), -1, 1);
  const Expr y = as_onnx_of_items(s, op, std::move(inputs), s.node.attributes)[0];
  return are_last ? move_axis(y, 1, -1) : y;
}

Outputs qlinear_unary(const Site& s, std::string_view op) {
  return quantized_result(s, with_channels(s, op, {real_input(s, 0)}, s.flag("channels_last")), 3);
}

template <ir::ScalarOp kOp>
Outputs qlinear_binary(const Site& s) {
  return quantized_result(s, ir::map(kOp, {real_input(s, 0), real_input(s, 3)}), 6);
}

Outputs qlinear_softmax(const Site& s) {
  const Expr x = real_input(s, 0);
  const int axis = s.axis(x, -1);
  return quantized_result(s, softmax(x, s.integer("opset") < 13 ? axis_range(axis, x.rank()) : Axes{axis}),
                          3);
}

Outputs qlinear_concat(const Site& s) {
  Exprs parts;
  for (std::size_t input = 2; input < s.inputs.size(); input += 3)
    parts.push_back(to_codes(real_input(s, input) / reshape(s[0], {}), reshape(s[1], {})));
  return ir::concat(parts, s.integer("axis"));
}

Outputs qlinear_where(const Site& s) {
  const Expr if_true = real_input(s, 1);
  return to_codes(select(s[0], if_true, real_input(s, 4)) / reshape(s[7], {}), reshape(s[8], {}));
}

/// ONNX Runtime has its own QuantizeLinear and DequantizeLinear, for 16-bit codes in older opsets.
Outputs as_default_domain(const Site& s) {
  return as_onnx_of_items(s, s.node.op, s.inputs, s.node.attributes);
}

}  // namespace

Rules qlinear_rules() {
  using S = const Site&;
  constexpr auto kPlain = Rule::kPlain;
  return {
      {"com.microsoft.DequantizeLinear", as_default_domain, "axis", kPlain, 3},
      {"com.microsoft.NhwcMaxPool",
       [](S s) -> Outputs { return with_channels(s, "MaxPool", {s[0]}, /*are_last=*/true); },
       "auto_pad ceil_mode dilations kernel_shape pads strides", kPlain, 1},
      {"com.microsoft.QLinearAdd", qlinear_binary<ir::ScalarOp::Add>, "", kPlain, 8},
      {"com.microsoft.QLinearAveragePool", [](S s) { return qlinear_unary(s, "AveragePool"); },
       "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides", kPlain, 5},
      {"com.microsoft.QLinearConcat", qlinear_concat, "axis"},
      {"com.microsoft.QLinearConv",
       [](S s) -> Outputs { return with_channels(s, "QLinearConv", s.inputs, s.flag("channels_last")); },
       "auto_pad channels_last dilations group kernel_shape pads strides", kPlain, 9},
      {"com.microsoft.QLinearGlobalAveragePool", [](S s) { return qlinear_unary(s, "GlobalAveragePool"); },
       "channels_last", kPlain, 5},
      {"com.microsoft.QLinearLeakyRelu", [](S s) { return qlinear_unary(s, "LeakyRelu"); }, "alpha", kPlain,
       5},
      {"com.microsoft.QLinearMul", qlinear_binary<ir::ScalarOp::Mul>, "", kPlain, 8},
      {"com.microsoft.QLinearSigmoid", [](S s) { return qlinear_unary(s, "Sigmoid"); }, "", kPlain, 5},
      {"com.microsoft.QLinearSoftmax", qlinear_softmax, "axis opset", kPlain, 5},
      {"com.microsoft.QLinearWhere", qlinear_where, "", kPlain, 9},
      {"com.microsoft.QuantizeLinear", as_default_domain, "axis", kPlain, 3},
  };
}

}  // namespace cleave::lower::microsoft
