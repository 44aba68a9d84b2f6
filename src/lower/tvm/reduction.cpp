#include <algorithm>
#include <utility>

#include "lower/formulas/statistics.h"
#include "lower/tvm/rules.h"

namespace cleave::lower::tvm {
namespace {

/// Returns the reduced axes, sorted. A missing list means all axes, and an empty list means none.
Axes reduced_axes(const Site& s) {
  const Axes listed = axes_in(list_in(s, "axis"), s[0].rank());
  Axes axes = axis_range(0, s[0].rank());
  if (s.has("axis"))
    std::erase_if(axes,
                  [&](int axis) { return (std::ranges::count(listed, axis) > 0) == s.flag("exclude"); });
  return axes;
}

/// `kept` has size 1 along the reduced axes.
Expr finish(const Site& s, Expr kept) {
  if (s.flag("keepdims")) return kept;
  int dropped = 0;
  for (const int axis : reduced_axes(s)) kept = pick(kept, axis - dropped++, 0);
  return kept;
}

template <ReduceOp kOp>
Outputs reduction(const Site& s) {
  expect_inputs(s, 1);
  return reduce(kOp, s[0], reduced_axes(s), s.flag("keepdims"));
}

Expr variance(const Site& s) {
  const Axes axes = reduced_axes(s);
  Dim count = 1;
  for (const int axis : axes) count = count * s[0].size(axis);
  const Expr deviation = s[0] - (s.has(1) ? s[1] : mean(s[0], axes));
  const Expr freedom = integer(s.builder, count - (s.flag("unbiased") ? 1 : 0));
  return finish(s,
                average(deviation * deviation, freedom, [&](Expr terms) { return sum(terms, axes, true); }));
}

/// Over several axes, the position counts through all of them.
template <ReduceOp kOp, DType kIndex>
Outputs arg_extreme(const Site& s) {
  const Axes axes = reduced_axes(s);
  Axes others = axis_range(0, s[0].rank());
  std::erase_if(others, [&](int axis) { return std::ranges::count(axes, axis) > 0; });
  const int last = static_cast<int>(others.size());
  const Expr rows = merge_axes(transpose(s[0], chain(others, axes)), last, static_cast<int>(axes.size()));
  const Expr found = s.flag("select_last_index")
                         ? Operand::size(rows.size(last) - 1) - reduce(kOp, reverse(rows, last), {last})
                         : reduce(kOp, rows, {last});
  Shape kept = s[0].shape();
  for (const int axis : axes) kept[axis] = 1;
  return cast(s.flag("keepdims") ? reshape(found, kept) : found, kIndex);
}

Outputs cumsum(const Site& s) {
  const Expr x = cast(s.has("axis") ? s[0] : flatten(s[0]), dtype_in(s).value_or(s[0].dtype()));
  return as_onnx(s, "CumSum", {x, integer(s.builder, s.axis(x, 0))},
                 {{"exclusive", s.integer("exclusive", 0)}});
}

/// A `k` below 1 means all.
Outputs top_k(const Site& s) {
  const int axis = s.axis(s[0], -1);
  const Dim asked = s.has(1) ? read_scalar(s[1]) : s.integer("k", 1);
  const Dim k = choose(s.builder, less(asked, 1), s[0].size(axis), asked);
  const std::int64_t largest = s.integer("largest", s.flag("is_ascend") ? 0 : 1);
  const Exprs found =
      as_onnx(s, "TopK", {s[0], integer(s.builder, k)}, {{"axis", axis}, {"largest", largest}});
  const Expr indices = cast(found[1], dtype_in(s).value_or(DType::I32));
  const std::string wanted = s.choice("ret_type", {"both", "values", "indices"});
  return wanted == "both" ? Exprs{found[0], indices} : Exprs{wanted == "values" ? found[0] : indices};
}

template <Expr (*kFormula)(Expr, const Axes&)>
Outputs along_axis(const Site& s) {
  return kFormula(s[0], {s.axis(s[0], -1)});
}

}  // namespace

Family reduction_rules() {
  using enum ReduceOp;
  constexpr std::string_view kAxes = "axis exclude keepdims";
  constexpr std::string_view kArg = "axis exclude keepdims select_last_index";
  constexpr std::string_view kTopK = "axis dtype is_ascend k largest ret_type";
  Rules both{
      {"all", reduction<Min>, kAxes},
      {"any", reduction<Max>, kAxes},
      {"cumsum", cumsum, "axis dtype exclusive"},
      {"max", reduction<Max>, kAxes},
      {"mean", [](const Site& s) -> Outputs { return finish(s, mean(s[0], reduced_axes(s))); }, kAxes,
       Rule::kWide},
      {"min", reduction<Min>, kAxes},
      {"nn.log_softmax", along_axis<log_softmax>, "axis", Rule::kWide},
      {"nn.softmax", along_axis<softmax>, "axis", Rule::kWide},
      {"prod", reduction<Product>, kAxes},
      {"sum", reduction<Sum>, kAxes},
      {"topk", top_k, kTopK},
      {"variance", [](const Site& s) -> Outputs { return variance(s); }, "axis exclude keepdims unbiased",
       Rule::kWide},
  };
  Rules relay{
      {"argmax", arg_extreme<ArgMax, DType::I32>, kArg},
      {"argmin", arg_extreme<ArgMin, DType::I32>, kArg},
      {"dyn.topk", top_k, kTopK},
  };
  Rules relax{
      {"argmax", arg_extreme<ArgMax, DType::I64>, kArg},
      {"argmin", arg_extreme<ArgMin, DType::I64>, kArg},
      {"std", [](const Site& s) -> Outputs { return sqrt(variance(s)); }, kAxes, Rule::kWide},
  };
  return {std::move(both), std::move(relay), std::move(relax)};
}

}  // namespace cleave::lower::tvm
