#include "ir/builder/views.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/builder/fold.h"
#include "ir/builder/sizes.h"
#include "support/error.h"

namespace cleave::ir {
namespace {

int rank_of(const Shape& shape) { return static_cast<int>(shape.size()); }

std::vector<Coordinate> identity(int rank) {
  std::vector<Coordinate> coordinates;
  coordinates.reserve(rank);
  for (int axis = 0; axis < rank; ++axis) coordinates.push_back(along(axis, rank));
  return coordinates;
}

/// An index along an axis of size 1 is always 0. Saying so gives equal views equal coordinates.
std::vector<Coordinate> canonical(std::vector<Coordinate> coordinates, const Shape& from, const Shape& to) {
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) coordinates[axis].start = 0;
    for (std::size_t a = 0; a < to.size(); ++a) {
      if (from[axis] == 1 || to[a] == 1) coordinates[axis].steps[a] = 0;
    }
  }
  return coordinates;
}

std::vector<Coordinate> compose(const View& inner, const std::vector<Coordinate>& outer, std::size_t rank) {
  std::vector<Coordinate> composed;
  for (const Coordinate& coordinate : inner.coordinates) {
    Coordinate& sum = composed.emplace_back(Coordinate{coordinate.start, Shape(rank)});
    for (std::size_t middle = 0; middle < outer.size(); ++middle) {
      const Dim& step = coordinate.steps[middle];
      if (step == 0) continue;
      sum.start = sum.start + (step * outer[middle].start);
      for (std::size_t a = 0; a < rank; ++a) sum.steps[a] = sum.steps[a] + (step * outer[middle].steps[a]);
    }
  }
  return composed;
}

/// Returns the operand of the instruction that computes `x`, if that is a `T` which can be bypassed. One on
/// another device cannot, since bypassing it would change what is copied between the devices.
template <typename T>
std::optional<Expr> source_of(Expr x) {
  Builder& builder = x.builder();
  if (builder.defined_by<T>(x) == nullptr) return std::nullopt;
  const Instruction& definition = *builder.known(x.id()).definition;
  const Expr source(builder, definition.operands[0]);
  const bool reachable =
      definition.device == builder.source.device || builder.defined_by<Constant>(source) != nullptr;
  return reachable ? std::optional(source) : std::nullopt;
}

/// The coordinates of a reshape that only splits axes, or adds or drops axes of size 1.
std::optional<std::vector<Coordinate>> as_split(const Shape& from, const Shape& to) {
  std::vector<Coordinate> coordinates(from.size(), {0, Shape(to.size())});
  int next = rank_of(to) - 1;
  for (int axis = rank_of(from) - 1; axis >= 0; --axis) {
    for (Dim covered = 1; covered != from[axis]; covered = covered * to[next--]) {
      if (next < 0) return std::nullopt;
      coordinates[axis].steps[next] = covered;
    }
  }
  if (product(std::span(to).first(next + 1)) != 1) return std::nullopt;
  return coordinates;
}

/// Returns the value that `x` only splits into more axes, if that has this shape.
std::optional<Expr> unsplit(Expr x, const Shape& shape) {
  const std::optional<Expr> source = source_of<View>(x);
  if (!source || source->shape() != shape) return std::nullopt;
  const auto split = as_split(shape, x.shape());
  return split && x.builder().defined_by<View>(x)->coordinates == canonical(*split, shape, x.shape())
             ? source
             : std::nullopt;
}

/// Broadcasting never shrinks a size, except to 0. A reshape to as many elements as there were before it
/// therefore shows that it stretched nothing, unless there are no elements. This returns `from` with the
/// sizes from before the broadcast, if `to` shows that.
///
///     from = [broadcast(b, m), 8, n, broadcast(n, k)], to = [8 * b, n, n]   =>   [b, 8, n, n]
Shape before_broadcast(const Builder& builder, const Shape& from, const Shape& to) {
  const Dim count = product(to);
  Shape sizes = from;
  for (int axis = 0; axis < rank_of(from); ++axis) {
    const int aligned = std::max(axis + rank_of(to) - rank_of(from), 0);
    Shape candidates(to.begin() + aligned, to.end());
    for (const Symbol symbol : count.symbols()) candidates.emplace_back(symbol);
    const auto found = std::ranges::find_if(
        candidates, [&](const Dim& size) { return builder.is_broadcast_of(from[axis], size); });
    if (found != candidates.end()) sizes[axis] = *found;
  }
  return product(sizes) == count ? sizes : from;
}

/// Returns a value that is zero exactly when one of the two is. Unlike their product, it cannot overflow.
Dim either_zero(const Dim& a, const Dim& b) { return min(max(a, -a), max(b, -b)); }

Dim broadcast_sizes(Builder& builder, const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.is_constant() || b.is_constant()) return a.is_constant() ? a : b;
  if (builder.prove(equal(a, b)) == true) return unify(builder, a, b, {});
  if (const auto unit = builder.prove(equal(a, 1))) return *unit ? b : a;
  if (const auto unit = builder.prove(equal(b, 1))) return *unit ? a : b;
  return builder.broadcast(a, b);
}

/// The step that stretches `size` to `target`: 1 if they are equal, and 0 if the size is 1.
Dim broadcast_step(Builder& builder, const Dim& size, const Dim& target, const Message& message) {
  if (size == 1) return 0;
  const std::optional<bool> same = builder.prove(equal(size, target));
  if (same == true) return 1;
  if (same == false || target == 1) {
    builder.require(equal(size, 1), message);
    return 0;
  }
  const std::optional<bool> unit = builder.prove(equal(size, 1));
  if (unit == true) return 0;
  builder.require({unit ? size - target : either_zero(size - target, size - 1)}, message);
  return unit ? 1 : min(max(size - 1, 0), 1);
}

}  // namespace

Axes axis_range(int first, int end) {
  Axes axes(std::max(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Shape sizes_of(Expr x, int first, int end) {
  if (first > end || first < 0 || end > x.rank()) reject("a tensor of rank {} has too few axes", x.rank());
  return {x.shape().begin() + first, x.shape().begin() + end};
}

Coordinate along(int axis, int rank, const Dim& step, const Dim& start) {
  Coordinate coordinate{start, Shape(rank)};
  coordinate.steps[axis] = step;
  return coordinate;
}

Expr view(Expr x, Shape shape, std::vector<Coordinate> coordinates) {
  coordinates = canonical(std::move(coordinates), x.shape(), shape);
  if (shape == x.shape() && coordinates == canonical(identity(x.rank()), shape, shape)) return x;
  if (const auto source = source_of<View>(x)) {
    auto composed = compose(*x.builder().defined_by<View>(x), coordinates, shape.size());
    return view(*source, std::move(shape), std::move(composed));
  }
  return x.builder().emit(View{std::move(coordinates)}, {x}, {x.dtype(), std::move(shape)});
}

Expr conform(Expr x, const Shape& shape, std::string_view what) {
  if (x.shape() == shape) return x;
  const Message message =
      say(std::string(what) + " has shape {}, but must have shape {}", {x.shape(), shape});
  x.builder().require(equal(x.rank(), rank_of(shape)), message);
  for (int axis = 0; axis < x.rank(); ++axis) x.builder().require(equal(x.size(axis), shape[axis]), message);
  return view(x, shape, identity(x.rank()));
}

Expr spread(Expr x, const Shape& shape, const Axes& axes) {
  const Message message = say("shape {} does not broadcast to {}", {x.shape(), shape});
  const auto exists = [&](int axis) { return axis >= 0 && axis < rank_of(shape); };
  x.builder().require(equal(x.rank(), std::ranges::all_of(axes, exists) ? std::ssize(axes) : -1), message);
  std::vector<Coordinate> coordinates;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim step = broadcast_step(x.builder(), x.size(axis), shape[axes[axis]], message);
    coordinates.push_back(along(axes[axis], rank_of(shape), step));
  }
  return view(x, shape, std::move(coordinates));
}

Expr broadcast_to(Expr x, const Shape& shape) {
  return x.shape() == shape ? x : spread(x, shape, axis_range(rank_of(shape) - x.rank(), rank_of(shape)));
}

Shape broadcast_shapes(Builder& builder, const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shapes(builder, b, a);
  Shape shape = a;
  for (std::size_t i = 0, axis = a.size() - b.size(); i < b.size(); ++i, ++axis) {
    shape[axis] = broadcast_sizes(builder, a[axis], b[i]);
  }
  return shape;
}

Expr transpose(Expr x, const Axes& order) {
  if (!std::ranges::is_permutation(order, axis_range(0, x.rank()))) {
    reject("the order of axes must list each of the tensor's {} axes once", x.rank());
  }
  Shape shape;
  std::vector<Coordinate> coordinates(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    shape.push_back(x.size(order[axis]));
    coordinates[order[axis]] = along(axis, x.rank());
  }
  return view(x, std::move(shape), std::move(coordinates));
}

Expr move_axis(Expr x, int from, int to) {
  Axes order = axis_range(0, x.rank());
  order.erase(order.begin() + normalize_axis(from, x.rank()));
  order.insert(order.begin() + normalize_axis(to, x.rank()), normalize_axis(from, x.rank()));
  return transpose(x, order);
}

Expr slice(Expr x, int axis, const Dim& start, const Dim& count, const Dim& step) {
  axis = normalize_axis(axis, x.rank());
  Shape shape = x.shape();
  std::vector<Coordinate> coordinates = identity(x.rank());
  shape[axis] = count;
  coordinates[axis] = along(axis, x.rank(), step, start);
  return view(x, std::move(shape), std::move(coordinates));
}

Expr pick(Expr x, int axis, const Dim& position) {
  axis = normalize_axis(axis, x.rank());
  Shape shape = x.shape();
  std::vector<Coordinate> coordinates = identity(x.rank() - 1);
  shape.erase(shape.begin() + axis);
  coordinates.insert(coordinates.begin() + axis, {position, Shape(shape.size())});
  return view(x, std::move(shape), std::move(coordinates));
}

Exprs split(Expr x, int axis, const Shape& sizes) {
  const Message message = say("a size of {} does not split into {}", {x.size(axis), sizes});
  Dim total = 0;
  for (const Dim& size : sizes) {
    x.builder().require(less_equal(0, size), message);
    total = total + size;
  }
  x.builder().require(equal(total, x.size(axis)), message);
  Exprs parts;
  Dim start = 0;
  for (const Dim& size : sizes) parts.push_back(slice(x, axis, std::exchange(start, start + size), size));
  return parts;
}

Expr reverse(Expr x, int axis) { return slice(x, axis, x.size(axis) - 1, x.size(axis), -1); }

Expr reshape(Expr x, const Shape& shape) {
  if (x.shape() == shape) return x;
  Builder& builder = x.builder();
  builder.require(equal(product(x.shape()), product(shape)),
                  say("cannot reshape {} to {}", {x.shape(), shape}));
  if (builder.defined_by<Constant>(x) != nullptr && constant_extents(shape)) {
    return builder.emit(Reshape{}, {x}, {x.dtype(), shape});  // It shares the elements, where a View copies.
  }
  if (const auto source = source_of<Reshape>(x)) return reshape(*source, shape);
  if (const auto source = unsplit(x, shape)) return *source;
  if (auto coordinates = as_split(x.shape(), shape)) return view(x, shape, *std::move(coordinates));
  if (fill_of(x)) return view(x, shape, std::vector<Coordinate>(x.rank(), {0, Shape(shape.size())}));

  // The passes can follow an axis through a Reshape only if both sides write its size alike.
  if (const Shape sizes = before_broadcast(builder, x.shape(), shape); sizes != x.shape())
    return reshape(view(x, sizes, identity(x.rank())), shape);
  return builder.emit(Reshape{}, {x}, {x.dtype(), shape});
}

Expr flatten(Expr x) { return reshape(x, {product(x.shape())}); }

Expr unsqueeze(Expr x, int axis) {
  return reshape(x, chain(sizes_of(x, 0, axis), Shape{1}, sizes_of(x, axis, x.rank())));
}

Expr split_axis(Expr x, int axis, const Shape& sizes) {
  axis = normalize_axis(axis, x.rank());
  x.builder().require(equal(x.size(axis), product(sizes)),
                      say("axis {} has size {}, which does not split into {}", {axis, x.size(axis), sizes}));
  return reshape(slice(x, axis, 0, product(sizes)),
                 chain(sizes_of(x, 0, axis), sizes, sizes_of(x, axis + 1, x.rank())));
}

Expr merge_axes(Expr x, int first, int count) {
  const Dim size = product(sizes_of(x, first, first + count));
  return reshape(x, chain(sizes_of(x, 0, first), Shape{size}, sizes_of(x, first + count, x.rank())));
}

}  // namespace cleave::ir
