#include "lower/formulas/linear.h"

#include "lower/ml/rules.h"
#include "support/error.h"

namespace cleave::lower::ml {
namespace {

Expr linear_scores(const Site& s, std::int64_t count) {
  if (count < 1) reject("it has {} targets, but needs at least 1", count);
  const std::int64_t features = std::ssize(s.reals("coefficients")) / count;
  const Expr products = dense(rows_of(s), table_of(s, "coefficients", {count, features}));
  return s.reals("intercepts").empty() ? products : products + table_of(s, "intercepts", {count});
}

Outputs linear_regressor(const Site& s) {
  return transform(linear_scores(s, s.integer("targets", 1)), transform_of(s));
}

Outputs linear_classifier(const Site& s) {
  const std::int64_t classes = count_labels(s);
  if (classes == 2 && s.reals("intercepts").size() == 1) {
    const Expr score = linear_scores(s, 1);
    return with_labels(s, pick(score, 1, 0) > 0,
                       both_classes(score, transform_of(s), /*is_probability=*/true));
  }
  if (classes < 2) unsupported("a classifier with one class is not supported");
  const Expr scores = linear_scores(s, classes);
  return with_labels(s, reduce(ReduceOp::ArgMax, scores, {1}), transform(scores, transform_of(s)));
}

}  // namespace

Rules linear_rules() {
  return {
      {"ai.onnx.ml.LinearClassifier", linear_classifier,
       "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform"},
      {"ai.onnx.ml.LinearRegressor", linear_regressor, "coefficients intercepts post_transform targets"},
  };
}

}  // namespace cleave::lower::ml
