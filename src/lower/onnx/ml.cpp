// The ai.onnx.ml domain.

#include "lower/onnx/rules.h"

namespace cleave::lower::onnx {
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

}  // namespace

Rules ml_rules() {
  return {
      {"ai.onnx.ml.ArrayFeatureExtractor", array_feature_extractor},
      {"ai.onnx.ml.Binarizer", binarizer, "threshold"},
      {"ai.onnx.ml.Scaler", scaler, "offset scale"},
  };
}

}  // namespace cleave::lower::onnx
