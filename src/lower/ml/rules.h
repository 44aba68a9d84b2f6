#pragma once

#include <string_view>
#include <vector>

#include "lower/site.h"

/// These are the ops of `ai.onnx.ml`. ONNX leaves much of them unspecified, and there they follow ONNX
/// Runtime.
namespace cleave::lower::ml {

using ir::ReduceOp;

Rules feature_rules();
Rules linear_rules();
Rules svm_rules();
Rules tree_rules();
Rules all_rules();

/// Returns the first input as a matrix of this type. A vector is one row.
Expr rows_of(const Site& s, DType dtype = DType::F32);

/// Returns a constant of these values. It rejects the attribute `name` if they do not fill the shape.
Expr table_of(const Site& s, std::string_view name, const std::vector<double>& values, const Extents& shape,
              DType dtype = DType::F32);
/// Does the same for the attribute's own values.
Expr table_of(const Site& s, std::string_view name, const Extents& shape);

/// Returns how many labels a classifier has.
std::int64_t count_labels(const Site& s);
/// Returns a classifier's outputs: the labels at these positions, which are integers or strings, and the
/// scores.
Outputs with_labels(const Site& s, Expr positions, Expr scores);

/// The values are those of TreeEnsemble's attribute.
enum class Transform : std::uint8_t { None, Softmax, Logistic, SoftmaxZero, Probit };

/// Reads the attribute `post_transform` that is a string.
Transform transform_of(const Site& s);
/// Transforms each row of scores. A single column takes only None and Probit, since ONNX Runtime ignores the
/// others there and ONNX does not.
Expr transform(Expr scores, Transform kind);
/// Makes the scores of two classes from the second one's. If no transform says otherwise, the first class
/// gets the complement of a probability, or the negation of a margin.
Expr both_classes(Expr score, Transform kind, bool is_probability);

}  // namespace cleave::lower::ml
