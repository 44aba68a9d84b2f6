#pragma once

#include "lower/item.h"

/// Sequences of tensors, as Lists where their length is static and Packed where it is not. Positions count
/// from the end if negative, and are checked.
namespace cleave::lower {

Item list_of(DType dtype, Exprs tensors);
/// The positions along the first axis of `stacked`.
Item unstack(Expr stacked);

/// Consecutive pieces of `x` along an axis, each of this size but for a shorter last one.
Item chunks_of(Expr x, int axis, const Dim& size);

/// The Packed form that holds either sequence. It mentions no symbol from `first_inner` on.
Form packed_form(const Item& a, const Item& b, std::int32_t first_inner);
Item pack(Builder& builder, const Item& list, Form form);

Dim length_of(const Item& sequence);
Expr element_at(Builder& builder, const Item& sequence, const Dim& position);
/// The position may be the length. An insertion there only appends to both parts of a Packed sequence.
Item insert_at(const Item& sequence, const Dim& position, Expr tensor);
Item erase_at(Builder& builder, const Item& sequence, const Dim& position);
/// Along one of the tensors' axes, or along a new one.
Expr concat_all(Builder& builder, const Item& sequence, std::int64_t axis, bool new_axis);

}  // namespace cleave::lower
