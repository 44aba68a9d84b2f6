#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "ir/build.h"

namespace cleave::lower {

using ir::Axes;
using ir::axis_range;
using ir::Builder;
using ir::chain;
using ir::Expr;
using ir::Exprs;
using ir::say;

/// The primitives know only tensors of fixed rank. A form says how a value of the graph, such as a sequence,
/// is held in such tensors, which are called its parts.
struct Form {
  enum class Kind : std::uint8_t {
    /// This is an omitted input or an empty optional. It has no parts.
    Absent,
    /// Type inference uses this for the result of an unknown op. It has no parts.
    Unknown,
    Tensor,
    /// A tensor whose rank a branch decided. parts: its elements as a vector, and its shape.
    AnyRank,
    /// A sequence of static length. parts: its tensors.
    List,
    /// A sequence of any length. parts: all elements as one vector, and a table with a row for each tensor:
    /// where it starts, then its shape.
    Packed,
    /// A tensor of strings. parts: each one's row in a table, and that table of bytes. See lower/strings.h.
    Strings,
  };

  Kind kind = Kind::Absent;
  DType dtype = DType::F32;
  /// For a Tensor this holds its rank, for AnyRank the possible ranks in sorted order, and for a List the
  /// rank of each tensor.
  std::vector<int> ranks;
  /// For each axis of a Packed sequence's tensors: the size that all share, if they are known to.
  std::vector<std::optional<Dim>> shared_sizes;
  /// If this is set, only the run knows whether the value is present. One more part, a Bool scalar, then says
  /// so.
  bool optional = false;

  bool is_tensor() const { return kind == Kind::Tensor || kind == Kind::AnyRank; }
  bool is_sequence() const { return kind == Kind::List || kind == Kind::Packed; }
  bool operator==(const Form&) const = default;
};

struct Encoding;
struct ScaledSums;

/// An item is a value of the graph during lowering: its form, and its parts.
struct Item {
  Item() = default;
  Item(Expr tensor) : form{Form::Kind::Tensor, tensor.dtype(), {tensor.rank()}}, parts{tensor} {}
  Item(Form form, Exprs parts) : form(std::move(form)), parts(std::move(parts)) {}

  /// Rejects anything but a tensor.
  Expr tensor() const;

  Form form;
  Exprs parts;
  /// For the result of a DequantizeLinear, this says what it was made from, so that a product can read that.
  std::shared_ptr<const Encoding> encoding;
  /// For the real result of an integer product, this says how it was scaled, so that quantising can join in.
  std::shared_ptr<const ScaledSums> scaled_sums;
  /// A 16-bit float on the way to a standard deviation also has its value in float32. See lower/deviation.h.
  struct Unrounded {
    enum class Stage : std::uint8_t { Square, Sum, Offset, Root };
    Expr value;
    Stage stage = Stage::Square;
  };
  std::optional<Unrounded> unrounded;
};

using Items = std::vector<Item>;

inline Item unknown() { return {{Form::Kind::Unknown}, {}}; }

/// The simplest form that holds either item. It mentions no symbol from `first_inner` on.
Form join(const Item& a, const Item& b, std::int32_t first_inner);
/// The item's parts in a form that `join` gave for it.
Exprs parts_in(Builder& builder, const Item& item, const Form& form);
/// Takes the parts of one item of each form from the front of `parts`.
Items assemble(const std::vector<Form>& forms, const Exprs& parts);

/// Returns the value inside an optional. The caller must know that it is present.
Item without_flag(Item item);

/// Returns an AnyRank item as a tensor. The caller must know that it has this rank.
Expr with_rank(const Item& item, int rank);

}  // namespace cleave::lower
