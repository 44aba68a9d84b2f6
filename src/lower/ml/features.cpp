// These ops prepare a model's features, and present its results.

#include <cmath>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lower/ml/rules.h"
#include "lower/strings.h"
#include "support/error.h"

namespace cleave::lower::ml {
namespace {

Outputs array_feature_extractor(const Site& s) {
  return take(s[0].rank() == 1 ? unsqueeze(s[0], 0) : s[0], flatten(s[1]), -1);
}

Outputs scaler(const Site& s) {
  const Expr x = cast(s[0], s[0].dtype() == DType::F64 ? DType::F64 : DType::F32);
  const auto per_feature = [&](std::string_view name, double fallback) {
    const std::vector<double> values = s.has(name) ? s.reals(name) : std::vector{fallback};
    return broadcast_to(s.builder.constant(Tensor::from_doubles(x.dtype(), {std::ssize(values)}, values)),
                        x.shape());
  };
  return cast((x - per_feature("offset", 0)) * per_feature("scale", 1), DType::F32);
}

Outputs binarizer(const Site& s) {
  const Expr x = is_float(s[0].dtype()) ? s[0] : cast(s[0], DType::F64);
  return cast(x > s.real("threshold", 0), s[0].dtype());
}

Outputs normalizer(const Site& s) {
  const Expr x = rows_of(s);
  const std::string norm = s.choice("norm", {"MAX", "L1", "L2"});
  // A missing value takes no part in the search for the largest.
  const Expr divisor = norm == "MAX"  ? reduce(ReduceOp::Max, select(is_equal(x, x), x, -HUGE_VAL), {1}, true)
                       : norm == "L1" ? sum(abs(x), {1}, true)
                                      : sqrt(sum(x * x, {1}, true));
  return reshape(x / select(is_equal(divisor, 0), 1, divisor), s[0].shape());
}

Expr integer_list(const Site& s, const Extents& values, DType dtype = DType::I64) {
  return s.builder.constant(Tensor::from_integers(dtype, {std::ssize(values)}, values));
}

Expr real_list(const Site& s, const std::vector<double>& values, DType dtype = DType::F32) {
  return s.builder.constant(Tensor::from_doubles(dtype, {std::ssize(values)}, values));
}

Expr equal_or_both_nan(Expr a, Expr b) {
  return is_float(a.dtype()) ? is_equal(a, b) | ~(is_equal(a, a) | is_equal(b, b)) : is_equal(a, b);
}

Outputs imputer(const Site& s) {
  const Expr x = s[0];
  const bool is_real = is_float(x.dtype());
  const Expr imputed = is_real ? real_list(s, s.reals("imputed_value_floats"), x.dtype())
                               : integer_list(s, s.integers("imputed_value_int64s"), x.dtype());
  if (imputed.size(0) == 0) reject("it has no imputed values for {}", name_of(x.dtype()));
  const Expr replaced = is_real ? real_list(s, {s.real("replaced_value_float", 0)}, x.dtype())
                                : integer_list(s, {s.integer("replaced_value_int64", 0)}, x.dtype());
  return select(equal_or_both_nan(x, replaced), broadcast_to(imputed, x.shape()), x);
}

Outputs one_hot_encoder(const Site& s) {
  const Expr x = unsqueeze(cast(s[0], DType::I64), s[0].rank());
  const Extents categories = s.integers("cats_int64s");
  // Only one element may be set, so a category that is listed twice takes its last place, as in ONNX Runtime.
  Extents is_last(categories.size());
  std::set<std::int64_t> seen;
  for (std::size_t i = categories.size(); i-- > 0;) is_last[i] = seen.insert(categories[i]).second ? 1 : 0;
  Expr hits = is_equal(x, integer_list(s, categories));
  if (seen.size() < categories.size()) hits = hits & cast(integer_list(s, is_last), DType::Bool);
  // The cast has made 0 of NaN, which is in no category.
  if (is_float(s[0].dtype())) hits = hits & unsqueeze(is_equal(s[0], s[0]), s[0].rank());
  if (!s.flag("zeros", true)) {
    const Expr are_known =
        reduce(ReduceOp::Min, reduce(ReduceOp::Max, hits, {s[0].rank()}), axis_range(0, s[0].rank()));
    s.builder.require(equal(read_scalar(cast(are_known, DType::I64)), 1),
                      say("an input is not among the categories"));
  }
  return cast(hits, DType::F32);
}

Outputs feature_vectorizer(const Site& s) {
  const Extents widths = s.integers("inputdimensions");
  if (widths.size() != s.inputs.size())
    reject("inputdimensions has {} values, but there are {} inputs", widths.size(), s.inputs.size());
  Exprs parts;
  for (const Expr input : s.tensors()) {
    if (input.rank() == 0) reject("an input is a scalar");
    const Expr rows =
        cast(input.rank() == 1 ? unsqueeze(input, 0) : merge_axes(input, 1, input.rank() - 1), DType::F32);
    parts.push_back(
        pad(rows, {0, 0}, {0, Dim(widths[parts.size()]) - rows.size(1)}, scalar(s.builder, DType::F32, 0)));
  }
  return ir::concat(parts, 1);
}

/// Reads LabelEncoder's "keys" or "values", if they are numbers.
std::optional<Expr> encoder_list(const Site& s, const std::string& side) {
  if (s.has(side + "_tensor")) return flatten(s.builder.constant(s.tensor(side + "_tensor")));
  if (s.has(side + "_floats")) return real_list(s, s.reals(side + "_floats"));
  if (s.has(side + "_int64s")) return integer_list(s, s.integers(side + "_int64s"));
  return std::nullopt;
}

Outputs label_encoder(const Site& s) {
  const std::optional<Expr> keys = encoder_list(s, "keys");
  if (!keys) reject("it has no keys");
  const Dim count = keys->size(0);
  // The position after the last key stands for the default.
  const Expr matches = equal_or_both_nan(unsqueeze(s[0], s[0].rank()), *keys);
  const Expr candidates = select(matches, iota(s.builder, count), integer(s.builder, count));
  const Expr positions = minimum(reduce(ReduceOp::Min, candidates, {s[0].rank()}), integer(s.builder, count));
  const std::optional<Expr> values = encoder_list(s, "values");
  std::vector<std::string> strings = s.texts("values_strings");
  if ((values ? values->size(0) : Dim(std::ssize(strings))) != count)
    reject("its keys and values differ in number");
  if (!values) {
    strings.push_back(s.has("default_string") ? s.text("default_string") : "_Unused");
    return strings_at(positions, strings);
  }
  const DType dtype = values->dtype();
  const Expr otherwise = s.has("default_tensor")
                             ? reshape(s.builder.constant(s.tensor("default_tensor")), {1})
                         : is_float(dtype) ? real_list(s, {s.real("default_float", -0.0)}, dtype)
                                           : integer_list(s, {s.integer("default_int64", -1)}, dtype);
  return take(ir::concat({*values, otherwise}, 0), positions, 0);
}

/// cleave has no maps, so the scores stay a matrix with a column for each label.
Outputs zip_map(const Site& s) {
  const Expr scores = rows_of(s);
  return conform(scores, {scores.size(0), count_labels(s)}, "the scores");
}

}  // namespace

Rules feature_rules() {
  return {
      {"ai.onnx.ml.ArrayFeatureExtractor", array_feature_extractor},
      {"ai.onnx.ml.Binarizer", binarizer, "threshold"},
      {"ai.onnx.ml.FeatureVectorizer", feature_vectorizer, "inputdimensions"},
      {"ai.onnx.ml.Imputer", imputer,
       "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"},
      {"ai.onnx.ml.LabelEncoder", label_encoder,
       "default_float default_int64 default_string default_tensor keys_floats keys_int64s keys_tensor "
       "values_floats values_int64s values_strings values_tensor"},
      {"ai.onnx.ml.Normalizer", normalizer, "norm"},
      {"ai.onnx.ml.OneHotEncoder", one_hot_encoder, "cats_int64s zeros"},
      {"ai.onnx.ml.Scaler", scaler, "offset scale"},
      {"ai.onnx.ml.ZipMap", zip_map, "classlabels_int64s classlabels_strings"},
  };
}

}  // namespace cleave::lower::ml
