#pragma once

#include <cstdint>
#include <string_view>

#include "tensor/dtype.h"

namespace cleave::ir {

/// Whether it is an integer of 8 bits, as the factors of an integer product are.
constexpr bool is_byte(DType dtype) { return dtype == DType::I8 || dtype == DType::U8; }

/// Arithmetic on single elements. Operands share one type, which is the result's unless noted. Integers wrap.
enum class ScalarOp : std::uint8_t {
  /// Cast converts to the result's type, as `convert` does. A cast to the same type is a copy. So is one
  /// between uint8 and a narrow type, which has no other casts.
  Cast,
  Neg,
  Abs,
  /// Not, And, Or and Xor are logical on Bool, and bitwise on integers.
  Not,

  // This group takes only floats.
  Floor,
  Ceil,
  /// Round takes a tie to the even neighbour.
  Round,
  Sqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Tanh,
  Sigmoid,
  Erf,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Asinh,
  Acosh,
  Atanh,

  // This group has two operands.
  Add,
  Sub,
  Mul,
  /// Integers round toward zero. An integer divisor of zero fails the run, as it does for Rem.
  Div,
  /// The remainder has the dividend's sign, like C's `%` and `fmod`.
  Rem,
  /// Pow takes only floats.
  Pow,
  /// Min and Max give NaN if either operand is NaN. They do not take Bool.
  Min,
  Max,
  And,
  Or,
  Xor,
  /// The count is taken as unsigned. A count of the type's width or more shifts every bit out.
  ShiftLeft,
  /// On signed integers, this shift keeps the sign.
  ShiftRight,

  // This group has two operands and a Bool result. Only Equal takes Bool operands.
  Equal,
  Less,
  LessEqual,

  /// Select takes a Bool, the value if it is true, and the value if it is false.
  Select,
};

enum class ReduceOp : std::uint8_t {
  Sum,
  Product,
  /// Min and Max give NaN if any element is NaN. With no elements, Min gives the type's largest value and Max
  /// its smallest, which are infinite for floats. On Bool they mean "all" and "any".
  Min,
  Max,
  /// These reduce one axis to the int64 position of its first extreme. NaN counts as the extreme.
  ArgMin,
  ArgMax,
};

constexpr int arity(ScalarOp op) { return op < ScalarOp::Add ? 1 : op == ScalarOp::Select ? 3 : 2; }
constexpr bool is_comparison(ScalarOp op) { return op >= ScalarOp::Equal && op <= ScalarOp::LessEqual; }
constexpr bool is_transcendental(ScalarOp op) {
  return (op >= ScalarOp::Exp && op <= ScalarOp::Atanh) || op == ScalarOp::Pow;
}
constexpr bool finds_position(ReduceOp op) { return op == ReduceOp::ArgMin || op == ReduceOp::ArgMax; }

/// Whether `op` is defined on operands of `dtype`. For Select, that is the type of the two values.
bool accepts(ScalarOp op, DType dtype);

/// Returns the name in lower case. The functions from Floor to Atanh have the same names as in C, except for
/// Round and Sigmoid.
std::string_view name_of(ScalarOp op);
std::string_view name_of(ReduceOp op);

}  // namespace cleave::ir
