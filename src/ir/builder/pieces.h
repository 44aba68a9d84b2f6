#pragma once

#include <optional>

#include "ir/builder/builder.h"

/// A kernel cannot compute a decoding that has a Reshape or a Concat in it (see ir/derivation.h). The reader
/// of one therefore divides its own work, until each piece reads an affine decoding. With a scale for each 32
/// of 80 rows, a product becomes:
///
///     x[n, 80] @ w[80, 64]   =>   x[n, 2, 32] @ (codes[2, 32, 64] * scales[2, 64])
///                                   + x[n, 16] @ (codes[16, 64] * scales[64])
///
/// The same goes for the codes that share a byte, and for weights that the model reshapes, pads or joins.
namespace cleave::ir {

/// Whether the value is a decoding that is not affine.
bool needs_pieces(Expr value);

/// Builds a primitive that has such an operand, if it is a Contract, a Gather, or a View whose positions only
/// the run knows.
std::optional<Expr> read_in_pieces(const Op& op, const Exprs& operands, const Type& type);

/// Returns the same value, built so that computing it decodes no more of the weights than it holds. It is
/// affine if one piece is enough.
Expr from_pieces(Expr value);

/// Returns the same value as an affine decoding, if one piece is enough.
std::optional<Expr> in_one_piece(Expr value);

}  // namespace cleave::ir
