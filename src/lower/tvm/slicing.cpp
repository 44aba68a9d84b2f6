// Ops that select parts of tensors, or pad them.

#include <algorithm>
#include <utility>

#include "lower/formulas/padding.h"
#include "lower/onnx/slicing.h"
#include "lower/tvm/rules.h"
#include "support/error.h"

namespace cleave::lower::tvm {
namespace {

Shape first_axes(std::size_t count) {
  Shape axes;
  while (axes.size() < count) axes.emplace_back(std::ssize(axes));
  return axes;
}

Outputs slice_axes(const Site& s, const Shape& axes, const Shape& begin, const Shape& end,
                   const Shape& strides) {
  return onnx::strided_slice(s[0], {s.builder, axes, s[0].rank()}, begin, end, strides,
                             onnx::EarlyStart::TakesNothing);
}

/// Lists may be shorter than each other, and what they leave out is taken whole.
Outputs strided_slice(const Site& s) {
  Shape begin = sizes_in(s, "begin", 1);
  Shape end = sizes_in(s, "end", 2);
  const bool by_size = s.choice("slice_mode", {"end", "size"}) == "size";
  Shape strides = by_size ? Shape{} : s.list("strides", 3);
  const Shape axes = s.has("axes") ? to_shape(s.integers("axes"))
                                   : first_axes(std::max({begin.size(), end.size(), strides.size()}));
  strides.resize(axes.size(), 1);
  for (std::size_t k = 0; k < axes.size(); ++k) {
    const bool backwards = strides[k].is_constant() && strides[k].offset() < 0;
    if (k == begin.size()) begin.emplace_back(backwards ? -1 : 0);
    if (k == end.size()) {
      end.emplace_back(backwards ? -INT64_MAX : INT64_MAX);
    } else if (by_size) {
      const Dim size = s[0].size(axes[k].offset());
      Builder& b = s.builder;
      const Dim first = choose(b, less(begin[k], 0), begin[k] + size, at_most(b, begin[k], size));
      begin[k] = at_least(b, first, 0);
      end[k] = choose(b, less(end[k], 0), size, at_least(b, first + at_most(b, end[k], size - first), 0));
    }
  }
  return slice_axes(s, axes, begin, end, strides);
}

Outputs slice_by_inputs(const Site& s) {
  const Shape axes = sizes_in(s, "axes", 1);
  const bool has_strides = s.has(4) || s.has("strides");
  return slice_axes(s, axes, sizes_in(s, "begin", 2), sizes_in(s, "end", 3),
                    has_strides ? sizes_in(s, "strides", 4) : Shape(axes.size(), 1));
}

Outputs slice_like(const Site& s) {
  Expr x = s[0];
  const Extents listed = s.integers("axes");
  for (const int axis :
       listed.empty() ? axis_range(0, std::min(x.rank(), s[1].rank())) : axes_in(listed, x.rank())) {
    const Dim size = s[1].size(axis);
    s.builder.require(less_equal(size, x.size(axis)),
                      say("{} elements cannot be taken from an axis of {}", {size, x.size(axis)}));
    x = slice(x, axis, 0, size);
  }
  return x;
}

template <Dialect kDialect>
Outputs split(const Site& s) {
  const int axis = s.axis(s[0], 0);
  const Dim size = s[0].size(axis);
  const Extents cuts = list_in(s, "indices_or_sections");
  Shape ends = to_shape(cuts);
  if (s.has("indices_or_sections") &&
      std::holds_alternative<std::int64_t>(s.node.attributes.find("indices_or_sections")->second)) {
    const std::int64_t count = cuts[0];
    if (count < 1 || count > std::max<std::int64_t>(std::ssize(s.node.outputs), 1))
      reject("it has {} outputs, but asks for {} parts", s.node.outputs.size(), count);
    if (kDialect == Dialect::Relay)
      s.builder.require(equal(floor_mod(size, count), 0),
                        say("{} does not divide into {} parts", {size, count}));
    ends.clear();
    for (std::int64_t k = 1; k < count; ++k) ends.push_back(k * ceil_div(size, count));
  }
  ends.push_back(size);
  Shape sizes;
  Dim start = 0;
  for (const Dim& end : ends) {
    const Dim clamped = at_least(s.builder, at_most(s.builder, end, size), start);
    sizes.push_back(clamped - std::exchange(start, clamped));
  }
  return ir::split(s[0], axis, sizes);
}

/// The indices address `axis`, and share their first `batch` axes with the data.
Expr take_in_batches(Expr x, Expr indices, int axis, int batch) {
  if (batch == 0) return take(x, indices, axis);
  if (batch < 0 || batch > std::min(axis, indices.rank()))
    reject("batch_dims is {}, but the axis is {}", batch, axis);
  const int after = axis + indices.rank() - batch;
  const Shape shape =
      chain(sizes_of(x, 0, axis), sizes_of(indices, batch, indices.rank()), sizes_of(x, axis + 1, x.rank()));
  const Axes axes =
      chain(axis_range(0, axis), Axes{ir::kIndexed}, axis_range(after, static_cast<int>(shape.size())));
  return gather(x, axes, {spread(indices, shape, chain(axis_range(0, batch), axis_range(axis, after)))},
                shape);
}

template <Dialect kDialect>
Outputs take_along(const Site& s) {
  const Expr x = s.has("axis") ? s[0] : flatten(s[0]);
  const int axis = s.axis(x, 0);
  if (is_float(s[1].dtype())) reject("the indices are {}, but must be integers", name_of(s[1].dtype()));
  const std::string mode = kDialect == Dialect::Relay ? s.choice("mode", {"clip", "wrap", "fast"})
                                                      : s.choice("mode", {"fast", "clip", "wrap"});
  Expr indices = s[1];
  if (indices.dtype() == DType::U64) {
    // The largest of these would become negative as int64.
    const Expr size = cast(integer(s.builder, max(x.size(axis), 1)), DType::U64);
    indices = mode == "wrap" ? indices % size : minimum(indices, size);
  }
  indices = cast(indices, DType::I64);
  if (mode != "fast")
    indices = source_of(mode == "clip" ? Border::Edge : Border::Wrap, indices, x.size(axis));
  const auto batch =
      static_cast<int>(std::clamp<std::int64_t>(s.integer("batch_dims", 0), -INT8_MAX, INT8_MAX));
  return take_in_batches(x, indices, axis, batch < 0 ? batch + indices.rank() : batch);
}

/// The first axis of the indices is that of the tuples.
Outputs gather_nd(const Site& s) {
  const int last = ir::normalize_axis(-1, s[1].rank());
  return as_onnx(s, "GatherND", {s[0], move_axis(s[1], 0, last)},
                 {{"batch_dims", s.integer("batch_dims", 0)}});
}

Outputs adv_index(const Site& s) {
  const Exprs all = s.tensors();
  Shape shape;
  for (const Expr each : std::span(all).subspan(1)) shape = broadcast_shapes(s.builder, shape, each.shape());
  Exprs indices;
  for (const Expr each : std::span(all).subspan(1))
    indices.push_back(broadcast_to(cast(each, DType::I64), shape));
  return indices.empty() ? Exprs{s[0]} : as_onnx(s, "GatherND", {s[0], stack(indices, -1)});
}

Outputs argwhere(const Site& s) {
  return cast(transpose(as_onnx(s, "NonZero", {s[0]})[0], {1, 0}), DType::I32);
}

Expr pad_to(const Site& s, const Shape& widths, std::size_t value) {
  const Expr x = s[0];
  if (std::ssize(widths) != 2L * x.rank())
    reject("pad_width has {} values, but a tensor of rank {} needs twice as many", widths.size(), x.rank());
  Shape before;
  Shape after;
  for (std::size_t i = 0; i < widths.size(); ++i) (i % 2 == 0 ? before : after).push_back(widths[i]);
  const std::string mode = s.choice("pad_mode", {"constant", "edge", "replicate", "reflect", "circular"});
  if (mode == "constant")
    return ir::pad(x, before, after, cast(s.input_or(value, x.dtype(), s.real("pad_value", 0)), x.dtype()));
  return pad_with(mode == "reflect"    ? Border::Reflect
                  : mode == "circular" ? Border::Wrap
                                       : Border::Edge,
                  x, before, after);
}

}  // namespace

Family slicing_rules() {
  constexpr std::string_view kPad = "pad_mode pad_value pad_width";
  constexpr std::string_view kSlice = "axes begin end slice_mode strides";
  Rules both{{"nn.pad",
              [](const Site& s) -> Outputs { return pad_to(s, to_shape(s.integers("pad_width")), 1); },
              kPad}};
  Rules relay{
      {"adv_index", adv_index, ""},
      {"argwhere", argwhere, ""},
      {"dyn.nn.pad", [](const Site& s) -> Outputs { return pad_to(s, sizes_in(s, "pad_width", 1), 2); },
       kPad},
      {"dyn.strided_slice", strided_slice, kSlice},
      {"gather",
       [](const Site& s) -> Outputs {
         return as_onnx(s, "GatherElements", {s[0], s[1]}, {{"axis", s.integer("axis")}});
       },
       "axis"},
      {"gather_nd", gather_nd, "batch_dims index_rank"},
      {"slice_like", slice_like, "axes"},
      {"split", split<Dialect::Relay>, "axis indices_or_sections"},
      {"strided_slice", strided_slice, kSlice},
      {"take", take_along<Dialect::Relay>, "axis batch_dims mode"},
  };
  Rules relax{
      {"dynamic_strided_slice", strided_slice, ""},
      {"split", split<Dialect::Relax>, "axis indices_or_sections"},
      {"strided_slice", slice_by_inputs, "assume_inbound axes begin end strides"},
      {"take", take_along<Dialect::Relax>, "axis mode"},
  };
  return {std::move(both), std::move(relay), std::move(relax)};
}

}  // namespace cleave::lower::tvm
