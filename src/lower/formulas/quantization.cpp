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

/// Returns the codes of each byte along a new last axis. They must share bytes.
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

/// Chooses a level by each bit of the int32 codes in turn. Unlike a Gather, a product can do so in registers.
Expr level_of(Expr codes, std::span<const double> levels) {
  if (levels.size() == 1) return scalar(codes.builder(), DType::F32, levels[0]);
  const std::size_t half = levels.size() / 2;
  const Expr low = level_of(codes, levels.first(half));
  const Expr high = level_of(codes, levels.subspan(half));
  return select(is_equal(binary(ir::ScalarOp::And, codes, static_cast<double>(half)), 0), low, high);
}

/// A float32 holds every code of 16 bits, but would round a wider one before its zero point is subtracted.
DType type_of_steps(DType codes, DType real) {
  return is_integer(codes) && size_of(codes) > 2 ? codes : real;
}

/// Zero points are few, and unpacking them in a kernel would divide its loops further.
Expr zero_points_of(const BlockQuantized& x) { return precomputed(unpack(*x.zero_points)); }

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

Expr before_moving(Expr x, FunctionRef<Expr(Expr)> function) {
  Builder& builder = x.builder();
  const auto* concat = builder.defined_by<ir::Concat>(x);
  // A step on another device stays where it was placed.
  if ((concat == nullptr && builder.defined_by<ir::Reshape>(x) == nullptr) ||
      builder.known(x.id()).definition->device != builder.source.device)
    return function(x);
  const std::optional<int> axis = concat != nullptr ? std::optional(concat->axis) : std::nullopt;
  Exprs parts;
  for (const ir::ValueId part : builder.known(x.id()).definition->operands) parts.emplace_back(builder, part);
  if (!axis) return reshape(before_moving(parts[0], function), x.shape());
  for (Expr& part : parts) part = function(part);
  return ir::concat(parts, *axis);
}

Expr dequantize(Expr codes, Expr scale, const std::optional<Expr>& zero_point) {
  if (!is_float(scale.dtype())) reject("a scale is {}, but must be a float", name_of(scale.dtype()));
  const DType real = compute_type(scale.dtype());
  const DType exact = type_of_steps(codes.dtype(), real);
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
  // Where this is NaN, ONNX's reference and ONNX Runtime both give 255.
  const Expr zero = round(-low / scale);
  const Expr zero_point = cast(select(zero < UINT8_MAX, zero, UINT8_MAX), DType::U8);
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
  Codes codes = x.codes;
  codes.stored = split_axis(codes.stored, x.axis, {shape[x.axis], x.block_size / codes.per_byte});
  Blocks blocks{codes.per_byte == 1 ? unsqueeze(codes.stored, x.axis + 2) : fields_of(codes),
                for_each_block(x.scales, "the tensor of scales")};
  if (x.zero_points) blocks.zero_points = zero_points_of(x);
  if (blocks.zero_points && blocks.zero_points->rank() > 0)
    blocks.zero_points = for_each_block(*blocks.zero_points, "the tensor of zero points");
  return blocks;
}

Expr decode(const BlockQuantized& x) {
  const Dim size = x.codes.shape()[x.axis];
  const auto for_each_code = [&](Expr parameter, std::string_view what) {
    const Expr each = unsqueeze(conform(parameter, shape_of_blocks(x), what), x.axis + 1);
    Shape repeated = each.shape();
    repeated[x.axis + 1] = each.size(x.axis) == 1 ? size : x.block_size;
    return slice(merge_axes(broadcast_to(each, repeated), x.axis, 2), x.axis, 0, size);
  };
  // The parameters are widened before they are repeated. If they are few, that could afterwards neither be
  // folded nor be part of a decoding.
  const DType real = compute_type(x.scales.dtype());
  const Expr scales = for_each_code(cast(x.scales, real), "the tensor of scales");
  std::optional<Expr> zero_points;
  if (x.zero_points) zero_points = cast(zero_points_of(x), type_of_steps(x.codes.dtype, real));
  if (zero_points && zero_points->rank() > 0)
    zero_points = for_each_code(*zero_points, "the tensor of zero points");
  const Expr codes = unpack(x.codes);
  return dequantize(x.levels.empty() ? codes : level_of(cast(codes, DType::I32), x.levels), scales,
                    zero_points);
}

Expr decode_slices(BlockQuantized x, Expr indices, int axis) {
  if (const Expr whole = x.codes.stored; whole.builder().known(whole.id()).derivation.is_decoding &&
                                         whole.builder().known(x.scales.id()).derivation.is_constant)
    return take(decode(x), indices, axis);
  // The builder divides the Gather of a weight by itself, but would compute all of any other table.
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
