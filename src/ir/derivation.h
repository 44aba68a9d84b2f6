#pragma once

#include <span>

#include "ir/ir.h"

namespace cleave::ir {

/// Says how a value comes from constants. The builder and the passes both learn from this what a decoding is.
///
/// A decoding is a weight of 16 bits or fewer, and all that cheap arithmetic and rearranging make of it. The
/// builder does not fold it, and fusion does not store it. Each kernel that reads it repeats the arithmetic
/// in registers, so the weight stays in its stored width.
///
///     %1: int8[384, 384] = constant              a decoding
///     %2: float32[384, 384] = cast %1            a decoding
///     %3: float32[384, 384] = mul %2, %scales    a decoding
///     %4: float32[n, 384] = contract %x, %3
struct Derivation {
  /// The value is a constant, a decoding, or a rearrangement of those. If it is not, the rest means nothing.
  bool is_constant = false;
  bool is_decoding = false;
  /// No size or position in it depends on the run.
  bool is_static = true;
  /// Only Maps and Views lead to the value, so a kernel can compute it from the constants. A Reshape or a
  /// Concat clears this, and ir/builder/pieces.h then finds parts for which it holds.
  bool is_affine = true;
  /// The instructions other than Views and Constants that lead to the value, counted once for each path.
  int steps = 0;
};

Derivation derivation_of(const Op& op, std::span<const Derivation> operands, const Type& result);

/// Whether the positions in a View or a Pad are constants. Other primitives have none.
bool has_constant_fields(const Op& op);

}  // namespace cleave::ir
