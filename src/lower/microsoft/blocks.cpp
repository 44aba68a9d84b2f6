// Ops whose weights are quantised in blocks.

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <string_view>

#include "lower/formulas/linear.h"
#include "lower/formulas/quantized_products.h"
#include "lower/microsoft/rules.h"
#include "support/error.h"
#include "tensor/narrow.h"

namespace cleave::lower::microsoft {
namespace {

int bits_of(const Site& s) {
  const std::int64_t bits = s.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) unsupported("bits {} is not supported; use 2, 4 or 8", bits);
  return static_cast<int>(bits);
}

std::int64_t block_size_of(const Site& s, std::optional<std::int64_t> fallback = {}) {
  const std::int64_t size = s.integer("block_size", fallback);
  if (size < 16 || !std::has_single_bit(static_cast<std::uint64_t>(size)))
    reject("block_size is {}, but must be a power of 2 from 16 up", size);
  return size;
}

/// Returns the middle of the range of unsigned codes, which is their zero point if the node gives none.
Codes middle_code(const Site& s, int bits) { return scalar(s.builder, DType::U8, 1 << (bits - 1)); }

/// Returns a matrix that the file may also hold as a vector.
Expr as_matrix(Expr x, const Shape& shape, std::string_view what) {
  return reshape(conform(x, x.rank() == 1 ? Shape{product(shape)} : shape, what), shape);
}

/// Pads the last axis of `a`, which must be as long as the rows of weights of this shape.
Expr in_whole_blocks(Expr a, const Shape& weights, std::int64_t block_size) {
  const int last = ir::normalize_axis(-1, a.rank());
  const Dim& depth = weights[1];
  a.builder().require(equal(a.size(last), depth),
                      say("shapes {} and {} cannot be multiplied", {a.shape(), weights}));
  a = conform(a, chain(sizes_of(a, 0, last), Shape{depth}), "a factor");
  Shape missing(a.rank());
  missing[last] = (ceil_div(depth, block_size) * block_size) - depth;
  return pad(a, Shape(a.rank()), missing, scalar(a.builder(), a.dtype(), 0));
}

Outputs matmul_nbits(const Site& s) {
  refuse_flag(s, "weight_prepacked");
  const int bits = bits_of(s);
  const std::int64_t block_size = block_size_of(s);
  const Dim depth = count_of(s, "K");
  const Dim columns = count_of(s, "N");
  const Dim blocks = ceil_div(depth, block_size);
  const Expr bytes = conform(s[1], {columns, blocks, block_size / (8 / bits)}, "B");
  BlockQuantized weights{.codes = {merge_axes(bytes, 1, 2), bits, blocks * block_size},
                         .scales = as_matrix(s[2], {columns, blocks}, "'scales'"),
                         .zero_points = middle_code(s, bits),
                         .axis = 1,
                         .block_size = block_size};
  const bool has_real_zeros = s.has(3) && is_float(s[3].dtype());
  if (has_real_zeros) {
    weights.zero_points = as_matrix(s[3], {columns, blocks}, "'zero_points'");
  } else if (s.has(3)) {
    weights.zero_points = {as_matrix(s[3], {columns, ceil_div(blocks * bits, 8)}, "'zero_points'"), bits,
                           blocks};
  }
  refuse_inputs(s, 4, {"g_idx"});

  const std::int64_t level = s.integer("accuracy_level", 0);
  if (level < 0 || level > 4) reject("accuracy_level is {}, but must be 0 to 4", level);
  // The file fills the last block of each row, and zeros meet those codes.
  const Expr a = in_whole_blocks(cast(s[0], compute_type(s[0].dtype())), {columns, depth}, block_size);
  // Only level 4 rounds. Real zero points rule out an integer product, so ONNX Runtime then ignores it too.
  const Expr y = level == 4 && !has_real_zeros ? rounded_block_matmul(a, weights) : dense(a, decode(weights));
  return cast(plus_bias(s, y, 5), s[0].dtype());
}

/// These are the levels of bitsandbytes' 4-bit float, whose highest bit is the sign.
constexpr std::array<double, 16> kFp4Levels{0,    1.0 / 192,  2.0 / 3,  1,  1.0 / 3,  0.5,  1.0 / 6,  0.25,
                                            -0.0, -1.0 / 192, -2.0 / 3, -1, -1.0 / 3, -0.5, -1.0 / 6, -0.25};
/// These are the levels of NormalFloat, which are quantiles of a normal distribution.
constexpr std::array<double, 16> kNf4Levels{
    -1,          -0.69619280, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036, 0,
    0.079580300, 0.16093020,  0.24611230,  0.33791524,  0.44070983,  0.56261700,  0.72295684,   1};

Outputs matmul_bnb4(const Site& s) {
  if (!s.flag("transB", true)) unsupported("transB 0 is not supported");
  const std::int64_t kind = s.integer("quant_type");
  if (kind != 0 && kind != 1) reject("quant_type is {}, but must be 0 for FP4 or 1 for NF4", kind);
  const Shape shape{count_of(s, "N"), count_of(s, "K")};
  // The blocks run through the flattened matrix, across the ends of its rows.
  Codes codes(conform(flatten(s[1]), {ceil_div(product(shape), 2)}, "B"), 4, product(shape));
  codes.high_first = true;
  const Expr weights = reshape(decode({.codes = codes,
                                       .scales = flatten(s[2]),
                                       .block_size = block_size_of(s),
                                       .levels = kind == 0 ? kFp4Levels : kNf4Levels}),
                               shape);
  const Expr a = cast(s[0], compute_type(s[0].dtype()));
  return cast(dense(a, weights), s[0].dtype());
}

/// The data is either of a narrow type, or is bytes that hold unsigned codes.
BlockQuantized table_of(const Site& s) {
  BlockQuantized table{
      .codes = s[0], .scales = s[2], .axis = ir::normalize_axis(s.integer("quantize_axis", 1), s[0].rank())};
  const bool is_real = narrow_float(s[0].dtype()).has_value();
  table.block_size = is_real && s.integer("block_size", 128) == 0
                         ? std::max<std::int64_t>(s.builder.pin(s[0].size(table.axis), "the table's size"), 1)
                         : block_size_of(s, 128);
  if (is_real) {
    table.scales = broadcast_to(s[2], shape_of_blocks(table));
  } else if (!is_narrow(s[0].dtype())) {
    const int bits = bits_of(s);
    table.codes = {s[0], bits, s[0].size(-1) * (8 / bits)};
    table.zero_points = s.has(3) ? Codes(s[3], bits, s[2].size(-1)) : middle_code(s, bits);
  }
  if (s.has(3) && !table.zero_points) table.zero_points = s[3];
  return table;
}

Outputs gather_block_quantized(const Site& s) {
  const BlockQuantized table = table_of(s);
  const int axis = ir::normalize_axis(s.integer("gather_axis", 0), s[0].rank());
  if (!is_integer(s[1].dtype())) reject("indices must be integers, but are {}", name_of(s[1].dtype()));
  const Operand size = Operand::size(table.codes.shape()[axis]);
  const Expr given = cast(s[1], DType::I64);
  const Expr indices = select(given < 0, given + size, given);
  // An index that is out of range gives zeros.
  const Expr exists = (indices >= 0) & (indices < size);
  const Expr y = decode_slices(table, select(exists, indices, 0), axis);
  return cast(select(spread(exists, y.shape(), axis_range(axis, axis + indices.rank())), y, 0), s[2].dtype());
}

}  // namespace

Rules block_rules() {
  constexpr auto kPlain = Rule::kPlain;
  return {
      {"com.microsoft.GatherBlockQuantized", gather_block_quantized,
       "bits block_size gather_axis quantize_axis", kPlain, 4},
      {"com.microsoft.MatMulBnb4", matmul_bnb4, "K N block_size quant_type training_mode transB", kPlain, 3},
      {"com.microsoft.MatMulNBits", matmul_nbits, "K N accuracy_level bits block_size weight_prepacked",
       kPlain, 6},
  };
}

}  // namespace cleave::lower::microsoft
