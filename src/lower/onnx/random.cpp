#include <bit>
#include <memory>
#include <mutex>
#include <random>

#include "lower/onnx/rules.h"

namespace cleave::lower::onnx {
namespace {

/// One node's stream of numbers, which goes on from call to call.
struct Stream {
  std::mutex mutex;
  std::mt19937_64 engine;
};

/// Draws with the standard form of a distribution: mean 0 and deviation 1, or the range from 0 to 1.
template <typename Distribution>
Expr draw(const Site& s, DType dtype, const Shape& shape) {
  const auto stream = std::make_shared<Stream>();
  stream->engine.seed(s.has("seed") ? std::bit_cast<std::uint64_t>(s.real("seed")) : std::random_device()());
  const auto run = [stream, dtype](std::span<const Tensor> in) {
    const Extents extents = in[0].to_integers();
    std::vector<double> values(element_count(extents));
    Distribution distribution;
    const std::lock_guard guard(stream->mutex);
    for (double& value : values) value = distribution(stream->engine);
    return std::vector{Tensor::from_doubles(dtype, extents, values)};
  };
  return call(s.builder, {s.node.op, run, true}, {integers(s.builder, shape)}, {{dtype, shape}})[0];
}

using Uniform = std::uniform_real_distribution<float>;

ir::Type result_type(const Site& s) {
  if (!s.has(0))
    return {dtype_of(s.integer("dtype", 1)), read_sizes(integers(s.builder, to_shape(s.integers("shape"))))};
  return {s.has("dtype") ? dtype_of(s.integer("dtype")) : s[0].dtype(), s[0].shape()};
}

Outputs normal(const Site& s) {
  const ir::Type type = result_type(s);
  const Expr standard = draw<std::normal_distribution<double>>(s, compute_type(type.dtype), type.shape);
  return cast((standard * s.real("scale", 1)) + s.real("mean", 0), type.dtype);
}

Outputs uniform(const Site& s) {
  const ir::Type type = result_type(s);
  const double low = s.real("low", 0);
  return cast((draw<Uniform>(s, compute_type(type.dtype), type.shape) * (s.real("high", 1) - low)) + low,
              type.dtype);
}

Outputs bernoulli(const Site& s) {
  return cast(draw<Uniform>(s, DType::F32, s[0].shape()) < cast(s[0], DType::F32), result_type(s).dtype);
}

/// The largest of the log-probabilities plus Gumbel noise is a fair draw.
Outputs multinomial(const Site& s) {
  const Dim count = read_sizes(integer(s.builder, s.integer("sample_size", 1)))[0];
  const Expr noise = -log(-log(draw<Uniform>(s, DType::F32, {s[0].size(0), count, s[0].size(1)})));
  return cast(reduce(ReduceOp::ArgMax, noise + spread(cast(s[0], DType::F32), noise.shape(), {0, 2}), {2}),
              dtype_of(s.integer("dtype", 6)));
}

}  // namespace

Rules random_rules() {
  constexpr auto kHost = Rule::kHost;
  return {
      {"Bernoulli", bernoulli, "dtype seed", kHost},
      {"Multinomial", multinomial, "dtype sample_size seed", kHost},
      {"RandomNormal", normal, "dtype mean scale seed shape", kHost},
      {"RandomNormalLike", normal, "dtype mean scale seed", kHost},
      {"RandomUniform", uniform, "dtype high low seed shape", kHost},
      {"RandomUniformLike", uniform, "dtype high low seed", kHost},
  };
}

}  // namespace cleave::lower::onnx
