// Ops that make tensors, or convert them.

#include "lower/aten/rules.h"
#include "lower/formulas/range.h"
#include "support/error.h"

namespace cleave::lower::aten {
namespace {

/// What the arguments ask for, or else what `self` has.
ir::Type type_asked(const Call& c, DType fallback) {
  return {c.dtype().value_or(c.has("self") ? c.self().dtype() : fallback),
          c.has("size") ? shape_in(c, "size") : c.self().shape()};
}

template <int kValue>
Outputs filled(const Call& c) {
  return fill(c.builder, type_asked(c, c.default_float()), kValue);
}

Outputs full(const Call& c) {
  const std::string_view name = c.either("fill_value", "value");
  const ir::Type type = type_asked(c, result_type(c, {name}));
  return broadcast_to(cast(c[name], type.dtype), type.shape);
}

Outputs arange(const Call& c) {
  const DType natural = result_type(c, {"start", "end", "step"});
  const DType dtype = c.dtype().value_or(is_float(natural) ? natural : DType::I64);
  const Expr end = cast(c["end"], is_float(natural) ? DType::F64 : DType::I64);
  const Expr start = c.scalar("start", end, 0);
  const Expr step = c.scalar("step", end, 1);
  const Expr count = integer(c.builder, count_steps(start, end, step));
  const DType wide = is_float(dtype) ? end.dtype() : DType::I64;
  return cast((cast(iota(c.builder, read_sizes(count)[0]), wide) * cast(step, wide)) + cast(start, wide),
              dtype);
}

/// Each half counts from its own end, so that both ends are exact.
Outputs linspace(const Call& c) {
  const DType dtype = c.dtype().value_or(c.default_float());
  const DType wide = is_float(dtype) ? compute_type(dtype) : DType::F64;
  const Dim steps = size_in(c, "steps");
  const Expr start = cast(cast(c["start"], dtype), wide);
  const Expr end = cast(cast(c["end"], dtype), wide);
  const Expr step = (end - start) / Operand::size(max(steps - 1, 1));
  const Expr at = cast(iota(c.builder, steps), wide);
  return cast(select(at < Operand::size(max(floor_div(steps, 2), 1)), start + (step * at),
                     end - (step * (Operand::size(steps - 1) - at))),
              dtype);
}

Outputs eye(const Call& c) {
  const Shape shape = chain(shape_in(c, "n"), shape_in(c, c.either("m", "n")));
  if (shape.size() != 2) reject("n and m must be one size each");
  return cast(is_equal(positions(c.builder, shape, 0), positions(c.builder, shape, 1)),
              c.dtype().value_or(c.default_float()));
}

Outputs triangle(const Call& c, bool upper) {
  return as_onnx(c.site, "Trilu", {c.self(), integer(c.builder, c.size("diagonal", 0))},
                 {{"upper", std::int64_t{upper}}});
}

Outputs one_hot(const Call& c) {
  const Expr x = c.self();
  Dim classes = c.size("num_classes", -1);
  if (classes == -1) classes = read_sizes(reduce(ReduceOp::Max, x, axis_range(0, x.rank())) + 1)[0];
  // Each class is looked up in a table, so that a class out of range fails the run.
  const Expr all = iota(c.builder, classes);
  return cast(is_equal(unsqueeze(take(all, from_front(x, classes), 0), x.rank()), all), DType::I64);
}

Outputs convert(const Call& c) {
  return cast(c.self(), c.has("other") ? c["other"].dtype() : c.dtype().value_or(c.self().dtype()));
}

Expr draw(const Call& c, std::string_view op, DType dtype, const Shape& shape) {
  return as_onnx(c.site, op, {fill(c.builder, {compute_type(dtype), shape}, 0)})[0];
}

Outputs uniform(const Call& c) {
  const ir::Type type = type_asked(c, c.default_float());
  const double low = c.real("from", 0);
  return cast((draw(c, "RandomUniformLike", type.dtype, type.shape) * (c.real("to", 1) - low)) + low,
              type.dtype);
}

Outputs normal(const Call& c) {
  const ir::Type type = type_asked(c, c.default_float());
  return cast((draw(c, "RandomNormalLike", type.dtype, type.shape) * c.real("std", 1)) + c.real("mean", 0),
              type.dtype);
}

/// This combines two draws, since one has only the 24 bits of a float32.
Expr fine_uniform(const Call& c, const Shape& shape) {
  const auto coarse = [&] { return floor(draw(c, "RandomUniformLike", DType::F64, shape) * 0x1p24); };
  const Expr high = coarse();
  return (high + (coarse() * 0x1p-24)) * 0x1p-24;
}

Outputs random_integers(const Call& c) {
  const ir::Type type = type_asked(c, DType::I64);
  const Dim low = c.size("low", 0);
  const Expr offsets = cast(fine_uniform(c, type.shape) * Operand::size(c.size("high") - low), DType::I64);
  return cast(offsets + Operand::size(low), type.dtype);
}

Expr largest(const Call& c, Expr keys, const Dim& count) {
  return as_onnx(c.site, "TopK", {keys, integer(c.builder, count)})[1];
}

Outputs permutation(const Call& c) {
  const Shape shape = shape_in(c, "n");
  return cast(largest(c, fine_uniform(c, shape), shape.at(0)), c.dtype().value_or(DType::I64));
}

/// Each weight is divided by exponential noise. The largest quotients are then fair draws.
Outputs multinomial(const Call& c) {
  const Expr weights = cast(c.self(), DType::F64);
  const Dim count = c.size("num_samples");
  if (!c.flag("replacement")) return largest(c, weights / -log(fine_uniform(c, weights.shape())), count);
  const Expr rows = unsqueeze(weights, weights.rank() - 1);
  return reduce(ReduceOp::ArgMax, rows / -log(fine_uniform(c, resized(rows, -2, count))), {-1});
}

Outputs bernoulli(const Call& c) {
  const Expr chance = cast(c[c.either("p", "self")], DType::F32);
  return cast(draw(c, "RandomUniformLike", DType::F32, c.self().shape()) < chance, c.self().dtype());
}

}  // namespace

Ops creation_ops() {
  using C = const Call&;
  constexpr auto kAsGiven = Typing::AsGiven;
  constexpr std::string_view kMade =
      "self size stride physical_layout dtype layout device pin_memory memory_format";
  return {
      {"arange", "start end step dtype layout device pin_memory", arange},
      {"bernoulli", "self p", bernoulli, kAsGiven, Rule::kRandom},
      {"copy", "self src non_blocking",
       [](C c) -> Outputs { return broadcast_to(cast(c["src"], c.self().dtype()), c.self().shape()); }},
      {"empty empty_like empty_permuted empty_strided new_empty new_empty_strided", kMade, filled<0>},
      {"eye", "n m dtype layout device pin_memory", eye},
      {"full full_like new_full fill",
       "self size fill_value value dtype layout device pin_memory memory_format", full},
      {"linspace", "start end steps dtype layout device pin_memory", linspace},
      {"multinomial", "self num_samples replacement", multinomial, kAsGiven, Rule::kRandom},
      {"one_hot", "self num_classes", one_hot},
      {"ones ones_like new_ones", kMade, filled<1>},
      {"rand rand_like uniform", "self size from to dtype layout device pin_memory memory_format", uniform,
       kAsGiven, Rule::kRandom},
      {"randint randint_like", "self low high size dtype layout device pin_memory memory_format",
       random_integers, kAsGiven, Rule::kRandom},
      {"randn randn_like normal.default normal_functional",
       "self size mean std dtype layout device pin_memory memory_format", normal, kAsGiven, Rule::kRandom},
      {"randperm", "n dtype layout device pin_memory", permutation, kAsGiven, Rule::kRandom},
      {"scalar_tensor", "s dtype layout device pin_memory",
       [](C c) -> Outputs { return cast(c["s"], c.dtype().value_or(c.default_float())); }},
      {"to _to_copy type_as", "self other dtype layout device pin_memory non_blocking copy memory_format",
       convert},
      {"tril", "self diagonal", [](C c) { return triangle(c, false); }},
      {"triu", "self diagonal", [](C c) { return triangle(c, true); }},
      {"zeros zeros_like new_zeros zero", kMade, filled<0>},
  };
}

}  // namespace cleave::lower::aten
