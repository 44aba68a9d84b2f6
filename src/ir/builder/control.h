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
  /// Whether to go on. Absent means yes.
  std::optional<Expr> again;
  Exprs state;
  Exprs stacked;
};

struct LoopBounds {
  std::optional<Dim> trips;
  /// Whether to start. Absent means yes.
  std::optional<Expr> start;
};

using LoopBody = std::function<Step(const Dim& iteration, const Exprs& state)>;

/// The final state, then the stacks. The state keeps its element types and ranks.
///
/// The body may be built several times: first for the initial sizes, then with symbols for those that it
/// changes, and with the initial value in place of any state that it passes through.
Exprs loop(Builder& builder, LoopBounds bounds, const Exprs& initial, const LoopBody& body);

}  // namespace cleave::ir
