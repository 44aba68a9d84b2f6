#include "lower/formulas/quantized_products.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <functional>
#include <memory>

#include "lower/formulas/statistics.h"
#include "support/error.h"
#include "tensor/weight.h"

namespace cleave::lower {
namespace {

/// Returns a zero point as int32, or nothing if it is known to be 0 throughout.
std::optional<Expr> unless_zero(const std::optional<Expr>& zero_point) {
  if (!zero_point) return std::nullopt;
  const Expr wide = cast(*zero_point, DType::I32);
  const std::optional<Tensor> known = constant_of(wide);
  const auto is_zero = [](std::int64_t code) { return code == 0; };
  return known && std::ranges::all_of(known->to_integers(), is_zero) ? std::nullopt : std::optional(wide);
}

/// Sums one factor of a contraction over its terms, and broadcasts that to the shape of the result.
Expr sum_terms(Expr x, const Axes& labels, Expr other, const Axes& other_labels, int rank) {
  Shape shape(rank);
  for (int axis = 0; axis < other.rank(); ++axis) {
    if (other_labels[axis] < rank) shape[other_labels[axis]] = other.size(axis);
  }
  Axes kept = labels;
  std::erase_if(kept, [&](int label) { return label >= rank; });
  std::ranges::sort(kept);
  Axes own;
  Axes summed;
  Shape terms;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int label = labels[axis];
    if (label < rank) {
      shape[label] = x.size(axis);
      own.push_back(static_cast<int>(std::ranges::find(kept, label) - kept.begin()));
    } else {
      own.push_back(label - rank + static_cast<int>(kept.size()));
      summed.push_back(own.back());
      terms.push_back(x.size(axis));
    }
  }
  const Expr ones = fill(x.builder(), {DType::U8, terms}, 1);
  return spread(contract_bytes(x, own, ones, summed, static_cast<int>(kept.size())), shape, kept);
}

/// Returns the middle of the range of a uint8 constant, or of a view of one. Its codes may use 7 bits or 8.
std::optional<int> middle_of(Expr codes) {
  Builder& builder = codes.builder();
  if (builder.defined_by<ir::View>(codes) != nullptr)
    return middle_of({builder, builder.known(codes.id()).definition->operands[0]});
  const auto* constant = builder.defined_by<ir::Constant>(codes);
  if (constant == nullptr || codes.dtype() != DType::U8) return std::nullopt;
  return spread_of(constant->value).largest_magnitude <= 128 ? 64 : 128;
}

/// One factor of an integer product.
struct IntegerFactor {
  Expr codes;
  std::optional<Expr> zero_point;
  /// If the zero point is a vector, it lies along this axis of the result.
  std::int64_t axis = 0;
};

/// `product(a, b, a's zero point, multiply)` is a matrix product or a convolution. The zero points stay out
/// of its loops, because over K terms
///
///     sum((a - za) * (b - zb)) = sum(a * b) - za * (sum(b) - K * zb) - zb * sum(a)
Expr integer_product(IntegerFactor a, const IntegerFactor& b,
                     FunctionRef<Expr(Expr, Expr, Expr, Contraction)> product) {
  for (const Expr codes : {a.codes, b.codes}) {
    if (!ir::is_byte(codes.dtype())) unsupported("quantised {} is not supported", name_of(codes.dtype()));
  }
  Builder& builder = a.codes.builder();
  Expr a_zero = a.zero_point ? cast(*a.zero_point, DType::I32) : scalar(builder, DType::I32, 0);
  // Processors multiply unsigned bytes with signed ones. Flipping the top bit moves codes to the other range.
  // A weight is centred instead, since most of its codes are then small, and several products fit in 16 bits.
  const std::optional<int> middle = a.codes.dtype() == DType::U8 ? middle_of(b.codes) : std::nullopt;
  if (a.codes.dtype() == b.codes.dtype() && !middle) {
    const bool is_signed = a.codes.dtype() == DType::I8;
    a.codes = before_moving(a.codes, [&](Expr codes) {
      return cast(binary(ir::ScalarOp::Xor, codes, is_signed ? -128 : 128),
                  is_signed ? DType::U8 : DType::I8);
    });
    a_zero = a_zero + (is_signed ? 128 : -128);
  }
  const auto with = [&](Expr b_codes, Contraction multiply) {
    return product(a.codes, b_codes, cast(a_zero, a.codes.dtype()), multiply);
  };
  const Expr stored_zero = b.zero_point ? cast(*b.zero_point, DType::I32) : scalar(builder, DType::I32, 0);
  const std::optional<Expr> b_zero = unless_zero(middle ? stored_zero - *middle : stored_zero);
  // The sums of one factor come first, so that the product's kernel finds them in memory.
  std::optional<Expr> a_sums;
  std::optional<Expr> b_sums;
  Dim count = 1;
  if (b_zero) {
    a_sums = with(b.codes, [&](Expr x, const Axes& x_labels, Expr y, const Axes& y_labels, int rank) {
      return sum_terms(x, x_labels, y, y_labels, rank);
    });
  }
  if (unless_zero(a_zero)) {
    b_sums = with(b.codes, [&](Expr x, const Axes& x_labels, Expr y, const Axes& y_labels, int rank) {
      for (int axis = 0; axis < y.rank(); ++axis) count = count * (y_labels[axis] < rank ? 1 : y.size(axis));
      return sum_terms(y, y_labels, x, x_labels, rank);
    });
  }
  Expr sums = with(middle ? cast(b.codes - *middle, DType::I8) : b.codes, std::ref(ir::contract_bytes));
  const auto like_sums = [&](Expr x) { return conform(x, sums.shape(), "a sum of codes"); };
  if (b_sums) {
    const Expr excess = along_axis(stored_zero * ir::Operand::size(count), sums, b.axis);
    sums = sums - (along_axis(a_zero, sums, a.axis) * (like_sums(*b_sums) - excess));
  }
  if (a_sums) sums = sums - (along_axis(*b_zero, sums, b.axis) * like_sums(*a_sums));
  return sums;
}

/// Returns the item's 8-bit codes if its parameters are scalars, or may lie along the axis that they do.
const Encoding* bytes_of(const Item& item, std::optional<int> allowed_axis = {}) {
  const Encoding* x = item.encoding.get();
  if (x == nullptr || x->block_size != 0 || !ir::is_byte(x->codes.dtype())) return nullptr;
  const bool is_uniform =
      product(x->scale.shape()) == 1 && (!x->zero_point || product(x->zero_point->shape()) == 1);
  return is_uniform || x->axis == allowed_axis ? x : nullptr;
}

/// Whether an int32 holds any sum of this many products of codes less their zero points.
bool cannot_overflow(const Dim& terms) { return is_nonnegative((INT32_MAX / (255 * 255)) - terms); }

bool is_finite_constant(Expr x) {
  const std::optional<Tensor> known = constant_of(x);
  return known && std::ranges::all_of(known->to_doubles(), [](double each) { return std::isfinite(each); });
}

/// Whether a scale has more than 16 significant bits, so that dequantising a byte with it rounds in float32.
bool rounds_codes(Expr scale) {
  constexpr int kBits = 16;
  const std::optional<Tensor> known = constant_of(scale);
  int exponent = 0;
  return known && std::fmod(std::ldexp(std::frexp(known->double_at(0), &exponent), kBits), 1) != 0;
}

/// With a shorter scale of the input, the file's own arithmetic may be exact. A half between two codes must
/// then go to the even one, so a QuantizeLinear may not join in.
Item item_of(const ScaledSums& sums, Expr input_scale) {
  Item item = sums.real();
  if (rounds_codes(input_scale)) item.scaled_sums = std::make_shared<const ScaledSums>(sums);
  return item;
}

}  // namespace

Expr integer_matmul(Expr a, const std::optional<Expr>& a_zero, Expr b, const std::optional<Expr>& b_zero) {
  return integer_product({a, a_zero, b.rank() > 1 ? -2 : -1}, {b, b_zero, -1},
                         [](Expr x, Expr y, Expr, Contraction multiply) { return matmul(x, y, multiply); });
}

Expr integer_conv(Expr x, const std::optional<Expr>& x_zero, Expr weights,
                  const std::optional<Expr>& weights_zero, const Window& window, std::int64_t groups) {
  return integer_product({x, x_zero, 1}, {weights, weights_zero, 1},
                         [&](Expr a, Expr b, Expr zero, Contraction multiply) {
                           return conv(a, b, window, groups, reshape(zero, {}), multiply);
                         });
}

Expr rounded_block_matmul(Expr a, const BlockQuantized& weights) {
  constexpr double kLargestCode = 127;
  const Blocks blocks = blocks_of(weights);
  const int block = a.rank() - 1;
  const int column = block + 1;
  const Shape fields = sizes_of(blocks.codes, 2, 4);
  const Expr each = split_axis(a, block, {blocks.codes.size(1), product(fields)});
  // The bound keeps the inverse finite, also for a block of zeros.
  const Expr largest =
      maximum(reduce(ir::ReduceOp::Max, abs(each), {block + 1}, true), kLargestCode * FLT_MIN);
  const Expr inverse = kLargestCode / largest;
  // Each of these rounds for itself, so that one kernel finds a block's largest value and its sum, and
  // another writes the codes in the order that the product reads.
  const Expr code_sums = cast(sum(round(each * inverse), {block + 1}, true), DType::I32);
  const Expr codes =
      cast(round(split_axis(each, block + 1, fields) * unsqueeze(inverse, block + 1)), DType::I8);

  // A block's product is [rows..., blocks, columns]. The same code of neighbouring bytes makes neighbouring
  // terms.
  const Axes terms{block, column + 2, column + 1};
  const Expr products = contract_bytes(codes, chain(axis_range(0, block), terms), blocks.codes,
                                       chain(Axes{column}, terms), column + 1);
  const auto of_weights = [&](Expr parameter, DType dtype) {
    if (parameter.rank() == 0) return cast(parameter, dtype);
    return transpose(cast(pick(pick(parameter, 2, 0), 2, 0), dtype), {1, 0});
  };
  const Expr centred =
      blocks.zero_points ? products - (code_sums * of_weights(*blocks.zero_points, DType::I32)) : products;
  return sum(cast(centred, a.dtype()) * ((largest / kLargestCode) * of_weights(blocks.scales, a.dtype())),
             {block});
}

Expr ScaledSums::real() const {
  const Expr scaled = dequantize(sums, along_axis(scale, sums, axis), std::nullopt);
  return bias ? scaled + spread(*bias, sums.shape(), {axis}) : scaled;
}

std::optional<Expr> ScaledSums::over(Expr divisor) const {
  const ScaledSums divided{sums, scale / divisor, bias ? std::optional(*bias / divisor) : std::nullopt, axis};
  if (!is_finite_constant(divided.scale) || (bias && !is_finite_constant(*divided.bias))) return std::nullopt;
  return divided.real();
}

Item matmul(const Item& a, const Item& b) {
  const Expr left = a.tensor();
  const Expr right = b.tensor();
  if (left.dtype() != right.dtype() || left.rank() == 0 || right.rank() < 2) return matmul(left, right);
  const Encoding* x = bytes_of(a);
  const Encoding* y = bytes_of(b, right.rank() - 1);
  // Dot instructions need packed weights. Without them floats are faster, and can be part of an attention.
  if (x == nullptr || y == nullptr || !cannot_overflow(right.size(-2)) ||
      !right.builder().known(y->codes.id()).derivation.is_constant)
    return matmul(left, right);
  const Expr sums = integer_matmul(x->codes, x->zero_point, y->codes, y->zero_point);
  return item_of({sums, reshape(x->scale, {}) * y->scale, std::nullopt, sums.rank() - 1}, x->scale);
}

Item conv(const Item& x, const Item& weights, const std::optional<Expr>& bias, const Window& window,
          std::int64_t groups) {
  const Encoding* a = bytes_of(x);
  const Encoding* b = bytes_of(weights, 0);
  if (a == nullptr || b == nullptr || x.form.dtype != weights.form.dtype ||
      !cannot_overflow(product(sizes_of(b->codes, 1, b->codes.rank())))) {
    const Expr y = conv(x.tensor(), weights.tensor(), window, groups);
    return bias ? y + per_channel(*bias, y) : y;
  }
  const Expr sums = integer_conv(a->codes, a->zero_point, b->codes, b->zero_point, window, groups);
  return item_of({sums, reshape(a->scale, {}) * b->scale, bias, 1}, a->scale);
}

Expr max_pool(const Item& x, const Window& window) {
  const Encoding* bytes = bytes_of(x);
  // A window that holds only padding gives minus infinity, for which there is no code.
  const auto always_meets_data = [](const Slide& slide) {
    return slide.dilation == 1 && !slide.keeps_last && is_nonnegative(slide.taps - 1 - slide.before) &&
           is_nonnegative(slide.taps - 1 - slide.after);
  };
  const double scale = bytes == nullptr ? 0 : fill_of(bytes->scale).value_or(0);
  if (!(scale > 0 && std::isfinite(scale)) || !std::ranges::all_of(window, always_meets_data))
    return max_pool(x.tensor(), window);
  const auto zero_point = bytes->zero_point ? std::optional(reshape(*bytes->zero_point, {})) : std::nullopt;
  return dequantize(max_pool(bytes->codes, window), reshape(bytes->scale, {}), zero_point);
}

Expr take(const Item& data, Expr indices, int axis) {
  const Expr whole = data.tensor();
  const Encoding* table = data.encoding.get();
  if (table == nullptr || table->block_size == 0 || !is_integer(indices.dtype()) ||
      whole.builder().known(whole.id()).derivation.is_constant)
    return take(whole, indices, axis);
  // An index below the range is left as it is, so that it fails the run.
  const ir::Operand size = ir::Operand::size(whole.size(axis));
  const Expr given = cast(indices, DType::I64);
  const Expr positions = select((given < 0) & (given + size >= 0), given + size, given);
  const BlockQuantized blocks{table->codes, table->scale, table->zero_point, table->axis, table->block_size};
  return cast(decode_slices(blocks, positions, axis), whole.dtype());
}

Item transposed(const Item& matrix) {
  const auto turned = [](Expr x) { return transpose(x, {1, 0}); };
  Item result = turned(matrix.tensor());
  if (const std::shared_ptr<const Encoding>& x = matrix.encoding; x && x->block_size == 0)
    result.encoding =
        std::make_shared<const Encoding>(Encoding{turned(x->codes), x->scale, x->zero_point, 1 - x->axis});
  return result;
}

}  // namespace cleave::lower
