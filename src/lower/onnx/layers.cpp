// Matrix products, norms and losses.

#include <algorithm>
#include <utility>

#include "lower/formulas/einsum.h"
#include "lower/formulas/linear.h"
#include "lower/formulas/quantized_products.h"
#include "lower/formulas/statistics.h"
#include "lower/onnx/rules.h"
#include "support/error.h"

namespace cleave::lower::onnx {
namespace {

Outputs gemm(const Site& s) {
  const int rank = s.opset < 29 ? 2 : std::max(s[0].rank(), 1);
  if (s[0].rank() != rank || s[1].rank() != 2)
    reject("shapes {} and {} cannot be multiplied", to_string(s[0].shape()), to_string(s[1].shape()));
  Item a = s.item(0);
  if (s.flag("transA") && rank > 1) a = rank == 2 ? transposed(a) : Item(move_axis(s[0], rank - 1, rank - 2));
  const Expr product = matmul(a, s.flag("transB") ? transposed(s.item(1)) : s.item(1)).tensor();
  const double alpha = s.real("alpha", 1);
  const double beta = s.has(2) ? s.real("beta", 1) : 0;
  const bool exact = is_float(product.dtype()) || (alpha == 1 && (beta == 1 || beta == 0));
  const DType dtype = exact ? product.dtype() : DType::F64;
  Expr y = cast(product, dtype) * alpha;
  if (beta != 0) y = y + broadcast_to(cast(s[2], dtype) * beta, y.shape());
  return cast(y, product.dtype());
}

Outputs grouped_matmul(const Site& s) {
  const Expr y =
      contract(s[0], {0, 3}, take(s[1], s[2], 0), s.flag("transB") ? Axes{0, 1, 2, 3} : Axes{0, 1, 3, 2}, 3);
  return s.has(3) ? y + take(s[3], s[2], 0) : y;
}

Outputs batch_normalization(const Site& s) {
  const Expr x = cast(s[0], compute_type(s[0].dtype()));  // The running values keep a type of their own.
  const auto parameter = [&](std::size_t input) { return cast(s[input], x.dtype()); };
  const auto normalize = [&](Expr average, Expr variance) {
    const Expr scale = parameter(1) / sqrt(variance + s.real("epsilon", 1e-5));
    const Axes axes = x.rank() == 1 ? Axes{0} : axis_range(1, 1 + scale.rank());
    const auto over = [&](Expr values) { return spread(values, x.shape(), axes); };
    // Folding the mean into the bias would cancel two large products where the mean is large.
    return cast(((x - over(average)) * over(scale)) + over(parameter(2)), s[0].dtype());
  };
  if (s.opset < 14 && s.wants(1)) unsupported("the training outputs of opsets before 14 are not supported");
  if (!s.flag("training_mode")) return normalize(parameter(3), parameter(4));

  const Axes others = chain(Axes{0}, axis_range(2, x.rank()));
  const Expr centred = x - mean(x, others);
  const Expr average = flatten(mean(x, others));
  const Expr variance = flatten(mean(centred * centred, others));
  const double momentum = s.real("momentum", 0.9);
  const auto running = [&](std::size_t input, Expr current) {
    return cast((parameter(input) * momentum) + (current * (1 - momentum)), s[input].dtype());
  };
  return {normalize(average, variance), running(3, average), running(4, variance)};
}

Outputs instance_normalization(const Site& s) {
  const Expr y = standardize(s[0], axis_range(2, s[0].rank()), s.real("epsilon", 1e-5)).value;
  return (y * per_channel(s[1], y)) + per_channel(s[2], y);
}

Outputs group_normalization(const Site& s) {
  const Expr x = s[0];
  const std::int64_t groups = s.integer("num_groups");
  const Expr grouped = split_axis(x, 1, {groups, floor_div(x.size(1), groups)});
  const Expr y = standardize(grouped, axis_range(2, grouped.rank()), s.real("epsilon", 1e-5)).value;
  // Before opset 21, the scale and bias have one value for each group.
  const Expr shaped = s.opset < 21 ? y : reshape(y, x.shape());
  return reshape((shaped * per_channel(s[1], shaped)) + per_channel(s[2], shaped), x.shape());
}

Outputs layer_normalization(const Site& s) {
  const Expr x = cast(s[0], compute_type(s[0].dtype()));
  const Standardized standard = standardize(x, axis_range(s.axis(x, -1), x.rank()), s.real("epsilon", 1e-5));
  Expr y = standard.value * broadcast_to(cast(s[1], x.dtype()), x.shape());
  if (s.has(2)) y = y + broadcast_to(cast(s[2], x.dtype()), x.shape());
  const DType stash = dtype_of(s.integer("stash_type", 1));
  return {cast(y, s[0].dtype()), cast(standard.mean, stash), cast(standard.inverse_deviation, stash)};
}

Outputs rms_normalization(const Site& s) {
  const Expr x = cast(s[0], compute_type(s[0].dtype()));
  const Expr y = x * inverse_rms(x, axis_range(s.axis(x, -1), x.rank()), s.real("epsilon", 1e-5));
  return cast(y * broadcast_to(cast(s[1], x.dtype()), x.shape()), s[1].dtype());
}

Outputs mean_variance_normalization(const Site& s) {
  Axes axes = s.has("axes") ? Axes{} : Axes{0, 2, 3};
  for (const std::int64_t axis : s.integers("axes")) axes.push_back(ir::normalize_axis(axis, s[0].rank()));
  const Expr centred = s[0] - mean(s[0], axes);
  return centred / (sqrt(mean(centred * centred, axes)) + s.real("epsilon", 1e-9));
}

Outputs lp_normalization(const Site& s) {
  const Expr x = s[0];
  const std::int64_t p = s.integer("p", 2);
  if (p != 1 && p != 2) reject("p is {}, but must be 1 or 2", p);
  const Axes axes{s.axis(x, -1)};
  const Expr norm = p == 1 ? sum(abs(x), axes, true) : sqrt(sum(x * x, axes, true));
  return select(is_equal(norm, 0), 0, x / norm);
}

Expr likelihood_loss(const Site& s, Expr log_probabilities) {
  const Expr labels = cast(s[1], DType::I64);
  const Expr counts = s.has("ignore_index") ? ~is_equal(labels, Operand::size(s.integer("ignore_index")))
                                            : fill(s.builder, {DType::Bool, labels.shape()}, 1);
  const Expr classes = select(counts, labels, 0);
  const Axes axes = chain(Axes{0, ir::kIndexed}, axis_range(1, labels.rank()));
  const Expr picked = gather(log_probabilities, axes, {classes}, labels.shape());
  const Expr weights =
      select(counts, s.has(2) ? take(s[2], classes, 0) : scalar(s.builder, picked.dtype(), 1), 0);
  const Expr losses = select(counts, -picked * weights, 0);
  const std::string reduction = s.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  const Axes all = axis_range(0, labels.rank());
  return reduction == "sum" ? sum(losses, all) : sum(losses, all) / sum(weights, all);
}

Outputs softmax_cross_entropy_loss(const Site& s) {
  const Expr log_probabilities = log_softmax(s[0], {1});
  return {likelihood_loss(s, log_probabilities), log_probabilities};
}

}  // namespace

Rules layer_rules() {
  using S = const Site&;
  constexpr auto kWide = Rule::kWide;
  return {
      {"BatchNormalization", batch_normalization, "epsilon momentum spatial training_mode"},
      {"Einsum", [](S s) -> Outputs { return einsum(s.text("equation"), s.tensors()); }, "equation", kWide},
      {"Gemm", gemm, "alpha beta transA transB", kWide},
      {"GroupNormalization", group_normalization, "epsilon num_groups stash_type", kWide},
      {"GroupedMatMul", grouped_matmul, "transB", kWide},
      {"InstanceNormalization", instance_normalization, "epsilon", kWide},
      {"LayerNormalization", layer_normalization, "axis epsilon stash_type"},
      {"LpNormalization", lp_normalization, "axis p", kWide},
      {"MatMul", [](S s) -> Outputs { return matmul(s.item(0), s.item(1)); }, "", kWide},
      {"MeanVarianceNormalization", mean_variance_normalization, "axes epsilon", kWide},
      {"NegativeLogLikelihoodLoss", [](S s) -> Outputs { return likelihood_loss(s, s[0]); },
       "ignore_index reduction", kWide},
      {"RMSNormalization", rms_normalization, "axis epsilon stash_type"},
      {"SoftmaxCrossEntropyLoss", softmax_cross_entropy_loss, "ignore_index reduction", kWide},
  };
}

}  // namespace cleave::lower::onnx
