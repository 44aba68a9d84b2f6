#include "lower/formulas/quantization.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "support/error.h"
#include "tensor/narrow.h"

namespace cleave::lower {
namespace {

Codes take_codes(Codes codes, Expr indices, int axis) {
  if (axis == codes.stored.rank() - 1) codes = unpack(codes);
  codes.stored = take(codes.stored, indices, axis);
  return codes;
}

/// Splits an axis into [blocks, elements of a block]. Zeros fill the last block.
Expr split_into_blocks(Expr x, int axis, std::int64_t block_size) {
  const Dim& size = x.size(axis);
  const Dim blocks = ceil_div(size, block_size);
  const Dim block = blocks == 1 ? size : block_size;
  Shape missing(x.rank());
  missing[axis] = (blocks * block) - size;
  return split_axis(pad(x, Shape(x.rank()), missing, scalar(x.builder(), x.dtype(), 0)), axis,
                    {blocks, block});
}

/// Splits the axis into the three that `Blocks` has.
Expr codes_in_blocks(Codes codes, int axis, std::int64_t block_size) {
  if (codes.per_byte == 1 || axis != codes.stored.rank() - 1 || block_size % codes.per_byte != 0)
    return unsqueeze(split_into_blocks(unpack(codes), axis, block_size), axis + 2);
  codes.stored = split_into_blocks(codes.stored, axis, block_size / codes.per_byte);
  return fields_of(codes);
}

}  // namespace

Expr to_codes(Expr steps, Expr zero_point, bool saturate) {
  const DType dtype = zero_point.dtype();
  if (!is_integer(dtype) && !is_narrow(dtype))
    unsupported("quantising to {} is not supported", name_of(dtype));
  const Expr zero = cast(zero_point, steps.dtype());
  if (narrow_float(dtype)) return narrow(steps + zero, dtype, {saturate});
  const Expr codes = fill_of(zero) == 0 ? round(steps) : round(steps) + zero;
  // A cast saturates, unless it is to a narrow integer.
  return cast(is_narrow(dtype) ? clamp(codes, range_of(dtype).lowest, range_of(dtype).highest) : codes,
              dtype);
}

Expr dequantize(Expr codes, Expr scale, const std::optional<Expr>& zero_point) {
  if (!is_float(scale.dtype())) reject("a scale is {}, but must be a float", name_of(scale.dtype()));
  const DType real = compute_type(scale.dtype());
  // A float32 holds every code of 16 bits, but would round a wider one before its zero point is subtracted.
  const DType exact = is_integer(codes.dtype()) && size_of(codes.dtype()) > 2 ? codes.dtype() : real;
  Expr steps = cast(codes, exact);
  if (zero_point) steps = steps - broadcast_to(cast(*zero_point, exact), codes.shape());
  return cast(steps, real) * broadcast_to(cast(scale, real), codes.shape());
}

Quantized quantize_dynamically(Expr x) {
  // Threads share the rows, and one pass over each finds its largest `-x` and its largest `x`.
  const Expr rows = x.rank() == 0 ? flatten(x) : x;
  const int last = rows.rank() - 1;
  const Expr signs = (cast(positions(x.builder(), {2, 1}, 0), x.dtype()) * 2) - 1;
  const Expr of_rows = reduce(ir::ReduceOp::Max, unsqueeze(rows, last) * signs, {last + 1});
  const Expr extremes = maximum(reduce(ir::ReduceOp::Max, of_rows, axis_range(0, last)), 0);
  const Expr low = -pick(extremes, 0, 0);
  const Expr high = pick(extremes, 0, 1);
  const Expr scale = select(is_equal(low, high), 1, (high - low) / 255);
  const Expr zero_point = cast(round(-low / scale), DType::U8);
  return {to_codes(x / scale, zero_point), scale, zero_point};
}

Expr along_axis(Expr parameter, Expr x, std::int64_t axis) {
  if (parameter.rank() != 1) return parameter;
  const bool has_axis = axis >= -x.rank() && axis < x.rank();
  if (parameter.size(0) == 1 || (!has_axis && !parameter.size(0).is_constant()))
    return reshape(parameter, {});
  return spread(parameter, x.shape(), {ir::normalize_axis(axis, x.rank())});
}

Codes::Codes(Expr bytes, int bits, Dim count, DType dtype)
    : stored(bytes), dtype(dtype), per_byte(8 / bits), count(std::move(count)) {
  if (bytes.dtype() != DType::U8) reject("packed codes are {}, but must be uint8", name_of(bytes.dtype()));
  const int last = ir::normalize_axis(-1, bytes.rank());
  const Dim needed = ceil_div(this->count, per_byte);
  bytes.builder().require(less_equal(needed, bytes.size(last)),
                          say("{} bytes cannot hold {} codes", {bytes.size(last), this->count}));
  stored = slice(bytes, last, 0, needed);
}

Shape Codes::shape() const {
  Shape shape = stored.shape();
  if (per_byte > 1) shape.back() = count;
  return shape;
}

Expr fields_of(const Codes& codes) {
  const Expr bytes = unsqueeze(codes.stored, codes.stored.rank());
  const int bits = 8 / codes.per_byte;
  Extents shifts;
  for (int shift = 0; shift < 8; shift += bits) shifts.push_back(shift);
  if (codes.high_first) std::ranges::reverse(shifts);
  const Expr shifted =
      binary(ir::ScalarOp::ShiftRight, bytes,
             bytes.builder().constant(Tensor::from_integers(DType::U8, {codes.per_byte}, shifts)));
  return relabel(binary(ir::ScalarOp::And, shifted, (1 << bits) - 1), codes.dtype);
}

Expr unpack(const Codes& codes) {
  if (codes.per_byte == 1) return codes.stored;
  const int last = codes.stored.rank() - 1;
  return slice(merge_axes(fields_of(codes), last, 2), last, 0, codes.count);
}

Shape shape_of_blocks(const BlockQuantized& x) {
  Shape shape = x.codes.shape();
  shape[x.axis] = ceil_div(shape[x.axis], x.block_size);
  return shape;
}

Blocks blocks_of(const BlockQuantized& x) {
  const Shape shape = shape_of_blocks(x);
  const auto for_each_block = [&](Expr parameter, std::string_view what) {
    return unsqueeze(unsqueeze(conform(parameter, shape, what), x.axis + 1), x.axis + 1);
  };
  Blocks blocks{codes_in_blocks(x.codes, x.axis, x.block_size),
                for_each_block(x.scales, "the tensor of scales")};
  if (!x.levels.empty()) {
    const Tensor levels =
        Tensor::from_doubles(DType::F32, {std::ssize(x.levels)}, {x.levels.begin(), x.levels.end()});
    blocks.codes = take(x.scales.builder().constant(levels), blocks.codes, 0);
  }
  if (x.zero_points) blocks.zero_points = unpack(*x.zero_points);
  if (blocks.zero_points && blocks.zero_points->rank() > 0)
    blocks.zero_points = for_each_block(*blocks.zero_points, "the tensor of zero points");
  return blocks;
}

Expr decode(const BlockQuantized& x) {
  const int last = x.codes.stored.rank() - 1;
  if (x.codes.per_byte > 1 && x.axis != last && exact_div(x.codes.count, x.codes.per_byte)) {
    // A byte's codes keep an axis of their own until the end, so that no unpacked copy is made on the way.
    BlockQuantized apart = x;
    apart.codes = fields_of(x.codes);
    const auto by_field = [&](Expr parameter) {
      if (parameter.rank() == 0) return parameter;
      return split_axis(conform(parameter, shape_of_blocks(x), "a blocked scale or zero point"), last,
                        sizes_of(apart.codes.stored, last, last + 2));
    };
    apart.scales = by_field(x.scales);
    if (x.zero_points) apart.zero_points = by_field(unpack(*x.zero_points));
    return merge_axes(decode(apart), last, 2);
  }
  const Blocks blocks = blocks_of(x);
  const Expr real = dequantize(blocks.codes, blocks.scales, blocks.zero_points);
  return slice(merge_axes(real, x.axis, 3), x.axis, 0, x.codes.shape()[x.axis]);
}

Expr decode_slices(BlockQuantized x, Expr indices, int axis) {
  const Expr slices = flatten(indices);
  const bool crosses_blocks = axis == x.axis;
  const Expr blocks = crosses_blocks ? slices / ir::Operand::size(x.block_size) : slices;
  x.scales = take(conform(x.scales, shape_of_blocks(x), "the tensor of scales"), blocks, axis);
  x.codes = take_codes(x.codes, slices, axis);
  if (x.zero_points && x.zero_points->stored.rank() > 0)
    x.zero_points = take_codes(*x.zero_points, blocks, axis);
  // Each slice may come from another block, so it has parameters of its own.
  if (crosses_blocks) x.block_size = 1;
  return split_axis(decode(x), axis, indices.shape());
}

}  // namespace cleave::lower
