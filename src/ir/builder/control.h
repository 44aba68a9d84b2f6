#pragma once

#include <functional>
#include <optional>

#include "ir/builder/builder.h"

namespace cleave::ir {

/// A Bool scalar from a tensor that must have one element.
Expr as_predicate(Expr x);

struct Branch {
  Scope scope;
  Exprs results;
};

/// The branches' results must have the same element types and ranks. Sizes that differ become new symbols.
Exprs branch(Expr predicate, Branch if_true, Branch if_false);

/// What one iteration gives.
struct Step {
  /// This says whether the loop goes on. If it is absent, the loop does.
  std::optional<Expr> again;
  Exprs state;
  Exprs stacked;
};

/// Building a loop takes several attempts, until the types of its state stop changing. This records the
/// outcome of the last build. An inner loop is built again for each attempt at the outer one, so starting
/// from nothing each time would take time exponential in the depth.
struct Settlement {
  enum class Role : std::uint8_t {
    Carried,
    /// The body returned the value unchanged, so the initial value stands in for it.
    Invariant,
    /// The value seemed invariant, but only with the sizes of an earlier attempt.
    AlwaysCarried,
  };
  struct Value {
    Role role = Role::Carried;
    /// For each axis whose size changes between iterations, this holds the symbol that stood for the size.
    std::vector<std::optional<Symbol>> changing;
    /// For each axis, this holds the constant by which its size grows in every iteration, or else 0.
    Extents growth;
  };

  std::vector<Value> state;
};

struct LoopBounds {
  std::optional<Dim> trips;
  /// This says whether the loop starts. If it is absent, the loop does.
  std::optional<Expr> start;
};

using LoopBody = std::function<Step(const Dim& iteration, const Exprs& state)>;

/// Builds a loop, and returns the final state and then the stacked values. The state keeps its element types
/// and ranks.
///
/// The body may be built several times. The first attempt uses the initial sizes. Later ones use
/// `initial + k * iteration` for a size that grows by a constant, symbols for the other sizes that the body
/// changes, and the initial value in place of any state that it returns unchanged. If
/// `last` is given, the first attempt starts from it, and it is updated afterwards.
Exprs loop(Builder& builder, LoopBounds bounds, const Exprs& initial, const LoopBody& body,
           Settlement* last = nullptr);

}  // namespace cleave::ir
