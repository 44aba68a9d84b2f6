#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "codegen/cpu/llvm/target.h"
#include "ir/scalar_op.h"
#include "support/function_ref.h"
#include "tensor/dtype.h"

namespace llvm {
class Module;
class Value;
}  // namespace llvm

/// A thin layer over LLVM's builder, so that code which emits a loop reads like that loop.
namespace cleave::codegen::cpu {

class Code;

/// A scalar, or a vector of any length. An operation on one of each broadcasts the scalar.
struct Val {
  Code* code = nullptr;
  llvm::Value* raw = nullptr;
  DType type = DType::I64;
  int lanes = 1;

  explicit operator bool() const { return raw != nullptr; }
  /// A scalar of the same type.
  Val like(double number) const;
  /// The value, if it is an integer that is known now.
  std::optional<std::int64_t> constant() const;
};

/// Elements in memory. Loads give their compute type, and stores convert from it.
struct Pointer {
  llvm::Value* raw = nullptr;
  DType element = DType::U8;
};

/// A register that may be assigned.
struct Variable {
  Val get() const;
  void set(Val value) const;

  Val initial;
  llvm::Value* place = nullptr;
};

enum class Parameter : std::uint8_t { Pointer, Integer };

/// The numbers are LLVM's degrees of locality.
enum class Cache : std::uint8_t { First = 3, Second = 2 };

/// Writes the functions of one module, one after another. Each returns an int32.
class Code {
 public:
  Code(llvm::Module& module, const Target& target);
  Code(const Code&) = delete;
  Code& operator=(const Code&) = delete;
  ~Code();

  const Target& target() const;

  void begin_function(const std::string& name, std::span<const Parameter> parameters);
  Val integer_argument(int index);
  Pointer pointer_argument(int index, DType element);
  /// Calls an earlier function with this one's arguments and then `further`. That function becomes private.
  Val forward_to(const std::string& name, std::span<const Val> further);
  /// Returns from the function. Code that is emitted after this in the same branch never runs.
  void return_with(Val status);
  void end_function(Val status);

  Val integer(std::int64_t number, DType type = DType::I64);
  Val real(double number, DType type);
  /// The int64 vector 0, 1, 2, ...
  Val ramp(int lanes);

  /// One machine operation, with the hardware's limits: no transcendentals, no float Min or Max, no integer
  /// Div or Rem that traps, and no shift by the width or more.
  Val unary(ir::ScalarOp op, Val a);
  Val binary(ir::ScalarOp op, Val a, Val b);
  Val select(Val condition, Val on_true, Val on_false);
  /// `a * b + c`, with one rounding where the processor can.
  Val multiply_add(Val a, Val b, Val c);
  /// `a * 2^exponent` of float32s, if the processor has an instruction for vectors of this length.
  std::optional<Val> scale(Val a, Val exponent);
  /// Adds each four neighbouring products of bytes to one of the int32 `sums`, in the target's instruction
  /// for that. `a` is unsigned unless that is Dot::Sdot, and `b` is signed.
  Val dot(Val sums, Val a, Val b);
  /// Adds each two neighbouring products in an integer twice as wide, on a target with Dot::Pairs. `a` and
  /// `b` are both int16, or are uint8 and int8, and then the sums saturate.
  Val multiply_pairs(Val a, Val b);
  /// Picks an element of `table` for each index, with one instruction. The table is either 16 bytes, and the
  /// indices are a register of bytes below 16, or it is a register of 8 or 16 float32s, and they are as many
  /// int32s, whose higher bits are ignored.
  Val permute(Val table, Val indices);
  Val is_nan(Val a);
  /// Converts `a` as ScalarOp::Cast does.
  Val cast(Val a, DType type);
  /// Gives the same bits another type, and as many lanes as they fill.
  Val reinterpret(Val a, DType type);
  /// Rounds a float32 or a float64, once, to a value that F16 or BF16 can hold.
  Val narrow(Val a, DType storage);
  /// Calls a function of the C library on each lane.
  Val call(const std::string& name, std::span<const Val> arguments);

  Val splat(Val a, int lanes);
  Val slice(Val a, int first, int lanes);
  Val concat(Val a, Val b);
  /// Picks lanes from two vectors of one length. The lanes of `b` are numbered after those of `a`.
  Val shuffle(Val a, Val b, std::span<const int> picks);
  Val any(Val condition);

  Pointer advance(Pointer pointer, Val elements);
  /// Reads the pointer at `index` in an array of pointers.
  Pointer load_pointer(Pointer array, int index, DType element);
  Pointer stack_memory(DType element, std::int64_t bytes);
  /// Consecutive elements from a scalar offset, or one element from each of a vector of offsets.
  Val load(Pointer pointer, Val offset, int lanes = 1);
  void store(Pointer pointer, Val offset, Val value);
  /// Reads a Bool that another thread may set.
  Val load_flag(Pointer pointer);
  void copy(Pointer to, Pointer from, Val bytes);
  /// Asks for a line to be brought into a cache. The address need not be valid.
  void prefetch(Pointer pointer, Cache level);

  Variable variable(Val initial);
  void when(Val condition, FunctionRef<void()> on_true);
  void when(Val condition, FunctionRef<void()> on_true, FunctionRef<void()> on_false);
  /// Does the same, and gives the registers and the straight path to `on_false`.
  void when_rarely(Val condition, FunctionRef<void()> on_true, FunctionRef<void()> on_false);
  /// Runs `body` until it gives false.
  void repeat(FunctionRef<Val()> body);
  /// `for (i = begin; i < end; i += step) body(i)`
  void loop(Val begin, Val end, std::int64_t step, FunctionRef<void(Val)> body);

 private:
  friend struct Variable;
  struct State;
  std::unique_ptr<State> state_;
};

inline Val operator+(Val a, Val b) { return a.code->binary(ir::ScalarOp::Add, a, b); }
inline Val operator-(Val a, Val b) { return a.code->binary(ir::ScalarOp::Sub, a, b); }
inline Val operator*(Val a, Val b) { return a.code->binary(ir::ScalarOp::Mul, a, b); }
inline Val operator/(Val a, Val b) { return a.code->binary(ir::ScalarOp::Div, a, b); }
inline Val operator%(Val a, Val b) { return a.code->binary(ir::ScalarOp::Rem, a, b); }
inline Val operator&(Val a, Val b) { return a.code->binary(ir::ScalarOp::And, a, b); }
inline Val operator|(Val a, Val b) { return a.code->binary(ir::ScalarOp::Or, a, b); }
inline Val operator^(Val a, Val b) { return a.code->binary(ir::ScalarOp::Xor, a, b); }
inline Val operator<<(Val a, Val b) { return a.code->binary(ir::ScalarOp::ShiftLeft, a, b); }
inline Val operator>>(Val a, Val b) { return a.code->binary(ir::ScalarOp::ShiftRight, a, b); }
inline Val operator<(Val a, Val b) { return a.code->binary(ir::ScalarOp::Less, a, b); }
inline Val operator<=(Val a, Val b) { return a.code->binary(ir::ScalarOp::LessEqual, a, b); }
inline Val operator>(Val a, Val b) { return b < a; }
inline Val operator>=(Val a, Val b) { return b <= a; }
inline Val operator-(Val a) { return a.code->unary(ir::ScalarOp::Neg, a); }
inline Val operator~(Val a) { return a.code->unary(ir::ScalarOp::Not, a); }
inline Val equal(Val a, Val b) { return a.code->binary(ir::ScalarOp::Equal, a, b); }
inline Val select(Val condition, Val a, Val b) { return a.code->select(condition, a, b); }
/// Divides int64s that are not negative, which is cheaper than a signed division.
inline Val quotient(Val a, Val b) {
  return a.code->cast(a.code->cast(a, DType::U64) / a.code->cast(b, DType::U64), DType::I64);
}
inline Val remainder(Val a, Val b) { return a - quotient(a, b) * b; }
/// These give `b` if either operand is NaN, so that each is one instruction on x86.
inline Val smaller(Val a, Val b) { return select(a < b, a, b); }
inline Val larger(Val a, Val b) { return select(a > b, a, b); }

}  // namespace cleave::codegen::cpu
