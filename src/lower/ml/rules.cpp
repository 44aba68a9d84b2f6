#include "lower/ml/rules.h"

#include <numbers>
#include <string>

#include "lower/formulas/statistics.h"
#include "lower/strings.h"
#include "support/error.h"

namespace cleave::lower::ml {
namespace {

Extents integer_labels(const Site& s) {
  return s.integers(s.has("classlabels_ints") ? "classlabels_ints" : "classlabels_int64s");
}

/// This is the inverse of the normal distribution. It uses Winitzki's approximation of the inverse error
/// function, as ONNX's reference and ONNX Runtime do.
Expr probit(Expr p) {
  constexpr double kA = 0.147;
  const Expr x = (p * 2) - 1;
  const Expr logarithm = log((1 - x) * (1 + x));
  const Expr middle = (logarithm * 0.5) + (2 / (std::numbers::pi * kA));
  const Expr magnitude = sqrt(maximum(sqrt((middle * middle) - (logarithm / kA)) - middle, 0));
  return select(x < 0, -magnitude, magnitude) * std::numbers::sqrt2;
}

/// This is a softmax in which scores of zero take no part.
Expr softmax_of_nonzero(Expr scores) {
  constexpr double kZero = 1e-7;
  const Expr terms = select(abs(scores) > kZero, exp(scores - reduce(ReduceOp::Max, scores, {1}, true)), 0);
  return terms / sum(terms, {1}, true);
}

}  // namespace

Rules all_rules() { return chain(feature_rules(), linear_rules(), svm_rules(), tree_rules()); }

Expr rows_of(const Site& s, DType dtype) {
  if (s[0].rank() != 1 && s[0].rank() != 2) reject("its input has rank {}, but needs 1 or 2", s[0].rank());
  return cast(s[0].rank() == 1 ? unsqueeze(s[0], 0) : s[0], dtype);
}

Expr table_of(const Site& s, std::string_view name, const std::vector<double>& values, const Extents& shape,
              DType dtype) {
  if (std::ssize(values) != element_count(shape))
    reject("attribute '{}' has {} values, but needs {}", name, values.size(), element_count(shape));
  return s.builder.constant(Tensor::from_doubles(dtype, shape, values));
}

Expr table_of(const Site& s, std::string_view name, const Extents& shape) {
  return table_of(s, name, s.reals(name), shape);
}

std::int64_t count_labels(const Site& s) {
  const std::int64_t strings = std::ssize(s.texts("classlabels_strings"));
  const std::int64_t integers = std::ssize(integer_labels(s));
  if ((strings == 0) == (integers == 0)) reject("it needs one list of class labels");
  return strings + integers;
}

Outputs with_labels(const Site& s, Expr positions, Expr scores) {
  const Extents labels = integer_labels(s);
  const Expr at = cast(positions, DType::I64);
  Outputs outputs =
      labels.empty()
          ? strings_at(at, s.texts("classlabels_strings"))
          : take(s.builder.constant(Tensor::from_integers(DType::I64, {std::ssize(labels)}, labels)), at, 0);
  outputs.items.emplace_back(scores);
  return outputs;
}

Transform transform_of(const Site& s) {
  const std::string name =
      s.choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
  if (name == "SOFTMAX") return Transform::Softmax;
  if (name == "LOGISTIC") return Transform::Logistic;
  if (name == "SOFTMAX_ZERO") return Transform::SoftmaxZero;
  return name == "PROBIT" ? Transform::Probit : Transform::None;
}

Expr transform(Expr scores, Transform kind) {
  if (kind == Transform::None) return scores;
  if (kind == Transform::Probit) return probit(scores);
  if (scores.size(1) == 1)
    unsupported("a logistic or softmax post_transform of a single score is not supported");
  if (kind == Transform::Logistic) return sigmoid(scores);
  return kind == Transform::Softmax ? softmax(scores, {1}) : softmax_of_nonzero(scores);
}

Expr both_classes(Expr score, Transform kind, bool is_probability) {
  if (kind == Transform::Logistic) return sigmoid(ir::concat({-score, score}, 1));
  if (kind != Transform::None)
    unsupported("a softmax or probit post_transform of one score for two classes is not supported");
  return ir::concat({is_probability ? 1 - score : -score, score}, 1);
}

}  // namespace cleave::lower::ml
