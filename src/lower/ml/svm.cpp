#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "lower/formulas/linear.h"
#include "lower/ml/rules.h"
#include "runtime/routines/library.h"
#include "support/error.h"

namespace cleave::lower::ml {
namespace {

/// Returns the kernel of each row with each of the `count` support vectors.
Expr svm_kernel(const Site& s, std::int64_t count) {
  const Expr x = rows_of(s);
  const std::int64_t features = std::ssize(s.reals("support_vectors")) / count;
  const Expr vectors = table_of(s, "support_vectors", {count, features});
  const std::string kind = s.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  if (kind == "LINEAR") return dense(x, vectors);
  const std::vector<double> parameters =
      s.has("kernel_params") ? s.reals("kernel_params") : std::vector(3, 0.0);
  if (parameters.size() != 3) reject("kernel_params has {} values, but needs 3", parameters.size());
  const double gamma = parameters[0];
  if (kind == "RBF") {
    // Expanding the square into products would lose the small distances between large vectors.
    const Expr difference = unsqueeze(conform(x, {x.size(0), features}, "the input"), 1) - vectors;
    return exp(sum(difference * difference, {2}) * -gamma);
  }
  const Expr affine = (dense(x, vectors) * gamma) + parameters[1];
  return kind == "POLY" ? power(affine, parameters[2]) : tanh(affine);
}

Outputs svm_regressor(const Site& s) {
  if (transform_of(s) != Transform::None) unsupported("a post_transform is not supported");
  const std::int64_t count = s.integer("n_supports", 0);
  const Expr weights = table_of(s, "coefficients", {1, std::ssize(s.reals("coefficients"))});
  const Expr y = dense(count > 0 ? svm_kernel(s, count) : rows_of(s), weights) + table_of(s, "rho", {1});
  return s.flag("one_class") ? (cast(y > 0, DType::F32) * 2) - 1 : y;
}

/// There is one contest between each class and each later one. These are the two classes of each.
struct Contests {
  explicit Contests(std::int64_t classes) {
    for (std::int64_t i = 0; i < classes; ++i) {
      for (std::int64_t j = i + 1; j < classes; ++j) {
        first.push_back(i);
        second.push_back(j);
      }
    }
  }

  std::int64_t count() const { return std::ssize(first); }

  Extents first;
  Extents second;
};

/// Returns a matrix whose element [row, i, j] sums the kernels of class i's vectors, with their coefficients
/// against the j-th of the other classes. It is float64, since the sums of two classes nearly cancel.
Expr class_sums(const Site& s, const Extents& sizes) {
  const std::int64_t count = std::reduce(sizes.begin(), sizes.end());
  const Expr kernels = cast(svm_kernel(s, count), DType::F64);
  const Expr coefficients = cast(table_of(s, "coefficients", {std::ssize(sizes) - 1, count}), DType::F64);
  Exprs sums;
  for (std::int64_t start = 0; const std::int64_t size : sizes) {
    sums.push_back(dense(slice(kernels, 1, start, size), slice(coefficients, 1, start, size)));
    start += size;
  }
  return ir::stack(sums, 1);
}

Expr columns_at(Expr matrix, const Extents& columns) {
  return take(matrix,
              matrix.builder().constant(Tensor::from_integers(DType::I64, {std::ssize(columns)}, columns)),
              1);
}

/// A margin above 0 is a win for the contest's first class.
Expr contest_margins(const Site& s, const Extents& sizes, const Contests& contests) {
  const std::int64_t others = std::ssize(sizes) - 1;
  Extents of_first;
  Extents of_second;
  for (std::int64_t i = 0; i < contests.count(); ++i) {
    of_first.push_back((contests.first[i] * others) + contests.second[i] - 1);
    of_second.push_back((contests.second[i] * others) + contests.first[i]);
  }
  const Expr sums = merge_axes(class_sums(s, sizes), 1, 2);
  return cast(columns_at(sums, of_first) + columns_at(sums, of_second), DType::F32) +
         table_of(s, "rho", {contests.count()});
}

/// Returns [row, i, j], which is class i's share of its contest with class j. `shares` has the first
/// classes'.
Expr share_matrix(Expr shares, std::int64_t classes, const Contests& contests) {
  const std::int64_t count = contests.count();
  Extents columns(classes * classes, 2 * count);
  for (std::int64_t i = 0; i < count; ++i) {
    columns[(contests.first[i] * classes) + contests.second[i]] = i;
    columns[(contests.second[i] * classes) + contests.first[i]] = count + i;
  }
  const Expr zeros = fill(shares.builder(), {shares.dtype(), {shares.size(0), 1}}, 0);
  return split_axis(columns_at(ir::concat({shares, 1 - shares, zeros}, 1), columns), 1, {classes, classes});
}

Expr svm_probabilities(const Site& s, Expr margins, std::int64_t classes, const Contests& contests) {
  constexpr double kLeast = 1e-7;
  const Expr logits =
      (margins * table_of(s, "prob_a", {contests.count()})) + table_of(s, "prob_b", {contests.count()});
  const Expr pairwise = share_matrix(clamp(sigmoid(-logits), kLeast, 1 - kLeast), classes, contests);
  return call(s.builder, runtime::routines::find("couple_probabilities").value(), {pairwise},
              {{DType::F32, {margins.size(0), classes}}})[0];
}

Outputs svm_classifier(const Site& s) {
  const std::int64_t classes = count_labels(s);
  const Extents sizes = s.integers("vectors_per_class");
  if (sizes.empty() || classes < 2)
    unsupported("a model with no support vectors or one class is not supported");
  const std::int64_t most = std::ssize(s.reals("coefficients"));
  if (std::ssize(sizes) != classes || std::ranges::min(sizes) < 0 || std::ranges::max(sizes) < 1 ||
      std::ranges::max(sizes) > most || std::ssize(s.reals("rho")) != classes * (classes - 1) / 2)
    reject("vectors_per_class or rho does not fit {} classes with {} coefficients", classes, most);
  const Contests contests(classes);
  const Expr margins = contest_margins(s, sizes, contests);
  const Expr votes = sum(share_matrix(cast(margins > 0, DType::F32), classes, contests), {2});
  const Expr winners = reduce(ReduceOp::ArgMax, votes, {1});
  const Transform kind = transform_of(s);
  if (!s.reals("prob_a").empty())
    return with_labels(s, winners, transform(svm_probabilities(s, margins, classes, contests), kind));
  return with_labels(
      s, winners,
      classes == 2 ? both_classes(margins, kind, /*is_probability=*/false) : transform(margins, kind));
}

}  // namespace

Rules svm_rules() {
  return {
      {"ai.onnx.ml.SVMClassifier", svm_classifier,
       "classlabels_ints classlabels_strings coefficients kernel_params kernel_type post_transform prob_a "
       "prob_b "
       "rho support_vectors vectors_per_class",
       Rule::kHost},
      {"ai.onnx.ml.SVMRegressor", svm_regressor,
       "coefficients kernel_params kernel_type n_supports one_class post_transform rho support_vectors"},
  };
}

}  // namespace cleave::lower::ml
