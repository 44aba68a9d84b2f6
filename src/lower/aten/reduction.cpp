// Reductions, running totals, sorting and distances.

#include <algorithm>
#include <cmath>

#include "lower/aten/rules.h"
#include "lower/formulas/statistics.h"
#include "support/error.h"

namespace cleave::lower::aten {
namespace {

/// It keeps the reduced axes.
using Formula = Expr (*)(Expr, const Axes&);

template <ReduceOp kOp>
Expr plain(Expr x, const Axes& axes) {
  return reduce(kOp, x, axes, true);
}

/// No axes mean all, but for the ops where an empty list means none.
Axes reduced_axes(const Call& c, bool empty_is_none = false) {
  const int rank = c.self().rank();
  const Axes listed = c.axes(rank);
  return rank == 0 || (listed.empty() && !(empty_is_none && c.has("dim"))) ? axis_range(0, rank) : listed;
}

/// Drops the reduced axes, unless the call keeps them.
Expr finish(const Call& c, Expr kept, const Axes& axes) {
  Shape shape;
  for (int axis = 0; axis < kept.rank(); ++axis) {
    if (c.flag("keepdim") || std::ranges::count(axes, axis) == 0) shape.push_back(kept.size(axis));
  }
  return reshape(kept, shape);
}

/// The type that sums and products give, where integers are all int64.
DType total_type(const Call& c) {
  return c.dtype().value_or(is_float(c.self().dtype()) ? c.self().dtype() : DType::I64);
}

Expr widened(const Call& c) {
  return cast(cast(c.self(), total_type(c)),
              total_type(c) == DType::Bool ? DType::I64 : compute_type(total_type(c)));
}

template <Formula kFormula>
Outputs total(const Call& c) {
  const Axes axes = reduced_axes(c);
  return cast(finish(c, kFormula(widened(c), axes), axes), total_type(c));
}

template <Formula kFormula>
Outputs along_axis(const Call& c) {
  const Expr x = at_least_1d(widened(c));
  const Expr y = reshape(kFormula(x, {c.axis(x.rank())}), c.self().shape());
  return c.flag("half_to_float") ? y : cast(y, total_type(c));
}

Expr sum_of_numbers(Expr x, const Axes& axes) { return sum(select(is_equal(x, x), x, 0), axes, true); }

template <Formula kFormula>
Expr simply(const Call& c) {
  const Axes axes = reduced_axes(c);
  return finish(c, kFormula(c.self(), axes), axes);
}

template <ReduceOp kOp>
Expr extreme(const Call& c) {
  for (const int axis : reduced_axes(c))
    c.builder.require(less(0, c.self().size(axis)),
                      say("axis {} of shape {} is empty", {axis, c.self().shape()}));
  return simply<plain<kOp>>(c);
}

template <ReduceOp kOp>
Expr position(const Call& c) {
  const Expr x = as_number(c.self());
  if (c.has("dim") && x.rank() > 0) return reduce(kOp, x, {c.axis(x.rank())}, c.flag("keepdim"));
  return reshape(reduce(kOp, flatten(x), {0}), Shape(c.flag("keepdim") ? x.rank() : 0, 1));
}

template <ReduceOp kOp>
Outputs extreme_and_position(const Call& c) {
  if (!c.has("dim")) return extreme<kOp>(c);
  return {extreme<kOp>(c), position < kOp == ReduceOp::Max ? ReduceOp::ArgMax : ReduceOp::ArgMin > (c)};
}

template <ReduceOp kOp>
Outputs truth(const Call& c) {
  const Axes axes = reduced_axes(c, true);
  const Expr answer = finish(c, plain<kOp>(cast(c.self(), DType::Bool), axes), axes);
  return c.self().dtype() == DType::U8 ? cast(answer, DType::U8) : answer;
}

Outputs spread_and_mean(const Call& c, bool is_deviation) {
  const Axes axes = reduced_axes(c);
  Dim count = 1;
  for (const int axis : axes) count = count * c.self().size(axis);
  const Expr average = mean(c.self(), axes);
  const Expr centred = c.self() - average;
  const Expr freedom =
      Operand::size(count).like(average) - c.real("correction", c.flag("unbiased", true) ? 1 : 0);
  const Expr variance = sum(centred * centred, axes, true) / maximum(freedom, 0);
  return {finish(c, is_deviation ? sqrt(variance) : variance, axes), finish(c, average, axes)};
}

Expr norm(Expr x, const Axes& axes, double order) {
  if (order == 0) return sum(cast(cast(x, DType::Bool), x.dtype()), axes, true);
  if (order == HUGE_VAL) return maximum(plain<ReduceOp::Max>(abs(x), axes), 0);
  if (order == -HUGE_VAL) return plain<ReduceOp::Min>(abs(x), axes);
  return power(sum(order == 2 ? x * x : power(abs(x), order), axes, true), 1 / order);
}

Outputs vector_norm(const Call& c) {
  const Axes axes = reduced_axes(c);
  return cast(finish(c, norm(widened(c), axes, c.real(c.either("ord", "p"), 2)), axes), total_type(c));
}

/// Between each row of `a` and each of `b`.
Expr distances(const Call& c, Expr a, Expr b) {
  const Expr gaps = unsqueeze(a, a.rank() - 1) - unsqueeze(b, b.rank() - 2);
  return pick(norm(gaps, {gaps.rank() - 1}, c.real("p", 2)), -1, 0);
}

Outputs pairwise_distances(const Call& c) {
  const Expr all = distances(c, c.self(), c.self());
  return as_onnx(c.site, "Compress",
                 {all, positions(c.builder, all.shape(), 0) < positions(c.builder, all.shape(), 1)});
}

Outputs cosine_similarity(const Call& c) {
  const Shape shape = broadcast_shapes(c.builder, c["x1"].shape(), c["x2"].shape());
  const Axes axes = shape.empty() ? Axes{} : Axes{c.axis(static_cast<int>(shape.size()), "dim", 1)};
  const auto unit = [&](Expr x) {
    return x / maximum(norm(broadcast_to(x, shape), axes, 2), c.real("eps", 1e-8));
  };
  return sum(unit(c["x1"]) * unit(c["x2"]), axes);
}

Outputs running(const Call& c, std::string_view op) {
  const Expr x = at_least_1d(widened(c));
  const std::int64_t axis = c.axis(x.rank());
  return cast(
      reshape(as_onnx(c.site, op, {x, integer(c.builder, axis)}, {{"axis", axis}})[0], c.self().shape()),
      total_type(c));
}

/// Ties keep their order, so every sort is stable.
Exprs ranked(const Call& c, bool largest) {
  const Expr x = at_least_1d(c.self());
  const std::int64_t axis = c.axis(x.rank(), "dim", -1);
  Exprs found = as_onnx(c.site, "TopK", {x, integer(c.builder, c.size("k", x.size(axis)))},
                        {{"axis", axis}, {"largest", std::int64_t{largest}}});
  for (Expr& each : found) each = c.self().rank() == 0 ? reshape(each, {}) : each;
  return found;
}

Outputs search_sorted(const Call& c) {
  const Expr edges = as_number(c[c.either("boundaries", "sorted_sequence")]);
  const Expr values = unsqueeze(as_number(c.self()), c.self().rank());
  const Expr rows = edges.rank() > 1 ? unsqueeze(edges, edges.rank() - 1) : edges;
  const bool right = c.flag("right") || c.site.choice("side", {"left", "right"}) == "right";
  // Negated, so that NaN comes last.
  const Expr passed = right ? ~(rows > values) : ~(rows >= values);
  return sum(cast(passed, c.flag("out_int32") ? DType::I32 : DType::I64), {-1});
}

Outputs is_in(const Call& c) {
  const Expr x = c[c.either("elements", "element")];
  const Expr hits = is_equal(unsqueeze(x, x.rank()), flatten(c[c.either("test_elements", "test_element")]));
  const Expr found = reduce(ReduceOp::Max, hits, {-1});
  return c.flag("invert") ? ~found : found;
}

}  // namespace

Ops reduction_ops() {
  using enum ReduceOp;
  using enum Typing;
  using C = const Call&;
  constexpr std::string_view kOver = "self dim keepdim";
  constexpr std::string_view kTyped = "self dim keepdim dtype";
  constexpr std::string_view kAlong = "self dim dtype half_to_float";
  constexpr std::string_view kSpread = "self dim unbiased correction keepdim";
  return {
      {"all", kOver, truth<Min>},
      {"amax", kOver, [](C c) -> Outputs { return extreme<Max>(c); }},
      {"amin", kOver, [](C c) -> Outputs { return extreme<Min>(c); }},
      {"aminmax", kOver, [](C c) -> Outputs { return {extreme<Min>(c), extreme<Max>(c)}; }},
      {"any", kOver, truth<Max>},
      {"argmax", kOver, [](C c) -> Outputs { return position<ArgMax>(c); }},
      {"argmin", kOver, [](C c) -> Outputs { return position<ArgMin>(c); }},
      {"argsort", "self stable dim descending",
       [](C c) -> Outputs { return ranked(c, c.flag("descending"))[1]; }},
      {"bucketize searchsorted", "self boundaries sorted_sequence ; out_int32 right side", search_sorted,
       Common},
      {"cdist _cdist_forward", "x1 x2 ; p compute_mode",
       [](C c) -> Outputs { return distances(c, c["x1"], c["x2"]); }, Float},
      {"cosine_similarity", "x1 x2 ; dim eps", cosine_similarity, Float},
      {"count_nonzero", "self dim",
       [](C c) -> Outputs { return sum(cast(cast(c.self(), DType::Bool), DType::I64), reduced_axes(c)); }},
      {"cumprod", "self dim dtype", [](C c) { return running(c, "CumProd"); }, AsGiven, Rule::kHost},
      {"cumsum", "self dim dtype", [](C c) { return running(c, "CumSum"); }},
      {"isin", "elements element test_elements test_element ; assume_unique invert", is_in, Common},
      {"linalg_vector_norm norm", "self ord p dim keepdim dtype", vector_norm},
      {"log_softmax _log_softmax", kAlong, along_axis<log_softmax>},
      {"logcumsumexp", "self dim", [](C c) { return running(c, "LogCumSumExp"); }, AsGiven, Rule::kHost},
      {"logsumexp", kOver, [](C c) -> Outputs { return simply<log_sum_exp>(c); }, Float},
      {"max", kOver, extreme_and_position<Max>},
      {"mean", kTyped, total<mean>},
      {"min", kOver, extreme_and_position<Min>},
      {"nansum", kTyped, total<sum_of_numbers>},
      {"pdist _pdist_forward", "self p", pairwise_distances, Float},
      {"prod", kTyped, total<plain<Product>>},
      {"_safe_softmax", kAlong, along_axis<masked_softmax>},
      {"softmax _softmax", kAlong, along_axis<softmax>},
      {"sort", "self stable dim descending", [](C c) -> Outputs { return ranked(c, c.flag("descending")); }},
      {"std std_mean", kSpread, [](C c) { return spread_and_mean(c, true); }, Float},
      {"sum", kTyped, total<plain<Sum>>},
      {"topk", "self k dim largest sorted",
       [](C c) -> Outputs { return ranked(c, c.flag("largest", true)); }},
      {"var var_mean", kSpread, [](C c) { return spread_and_mean(c, false); }, Float},
  };
}

}  // namespace cleave::lower::aten
