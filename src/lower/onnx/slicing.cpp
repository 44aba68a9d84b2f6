// Ops that select, join or replace parts of tensors.

#include "lower/onnx/slicing.h"

#include <algorithm>

#include "lower/formulas/padding.h"
#include "lower/formulas/quantized_products.h"
#include "lower/onnx/rules.h"
#include "support/error.h"

namespace cleave::lower::onnx {
namespace {

using ir::kIndexed;

/// This is beyond any size, but can still be added or negated without overflow. Exporters write INT64_MAX for
/// "to the end".
constexpr std::int64_t kFar = std::int64_t{1} << 56;

/// The listed axes, or else the first `count`.
AxisList axes_or_first(const Site& s, std::size_t input, std::size_t count) {
  Shape axes = s.list("axes", input);
  if (!s.has(input) && !s.has("axes")) {
    for (const int axis : axis_range(0, static_cast<int>(count))) axes.emplace_back(axis);
  }
  return {s.builder, axes, s[0].rank()};
}

Shape near(Builder& b, Shape values) {
  for (Dim& value : values) {
    const bool is_data = std::ranges::any_of(value.symbols(), [](Symbol each) { return !each.nonnegative; });
    if (value.is_constant() || is_data) value = b.abbreviate(min(max(value, -kFar), kFar), false);
  }
  return values;
}

/// A start or an end of a Slice, counted from the front and clamped.
Dim slice_bound(Builder& b, const Dim& bound, const Dim& size, const Dim& lowest, const Dim& highest) {
  if (bound == kFar) return highest;
  if (bound == -kFar) return min(lowest, highest);
  return at_most(b, at_least(b, choose(b, less(bound, 0), bound + size, bound), lowest), highest);
}

Outputs slice(const Site& s) {
  const Shape starts = s.list("starts", 1);
  return strided_slice(s[0], axes_or_first(s, 3, starts.size()), starts, s.list("ends", 2),
                       s.has(4) ? s.builder.read(s[4]) : Shape(starts.size(), 1), EarlyStart::TakesFirst);
}

Outputs split(const Site& s) {
  const Expr x = s[0];
  const int axis = s.axis(x, 0);
  const std::int64_t count = std::ssize(s.node.outputs);
  Shape sizes = s.has(1) ? read_sizes(s[1]) : to_shape(s.integers("split"));
  if (sizes.empty() && count > 0) {
    const Dim each = s.has("num_outputs") ? ceil_div(x.size(axis), count) : floor_div(x.size(axis), count);
    sizes.assign(count, each);
    if (s.has("num_outputs")) sizes.back() = x.size(axis) - (each * (count - 1));
  }
  if (std::ssize(sizes) != count || s.integer("num_outputs", count) != count) {
    reject("it has {} outputs, but asks for another number of parts", count);
  }
  return ir::split(x, axis, sizes);
}

Outputs pad(const Site& s) {
  const Expr x = s[0];
  const Shape pads = s.list("pads", 1);
  const AxisList axes = axes_or_first(s, 3, x.rank());
  if (std::ssize(pads) != 2L * axes.size()) reject("there are {} pads for {} axes", pads.size(), axes.size());
  const Shape before = axes.scatter({pads.begin(), pads.begin() + axes.size()}, Shape(x.rank()));
  const Shape after = axes.scatter({pads.begin() + axes.size(), pads.end()}, Shape(x.rank()));
  const std::string mode = s.choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == "constant") {
    const bool given = s.has(2) && s.builder.decide(equal(product(s[2].shape()), 0)) != true;
    return ir::pad(x, before, after, given ? s[2] : scalar(s.builder, x.dtype(), s.real("value", 0)));
  }
  return pad_with(mode == "reflect" ? Border::Reflect
                  : mode == "edge"  ? Border::Edge
                                    : Border::Wrap,
                  x, before, after);
}

Outputs center_crop_pad(const Site& s) {
  const Expr x = s[0];
  const Shape shape = axes_or_first(s, 2, x.rank()).scatter(read_sizes(s[1]), x.shape());
  Shape before;
  Shape after;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim growth = shape[axis] - x.size(axis);
    before.push_back(floor_div(max(growth, 0), 2) - floor_div(max(-growth, 0), 2));
    after.push_back(growth - before.back());
  }
  return ir::pad(x, before, after, scalar(s.builder, x.dtype(), 0));
}

/// Returns a Gather's axes in which `axis` is indexed, and every other axis of the data follows the same axis
/// of the indices.
Axes all_but(Expr data, Expr indices, int axis) {
  if (indices.rank() != data.rank())
    reject("the indices have rank {}, but the data has rank {}", indices.rank(), data.rank());
  Axes axes = axis_range(0, data.rank());
  axes[axis] = kIndexed;
  return axes;
}

/// The elements of a node's data that its indices address.
struct Places {
  Shape shape;
  Axes axes;
  Exprs indices;
};

Places by_elements(const Site& s) { return {s[1].shape(), all_but(s[0], s[1], s.axis(s[0], 0)), {s[1]}}; }

/// The last axis of the indices addresses the data's first axes after the batch.
Places by_tuples(const Site& s) {
  const Expr data = s[0];
  const Expr indices = s[1];
  const std::int64_t batch = s.integer("batch_dims", 0);
  const std::int64_t length = indices.builder().pin(indices.size(-1), "the length of an index tuple");
  const int outer = indices.rank() - 1;
  if (batch < 0 || batch > outer || length > data.rank() - batch) {
    reject("tuples of {} after {} batch axes do not fit data of rank {}", length, batch, data.rank());
  }
  const int batch_axes = static_cast<int>(batch);
  const Shape inner = sizes_of(data, batch_axes + static_cast<int>(length), data.rank());
  Places tuples{chain(sizes_of(indices, 0, outer), inner),
                chain(axis_range(0, batch_axes), Axes(length, kIndexed),
                      axis_range(outer, outer + static_cast<int>(inner.size())))};
  for (std::int64_t k = 0; k < length; ++k) {
    tuples.indices.push_back(spread(pick(indices, outer, k), tuples.shape, axis_range(0, outer)));
  }
  return tuples;
}

Expr gather_from(const Site& s, const Places& places) {
  return gather(s[0], places.axes, places.indices, places.shape);
}

std::optional<ScalarOp> combiner(const std::string& reduction, bool logical) {
  if (reduction == "add") return logical ? ScalarOp::Or : ScalarOp::Add;
  if (reduction == "mul") return logical ? ScalarOp::And : ScalarOp::Mul;
  if (reduction == "max") return logical ? ScalarOp::Or : ScalarOp::Max;
  if (reduction == "min") return logical ? ScalarOp::And : ScalarOp::Min;
  return std::nullopt;
}

/// Writes the node's updates to its data.
Expr scatter_to(const Site& s, const Places& places) {
  const Expr data = s[0];
  const Expr updates = conform(s[2], places.shape, "updates");
  const std::string reduction = s.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (reduction != "mean") {
    return scatter(data, places.axes, places.indices, updates,
                   combiner(reduction, data.dtype() == DType::Bool));
  }
  const DType wide = is_float(data.dtype()) ? compute_type(data.dtype()) : DType::I64;
  if (data.dtype() == DType::Bool || data.dtype() == DType::U64) {
    unsupported("reduction 'mean' is not supported on {}", name_of(data.dtype()));
  }
  const auto add = [&](Expr to, Expr terms) {
    return scatter(to, places.axes, places.indices, terms, ScalarOp::Add);
  };
  const Expr sums = add(cast(data, wide), cast(updates, wide));
  const Expr counts = add(fill(s.builder, sums.type(), 1), fill(s.builder, {wide, places.shape}, 1));
  return cast((is_float(wide) ? sums : sums - floor_mod(sums, counts)) / counts, data.dtype());
}

Outputs tensor_scatter(const Site& s) {
  const Expr cache = s[0];
  const Expr update = s[1];
  const int axis = s.axis(cache, -2);
  const Axes axes = all_but(cache, update, axis);
  Expr at = positions(s.builder, update.shape(), axis);
  if (s.has(2)) at = at + spread(cast(s[2], DType::I64), update.shape(), {0});
  if (s.choice("mode", {"linear", "circular"}) == "circular")
    at = floor_mod(at, Operand::size(cache.size(axis)));
  return scatter(cache, axes, {at}, update);
}

Outputs reverse_sequence(const Site& s) {
  const Expr x = s[0];
  const int time = ir::normalize_axis(s.integer("time_axis", 0), x.rank());
  const Expr lengths =
      spread(cast(s[1], DType::I64), x.shape(), {ir::normalize_axis(s.integer("batch_axis", 1), x.rank())});
  const Expr at = positions(s.builder, x.shape(), time);
  return gather(x, all_but(x, at, time), {select(at < lengths, lengths - 1 - at, at)}, x.shape());
}

}  // namespace

Expr strided_slice(Expr x, const AxisList& axes, const Shape& starts, const Shape& ends, const Shape& steps,
                   EarlyStart early_start) {
  Builder& b = x.builder();
  const Shape all_starts = axes.scatter(near(b, starts), Shape(x.rank(), 0));
  const Shape all_ends = axes.scatter(near(b, ends), Shape(x.rank(), kFar));
  const Shape all_steps = axes.scatter(near(b, steps), Shape(x.rank(), 1));
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim size = x.size(axis);
    b.require(equal(all_steps[axis], 0).negated(), say("a step is 0"));
    const Dim backwards = indicator(b, less(all_steps[axis], 0));
    const Dim start = slice_bound(b, all_starts[axis], size,
                                  early_start == EarlyStart::TakesFirst ? 0 : -backwards, size - backwards);
    const Dim end = slice_bound(b, all_ends[axis], size, -backwards, size - backwards);
    const Dim count = at_least(b, ceil_div(end - start, all_steps[axis]), 0);
    // A step beyond the size takes one element at most, and must not overflow an offset.
    const bool huge = std::abs(all_steps[axis].offset()) > INT32_MAX && all_steps[axis].is_constant();
    x = ir::slice(x, axis, start, count, huge ? max(min(all_steps[axis], size), -size) : all_steps[axis]);
  }
  return x;
}

Rules slicing_rules() {
  using S = const Site&;
  return {
      {"CenterCropPad", center_crop_pad, "axes"},
      {"Concat", [](S s) -> Outputs { return concat(s.tensors(), s.integer("axis")); }, "axis"},
      {"Gather", [](S s) -> Outputs { return take(s.item(0), s[1], s.axis(s[0], 0)); }, "axis"},
      {"GatherElements", [](S s) -> Outputs { return gather_from(s, by_elements(s)); }, "axis"},
      {"GatherND", [](S s) -> Outputs { return gather_from(s, by_tuples(s)); }, "batch_dims"},
      {"Pad", pad, "mode pads value"},
      {"ReverseSequence", reverse_sequence, "batch_axis time_axis"},
      {"Scatter", [](S s) -> Outputs { return scatter_to(s, by_elements(s)); }, "axis"},
      {"ScatterElements", [](S s) -> Outputs { return scatter_to(s, by_elements(s)); }, "axis reduction"},
      {"ScatterND", [](S s) -> Outputs { return scatter_to(s, by_tuples(s)); }, "reduction"},
      {"Slice", slice, "axes ends starts"},
      {"Split", split, "axis num_outputs split"},
      {"TensorScatter", tensor_scatter, "axis mode"},
  };
}

}  // namespace cleave::lower::onnx
