#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "lower/item.h"
#include "support/function_ref.h"

/// Quantised tensors. A quantised element is a small integer or a narrow float, called its code, and stands
/// for the real number
/// `(code - zero point) * scale`.
namespace cleave::lower {

/// Adds the zero point to `steps`, and rounds and saturates to the zero point's type. Unless `saturate` is
/// set, a narrow float overflows instead.
Expr to_codes(Expr steps, Expr zero_point, bool saturate = true);

/// Returns `function(x)` for an elementwise function that gives codes, but applies it to what `x` was
/// reshaped or joined from. Those steps go through memory, and the kernels before them can do the work.
Expr before_moving(Expr x, FunctionRef<Expr(Expr)> function);

/// Returns real numbers of the type in which the scale is computed. The parameters broadcast to the codes.
Expr dequantize(Expr codes, Expr scale, const std::optional<Expr>& zero_point);

/// A tensor of codes, with one scale and one zero point.
struct Quantized {
  Expr codes;
  Expr scale;
  Expr zero_point;
};

/// Quantises to uint8, with the scale and zero point that cover both zero and all of `x`.
Quantized quantize_dynamically(Expr x);

/// Lines a scale or a zero point up with `x`. A vector of several elements lies along `axis`, and anything
/// else broadcasts as it is.
Expr along_axis(Expr parameter, Expr x, std::int64_t axis);

/// Codes as they are stored, which may be several to a byte.
struct Codes {
  /// Each element is one code.
  Codes(Expr plain) : stored(plain), dtype(plain.dtype()) {}
  /// Each row of the uint8 tensor `bytes` holds `count` codes, the first in the lowest bits. They are
  /// unsigned unless `dtype` is a narrow type that says otherwise.
  Codes(Expr bytes, int bits, Dim count, DType dtype = DType::U8);

  Shape shape() const;

  Expr stored;
  DType dtype;
  /// This many neighbours along the last axis share an element of `stored`.
  int per_byte = 1;
  /// If codes share bytes, this is the size of their last axis. A row's last byte may have unused bits.
  Dim count;
  /// If this is set, a byte's first code is in its highest bits.
  bool high_first = false;
};

/// Returns one element for each code.
Expr unpack(const Codes& codes);

/// A tensor in which each run of `block_size` elements along `axis` has its own scale and zero point. The
/// last block may be short.
struct BlockQuantized {
  Codes codes;
  /// These have the codes' shape, with the number of blocks as the size of `axis`.
  Expr scales;
  /// These have the scales' shape, or are one scalar for all blocks.
  std::optional<Codes> zero_points;
  int axis = 0;
  std::int64_t block_size = 1;
  /// If this is not empty, it holds the number that each code stands for before it is scaled. Its size is a
  /// power of 2.
  std::span<const double> levels;
};

/// Returns the shape that the scales must have.
Shape shape_of_blocks(const BlockQuantized& x);

/// The parts of a BlockQuantized whose blocks are whole and lie along its last axis, lined up so that they
/// broadcast. That axis is split into three: the blocks, the stored elements of a block, and the codes of a
/// stored element.
struct Blocks {
  Expr codes;
  Expr scales;
  std::optional<Expr> zero_points;
};
Blocks blocks_of(const BlockQuantized& x);

/// Returns the real numbers, in the type in which the scales are computed.
Expr decode(const BlockQuantized& x);

/// Returns `take(decode(x), indices, axis)`, but decodes only the chosen slices. The int64 indices must not
/// be negative.
Expr decode_slices(BlockQuantized x, Expr indices, int axis);

/// What a dequantised tensor was made from. Its parameters are scalars, or vectors along `axis`.
struct Encoding {
  Expr codes;
  Expr scale;
  std::optional<Expr> zero_point;
  int axis = 0;
  /// If this is not 0, the parameters are those of a BlockQuantized instead.
  std::int64_t block_size = 0;
};

}  // namespace cleave::lower
