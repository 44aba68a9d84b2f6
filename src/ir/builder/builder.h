#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/builder/facts.h"
#include "ir/derivation.h"
#include "ir/ir.h"

namespace cleave::ir {

class Builder;

/// A value of the function being built.
class Expr {
 public:
  Expr() = default;
  Expr(Builder& builder, ValueId id) : builder_(&builder), id_(id) {}

  Builder& builder() const { return *builder_; }
  ValueId id() const { return id_; }
  const Type& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return type().rank(); }
  /// A negative axis counts from the end. Rejects one out of range.
  const Dim& size(std::int64_t axis) const;

  bool operator==(const Expr&) const = default;

 private:
  Builder* builder_ = nullptr;
  ValueId id_ = -1;
};

using Exprs = std::vector<Expr>;

/// The axis counted from the front. Rejects one out of range.
int normalize_axis(std::int64_t axis, int rank);

/// A scope is a block under construction. Destroying it discards all that was built and assumed in it.
struct Scope {
  Block block;
  /// These conditions hold from the current instruction to the block's end.
  Facts facts;
  /// This maps the text of each pure instruction to its index in the block, so that an equal one is not built
  /// twice.
  std::unordered_map<std::string, std::size_t> shared;
};

/// What is known of a value at compile time.
struct Knowledge {
  Value value;
  /// The instruction that computes it, if that is a Constant, an Iota, a View, a Reshape, a Concat or another
  /// step of its derivation from constants.
  std::optional<Instruction> definition;
  Derivation derivation;
  /// For a small integer tensor that is not a constant, this holds its elements as Dims.
  std::optional<Shape> contents;
  /// For the one Bool that a comparison of two sizes gives, this is the condition under which it is true.
  std::optional<Condition> condition;
};

/// The sizes that a function's caller gives. They are the symbols from 0 up.
struct InputSizes {
  std::int32_t count = 0;
  /// Their values in the call at hand, if there is one. Only `Builder::decide` and `Builder::pin` read them.
  std::optional<std::vector<std::int64_t>> examples;
  /// Without a call at hand, these answer `Builder::decide` in turn, and then every answer is no.
  std::vector<bool> answers;
  /// Whether `Builder::expect` may make guards.
  bool are_usual = true;
  /// Whether the model's own comparisons of sizes go to `Builder::decide`, and are not left to the run.
  bool decides_comparisons = false;
};

/// Returns how long a size's formula is. The Builder makes none that is longer than `kMostAtoms`.
int count_atoms(const Dim& dim);
constexpr int kMostAtoms = 256;

/// Without a call at hand, `Builder::pin` throws this for an input's size.
struct OpenSize {
  Dim size;
  std::string what;
};

/// Appends instructions, folding and sharing them as it goes. The other headers of this folder check operands
/// and work out types; this class trusts its callers.
class Builder {
 public:
  /// The builder tracks the contents of tensors up to this many elements, which is enough for the pads of 32
  /// axes.
  static constexpr std::int64_t kMaxContents = 64;

  explicit Builder(InputSizes sizes = {});
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder() = default;

  Function finish(const Exprs& results);

  /// This gives the source node and the device of the instructions that are built next. Arithmetic on shapes
  /// always runs on the host.
  struct Source {
    std::int32_t origin = -1;
    DeviceId device = kHost;
  };
  Source source;
  /// Ops on constants with more elements than this are not folded.
  std::int64_t fold_limit = INT64_MAX;
  /// Takes a computed size to be positive where 0 has another meaning. This is only for showing types.
  bool assumes_nonempty = false;
  /// A constant of up to this many elements is cheaper to keep than to compute, even if its operands are much
  /// smaller.
  std::int64_t table_limit = 4096;

  Symbol symbol(bool nonnegative = true) { return {symbol_count_++, nonnegative}; }
  std::int32_t symbol_count() const { return symbol_count_; }
  /// Adds a parameter to the innermost scope.
  Expr parameter(Type type);
  Expr constant(Tensor value);
  /// An int32 or int64 tensor of the given sizes.
  Expr dims(Shape values, const Extents& extents, DType dtype = DType::I64);
  /// Appends a pure primitive that has one result.
  Expr emit(Op op, const Exprs& operands, Type type);
  /// Appends any instruction, without folding or sharing it.
  Exprs append(Instruction instruction, const std::vector<Type>& results = {});
  /// Names the value, unless it has a name already.
  void name(Expr value, const std::string& name);

  const Knowledge& known(ValueId value) const { return values_[value]; }
  /// The primitive that computes the value, if it is a `T` and is remembered.
  template <typename T>
  const T* defined_by(Expr value) const {
    const std::optional<Instruction>& definition = known(value.id()).definition;
    return definition ? definition->as<T>() : nullptr;
  }
  /// Returns the elements of an integer tensor. They are its contents if those are known, and otherwise new
  /// symbols that are bound at run time.
  Shape read(Expr integers);
  /// Returns one symbol that stands for `dim`, which keeps later expressions short. The caller guarantees its
  /// sign.
  Dim abbreviate(const Dim& dim, bool nonnegative = true);

  /// Returns the size to which two sizes broadcast, if either may be 1. It checks nothing.
  Dim broadcast(const Dim& a, const Dim& b);
  /// Whether `result` is `size`, or what `broadcast` has made of it and other sizes.
  bool is_broadcast_of(const Dim& result, const Dim& size) const;

  /// Runs `action` with `scope` as the current scope, which may be entered again later.
  void within(Scope& scope, const std::function<void()>& action);
  /// Finishes the scope, and returns its block for an If or a Loop in the current scope.
  static Block close(Scope scope, const Exprs& results);
  /// Moves all that was built in a scope with no parameters to the end of the current one.
  void splice(Scope scope);

  /// Whether `dim` depends only on the inputs' sizes.
  bool is_of_inputs(const Dim& dim) const;
  /// Returns whether the condition holds, if that follows from the signs of symbols and the facts in scope.
  /// Most questions end here: where there is no answer, the caller builds code that is right either way.
  std::optional<bool> prove(const Condition& condition) const;

  // The next four functions add a guard if they must, so that the code serves only some calls.

  /// Returns whether the code may rely on a condition that only a freak call breaks. The caller must still be
  /// able to build code that does not.
  bool expect(const Condition& condition);
  /// Answers a question that decides a rank or the meaning of an input. Ask it so that the usual answer is
  /// no. There is no answer if it depends on the data.
  std::optional<bool> decide(const Condition& condition);
  /// Answers a comparison that the model itself makes, if it is not to be left to the run.
  std::optional<bool> compare_sizes(const Condition& condition);
  /// Returns the value of a size that must be known at compile time. `what` names the size in the error if it
  /// is not known.
  std::int64_t pin(const Dim& dim, std::string_view what);
  /// The answers that `decide` has given by a guard, in order.
  const std::vector<bool>& answers() const { return answers_; }
  /// Whether `expect` has added a guard.
  bool has_expected() const { return has_expected_; }

  /// Takes the condition as true for the rest of the scope.
  void assume(const Condition& condition);
  /// Rejects the model if the condition is proved false, and checks it at run time if it is not proved.
  void require(const Condition& condition, const Message& message);

 private:
  Expr add_value(Type type);
  const Instruction* find_shared(const std::string& key) const;
  /// Appends a pure instruction, unless an equal one is already in scope.
  Expr share(std::string key, Instruction instruction, Type type);
  Expr share(Op op, const Exprs& operands, Type type, DeviceId device);
  Shape bind(Expr integers, std::int64_t count, bool nonnegative);
  Shape members_of(const Dim& size) const;
  void guard(const Condition& condition);
  bool follows_from_inputs(const Dim& dim) const;
  /// Writes `dim` in the inputs' sizes, unless it depends on the data or the formula would be very long.
  std::optional<Dim> in_input_sizes(Dim dim) const;

  InputSizes sizes_;
  std::int32_t symbol_count_;
  std::vector<Condition> guards_;
  std::vector<bool> answers_;
  /// What each symbol stands for that `abbreviate` has made of the inputs' sizes alone.
  std::map<Symbol, Dim> from_inputs_;
  bool has_expected_ = false;
  /// For each symbol that `broadcast` has made, this holds the sizes that met in it, sorted.
  std::map<Symbol, Shape> broadcasts_;
  /// This is a deque so that references to types stay valid as it grows.
  std::deque<Knowledge> values_;
  Scope top_;
  std::vector<Scope*> open_{&top_};
};

std::vector<ValueId> ids_of(const Exprs& values);

Derivation derivation_of(const Op& op, const Exprs& operands, const Type& result);

}  // namespace cleave::ir
