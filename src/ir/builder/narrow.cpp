#include "ir/builder/narrow.h"

#include <cmath>

#include "ir/builder/elementwise.h"
#include "tensor/narrow.h"

namespace cleave::ir {
namespace {

Expr lowest_bits(Expr bytes, DType dtype) {
  return packed_bits(dtype) == 8 ? bytes : binary(ScalarOp::And, bytes, (1 << packed_bits(dtype)) - 1);
}

Expr integer_codes(Expr x, DType dtype) {
  if (is_float(x.dtype())) {
    const Expr whole = cast(x, DType::I32);
    x = select((whole >= range_of(dtype).lowest) & (whole <= range_of(dtype).highest), whole, 0);
  }
  return lowest_bits(cast(x, DType::U8), dtype);
}

/// A number as `significand * 2^exponent`, where both are floats.
struct Scientific {
  Expr significand;
  Expr exponent;
};

/// Halves `x` until it is below `2 * least`, in a binary search of at most `2 * first_step - 1` halvings.
Scientific normalize(Expr x, double least, int first_step) {
  Expr exponent = scalar(x.builder(), x.dtype(), 0);
  for (int step = first_step; step > 0; step /= 2) {
    const Expr is_large = x >= std::ldexp(least, step);
    x = select(is_large, x * std::ldexp(1, -step), x);
    exponent = select(is_large, exponent + step, exponent);
  }
  return {x, exponent};
}

/// Returns the codes, as floats. The subnormals' codes count steps of one size, and each later run of
/// `2^mantissa_bits` codes counts steps twice as large as those before.
Expr float_codes(Expr x, const NarrowFloat& format, int bits, bool saturate) {
  const double run = 1 << format.mantissa_bits;
  const int sign = 1 << (bits - 1);
  const int exponents = sign >> format.mantissa_bits;
  const auto [steps, runs] = normalize(abs(x) * std::ldexp(run, format.bias - 1), run, exponents / 2);
  const Expr rounded = (runs * run) + round(steps);
  const int beyond =
      saturate ? format.largest : format.infinity.value_or(format.nan.value_or(format.largest));
  const Expr magnitude = select(rounded > format.largest, beyond, rounded);

  // Where NaN takes the place of -0, neither it nor 0 has a sign.
  const Expr is_negative =
      format.nan == sign ? (x < 0) & (magnitude > 0) & (magnitude < sign) : (x < 0) | (1 / x < 0);
  return select(is_equal(x, x), select(is_negative, magnitude + sign, magnitude), format.nan.value_or(sign));
}

/// Does the same for the float that is only an exponent.
Expr exponent_codes(Expr x, const NarrowFloat& format, Narrowing how) {
  const double nan = format.nan.value_or(0);
  const Expr is_small = abs(x) < 1;
  const auto [significand, exponent] =
      normalize(select(is_small, abs(x) * std::ldexp(1, format.bias), abs(x)), 1, (format.bias + 1) / 2);
  const Expr below = select(is_small, exponent, exponent + format.bias);
  Expr codes = below;
  if (how.direction != Narrowing::Direction::Down) {
    const Expr rises = how.direction == Narrowing::Direction::Up ? significand > 1 : significand >= 1.5;
    codes = select(rises, below + 1, below);
  }
  codes = select((below >= format.largest) & (significand > 1), how.saturate ? format.largest : nan, codes);
  return select(is_equal(x, x), select(significand < 1, how.saturate ? 0 : nan, codes), nan);
}

/// Returns `2^(exponent - bias)` for int32 exponents of so many bits, without leaving the range of float32.
Expr power_of_two(Expr exponent, int bits, int bias) {
  constexpr int kShiftedBits = 4;
  const auto if_set = [&](int bit, double factor, double otherwise) {
    const Expr is_clear = is_equal(binary(ScalarOp::And, exponent, 1 << bit), 0);
    return select(is_clear, scalar(exponent.builder(), DType::F32, otherwise), factor);
  };
  const Expr lowest =
      bits > kShiftedBits ? binary(ScalarOp::And, exponent, (1 << kShiftedBits) - 1) : exponent;
  Expr result = cast(binary(ScalarOp::ShiftLeft, 1, lowest), DType::F32);
  if (bits <= kShiftedBits) return result * std::ldexp(1, -bias);
  for (int bit = kShiftedBits; bit < bits - 1; ++bit)
    result = result * if_set(bit, std::ldexp(1, 1 << bit), 1);
  return result * if_set(bits - 1, std::ldexp(1, (1 << (bits - 1)) - bias), std::ldexp(1, -bias));
}

/// Returns the float32 values of int32 codes. Unlike a table, this can be done in a product's registers.
Expr float_values(Expr codes, const NarrowFloat& format, int bits) {
  if (format.mantissa_bits == 0)
    return select(codes > format.largest, NAN, power_of_two(codes, bits, format.bias));
  const int sign = 1 << (bits - 1);
  const Expr magnitude = binary(ScalarOp::And, codes, sign - 1);
  // The subnormals have the exponent of the first normal numbers, but lack their leading 1.
  const Expr doublings = maximum(binary(ScalarOp::ShiftRight, magnitude, format.mantissa_bits) - 1, 0);
  const Expr steps = magnitude - binary(ScalarOp::ShiftLeft, doublings, format.mantissa_bits);
  Expr value = cast(steps, DType::F32) * power_of_two(doublings, bits - 1 - format.mantissa_bits,
                                                      format.bias + format.mantissa_bits - 1);
  if (format.largest < sign - 1) value = select(magnitude > format.largest, NAN, value);
  if (format.infinity) value = select(is_equal(magnitude, *format.infinity), HUGE_VAL, value);
  value = value * select(codes < sign, scalar(codes.builder(), DType::F32, 1), -1);
  return format.nan == sign ? select(is_equal(codes, sign), NAN, value) : value;
}

}  // namespace

Expr relabel(Expr x, DType dtype) {
  return x.dtype() == dtype ? x : x.builder().emit(Map{ScalarOp::Cast}, {x}, {dtype, x.shape()});
}

Expr widen(Expr x) {
  const DType dtype = x.dtype();
  const Expr codes = lowest_bits(relabel(x, DType::U8), dtype);
  if (!narrow_float(dtype)) {
    // Flipping the sign bit counts from the lowest value.
    const double lowest = range_of(dtype).lowest;
    return cast(lowest == 0 ? codes : binary(ScalarOp::Xor, codes, -lowest), DType::I8) + lowest;
  }
  return float_values(cast(codes, DType::I32), *narrow_float(dtype), packed_bits(dtype));
}

Expr narrow(Expr x, DType dtype, Narrowing how) {
  if (x.dtype() == dtype) return x;
  if (is_narrow(x.dtype())) x = widen(x);
  const std::optional<NarrowFloat> format = narrow_float(dtype);
  if (!format) return relabel(integer_codes(x, dtype), dtype);
  if (x.dtype() != DType::F64) x = cast(x, DType::F32);
  const Expr codes = format->mantissa_bits == 0 ? exponent_codes(x, *format, how)
                                                : float_codes(x, *format, packed_bits(dtype), how.saturate);
  return relabel(cast(codes, DType::U8), dtype);
}

}  // namespace cleave::ir
