#pragma once

#include <optional>
#include <span>
#include <vector>

#include "codegen/cpu/llvm/code.h"
#include "kernel/kernel.h"

namespace cleave::codegen::cpu {

/// What is known at one place in a loop nest. A loop's body works on a copy.
struct Scope {
  /// The symbols' values are indexed by id. That of the vectorised axis holds the index of its first lane.
  std::vector<Val> symbols;
  /// The expressions that are computed already, by id.
  std::vector<Val> values;
  std::optional<Symbol> vector_axis;
  int lanes = 1;
  /// How many of the first lanes the vector before this one has covered already. It is unset if none.
  Val repeated_lanes;
  /// Whether a Reduction that varies with the vectorised axis is done for one lane at a time, with vectors
  /// along its own axis.
  bool reduces_lane_by_lane = false;

  Scope with(Symbol axis, Val index) const;
  Scope with_vector(Symbol axis, Val first, int count) const;
  /// Binds `axes` to the point that is `flat` steps into their loops.
  void bind_flat(std::span<const kernel::Axis> axes, Val flat);
};

/// Emits the value of `dim`. `symbols` is indexed by id.
Val evaluate(Code& code, const Dim& dim, std::span<const Val> symbols);

/// What one launch is given.
struct Operands {
  std::vector<Pointer> buffers;
  std::vector<Val> arguments;
  /// The launch does the tasks from `begin` up to `end`.
  Val begin;
  Val end;
  /// A fault sets this to one more than its number.
  Variable status;
};

/// Emits a kernel's expressions, each where it is first asked for.
class Evaluator {
 public:
  /// Vector loops take `wide_lanes` at a time, then `lanes`.
  Evaluator(Code& code, const kernel::Kernel& kernel, const Operands& operands, int lanes, int wide_lanes);

  Scope outermost_scope() const;
  Val number(const Dim& dim, const Scope& scope) const { return evaluate(code_, dim, scope.symbols); }
  Val value(kernel::ExprId id, Scope& scope);
  /// Computes all that the stores need and that the scope's axes suffice for. Call it before entering a loop.
  void hoist(Scope& scope);
  void store_all(Scope& scope);
  /// Computes the arithmetic that follows from `source` for several scopes as one long vector, so that their
  /// instructions take turns and hide each other's latency.
  void compute_together(kernel::ExprId source, std::span<Scope> scopes);

  /// Covers the axis from `begin` to `end` with vectors. Both are multiples of the wide lanes, but `end` may
  /// be the extent instead.
  void for_each_vector(const kernel::Axis& axis, Val begin, Val end, const Scope& scope,
                       FunctionRef<void(Scope&)> body);

 private:
  struct Place {
    Val offset;
    /// How many consecutive elements start at a scalar offset.
    int lanes = 1;
  };
  using Element = FunctionRef<Val(Scope&)>;

  Val emit(const kernel::Expr& expr, kernel::ExprId id, Scope& scope);
  Val per_lane(const Dim& dim, const Scope& scope) const;
  Place place(const Dim& offset, const Scope& scope) const;
  Val load(const kernel::Load& load, const Scope& scope);
  Val apply(const kernel::Apply& apply, DType type, Scope& scope);
  Val look_up(const kernel::Lookup& lookup, Scope& scope);
  void report(int fault, Val failed);
  void hoist(kernel::ExprId id, Scope& scope, std::vector<bool>& seen);

  Val reduce(const kernel::Reduction& reduction, kernel::ExprId id, Scope& scope);
  Val reduce_lane_by_lane(const kernel::Reduction& reduction, kernel::ExprId id, Scope& scope);
  Val accumulate(const kernel::Reduction& reduction, ir::ReduceOp op, DType type, bool lane_wise,
                 Scope& scope, std::optional<Element> element);
  void for_each_point(std::span<const kernel::Axis> axes, kernel::ExprId operand, Scope& scope,
                      bool last_in_vectors, FunctionRef<void(Scope&)> body);

  Code& code_;
  const kernel::Kernel& kernel_;
  const Operands& operands_;
  std::vector<std::vector<Symbol>> free_axes_;
  std::vector<std::vector<kernel::ExprId>> inputs_;
  int lanes_;
  int wide_lanes_;
};

}  // namespace cleave::codegen::cpu
