#include <cmath>
#include <numbers>

#include "graph/notes.h"
#include "lower/onnx/rules.h"
#include "runtime/routines/library.h"

namespace cleave::lower::onnx {
namespace {

/// The host draws one key for each run of a node, and all the node's numbers follow from it.
Expr draw_key(const Site& s) {
  Exprs seed;
  const std::string_view name = s.has("seed") ? "seed" : graph::kSeed;
  if (s.has(name)) seed.push_back(scalar(s.builder, DType::F64, s.real(name)));
  return call(s.builder, runtime::routines::find("random_key").value(), seed, {{DType::U64, {}}})[0];
}

/// Gives a vector of numbers in [0, 1), with all the bits of float32 or float64. They are the steps of
/// SplitMix64 from step `first` on, so every device gives the same numbers.
Expr fractions_from(Expr key, std::uint64_t first, DType dtype, const Dim& count) {
  const auto word = [&](std::uint64_t value) {
    return key.builder().constant(Tensor::from_integers(DType::U64, {}, {static_cast<std::int64_t>(value)}));
  };
  const auto shifted = [](Expr bits, int by) { return binary(ScalarOp::ShiftRight, bits, by); };
  const auto mixed = [&](Expr bits, int by) { return binary(ScalarOp::Xor, bits, shifted(bits, by)); };
  Expr bits = key + ((cast(iota(key.builder(), count), DType::U64) + word(first)) * word(0x9e3779b97f4a7c15));
  bits = mixed(bits, 30) * word(0xbf58476d1ce4e5b9);
  bits = mixed(mixed(bits, 27) * word(0x94d049bb133111eb), 31);
  const int digits = dtype == DType::F64 ? 53 : 24;
  return cast(shifted(bits, 64 - digits), dtype) * std::ldexp(1.0, -digits);
}

/// The type in which numbers are drawn for a result of this type.
DType drawn_as(DType dtype) { return dtype == DType::F64 ? dtype : DType::F32; }

Expr draw_uniform(const Site& s, DType dtype, const Shape& shape) {
  return reshape(fractions_from(draw_key(s), 0, drawn_as(dtype), product(shape)), shape);
}

/// This is the transform of Box and Muller.
Expr draw_normal(const Site& s, DType dtype, const Shape& shape) {
  const Expr key = draw_key(s);
  const Expr radius = sqrt(-2 * log(1 - fractions_from(key, 0, drawn_as(dtype), product(shape))));
  const Expr angle =
      fractions_from(key, 1ULL << 62U, drawn_as(dtype), product(shape)) * (2 * std::numbers::pi);
  return reshape(radius * cos(angle), shape);
}

ir::Type result_type(const Site& s) {
  if (!s.has(0))
    return {dtype_of(s.integer("dtype", 1)), read_sizes(integers(s.builder, to_shape(s.integers("shape"))))};
  return {s.has("dtype") ? dtype_of(s.integer("dtype")) : s[0].dtype(), s[0].shape()};
}

Outputs normal(const Site& s) {
  const ir::Type type = result_type(s);
  const Expr standard = draw_normal(s, type.dtype, type.shape);
  return cast((standard * s.real("scale", 1)) + s.real("mean", 0), type.dtype);
}

Outputs uniform(const Site& s) {
  const ir::Type type = result_type(s);
  const double low = s.real("low", 0);
  return cast((draw_uniform(s, type.dtype, type.shape) * (s.real("high", 1) - low)) + low, type.dtype);
}

Outputs bernoulli(const Site& s) {
  return cast(draw_uniform(s, DType::F32, s[0].shape()) < cast(s[0], DType::F32), result_type(s).dtype);
}

/// The largest of the log-probabilities plus Gumbel noise is a fair draw.
Outputs multinomial(const Site& s) {
  const Dim count = read_sizes(integer(s.builder, s.integer("sample_size", 1)))[0];
  const Expr noise = -log(-log(draw_uniform(s, DType::F32, {s[0].size(0), count, s[0].size(1)})));
  return cast(reduce(ReduceOp::ArgMax, noise + spread(cast(s[0], DType::F32), noise.shape(), {0, 2}), {2}),
              dtype_of(s.integer("dtype", 6)));
}

}  // namespace

Rules random_rules() {
  constexpr auto kRandom = Rule::kRandom;
  return {
      {"Bernoulli", bernoulli, "dtype seed", kRandom},
      {"Multinomial", multinomial, "dtype sample_size seed", kRandom},
      {"RandomNormal", normal, "dtype mean scale seed shape", kRandom},
      {"RandomNormalLike", normal, "dtype mean scale seed", kRandom},
      {"RandomUniform", uniform, "dtype high low seed shape", kRandom},
      {"RandomUniformLike", uniform, "dtype high low seed", kRandom},
  };
}

}  // namespace cleave::lower::onnx
