#include "codegen/cpu/arithmetic.h"

#include <array>
#include <cmath>
#include <initializer_list>
#include <limits>
#include <numbers>
#include <ranges>

namespace cleave::codegen::cpu {
namespace {

using ir::ScalarOp;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kFractionBits = 23;
constexpr int kExponentBias = 127;
// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
constexpr double kLn2High = 0.693359375;
constexpr double kLn2Low = std::numbers::ln2 - kLn2High;

Val multiply_add(Val a, Val b, Val c) { return a.code->multiply_add(a, b, c); }
Val magnitude(Val x) { return x.code->unary(ScalarOp::Abs, x); }
Val bits_of(Val x) { return x.code->reinterpret(x, DType::I32); }
Val float_from(Val bits) { return bits.code->reinterpret(bits, DType::F32); }

Val with_sign_of(Val x, Val positive) {
  const Val bits = bits_of(x);
  return float_from(bits_of(positive) | (bits & bits.like(std::numeric_limits<std::int32_t>::min())));
}

/// The coefficients rise from the constant one, and each is multiplied by `scale`.
Val polynomial(Val x, std::initializer_list<double> coefficients, double scale = 1) {
  Val sum;
  for (const double coefficient : std::views::reverse(coefficients)) {
    sum = sum ? multiply_add(sum, x, x.like(coefficient * scale)) : x.like(coefficient * scale);
  }
  return sum;
}

/// `x = n ln 2 + rest` for the nearest integer n.
struct Reduced {
  Val n;
  /// An int32 whose lowest nine bits hold `n + bias`.
  Val exponent;
  Val rest;
};

Reduced reduce_by_ln2(Val x, int bias) {
  // At 1.5 * 2^23 floats are 1 apart, so this sum rounds, and leaves the exponent in its low bits.
  const double magic = (3 << (kFractionBits - 1)) + bias;
  const Val rounded = multiply_add(x, x.like(std::numbers::log2e), x.like(magic));
  const Val n = rounded - x.like(magic);
  return {n, bits_of(rounded), multiply_add(n, x.like(-kLn2Low), multiply_add(n, x.like(-kLn2High), x))};
}

/// The power of two whose exponent field is the lowest nine bits of an int32.
Val power_of_two(Val exponent) { return float_from(exponent << exponent.like(kFractionBits)); }

/// `(exp(r) - 1) / r` for |r| up to ln 2 / 2: a minimax fit with a relative error of 4.6e-7.
Val expm1_ratio(Val r, double scale = 1) {
  return polynomial(r, {1, 0.4999940097332001, 0.16666831076145172, 0.04187297448515892, 0.00833808071911335},
                    scale);
}

/// Beyond this magnitude, `exp` gives 0 or infinity.
constexpr double kLargestLogarithm = 105;

Val exp(Val x) {
  const auto [n, exponent, r] = reduce_by_ln2(
      smaller(x.like(kLargestLogarithm), larger(x.like(-kLargestLogarithm), x)), 2 * kExponentBias);
  const Val series = multiply_add(expm1_ratio(r), r, x.like(1));
  if (const std::optional<Val> scaled = x.code->scale(series, n)) return *scaled;
  // The power of two is applied in two halves. Each is a normal number, so only the last product rounds to a
  // subnormal number, to zero or to infinity.
  const Val half = exponent >> exponent.like(1);
  return series * power_of_two(half) * power_of_two(exponent - half);
}

Val tanh(Val x) {
  const Val doubled = smaller(x.like(20), magnitude(x + x));
  const auto [n, exponent, r] = reduce_by_ln2(doubled, kExponentBias);
  const Val power = power_of_two(exponent);
  const Val expm1 = multiply_add(power, expm1_ratio(r) * r, power - x.like(1));
  return with_sign_of(x, expm1 / (expm1 + x.like(2)));
}

Val log(Val x) {
  Code& code = *x.code;
  const Val subnormal = x < x.like(std::numeric_limits<float>::min());
  const Val bits = bits_of(select(subnormal, x * x.like(1 << kFractionBits), x));
  // x = m * 2^e, with m between the square roots of 1/2 and 2.
  const Val e = (bits - bits_of(x.like(std::numbers::sqrt2 / 2))) >> bits.like(kFractionBits);
  const Val m = float_from(bits - (e << bits.like(kFractionBits)));
  const Val exponent = code.cast(e, DType::F32) - select(subnormal, x.like(kFractionBits), x.like(0));
  // log m = 2 atanh s, by its Taylor series.
  const Val s = (m - x.like(1)) / (m + x.like(1));
  const Val log_m = s * polynomial(s * s, {1, 1.0 / 3, 1.0 / 5, 1.0 / 7, 1.0 / 9}, 2);
  const Val finite = multiply_add(exponent, x.like(kLn2High), multiply_add(exponent, x.like(kLn2Low), log_m));
  const Val not_positive =
      select(equal(x, x.like(0)), x.like(-kInfinity), x.like(std::numeric_limits<double>::quiet_NaN()));
  return select(x > x.like(0), select(x < x.like(kInfinity), finite, x), not_positive);
}

Val erf(Val x) {
  // A minimax fit with a relative error of 1.9e-8, up to where erf rounds to 1.
  const Val z = x * x;
  const Val above =
      polynomial(z, {1.12837915, 0.190408198, 0.052748938, 0.00376568781, 0.000284883705, 2.05006546e-06});
  const Val below = polynomial(z, {1, 0.502077612, 0.114109815, 0.0149693583, 0.00116255159, 3.80915414e-05});
  return select(z > x.like(3.92 * 3.92), with_sign_of(x, x.like(1)), x * above / below);
}

constexpr double kLargestAngle = 8192;

/// Gives the sine or the cosine of `x`, for |x| up to `kLargestAngle`.
Val sine_of_modest(Val x, bool is_cosine) {
  // Pi / 2 in four parts. The first three have so few bits that their products with a count of turns are
  // exact.
  constexpr std::array kQuarterTurn{0x1.92p+0, 0x1.fbp-12, 0x1.51p-22, 0x1.0b4611a626331p-34};
  constexpr double kMagic = 3 << (kFractionBits - 1);
  const Val rounded = multiply_add(x, x.like(2 * std::numbers::inv_pi), x.like(kMagic));
  const Val turns = rounded - x.like(kMagic);
  Val r = x;
  for (const double part : kQuarterTurn) r = multiply_add(turns, x.like(-part), r);
  // Both are Taylor series, for |r| up to pi / 4.
  const Val z = r * r;
  const Val sine = r * polynomial(z, {1, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880});
  const Val cosine = polynomial(z, {1, -1.0 / 2, 1.0 / 24, -1.0 / 720, 1.0 / 40320});
  const Val quadrant = bits_of(rounded) + bits_of(rounded).like(is_cosine ? 1 : 0);
  const Val positive = select(equal(quadrant & quadrant.like(1), quadrant.like(0)), sine, cosine);
  const Val result = float_from(bits_of(positive) ^ ((quadrant >> quadrant.like(1)) << quadrant.like(31)));
  return is_cosine ? result : select(equal(x, x.like(0)), x, result);  // The sine of -0 is -0.
}

/// The C library takes the lanes with larger angles, one by one.
Val sine(ScalarOp op, Val x) {
  Code& code = *x.code;
  const Val is_large = ~(magnitude(x) <= x.like(kLargestAngle));
  const Variable result = code.variable(sine_of_modest(x, op == ScalarOp::Cos));
  code.when(code.any(is_large), [&] {
    const Pointer lanes = code.stack_memory(x.type, x.lanes * size_of(x.type));
    code.store(lanes, code.integer(0), x);
    code.loop(code.integer(0), code.integer(x.lanes), 1, [&](Val lane) {
      code.store(lanes, lane, code.call(std::string(name_of(op)) + "f", std::array{code.load(lanes, lane)}));
    });
    result.set(select(is_large, code.load(lanes, code.integer(0), x.lanes), result.get()));
  });
  return result.get();
}

Val transcendental(ScalarOp op, std::span<const Val> operands) {
  const Val x = operands[0];
  if (op == ScalarOp::Sigmoid) {
    // `exp(-x)` would overflow where the result is still a subnormal number.
    const Val small = exp_of_nonpositive(-magnitude(x));
    return select(x < x.like(0), small, x.like(1)) / (x.like(1) + small);
  }
  if (x.type == DType::F64) return x.code->call(std::string(name_of(op)), operands);
  switch (op) {
    case ScalarOp::Exp: return exp(x);
    case ScalarOp::Log: return log(x);
    case ScalarOp::Tanh: return tanh(x);
    case ScalarOp::Erf: return erf(x);
    case ScalarOp::Sin:
    case ScalarOp::Cos: return sine(op, x);
    default: return x.code->call(std::string(name_of(op)) + "f", operands);
  }
}

Val extreme(ScalarOp op, Val a, Val b) {
  const auto pick = op == ScalarOp::Min ? smaller : larger;
  if (!is_float(a.type)) return pick(a, b);
  // `pick` passes on a NaN in its second operand, so a constant, as in ReLU, needs no further test.
  if (b.code->is_nan(b).constant() == 0) return pick(b, a);
  return select(a.code->is_nan(a), a, pick(a, b));
}

Val integer_quotient(ScalarOp op, Val a, Val b) {
  // The hardware traps on a divisor of 0, and on the lowest value over -1.
  const Val by_zero = equal(b, b.like(0));
  const Val negates = is_signed_integer(b.type) ? equal(b, b.like(-1)) : b.code->integer(0, DType::Bool);
  const Val result = a.code->binary(op, a, select(by_zero | negates, b.like(1), b));
  return op == ScalarOp::Rem ? result : select(by_zero, a.like(0), select(negates, -a, result));
}

Val shift(ScalarOp op, Val a, Val count) {
  const Val top = count.like(static_cast<double>((8 * size_of(a.type)) - 1));
  const Val within = equal(count & top, count);
  const Val shifted = a.code->binary(op, a, select(within, count, top));
  return op == ScalarOp::ShiftRight && is_signed_integer(a.type) ? shifted
                                                                 : select(within, shifted, a.like(0));
}

}  // namespace

Val exp_of_nonpositive(Val x) {
  if (x.type != DType::F32) return transcendental(ScalarOp::Exp, std::array{x});
  // The series is this many powers of two too small, so that the power which makes up for it is normal.
  constexpr int kShift = 32;
  const double scale = std::exp2(-kShift);
  const auto [n, exponent, r] = reduce_by_ln2(larger(x.like(-kLargestLogarithm), x), kExponentBias + kShift);
  return multiply_add(expm1_ratio(r, scale), r, x.like(scale)) * power_of_two(exponent);
}

Val compute(ScalarOp op, std::span<const Val> operands) {
  const Val a = operands[0];
  if (is_transcendental(op)) return transcendental(op, operands);
  if (arity(op) == 1) return a.code->unary(op, a);
  const Val b = operands[1];
  switch (op) {
    case ScalarOp::Select: return select(a, b, operands[2]);
    case ScalarOp::Min:
    case ScalarOp::Max: return extreme(op, a, b);
    case ScalarOp::Div:
    case ScalarOp::Rem: return is_float(a.type) ? a.code->binary(op, a, b) : integer_quotient(op, a, b);
    case ScalarOp::ShiftLeft:
    case ScalarOp::ShiftRight: return shift(op, a, b);
    default: return a.code->binary(op, a, b);
  }
}

}  // namespace cleave::codegen::cpu
