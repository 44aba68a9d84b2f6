#include "ir/builder/control.h"

#include <algorithm>
#include <utility>

#include "ir/builder/elementwise.h"
#include "ir/builder/fold.h"
#include "ir/builder/sizes.h"
#include "ir/builder/views.h"
#include "ir/print.h"
#include "support/error.h"

namespace cleave::ir {
namespace {

/// This hands out one symbol for each pair of sizes. Two sizes that differ in the same way therefore stay
/// equal to each other, which saves a check or a broadcast wherever they meet.
class PairSymbols {
 public:
  explicit PairSymbols(Builder& builder) : builder_(builder) {}

  Symbol of(const Dim& a, const Dim& b) {
    const auto found = std::ranges::find(pairs_, std::pair(a, b));
    if (found != pairs_.end()) return symbols_[found - pairs_.begin()];
    pairs_.emplace_back(a, b);
    return symbols_.emplace_back(builder_.symbol());
  }
  const std::vector<Symbol>& symbols() const { return symbols_; }

 private:
  Builder& builder_;
  std::vector<std::pair<Dim, Dim>> pairs_;
  std::vector<Symbol> symbols_;
};

void expect_alike(Expr a, Expr b, std::string_view what) {
  if (a.dtype() != b.dtype() || a.rank() != b.rank()) {
    reject("{} is {} and then {}, but must keep its element type and rank", what, to_string(a.type()),
           to_string(b.type()));
  }
}

bool is_outer(const Dim& size, std::int32_t first_inner) {
  return std::ranges::all_of(size.symbols(), [&](Symbol symbol) { return symbol.id < first_inner; });
}

class LoopBuilder {
 public:
  LoopBuilder(Builder& builder, const LoopBounds& bounds, const Exprs& initial, const LoopBody& body)
      : builder_(builder), bounds_(bounds), body_(body), first_inner_(builder.symbol_count()) {
    for (const Expr value : initial) slots_.push_back({value, value.type(), Extents(value.rank())});
  }

  Exprs build(Settlement& last) {
    resume(last);
    // Each attempt that fails makes the state's types more general. That can happen only a limited number of
    // times, so this ends.
    for (;;) {
      Scope scope;
      const Symbol iteration = builder_.symbol();
      Step step;
      bool settled = false;
      builder_.within(scope, [&] {
        if (bounds_.trips && !bounds_.trips->is_constant()) builder_.assume(less(0, *bounds_.trips));
        if (bounds_.trips) builder_.assume(less(iteration, *bounds_.trips));
        const Exprs state = enter(iteration);
        step = body_(iteration, state);
        step.again = step.again ? as_predicate(*step.again) : scalar(builder_, DType::Bool, 1);
        const bool same_roles = settle_roles(state, step.state);
        settled = settle_sizes(iteration, step.state) && same_roles;
      });
      if (!settled) continue;
      last = settlement();
      return emit(std::move(scope), iteration, step);
    }
  }

 private:
  using Role = Settlement::Role;

  struct Slot {
    Expr initial;
    /// An axis that grows evenly has its initial size here.
    Type type;
    Extents growth;
    Role role = Role::Carried;

    Type type_in(const Dim& iteration) const {
      Type grown = type;
      for (int axis = 0; axis < type.rank(); ++axis)
        grown.shape[axis] = type.shape[axis] + (iteration * growth[axis]);
      return grown;
    }
  };

  /// Starts from the last build's outcome. That is only a guess, which the attempts check like any other.
  /// Sizes share a symbol if their initial values are equal.
  void resume(const Settlement& last) {
    const auto has_rank_of = [](const Slot& slot, const Settlement::Value& value) {
      return slot.type.shape.size() == value.changing.size();
    };
    if (!std::ranges::equal(slots_, last.state, has_rank_of)) return;
    PairSymbols fresh(builder_);
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      slots_[i].role = last.state[i].role;
      slots_[i].growth = last.state[i].growth;
      Shape& shape = slots_[i].type.shape;
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (const auto symbol = last.state[i].changing[axis]) shape[axis] = fresh.of(*symbol, shape[axis]);
      }
    }
  }

  Settlement settlement() const {
    Settlement settled;
    for (const Slot& slot : slots_) {
      Settlement::Value& value =
          settled.state.emplace_back(Settlement::Value{.role = slot.role, .growth = slot.growth});
      for (const Dim& size : slot.type.shape)
        value.changing.push_back(is_outer(size, first_inner_) ? std::nullopt : size.symbol());
    }
    return settled;
  }

  Exprs enter(Symbol iteration) {
    Exprs state;
    for (const Slot& slot : slots_) {
      state.push_back(slot.role == Role::Invariant ? slot.initial
                                                   : builder_.parameter(slot.type_in(iteration)));
    }
    return state;
  }

  bool settle_roles(const Exprs& state, const Exprs& next) {
    if (next.size() != state.size())
      reject("the body takes {} values but gives {}", state.size(), next.size());
    bool settled = true;
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      expect_alike(state[i], next[i], "a carried value");
      const bool passed = next[i] == state[i];
      if (slots_[i].role == (passed ? Role::Carried : Role::Invariant)) {
        slots_[i].role = passed ? Role::Invariant : Role::AlwaysCarried;
        settled = false;
      }
    }
    return settled;
  }

  /// A size that has grown by a constant is first taken to do so in every iteration. Other sizes that changed
  /// become symbols, and several keep sharing one only while they change in the same way.
  bool settle_sizes(Symbol iteration, Exprs& next) {
    constexpr std::int64_t kMostGrowth = 1 << 20;
    PairSymbols wider(builder_);
    std::vector<Dim> seen;
    bool settled = true;
    std::vector<Slot> widened = slots_;
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      if (slots_[i].role == Role::Invariant) continue;
      for (int axis = 0; axis < next[i].rank(); ++axis) {
        const Dim& size = slots_[i].type.shape[axis];
        const bool open = !is_outer(size, first_inner_);
        const std::int64_t growth = slots_[i].growth[axis];
        const Dim expected = size + ((iteration + 1) * growth);
        if (!open && builder_.prove(equal(expected, next[i].size(axis))) == true) {
          next[i] = slice(next[i], axis, 0, expected);
          continue;
        }
        const std::int64_t gain =
            open || growth != 0 ? 0 : (next[i].size(axis) - size).constant().value_or(0);
        widened[i].growth[axis] = gain > 0 && gain <= kMostGrowth ? gain : 0;
        if (widened[i].growth[axis] != 0) {
          settled = false;
          continue;
        }
        const std::size_t count = wider.symbols().size();
        widened[i].type.shape[axis] = wider.of(size, next[i].size(axis));
        if (wider.symbols().size() > count && (!open || std::ranges::count(seen, size) > 0)) settled = false;
        seen.push_back(size);
      }
    }
    if (!settled) slots_ = std::move(widened);
    return settled;
  }

  Type stack_type(Expr element, const Dim& length, PairSymbols& fresh) const {
    Type type{element.dtype(), {length}};
    for (const Dim& size : element.shape()) {
      type.shape.push_back(is_outer(size, first_inner_) ? size : fresh.of(size, size));
    }
    return type;
  }

  Exprs emit(Scope scope, Symbol iteration, const Step& step) {
    Exprs operands{bounds_.start.value_or(scalar(builder_, DType::Bool, 1))};
    Exprs yields{*step.again};
    std::vector<Type> types;
    std::vector<Symbol> symbols{iteration};
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      if (slots_[i].role == Role::Invariant) continue;
      operands.push_back(slots_[i].initial);
      yields.push_back(step.state[i]);
      types.push_back(slots_[i].type_in(iteration));
      for (const Dim& size : slots_[i].type.shape) {
        if (!is_outer(size, first_inner_) && std::ranges::count(symbols, *size.symbol()) == 0) {
          symbols.push_back(*size.symbol());
        }
      }
    }
    const bool counted = bounds_.trips && !bounds_.start && fill_of(*step.again) == 1;
    const Dim length = counted ? at_least(builder_, *bounds_.trips, 0) : iteration;
    PairSymbols fresh(builder_);
    for (const Expr element : step.stacked) types.push_back(stack_type(element, length, fresh));

    Instruction instruction{.op = Loop{iteration, bounds_.trips},
                            .operands = ids_of(operands),
                            .symbols = chain(symbols, fresh.symbols()),
                            .device = builder_.source.device};
    instruction.blocks.push_back(Builder::close(std::move(scope), chain(yields, step.stacked)));
    Exprs results = builder_.append(std::move(instruction), types);
    for (std::ptrdiff_t i = 0; i < std::ssize(slots_); ++i) {
      if (slots_[i].role == Role::Invariant) results.insert(results.begin() + i, slots_[i].initial);
    }
    return results;
  }

  Builder& builder_;
  const LoopBounds& bounds_;
  const LoopBody& body_;
  std::int32_t first_inner_;
  std::vector<Slot> slots_;
};

}  // namespace

Expr as_predicate(Expr x) {
  if (x.dtype() != DType::Bool) reject("a predicate must be bool, but is {}", name_of(x.dtype()));
  x.builder().require(equal(product(x.shape()), 1),
                      say("a predicate must have one element, but has shape {}", {x.shape()}));
  return reshape(x, {});
}

Exprs branch(Expr predicate, Branch if_true, Branch if_false) {
  Builder& builder = predicate.builder();
  PairSymbols fresh(builder);
  std::vector<Type> types;
  Exprs true_results;
  Exprs false_results;
  for (std::size_t i = 0; i < if_true.results.size(); ++i) {
    const Expr a = if_true.results[i];
    const Expr b = if_false.results[i];
    if (a == b) continue;
    expect_alike(a, b, "a branch's result");
    Type& type = types.emplace_back(a.type());
    Shape retyped = b.shape();
    for (int axis = 0; axis < a.rank(); ++axis) {
      const bool same = builder.prove(equal(a.size(axis), b.size(axis))) == true;
      if (same) retyped[axis] = a.size(axis);
      if (!same) type.shape[axis] = fresh.of(a.size(axis), b.size(axis));
    }
    true_results.push_back(a);
    builder.within(if_false.scope,
                   [&] { false_results.push_back(conform(b, retyped, "a branch's result")); });
  }

  Instruction instruction{
      .op = If{}, .operands = {predicate.id()}, .symbols = fresh.symbols(), .device = builder.source.device};
  instruction.blocks.push_back(Builder::close(std::move(if_true.scope), true_results));
  instruction.blocks.push_back(Builder::close(std::move(if_false.scope), false_results));
  Exprs results = builder.append(std::move(instruction), types);
  for (std::ptrdiff_t i = 0; i < std::ssize(if_true.results); ++i) {
    if (if_true.results[i] == if_false.results[i]) results.insert(results.begin() + i, if_true.results[i]);
  }
  return results;
}

Exprs loop(Builder& builder, LoopBounds bounds, const Exprs& initial, const LoopBody& body,
           Settlement* last) {
  if (bounds.start) bounds.start = as_predicate(*bounds.start);
  if (bounds.start && fill_of(*bounds.start) == 1) bounds.start.reset();
  if (bounds.trips && bounds.trips->is_constant()) {
    // No run could reach a larger count, and exporters write INT64_MAX for "none".
    bounds.trips = max(*bounds.trips, 0);
    if (bounds.trips->offset() > INT64_MAX / 4) bounds.trips.reset();
  }
  if (bounds.trips != Dim(1) || bounds.start) {
    Settlement none;
    return LoopBuilder(builder, bounds, initial, body).build(last != nullptr ? *last : none);
  }

  Step only = body(0, initial);
  if (only.again) as_predicate(*only.again);
  for (const Expr element : only.stacked) only.state.push_back(unsqueeze(element, 0));
  return only.state;
}

}  // namespace cleave::ir
