#include "ir/builder/primitives.h"

#include <algorithm>
#include <map>

#include "ir/builder/elementwise.h"
#include "ir/builder/fold.h"
#include "ir/builder/sizes.h"
#include "support/error.h"

namespace cleave::ir {
namespace {

void expect_same_dtype(Expr a, Expr b) {
  if (a.dtype() != b.dtype()) {
    reject("the operands are {} and {}, but must have one type", name_of(a.dtype()), name_of(b.dtype()));
  }
}

/// The index operands of a Gather or Scatter that visits `box`.
Exprs address(Expr data, const Axes& axes, const Exprs& indices, const Shape& box) {
  if (std::ssize(axes) != data.rank())
    reject("the data has rank {}, but needs rank {}", data.rank(), axes.size());
  for (int axis = 0; axis < data.rank(); ++axis) {
    if (axes[axis] == kIndexed) continue;
    if (axes[axis] >= std::ssize(box)) reject("the indices have rank {}, which is too low", box.size());
    data.builder().require(less_equal(box[axes[axis]], data.size(axis)),
                           say("shape {} reaches past the data's shape {}", {box, data.shape()}));
  }
  Exprs operands;
  for (const Expr index : indices) {
    if (!is_integer(index.dtype())) reject("indices must be integers, but are {}", name_of(index.dtype()));
    operands.push_back(broadcast_to(cast(index, DType::I64), box));
  }
  return operands;
}

/// The position of the one index, if it is a Dim that is not known to be out of range.
std::optional<Dim> single_position(Expr indices, const Dim& size) {
  const std::optional<Shape> contents = is_integer(indices.dtype()) ? contents_of(indices) : std::nullopt;
  if (!contents || contents->size() != 1) return std::nullopt;
  const Dim& index = contents->front();
  Builder& builder = indices.builder();
  if (std::abs(index.offset() / 2) > INT32_MAX || builder.prove(less(index, size)) == false ||
      builder.prove(less_equal(-size, index)) == false) {
    return std::nullopt;
  }
  return wrap_index(builder, index, size, "index");
}

/// The type in which a Scatter combines its updates. They come one by one, so a 16-bit float would be rounded
/// after each, and a float32 sum of many would drift.
DType accumulator_for(DType dtype, std::optional<ScalarOp> combine, const Axes& axes, const Shape& updates) {
  constexpr std::int64_t kMostFloat32Terms = 1024;
  if (!is_float(dtype) || (combine != ScalarOp::Add && combine != ScalarOp::Mul)) return dtype;
  Dim collisions = 1;
  for (int axis = 0; axis < std::ssize(updates); ++axis) {
    if (std::ranges::count(axes, axis) == 0) collisions = collisions * updates[axis];
  }
  if (collisions == 1) return dtype;
  return is_nonnegative(kMostFloat32Terms - collisions) ? compute_type(dtype) : DType::F64;
}

std::optional<Exprs> fold_call(Builder& builder, const Routine& routine, const Exprs& operands) {
  if (routine.has_effects) return std::nullopt;
  std::vector<Tensor> inputs;
  for (const Expr operand : operands) {
    const auto tensor = constant_of(operand);
    if (!tensor || tensor->size() > builder.fold_limit) return std::nullopt;
    inputs.push_back(*tensor);
  }
  try {
    Exprs results;
    for (const Tensor& output : routine.run(inputs)) results.push_back(builder.constant(output));
    return results;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::RunFailed) throw;
    return std::nullopt;
  }
}

bool are_counts(const Shape& amounts) {
  return std::ranges::all_of(amounts, [](const Dim& each) { return each.constant().value_or(-1) >= 0; });
}

/// A Concat is part of a weight's decoding, where a Pad would be folded into a second copy.
Expr pad_by_joining(Expr x, const Shape& before, const Shape& after, Expr value) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto margin = [&](const Dim& size) {
      Shape shape = x.shape();
      shape[axis] = size;
      return broadcast_to(value, shape);
    };
    x = concat({margin(before[axis]), x, margin(after[axis])}, axis);
  }
  return x;
}

Expr emit_contract(Expr lhs, const Axes& lhs_labels, Expr rhs, const Axes& rhs_labels, int rank,
                   DType dtype) {
  Builder& builder = lhs.builder();
  const Message message = say("shapes {} and {} cannot be multiplied", {lhs.shape(), rhs.shape()});
  builder.require(equal(lhs.rank(), std::ssize(lhs_labels)), message);
  builder.require(equal(rhs.rank(), std::ssize(rhs_labels)), message);
  std::map<int, Dim> sizes;
  for (int axis = 0; axis < lhs.rank(); ++axis) sizes[lhs_labels[axis]] = lhs.size(axis);
  for (int axis = 0; axis < rhs.rank(); ++axis) {
    Dim& size = sizes.emplace(rhs_labels[axis], rhs.size(axis)).first->second;
    const Dim common = unify(builder, size, rhs.size(axis), message);
    // A sum keeps the first factor's name for its length, so that no View parts a softmax from its product.
    if (rhs_labels[axis] < rank || common.is_constant()) size = common;
  }
  const auto shape_of = [&](const Axes& labels) {
    Shape shape;
    for (const int label : labels) shape.push_back(sizes.at(label));
    return shape;
  };
  const Exprs operands{conform(lhs, shape_of(lhs_labels), "a factor"),
                       conform(rhs, shape_of(rhs_labels), "a factor")};
  return builder.emit(Contract{lhs_labels, rhs_labels}, operands, {dtype, shape_of(axis_range(0, rank))});
}

}  // namespace

Expr iota(Builder& builder, const Dim& count) { return builder.emit(Iota{}, {}, {DType::I64, {count}}); }

Expr positions(Builder& builder, const Shape& shape, int axis) {
  return spread(iota(builder, shape[axis]), shape, {axis});
}

Expr pad(Expr x, const Shape& before, const Shape& after, Expr value) {
  expect_same_dtype(x, value);
  Shape shape = x.shape();
  bool grows = false;
  for (int axis = 0; axis < x.rank(); ++axis) {
    shape[axis] = before[axis] + shape[axis] + after[axis];
    x.builder().require(less_equal(0, shape[axis]),
                        say("pads {} and {} remove more than all of shape {}", {before, after, x.shape()}));
    grows = grows || !is_nonnegative(-before[axis]) || !is_nonnegative(-after[axis]);
  }
  if (const Derivation& known = x.builder().known(x.id()).derivation; grows && known.is_decoding &&
                                                                      known.is_static && fill_of(value) &&
                                                                      are_counts(before) && are_counts(after))
    return pad_by_joining(x, before, after, reshape(value, {}));
  if (grows) return x.builder().emit(Pad{before}, {x, reshape(value, {})}, {x.dtype(), shape});
  for (int axis = 0; axis < x.rank(); ++axis) x = slice(x, axis, -before[axis], shape[axis]);
  return x;
}

Expr concat(const Exprs& parts, std::int64_t axis) {
  if (parts.empty()) reject("there is nothing to concatenate");
  Builder& builder = parts[0].builder();
  const int joined = normalize_axis(axis, parts[0].rank());
  Shape shape = parts[0].shape();
  Dim total = 0;
  for (const Expr part : parts) {
    expect_same_dtype(parts[0], part);
    const Message message =
        say("shapes {} and {} must agree but for axis {}", {parts[0].shape(), part.shape(), axis});
    builder.require(equal(part.rank(), parts[0].rank()), message);
    for (int a = 0; a < part.rank(); ++a) {
      if (a != joined) shape[a] = unify(builder, shape[a], part.size(a), message);
    }
    total = total + part.size(joined);
  }
  Exprs operands;
  for (const Expr part : parts) {
    shape[joined] = part.size(joined);
    if (shape[joined] != 0) operands.push_back(conform(part, shape, "a part"));
  }
  shape[joined] = total;
  if (operands.size() <= 1) return operands.empty() ? conform(parts[0], shape, "a part") : operands[0];
  return builder.emit(Concat{joined}, operands, {parts[0].dtype(), shape});
}

Expr stack(const Exprs& parts, std::int64_t axis) {
  Exprs slices;
  for (const Expr part : parts) slices.push_back(unsqueeze(part, normalize_axis(axis, part.rank() + 1)));
  return concat(slices, axis);
}

Expr gather(Expr data, const Axes& axes, const Exprs& indices, const Shape& shape) {
  return data.builder().emit(Gather{axes}, chain(Exprs{data}, address(data, axes, indices, shape)),
                             {data.dtype(), shape});
}

Expr take(Expr data, Expr indices, int axis) {
  axis = normalize_axis(axis, data.rank());
  const Shape shape = chain(sizes_of(data, 0, axis), indices.shape(), sizes_of(data, axis + 1, data.rank()));
  if (const auto position = single_position(indices, data.size(axis))) {
    return reshape(pick(data, axis, *position), shape);
  }
  const int end = axis + indices.rank();
  const Axes axes =
      chain(axis_range(0, axis), Axes{kIndexed}, axis_range(end, static_cast<int>(shape.size())));
  if (is_integer(indices.dtype())) indices = cast(indices, DType::I64);
  return gather(data, axes, {spread(indices, shape, axis_range(axis, end))}, shape);
}

Expr scatter(Expr data, const Axes& axes, const Exprs& indices, Expr updates,
             std::optional<ScalarOp> combine) {
  expect_same_dtype(data, updates);
  if (combine && !accepts(*combine, data.dtype())) {
    reject("{} is not defined on {}", name_of(*combine), name_of(data.dtype()));
  }
  if (const DType wide = accumulator_for(data.dtype(), combine, axes, updates.shape()); wide != data.dtype())
    return cast(scatter(cast(data, wide), axes, indices, cast(updates, wide), combine), data.dtype());
  const Exprs operands = chain(Exprs{data, updates}, address(data, axes, indices, updates.shape()));
  return data.builder().emit(Scatter{axes, combine}, operands, data.type());
}

Expr reduce(ReduceOp op, Expr x, Axes axes, bool keep) {
  for (int& axis : axes) axis = normalize_axis(axis, x.rank());
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  if (is_narrow(x.dtype()) || (x.dtype() == DType::Bool && op != ReduceOp::Min && op != ReduceOp::Max)) {
    reject("{} is not defined on {}", name_of(op), name_of(x.dtype()));
  }
  Shape kept = x.shape();
  Shape rest;
  for (const int axis : axes) kept[axis] = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!std::ranges::binary_search(axes, axis)) rest.push_back(x.size(axis));
  }
  if (finds_position(op)) {
    x.builder().require(less(0, x.size(axes[0])), say("axis {} of shape {} is empty", {axes[0], x.shape()}));
  } else if (kept == x.shape()) {
    return keep ? x : reshape(x, rest);
  } else if (op == ReduceOp::Sum && x.dtype() == DType::I64 && fill_of(x) == 1) {
    // Decoders find their length as the sum of a mask.
    Dim count = 1;
    for (const int axis : axes) count = count * x.size(axis);
    return broadcast_to(integer(x.builder(), count), keep ? kept : rest);
  }
  const Expr result =
      x.builder().emit(Reduce{op, axes}, {x}, {finds_position(op) ? DType::I64 : x.dtype(), rest});
  return keep ? reshape(result, kept) : result;
}

Expr contract(Expr lhs, const Axes& lhs_labels, Expr rhs, const Axes& rhs_labels, int rank) {
  expect_same_dtype(lhs, rhs);
  if (lhs.dtype() == DType::Bool || is_narrow(lhs.dtype()))
    reject("a sum of products is not defined on {}", name_of(lhs.dtype()));
  return emit_contract(lhs, lhs_labels, rhs, rhs_labels, rank, lhs.dtype());
}

Expr contract_bytes(Expr lhs, const Axes& lhs_labels, Expr rhs, const Axes& rhs_labels, int rank) {
  return emit_contract(lhs, lhs_labels, rhs, rhs_labels, rank, DType::I32);
}

Exprs call(Builder& builder, Routine routine, const Exprs& operands, const std::vector<Type>& results,
           std::vector<Symbol> symbols) {
  if (auto folded = fold_call(builder, routine, operands)) return *std::move(folded);
  return builder.append({.op = Call{std::make_shared<const Routine>(std::move(routine))},
                         .operands = ids_of(operands),
                         .symbols = std::move(symbols)},
                        results);
}

}  // namespace cleave::ir
