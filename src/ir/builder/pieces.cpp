#include "ir/builder/pieces.h"

#include <algorithm>
#include <utility>

#include "ir/builder/elementwise.h"
#include "ir/builder/fold.h"
#include "ir/builder/primitives.h"
#include "ir/builder/selection.h"
#include "support/function_ref.h"

namespace cleave::ir {
namespace {

/// Each piece of a product is a kernel, and a pass over the results or the other factor.
constexpr int kMostProducts = 12;
constexpr int kMostPieces = 32;

/// Takes the pieces off `allowance`, and returns whether that was enough.
bool take_pieces(Expr value, const Selection& selection, int& allowance) {
  const std::optional<Division> division = next_division(value, selection);
  if (!division) return true;
  if (division->kind == Division::Kind::Split)
    return take_pieces(value, selection.split(division->axis, division->at), allowance);
  --allowance;
  return allowance > 0 &&
         std::ranges::all_of(selection.cut(division->axis, division->at),
                             [&](const Selection& part) { return take_pieces(value, part, allowance); });
}

bool has_at_most(int pieces, Expr value) { return take_pieces(value, Selection::all_of(value), pieces); }

/// Work on some of a decoding's elements. Axes have labels, as they do in a Contract. An axis of the decoding
/// may also be kIndexed, and the other operands are then the indices.
struct Piece {
  Selection selection;
  Axes labels;
  Exprs others;
  /// All the other operands have these labels.
  Axes other_labels;
  Shape result;
  /// The indices are known to lie in their axes, and none is negative.
  bool is_checked = false;
  /// If it is set, the result's last axis is vectorised, and comes from splitting a longer one.
  bool has_split_columns = false;

  int rank() const { return static_cast<int>(result.size()); }
  /// Returns the place among `others` of the index for this axis.
  std::ptrdiff_t index_of(int axis) const {
    return std::count(labels.begin(), labels.begin() + axis, kIndexed);
  }
};

std::optional<int> axis_with(const Axes& labels, int label) {
  const auto found = std::ranges::find(labels, label);
  return found == labels.end() ? std::nullopt : std::optional(static_cast<int>(found - labels.begin()));
}

/// Drops the repeats of a broadcast index, so that arithmetic on it is done once. A Gather broadcasts it
/// again.
Expr without_repeats(Expr index) {
  const View* view = index.builder().defined_by<View>(index);
  for (int axis = 0; view != nullptr && axis < index.rank(); ++axis) {
    const auto stays = [&](const Coordinate& coordinate) { return coordinate.steps[axis] == 0; };
    if (index.size(axis).is_constant() && std::ranges::all_of(view->coordinates, stays))
      index = slice(index, axis, 0, 1);
  }
  return index;
}

class Divider {
 public:
  using Finish = FunctionRef<Expr(Expr, const Piece&)>;

  /// `finish` does the work for one piece, on its affine decoding.
  Divider(Expr decoding, bool multiplies, Finish finish)
      : decoding_(decoding), multiplies_(multiplies), finish_(finish) {}

  Expr build(Piece piece) const {
    std::optional<Division> division = next_division(decoding_, piece.selection);
    if (!division) division = cut_short_columns(piece);
    if (!division) return finish_(build_affine(decoding_, piece.selection), piece);
    const bool splits = division->kind == Division::Kind::Split;
    if (piece.labels[division->axis] != kIndexed)
      return splits ? split(std::move(piece), *division) : cut(piece, *division);
    check_indices(piece);
    return splits ? split_indexed(std::move(piece), *division) : cut_indexed(piece, *division);
  }

 private:
  /// The codes of a byte would make very short vectors, so each has a product of its own over the same bytes.
  static std::optional<Division> cut_short_columns(const Piece& piece) {
    constexpr std::int64_t kMostCodes = 4;
    if (!piece.has_split_columns) return std::nullopt;
    const int axis = *axis_with(piece.labels, piece.rank() - 1);
    const std::int64_t size = piece.selection.shape[axis];
    if (size == 1 || size > kMostCodes) return std::nullopt;
    return Division{Division::Kind::Cut, axis, size / 2};
  }

  Expr split(Piece piece, const Division& division) const {
    const int label = piece.labels[division.axis];
    const bool is_kept = label < piece.rank();
    const Shape sizes{piece.selection.shape[division.axis] / division.at, division.at};
    piece.selection = piece.selection.split(division.axis, division.at);
    if (const std::optional<int> axis = axis_with(piece.other_labels, label)) {
      for (Expr& other : piece.others) other = split_axis(other, *axis, sizes);
    }
    for (Axes* labels : {&piece.labels, &piece.other_labels}) {
      for (int& each : *labels) each += each > label ? 1 : 0;
      if (const std::optional<int> axis = axis_with(*labels, label))
        labels->insert(labels->begin() + *axis + 1, label + 1);
    }
    if (!is_kept) return build(std::move(piece));
    piece.has_split_columns = piece.has_split_columns || (multiplies_ && label == piece.rank() - 1);
    piece.result[label] = sizes[1];
    piece.result.insert(piece.result.begin() + label, sizes[0]);
    return merge_axes(build(std::move(piece)), label, 2);
  }

  Expr cut(const Piece& piece, const Division& division) const {
    const int label = piece.labels[division.axis];
    Exprs results;
    for (const Selection& selection : piece.selection.cut(division.axis, division.at)) {
      const std::int64_t size = selection.shape[division.axis];
      Piece part = piece;
      part.selection = selection;
      if (label < piece.rank()) part.result[label] = size;
      if (const std::optional<int> axis = axis_with(piece.other_labels, label)) {
        for (Expr& other : part.others) other = slice(other, *axis, results.empty() ? 0 : division.at, size);
      }
      results.push_back(build(std::move(part)));
    }
    return label < piece.rank() ? concat(results, label) : results[0] + results[1];
  }

  /// A Gather from zeros reads no memory, but fails as the whole Gather would have.
  static void check_indices(Piece& piece) {
    if (std::exchange(piece.is_checked, true)) return;
    for (int axis = 0; axis < std::ssize(piece.labels); ++axis) {
      if (piece.labels[axis] != kIndexed) continue;
      Expr& index = piece.others[piece.index_of(axis)];
      const Dim size = piece.selection.shape[axis];
      const Expr given = without_repeats(index);
      const Expr zeros =
          gather(fill(given.builder(), {DType::I64, {size}}, 0), {kIndexed}, {given}, given.shape());
      const Expr position = select(given < 0, given + Operand::size(size), given) + zeros;
      index = broadcast_to(clamp(position, 0, Operand::size(size - 1)), piece.result);
    }
  }

  Expr split_indexed(Piece piece, const Division& division) const {
    const auto index = piece.others.begin() + piece.index_of(division.axis);
    const Expr whole = without_repeats(*index);
    *index = broadcast_to(whole % Operand::size(division.at), piece.result);
    piece.others.insert(index, broadcast_to(whole / Operand::size(division.at), piece.result));
    piece.labels.insert(piece.labels.begin() + division.axis, kIndexed);
    piece.selection = piece.selection.split(division.axis, division.at);
    return build(std::move(piece));
  }

  Expr cut_indexed(const Piece& piece, const Division& division) const {
    const std::ptrdiff_t which = piece.index_of(division.axis);
    const Expr index = without_repeats(piece.others[which]);
    const auto from = [&](const Selection& selection, Expr within) {
      Piece part = piece;
      part.selection = selection;
      part.others[which] = broadcast_to(within, piece.result);
      return build(std::move(part));
    };
    const auto [before, after] = piece.selection.cut(division.axis, division.at);
    const Expr first = from(before, minimum(index, Operand::size(division.at - 1)));
    const Expr second = from(after, maximum(index - Operand::size(division.at), 0));
    return select(index < Operand::size(division.at), first, second);
  }

  Expr decoding_;
  bool multiplies_;
  Finish finish_;
};

/// A product with too many pieces decodes its factor into working memory first.
std::optional<Expr> multiply_in_pieces(const Contract& labels, const Exprs& factors, const Type& type) {
  const bool is_left = !needs_pieces(factors[1]);
  const Expr weights = factors[is_left ? 0 : 1];
  if (!has_at_most(kMostProducts, weights)) return std::nullopt;
  Builder& builder = weights.builder();
  // The sums of the pieces must not be rounded before they are added.
  if (const DType wide = compute_type(type.dtype); wide != type.dtype) {
    return cast(builder.emit(labels, {cast(factors[0], wide), cast(factors[1], wide)}, {wide, type.shape}),
                type.dtype);
  }
  const auto multiply = [&](Expr part, const Piece& piece) {
    const Type result{type.dtype, piece.result};
    return is_left
               ? builder.emit(Contract{piece.labels, piece.other_labels}, {part, piece.others[0]}, result)
               : builder.emit(Contract{piece.other_labels, piece.labels}, {piece.others[0], part}, result);
  };
  return Divider(weights, true, multiply)
      .build({.selection = Selection::all_of(weights),
              .labels = is_left ? labels.lhs : labels.rhs,
              .others = {factors[is_left ? 1 : 0]},
              .other_labels = is_left ? labels.rhs : labels.lhs,
              .result = type.shape});
}

/// A table with too many pieces is decoded when compiling, since a call may want only one of its rows.
std::optional<Expr> gather_in_pieces(Expr table, const Axes& axes, const Exprs& indices, const Shape& shape) {
  bool divides = has_at_most(kMostPieces, table);
  for (int axis = 0; axis < table.rank(); ++axis) {
    divides = divides && (axes[axis] == kIndexed || (shape[axes[axis]] == table.size(axis) &&
                                                     std::ranges::count(axes, axes[axis]) == 1));
  }
  if (!divides) {
    const Expr whole = precomputed(table);
    return whole == table ? std::nullopt : std::optional(gather(whole, axes, indices, shape));
  }
  const auto look_up = [](Expr part, const Piece& piece) {
    return gather(part, piece.labels, piece.others, piece.result);
  };
  return Divider(table, false, look_up)
      .build({.selection = Selection::all_of(table),
              .labels = axes,
              .others = indices,
              .other_labels = axis_range(0, static_cast<int>(shape.size())),
              .result = shape});
}

/// A View that only repeats its operand along an open size needs all of it, and is left as it is.
std::optional<Expr> view_in_pieces(Expr table, const View& view, const Shape& shape) {
  Builder& builder = table.builder();
  const int rank = static_cast<int>(shape.size());
  const auto is_open = [&](const Coordinate& coordinate) {
    return !coordinate.start.is_constant() || std::ranges::any_of(axis_range(0, rank), [&](int axis) {
      return coordinate.steps[axis] != 0 && !(coordinate.steps[axis] * shape[axis]).is_constant();
    });
  };
  if (std::ranges::none_of(view.coordinates, is_open)) return std::nullopt;
  Axes axes;
  Exprs indices;
  for (const Coordinate& coordinate : view.coordinates) {
    const int along_axis =
        static_cast<int>(std::ranges::find(coordinate.steps, 1) - coordinate.steps.begin());
    const bool is_whole = along_axis < rank && coordinate == along(along_axis, rank) &&
                          shape[along_axis] == table.size(std::ssize(axes)) && !axis_with(axes, along_axis);
    axes.push_back(is_whole ? along_axis : kIndexed);
    if (is_whole) continue;
    Expr index = integer(builder, coordinate.start);
    for (int axis = 0; axis < rank; ++axis) {
      if (coordinate.steps[axis] == 0) continue;
      Shape line(rank, 1);
      line[axis] = shape[axis];
      index = index + (positions(builder, line, axis) * Operand::size(coordinate.steps[axis]));
    }
    indices.push_back(broadcast_to(index, shape));
  }
  return gather_in_pieces(table, axes, indices, shape);
}

}  // namespace

bool needs_pieces(Expr value) {
  const Derivation& derivation = value.builder().known(value.id()).derivation;
  return derivation.is_decoding && !derivation.is_affine;
}

std::optional<Expr> read_in_pieces(const Op& op, const Exprs& operands, const Type& type) {
  if (std::ranges::none_of(operands, needs_pieces)) return std::nullopt;
  if (const auto* contract = std::get_if<Contract>(&op)) return multiply_in_pieces(*contract, operands, type);
  if (const auto* view = std::get_if<View>(&op)) return view_in_pieces(operands[0], *view, type.shape);
  const auto* gather = std::get_if<Gather>(&op);
  if (gather == nullptr || !needs_pieces(operands[0])) return std::nullopt;
  return gather_in_pieces(operands[0], gather->axes, {operands.begin() + 1, operands.end()}, type.shape);
}

Expr from_pieces(Expr value) {
  if (!needs_pieces(value) || !has_at_most(kMostProducts, value)) return value;
  const auto keep = [](Expr part, const Piece&) { return part; };
  return Divider(value, false, keep)
      .build({.selection = Selection::all_of(value),
              .labels = axis_range(0, value.rank()),
              .result = value.shape()});
}

std::optional<Expr> in_one_piece(Expr value) {
  const Selection all = Selection::all_of(value);
  return next_division(value, all) ? std::nullopt : std::optional(build_affine(value, all));
}

}  // namespace cleave::ir
