// Ops that read or write at positions which are themselves tensors.

#include <algorithm>
#include <cmath>

#include "lower/aten/rules.h"
#include "support/error.h"

namespace cleave::lower::aten {
namespace {

using ir::kIndexed;

/// The elements of a tensor that some indices address.
struct Places {
  Shape shape;
  Axes axes;
  Exprs indices;
};

/// [rank, count].
Expr true_positions(const Call& c, Expr mask) {
  const Expr found = as_onnx(c.site, "NonZero", {mask})[0];
  return slice(found, 0, 0, mask.rank());
}

bool is_mask(Expr index) { return index.dtype() == DType::Bool || index.dtype() == DType::U8; }

/// One for each axis of `x`, with each mask as the positions of its true elements.
std::vector<std::optional<Expr>> indices_by_axis(const Call& c, Expr x) {
  std::vector<std::optional<Expr>> all;
  for (const std::optional<Expr>& index : c.optional_tensors("indices")) {
    if (!index || !is_mask(*index)) {
      all.push_back(index);
      continue;
    }
    if (index->rank() == 0) unsupported("a mask with no axes is not supported; unsqueeze() it");
    const int first = static_cast<int>(all.size());
    const Expr found =
        true_positions(c, conform(*index, sizes_of(x, first, first + index->rank()), "the mask"));
    for (int axis = 0; axis < index->rank(); ++axis) all.emplace_back(pick(found, 0, axis));
  }
  if (std::ssize(all) > x.rank()) reject("there are {} indices for {} axes", all.size(), x.rank());
  all.resize(x.rank());
  return all;
}

/// This is NumPy's advanced indexing. If the indexed axes are adjacent, the indices' axes take their place in
/// the result. Otherwise the indices' axes come first.
Places advanced(const Call& c, Expr x) {
  const std::vector<std::optional<Expr>> all = indices_by_axis(c, x);
  Shape box;
  Axes indexed;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!all[axis]) continue;
    box = broadcast_shapes(c.builder, box, all[axis]->shape());
    indexed.push_back(axis);
  }
  const bool adjacent = !indexed.empty() && indexed.back() - indexed.front() + 1 == std::ssize(indexed);
  const int first = adjacent ? indexed.front() : 0;
  const int end = first + static_cast<int>(box.size());
  Places places{chain(sizes_of(x, 0, first), box), axis_range(0, first)};
  for (int axis = first; axis < x.rank(); ++axis) {
    places.axes.push_back(all[axis] ? kIndexed : static_cast<int>(places.shape.size()));
    if (!all[axis]) places.shape.push_back(x.size(axis));
  }
  for (const int axis : indexed)
    places.indices.push_back(spread(*all[axis], places.shape, axis_range(end - all[axis]->rank(), end)));
  return places;
}

/// `index` has one element for each addressed element. Along the other axes, the position is that within
/// `index`.
Places by_elements(const Call& c, Expr x, Expr index) {
  const int axis = c.axis(x.rank());
  Places places{index.shape(), axis_range(0, x.rank()), {from_front(index, x.size(axis))}};
  places.axes[axis] = kIndexed;
  return places;
}

/// `index` is a vector that addresses whole slices.
Places by_slices(const Call& c, Expr x, bool wraps = false) {
  const int axis = c.axis(x.rank());
  const Expr index = flatten(wraps ? c["index"] : from_front(c["index"], x.size(axis)));
  Places places{resized(x, axis, index.size(0)), axis_range(0, x.rank())};
  places.indices = {spread(index, places.shape, {axis})};
  places.axes[axis] = kIndexed;
  return places;
}

Expr read(Expr x, const Places& places) { return gather(x, places.axes, places.indices, places.shape); }

Expr write(Expr x, const Places& places, Expr values, std::optional<ScalarOp> combine = {}) {
  if (combine && x.dtype() == DType::Bool)
    combine = combine == ScalarOp::Add || combine == ScalarOp::Max ? ScalarOp::Or : ScalarOp::And;
  return scatter(x, places.axes, places.indices, broadcast_to(cast(values, x.dtype()), places.shape),
                 combine);
}

std::optional<ScalarOp> accumulation(const Call& c) {
  return c.flag("accumulate") ? std::optional(ScalarOp::Add) : std::nullopt;
}

Outputs index_put(const Call& c) {
  const Expr x = c.self();
  Expr values = cast(c["values"], x.dtype());
  const std::vector<std::optional<Expr>> indices = c.optional_tensors("indices");
  // One value under one mask needs no positions, whose number would depend on the data.
  if (indices.size() == 1 && indices[0] && is_mask(*indices[0]) && product(values.shape()) == 1 &&
      !accumulation(c)) {
    const Expr mask = conform(cast(*indices[0], DType::Bool), sizes_of(x, 0, indices[0]->rank()), "the mask");
    return select(spread(mask, x.shape(), axis_range(0, mask.rank())), reshape(values, {}), x);
  }
  const Places places = advanced(c, x);
  while (values.rank() > std::ssize(places.shape))
    values = pick(conform(values, resized(values, 0, 1), "the values"), 0, 0);
  return write(x, places, values, accumulation(c));
}

bool has_no_indices(const Call& c) { return c.builder.prove(equal(product(c["index"].shape()), 0)) == true; }

Outputs gather_elements(const Call& c) {
  const Expr x = at_least_1d(c.self());
  if (has_no_indices(c)) return fill(c.builder, {x.dtype(), c["index"].shape()}, 0);
  return reshape(read(x, by_elements(c, x, at_least_1d(c["index"]))), c["index"].shape());
}

Outputs take_along(const Call& c) {
  if (!c.has("dim")) return take(flatten(c.self()), flatten(c["indices"]), 0);
  const int axis = c.axis(c.self().rank());
  const Shape shape = broadcast_shapes(c.builder, resized(c.self(), axis, 1), c["indices"].shape());
  Places places{shape, axis_range(0, c.self().rank()), {c["indices"]}};
  places.axes[axis] = kIndexed;
  Shape whole = shape;
  whole[axis] = c.self().size(axis);
  return read(broadcast_to(c.self(), whole), places);
}

/// `reduction` is as scatter_reduce and index_reduce spell it.
Expr reduce_into(const Call& c, Expr x, const Places& places, Expr values, const std::string& reduction) {
  const ScalarOp op = reduction == "amax"                              ? ScalarOp::Max
                      : reduction == "amin"                            ? ScalarOp::Min
                      : reduction == "prod" || reduction == "multiply" ? ScalarOp::Mul
                                                                       : ScalarOp::Add;
  const bool includes_self = c.flag("include_self", true);
  const double neutral = op == ScalarOp::Max
                             ? (is_float(x.dtype()) || is_signed_integer(x.dtype()) ? -HUGE_VAL : 0)
                         : op == ScalarOp::Min ? HUGE_VAL
                         : op == ScalarOp::Mul ? 1
                                               : 0;
  const Expr totals =
      write(includes_self ? x : write(x, places, scalar(c.builder, x.dtype(), neutral)), places, values, op);
  if (reduction != "mean") return totals;
  const Expr counts = write(fill(c.builder, {DType::I64, x.shape()}, includes_self ? 1 : 0), places,
                            integer(c.builder, 1), op);
  const Expr divisor = cast(maximum(counts, 1), x.dtype());
  return is_float(x.dtype()) ? totals / divisor : floor_divide(totals, divisor);
}

Outputs scatter_elements(const Call& c) {
  const Expr x = at_least_1d(c.self());
  if (has_no_indices(c)) return c.self();
  const Places places = by_elements(c, x, at_least_1d(c["index"]));
  Expr values = c[c.either("src", "value")];
  // `src` may be larger than `index`.
  for (int axis = 0; axis < std::min<std::int64_t>(values.rank(), std::ssize(places.shape)); ++axis) {
    c.builder.require(less_equal(places.shape[axis], values.size(axis)),
                      say("index has shape {}, but src only {}", {places.shape, values.shape()}));
    values = slice(values, axis, 0, places.shape[axis]);
  }
  if (!c.has("reduce") && !c.site.node.op.starts_with("aten.scatter_add"))
    return reshape(write(x, places, values), c.self().shape());
  const std::string reduction =
      c.site.choice("reduce", {"sum", "prod", "mean", "amax", "amin", "add", "multiply"});
  return reshape(reduce_into(c, x, places, values, reduction), c.self().shape());
}

Outputs index_reduce(const Call& c) {
  const Expr x = at_least_1d(c.self());
  const Expr values =
      c.has("alpha") ? as_number(c["source"]) * c.scalar("alpha", as_number(c["source"])) : c["source"];
  return reshape(reduce_into(c, x, by_slices(c, x), values,
                             c.site.choice("reduce", {"sum", "prod", "mean", "amax", "amin"})),
                 c.self().shape());
}

Outputs index_write(const Call& c) {
  const Expr x = at_least_1d(c.self());
  return reshape(write(x, by_slices(c, x, c.has("value")), c[c.either("source", "value")]), c.self().shape());
}

Outputs index_select(const Call& c) {
  const Expr x = at_least_1d(c.self());
  const Expr taken = read(x, by_slices(c, x));
  return c.self().rank() == 0 ? reshape(taken, {}) : taken;
}

Outputs put(const Call& c) {
  const Places places{c["index"].shape(), {kIndexed}, {c["index"]}};
  return reshape(write(flatten(c.self()), places, reshape(c["source"], places.shape), accumulation(c)),
                 c.self().shape());
}

Expr running_sum(const Call& c, Expr x) {
  return as_onnx(c.site, "CumSum", {cast(x, DType::I64), integer(c.builder, 0)})[0];
}

/// For each position: how many of the sorted `edges` it has reached.
Expr edges_reached(const Call& c, Expr edges, const Dim& count) {
  const Places starts{edges.shape(), {kIndexed}, {minimum(cast(edges, DType::I64), Operand::size(count))}};
  const Expr marks =
      write(fill(c.builder, {DType::I64, {count + 1}}, 0), starts, integer(c.builder, 1), ScalarOp::Add);
  return slice(running_sum(c, marks), 0, 0, count);
}

Outputs embedding_bag(const Call& c) {
  const Expr indices = flatten(c["indices"]);
  const Dim bags = c["offsets"].size(0) - (c.flag("include_last_offset") ? 1 : 0);
  const std::int64_t mode = c.integer("mode", 0);
  if (mode < 0 || mode > 2) unsupported("mode {} is not supported; use 0 (sum), 1 (mean) or 2 (max)", mode);
  Expr rows = take(c["weight"], from_front(indices, c["weight"].size(0)), 0);
  if (c.has("per_sample_weights")) rows = rows * unsqueeze(flatten(c["per_sample_weights"]), 1);
  // Only the public op counts the padding's index from the end. For the others, -1 means none.
  Dim padding = c.size("padding_idx", -1);
  if (c.has("padding_idx") && c.site.node.op.starts_with("aten.embedding_bag"))
    padding = wrap_index(c.builder, padding, c["weight"].size(0), "padding_idx");
  // Padding goes to one spare bag after the others.
  const Expr owners = edges_reached(c, c["offsets"], indices.size(0)) - 1;
  const Expr bag = select(is_equal(indices, Operand::size(padding)), Operand::size(bags), owners);
  const auto collect = [&](Expr values, ScalarOp op, double neutral) {
    const Places places{values.shape(), {kIndexed, 1}, {unsqueeze(bag, 1)}};
    return slice(
        write(fill(c.builder, {values.dtype(), {bags + 1, values.size(1)}}, neutral), places, values, op), 0,
        0, bags);
  };
  const Expr counts = collect(fill(c.builder, {rows.dtype(), {indices.size(0), 1}}, 1), ScalarOp::Add, 0);
  const Expr pooled = mode == 2
                          ? select(counts > 0, collect(rows, ScalarOp::Max, -HUGE_VAL), 0)
                          : collect(rows, ScalarOp::Add, 0) / (mode == 1 ? Operand(maximum(counts, 1)) : 1);
  // The other results are for the backward pass, and PyTorch leaves their contents undefined here.
  const Expr unused = fill(c.builder, {indices.dtype(), {0}}, 0);
  return {pooled, unused, unused, unused};
}

Outputs repeat_by_counts(const Call& c) {
  const Expr whole = c.has("self") ? c.self() : iota(c.builder, c["repeats"].size(0));
  const Expr x = c.has("dim") ? whole : flatten(whole);
  const int axis = c.axis(x.rank(), "dim", 0);
  const Expr counts = broadcast_to(cast(c["repeats"], DType::I64), {x.size(axis)});
  const Dim total = c.has("output_size") ? size_in(c, "output_size") : read_sizes(sum(counts, {0}))[0];
  const Expr repeated = take(x, edges_reached(c, running_sum(c, counts), total), axis);
  return c.has("self") ? repeated : cast(repeated, c["repeats"].dtype());
}

Outputs masked_select(const Call& c) {
  const Shape shape = broadcast_shapes(c.builder, c.self().shape(), c["mask"].shape());
  return as_onnx(c.site, "Compress", {broadcast_to(c.self(), shape), broadcast_to(c["mask"], shape)});
}

Outputs masked_scatter(const Call& c) {
  const Shape shape = broadcast_shapes(c.builder, c.self().shape(), c["mask"].shape());
  const Expr at = pick(true_positions(c, flatten(broadcast_to(c["mask"], shape))), 0, 0);
  const Expr values = take(flatten(c["source"]), iota(c.builder, at.size(0)), 0);
  return reshape(write(flatten(broadcast_to(c.self(), shape)), {at.shape(), {kIndexed}, {at}}, values),
                 shape);
}

Outputs positions_by_axis(const Call& c) {
  const Expr found = true_positions(c, at_least_1d(c[c.either("condition", "self")]));
  Exprs all;
  for (std::int64_t axis = 0; axis < found.size(0).offset(); ++axis) all.push_back(pick(found, 0, axis));
  return all;
}

}  // namespace

Ops indexing_ops() {
  using enum Typing;
  using C = const Call&;
  return {
      {"embedding", "weight indices padding_idx scale_grad_by_freq sparse",
       [](C c) -> Outputs { return take(c["weight"], from_front(c["indices"], c["weight"].size(0)), 0); }},
      {"embedding_bag _embedding_bag _embedding_bag_forward_only",
       "weight per_sample_weights ; indices offsets scale_grad_by_freq mode sparse include_last_offset "
       "padding_idx",
       embedding_bag, LikeFirst},
      {"gather", "self index dim sparse_grad", gather_elements},
      {"index _unsafe_index", "self indices",
       [](C c) -> Outputs { return read(c.self(), advanced(c, c.self())); }},
      {"index_add index_reduce", "self index source dim alpha reduce include_self", index_reduce},
      {"index_copy index_fill", "self index source value dim", index_write},
      {"index_put _unsafe_index_put", "self indices values accumulate", index_put},
      {"index_select", "self index dim", index_select},
      {"masked_scatter", "self mask source", masked_scatter},
      {"masked_select", "self mask", masked_select},
      {"nonzero argwhere", "self",
       [](C c) -> Outputs { return transpose(true_positions(c, c.self()), {1, 0}); }},
      {"nonzero_numpy where.default", "self condition", positions_by_axis},
      {"put", "self index source accumulate", put},
      {"repeat_interleave", "self repeats dim output_size", repeat_by_counts},
      {"scatter scatter_add scatter_reduce", "self index src value dim reduce include_self",
       scatter_elements},
      {"take", "self index", [](C c) -> Outputs { return take(flatten(c.self()), c["index"], 0); }},
      {"take_along_dim", "self indices dim", take_along},
  };
}

}  // namespace cleave::lower::aten
