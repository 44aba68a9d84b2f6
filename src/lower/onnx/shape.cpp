// Ops that make tensors, or give their elements another shape.

#include <algorithm>

#include "lower/formulas/quantized_products.h"
#include "lower/formulas/range.h"
#include "lower/onnx/axis_list.h"
#include "lower/onnx/rules.h"
#include "lower/strings.h"
#include "support/error.h"

namespace cleave::lower::onnx {
namespace {

Outputs constant(const Site& s) {
  if (s.has("value_int")) return integer(s.builder, s.integer("value_int"));
  if (s.has("value_ints")) return integers(s.builder, to_shape(s.integers("value_ints")));
  if (s.has("value_float")) return scalar(s.builder, DType::F32, s.real("value_float"));
  if (s.has("value_strings"))
    return strings_at(iota(s.builder, std::ssize(s.texts("value_strings"))), s.texts("value_strings"));
  if (!s.has("value_floats")) return s.builder.constant(s.tensor("value"));
  const std::vector<double> values = s.reals("value_floats");
  return s.builder.constant(Tensor::from_doubles(DType::F32, {std::ssize(values)}, values));
}

Outputs constant_of_shape(const Site& s) {
  const Expr value = s.builder.constant(s.has("value") ? s.tensor("value") : Tensor(DType::F32, {}));
  return broadcast_to(reshape(value, {}), read_sizes(s[0]));
}

Outputs eye_like(const Site& s) {
  if (s[0].rank() != 2) reject("the input has rank {}, but must be a matrix", s[0].rank());
  const Expr diagonal = positions(s.builder, s[0].shape(), 1) - positions(s.builder, s[0].shape(), 0);
  return cast(is_equal(diagonal, Operand::size(s.integer("k", 0))),
              s.has("dtype") ? dtype_of(s.integer("dtype")) : s[0].dtype());
}

Outputs range(const Site& s) {
  Builder& b = s.builder;
  const Expr start = reshape(s[0], {});
  const Expr delta = reshape(s[2], {});
  const Dim count = count_steps(start, reshape(s[1], {}), delta);
  return start + (cast(iota(b, at_least(b, count, 0)), start.dtype()) * delta);
}

Outputs shape(const Site& s) {
  const int rank = s[0].rank();
  const auto bound = [&](std::int64_t axis) {
    return static_cast<int>(std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  const int start = bound(s.integer("start", 0));
  return integers(s.builder, sizes_of(s[0], start, std::max(start, bound(s.integer("end", rank)))));
}

/// Whether `size` is 0 whenever `other` is.
bool is_zero_with(const Dim& size, const Dim& other) {
  const std::optional<Dim> ratio = exact_div(other, size);
  return exact_div(size, other) || (ratio && ratio->is_constant() && ratio != Dim(0));
}

/// An entry of Reshape's target with 0 resolved, and with 1 in place of -1.
Dim stated_size(const Site& s, const Dim& entry, int axis) {
  Builder& b = s.builder;
  b.require(less_equal(-1, entry), say("the new shape holds {}, but a size is -1 or more", {entry}));
  Dim size = choose(b, less(entry, 0), 1, entry);
  if (!is_nonnegative(size)) size = b.abbreviate(max(size, 0));
  if (s.flag("allowzero") || (b.assumes_nonempty && entry != 0)) return size;
  if (axis < s[0].rank()) {
    // Code that allows for a 0 loses track of the size, so it is kept for the calls that have one.
    const Dim& old = s[0].size(axis);
    if (is_zero_with(old, entry) || b.prove(equal(old, entry)) == true || b.expect(equal(entry, 0).negated()))
      return size;
    return choose(b, equal(entry, 0), old, size);
  }
  b.require(equal(entry, 0).negated(),
            say("the new shape copies axis {} of a tensor of rank {}", {axis, s[0].rank()}));
  return size;
}

Outputs reshape(const Site& s) {
  Builder& b = s.builder;
  const Shape target = s.has("shape") ? to_shape(s.integers("shape")) : b.read(s[1]);
  Shape shape;
  Dim inferred_axes = 0;
  for (const Dim& entry : target) {
    shape.push_back(stated_size(s, entry, static_cast<int>(shape.size())));
    inferred_axes = inferred_axes + indicator(b, less(entry, 0));
  }
  const Message message = say("cannot reshape {} to {}", {s[0].shape(), target});
  b.require(less_equal(inferred_axes, 1), message);
  if (inferred_axes != 0) {
    b.require(
        inferred_axes == 1 ? equal(product(shape), 0).negated()
                           : equal(inferred_axes * indicator(b, equal(product(shape), 0)), 0),
        say("cannot reshape {} to {}: beside a size of 0, -1 could be any size", {s[0].shape(), target}));
    const Dim total = product(s[0].shape());
    const std::optional<Dim> exact = exact_div(total, product(shape));
    const Dim rest = exact ? *exact : b.abbreviate(floor_div(total, product(shape)));
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      shape[axis] = choose(b, less(target[axis], 0), rest, shape[axis]);
    }
  }
  b.require(equal(product(shape), product(s[0].shape())), message);
  return ir::reshape(s[0], shape);
}

Outputs flatten(const Site& s) {
  const Expr x = s[0];
  const int axis = s.integer("axis", 1) == x.rank() ? x.rank() : s.axis(x, 1);
  return ir::reshape(x, {product(sizes_of(x, 0, axis)), product(sizes_of(x, axis, x.rank()))});
}

/// Drops every axis of size 1. Where that depends on the data, so does the rank.
Item squeeze_all(Expr x) {
  Builder& b = x.builder();
  Shape kept;
  Exprs sizes;
  std::vector<int> ranks{0};
  for (const Dim& size : x.shape()) {
    const Dim stays = indicator(b, equal(size, 1).negated());
    if (stays == 0) continue;
    kept.push_back(size);
    sizes.push_back(broadcast_to(integer(b, size), {stays}));
    ranks.push_back(ranks.back() + 1);
    if (stays == 1) ranks.erase(ranks.begin());
  }
  if (ranks.size() == 1) return ir::reshape(x, kept);
  return {{Form::Kind::AnyRank, x.dtype(), ranks}, {ir::flatten(x), ir::concat(sizes, 0)}};
}

Outputs squeeze(const Site& s) {
  const Expr x = s[0];
  const Shape listed = s.list("axes", 1);
  if (listed.empty()) return squeeze_all(x);
  const AxisList axes(s.builder, listed, x.rank());
  const Shape rest = axes.drop_from(x.shape());
  return ir::reshape(conform(x, axes.scatter(Shape(listed.size(), 1), x.shape()), "the input"), rest);
}

Outputs unsqueeze(const Site& s) {
  const Shape listed = s.list("axes", 1);
  const AxisList axes(s.builder, listed, s[0].rank() + static_cast<int>(listed.size()));
  return ir::reshape(s[0], axes.insert_into(s[0].shape()));
}

Outputs transpose(const Site& s) {
  Axes order = axis_range(0, s[0].rank());
  std::ranges::reverse(order);
  if (s.has("perm")) order.clear();
  for (const std::int64_t axis : s.integers("perm")) order.push_back(ir::normalize_axis(axis, s[0].rank()));
  if (order == Axes{1, 0} && s[0].rank() == 2) return transposed(s.item(0));
  return ir::transpose(s[0], order);
}

Outputs expand(const Site& s) {
  return broadcast_to(s[0], broadcast_shapes(s.builder, s[0].shape(), read_sizes(s[1])));
}

Outputs tile(const Site& s) {
  const Expr x = s[0];
  const Shape repeats = read_sizes(s[1]);
  if (std::ssize(repeats) != x.rank()) reject("there are {} repeats for {} axes", repeats.size(), x.rank());
  Shape pairs;
  Shape shape;
  Axes inner;
  for (int axis = 0; axis < x.rank(); ++axis) {
    pairs.insert(pairs.end(), {repeats[axis], x.size(axis)});
    shape.push_back(repeats[axis] * x.size(axis));
    inner.push_back((2 * axis) + 1);
  }
  return ir::reshape(spread(x, pairs, inner), shape);
}

std::int64_t block_size(const Site& s) {
  const std::int64_t block = s.integer("blocksize");
  if (block < 1 || s[0].rank() != 4) reject("it needs an input of rank 4 and a blocksize of 1 or more");
  return block;
}

Outputs depth_to_space(const Site& s) {
  const Expr x = s[0];
  const Dim block = block_size(s);
  const Dim depth = floor_div(x.size(1), block * block);
  const Expr blocks = s.choice("mode", {"DCR", "CRD"}) == "DCR"
                          ? ir::transpose(split_axis(x, 1, {block, block, depth}), {0, 3, 4, 1, 5, 2})
                          : ir::transpose(split_axis(x, 1, {depth, block, block}), {0, 1, 4, 2, 5, 3});
  return ir::reshape(blocks, {x.size(0), depth, x.size(2) * block, x.size(3) * block});
}

Outputs space_to_depth(const Site& s) {
  const Dim block = block_size(s);
  const Expr rows = split_axis(s[0], 2, {floor_div(s[0].size(2), block), block});
  const Expr blocks = split_axis(rows, 4, {floor_div(s[0].size(3), block), block});
  const bool blocks_first = s.choice("mode", {"DCR", "CRD"}) == "DCR";
  return merge_axes(ir::transpose(blocks, blocks_first ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4}), 1,
                    3);
}

Outputs trilu(const Site& s) {
  const Shape matrix{s[0].size(-2), s[0].size(-1)};
  const Expr diagonal = positions(s.builder, matrix, 1) - positions(s.builder, matrix, 0);
  const Expr k = ir::reshape(s.input_or(1, DType::I64, 0), {});
  return select(s.flag("upper", true) ? diagonal >= k : diagonal <= k, s[0], 0);
}

Outputs one_hot(const Site& s) {
  const Dim depth = read_sizes(ir::reshape(cast(s[1], DType::I64), {}))[0];
  const int axis = ir::normalize_axis(s.integer("axis", -1), s[0].rank() + 1);
  const Expr indices = ir::unsqueeze(cast(s[0], DType::I64), axis);
  Shape shape = indices.shape();
  shape[axis] = depth;
  const Expr hot = is_equal(select(indices < 0, indices + Operand::size(depth), indices),
                            positions(s.builder, shape, axis));
  const Expr values = conform(s[2], {2}, "values");
  return select(hot, pick(values, 0, 1), pick(values, 0, 0));
}

}  // namespace

Rules shape_rules() {
  return {
      {"Constant", constant, "value value_float value_floats value_int value_ints value_strings"},
      {"ConstantOfShape", constant_of_shape, "value"},
      {"DepthToSpace", depth_to_space, "blocksize mode"},
      {"Expand", expand},
      {"EyeLike", eye_like, "dtype k"},
      {"Flatten", flatten, "axis"},
      {"OneHot", one_hot, "axis"},
      {"Range", range, "stash_type", Rule::kWide},
      {"Reshape", reshape, "allowzero shape"},
      {"Shape", shape, "start end"},
      {"Size", [](const Site& s) -> Outputs { return integer(s.builder, product(s[0].shape())); }},
      {"SpaceToDepth", space_to_depth, "blocksize mode"},
      {"Squeeze", squeeze, "axes"},
      {"Tile", tile},
      {"Transpose", transpose, "perm"},
      {"Trilu", trilu, "upper"},
      {"Unsqueeze", unsqueeze, "axes"},
  };
}

}  // namespace cleave::lower::onnx
