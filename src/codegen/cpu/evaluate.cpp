#include "codegen/cpu/evaluate.h"

#include <algorithm>
#include <array>
#include <bit>
#include <ranges>

#include "codegen/cpu/arithmetic.h"
#include "codegen/cpu/shortcuts.h"
#include "codegen/cpu/translate.h"
#include "support/error.h"
#include "support/match.h"

namespace cleave::codegen::cpu {
namespace {

using ir::ScalarOp;
using kernel::ExprId;

Val evaluate_atom(Code& code, const Dim::Atom& atom, std::span<const Val> symbols) {
  using Kind = Dim::Atom::Kind;
  if (atom.kind == Kind::Symbol) return symbols[atom.symbol.id];
  const Val a = evaluate(code, atom.lhs, symbols);
  const Val b = evaluate(code, atom.rhs, symbols);
  if (atom.kind != Kind::FloorDiv) return atom.kind == Kind::Min ? smaller(a, b) : larger(a, b);
  const Val truncated = compute(ScalarOp::Div, std::array{a, b});
  if (is_nonnegative(atom.lhs) && is_nonnegative(atom.rhs)) return truncated;
  const Val rest = compute(ScalarOp::Rem, std::array{a, b});
  return truncated - code.cast(~equal(rest, a.like(0)) & ((rest ^ b) < a.like(0)), DType::I64);
}

}  // namespace

Val evaluate(Code& code, const Dim& dim, std::span<const Val> symbols) {
  // Symbols of outer loops have lower ids, so the sum starts with what inner loops can share.
  Val sum = code.integer(0);
  for (const Dim::Term& term : dim.terms()) {
    Val product = code.integer(term.coefficient);
    for (const Dim::Atom& atom : term.factors) product = product * evaluate_atom(code, atom, symbols);
    sum = sum + product;
  }
  return sum + code.integer(dim.offset());
}

Scope Scope::with(Symbol axis, Val index) const {
  Scope inner = *this;
  inner.symbols[axis.id] = index;
  return inner;
}

Scope Scope::with_vector(Symbol axis, Val first, int count) const {
  Scope inner = with(axis, first);
  inner.vector_axis = axis;
  inner.lanes = count;
  inner.repeated_lanes = {};
  inner.reduces_lane_by_lane = false;
  return inner;
}

void Scope::bind_flat(std::span<const kernel::Axis> axes, Val flat) {
  if (axes.empty()) return;
  for (const kernel::Axis& axis : std::views::reverse(axes.subspan(1))) {
    const Val extent = evaluate(*flat.code, axis.extent, symbols);
    const Val outer = quotient(flat, extent);
    symbols[axis.index.id] = flat - outer * extent;
    flat = outer;
  }
  symbols[axes.front().index.id] = flat;
}

Evaluator::Evaluator(Code& code, const kernel::Kernel& kernel, const Operands& operands, int lanes,
                     int wide_lanes)
    : code_(code),
      kernel_(kernel),
      operands_(operands),
      free_axes_(kernel::free_axes(kernel)),
      lanes_(lanes),
      wide_lanes_(wide_lanes) {
  if (!std::has_single_bit<unsigned>(lanes) || !std::has_single_bit<unsigned>(wide_lanes))
    bug("vector loops need powers of two, but have {} and {} lanes", lanes, wide_lanes);
  for (ExprId id = 0; id < std::ssize(kernel.exprs); ++id) inputs_.push_back(inputs_of(kernel, id));
}

Scope Evaluator::outermost_scope() const {
  Scope scope{operands_.arguments, std::vector<Val>(kernel_.exprs.size())};
  scope.symbols.resize(kernel_.symbol_count);
  return scope;
}

Val Evaluator::value(ExprId id, Scope& scope) {
  if (!scope.values[id]) {
    const kernel::Expr& expr = kernel_.exprs[id];
    if (expr.as<kernel::Reduction>() == nullptr) {
      for (const ExprId input : inputs_[id]) value(input, scope);
    }
    scope.values[id] = emit(expr, id, scope);
  }
  return scope.values[id];
}

Val Evaluator::emit(const kernel::Expr& expr, ExprId id, Scope& scope) {
  return match(
      expr.node,
      [&](const kernel::Literal& literal) {
        return is_float(expr.type) ? code_.real(literal.real, expr.type)
                                   : code_.integer(literal.integer, expr.type);
      },
      [&](const kernel::Index& index) { return per_lane(index.value, scope); },
      [&](const kernel::Load& node) { return load(node, scope); },
      [&](const kernel::Apply& node) { return apply(node, expr.type, scope); },
      [&](const kernel::Narrow& narrow) {
        return code_.narrow(scope.values[narrow.operand], narrow.storage);
      },
      [&](const kernel::Lookup& lookup) { return look_up(lookup, scope); },
      [&](const kernel::Translate& node) {
        const Val codes = expr.type == DType::F32 ? widened_field(kernel_, node.code, scope.values)
                                                  : scope.values[node.code];
        return translate(operands_.buffers[node.buffer], node.size, codes);
      },
      [&](const kernel::Reduction& node) { return reduce(node, id, scope); },
      [](const kernel::Entry&) -> Val { bug("only a GPU has tables"); });
}

Val Evaluator::per_lane(const Dim& dim, const Scope& scope) const {
  const std::optional<Dim> step = scope.vector_axis ? dim.coefficient(*scope.vector_axis) : Dim(0);
  if (step == 0) return number(dim, scope);
  if (step) return number(dim, scope) + number(*step, scope) * code_.ramp(scope.lanes);
  const Symbol axis = *scope.vector_axis;
  return number(dim, scope.with(axis, scope.symbols[axis.id] + code_.ramp(scope.lanes)));
}

Evaluator::Place Evaluator::place(const Dim& offset, const Scope& scope) const {
  if (scope.vector_axis && offset.coefficient(*scope.vector_axis) == 1) {
    const Val first = number(offset, scope);
    if (first.lanes == 1) return {first, scope.lanes};
  }
  return {per_lane(offset, scope)};
}

Val Evaluator::load(const kernel::Load& load, const Scope& scope) {
  const Pointer buffer = operands_.buffers[load.buffer];
  const int lanes = scope.lanes;
  const Dim step =
      scope.vector_axis && lanes > 1 ? load.offset.coefficient(*scope.vector_axis).value_or(0) : 0;
  if (const Val first = number(load.offset, scope); (step == 2 || step == -1) && first.lanes == 1) {
    // Two runs, which end at the first element and at the last, hold them all.
    const Val near = code_.load(buffer, first + code_.integer(step == 2 ? 0 : 1 - lanes), lanes);
    const Val far = step == 2 ? code_.load(buffer, first + code_.integer(lanes - 1), lanes) : near;
    std::vector<int> picks(lanes);
    for (int lane = 0; lane < lanes; ++lane)
      picks[lane] = step == -1 ? lanes - 1 - lane : (2 * lane) + (2 * lane < lanes ? 0 : 1);
    return code_.shuffle(near, far, picks);
  }
  if (const Val first = number(load.offset, scope);
      !step.is_constant() && is_nonnegative(step) && is_nonnegative(1 - step) && first.lanes == 1) {
    // The axis is broadcast if its size turns out to be 1.
    const Variable elements = code_.variable(code_.splat(code_.load(buffer, first), lanes));
    code_.when(equal(number(step, scope), code_.integer(1)),
               [&] { elements.set(code_.load(buffer, first, lanes)); });
    return elements.get();
  }
  const Place where = place(load.offset, scope);
  return code_.load(buffer, where.offset, where.lanes);
}

Val Evaluator::apply(const kernel::Apply& apply, DType type, Scope& scope) {
  if (const std::optional<Val> shorter = take_shortcut(kernel_, apply, type, scope.values)) return *shorter;
  std::vector<Val> operands;
  operands.reserve(apply.operands.size());
  for (const ExprId operand : apply.operands) operands.push_back(scope.values[operand]);
  if (apply.op == ScalarOp::Cast) return code_.cast(operands[0], type);
  if (apply.fault >= 0) report(apply.fault, equal(operands[1], operands[1].like(0)));
  return compute(apply.op, operands);
}

Val Evaluator::look_up(const kernel::Lookup& lookup, Scope& scope) {
  const Val index = scope.values[lookup.index];
  const Val extent = number(lookup.extent, scope);
  const Val position = select(index < index.like(0), index + extent, index);
  const Val within = code_.cast(position, DType::U64) < code_.cast(extent, DType::U64);
  report(lookup.fault, ~within);
  return scope.symbols[lookup.symbol.id] = select(within, position, index.like(0));
}

void Evaluator::report(int fault, Val failed) {
  const Variable& status = operands_.status;
  status.set(select(code_.any(failed), code_.integer(fault + 1, DType::I32), status.get()));
}

void Evaluator::hoist(Scope& scope) {
  std::vector<bool> seen(kernel_.exprs.size());
  for (ExprId id = 0; id < std::ssize(kernel_.exprs); ++id) hoist(id, scope, seen);
}

void Evaluator::hoist(ExprId id, Scope& scope, std::vector<bool>& seen) {
  if (seen[id] || scope.values[id]) return;
  seen[id] = true;
  if (std::ranges::all_of(free_axes_[id],
                          [&](Symbol axis) { return static_cast<bool>(scope.symbols[axis.id]); })) {
    value(id, scope);
  } else {
    for (const ExprId input : inputs_[id]) hoist(input, scope, seen);
  }
}

void Evaluator::store_all(Scope& scope) {
  // Each value is stored as soon as it is made, which frees its register. A scatter's places come first.
  if (kernel_.serial) hoist(scope);
  std::vector<bool> seen(kernel_.exprs.size());
  ExprId next = 0;
  for (const kernel::Store& store : kernel_.stores) {
    for (; next <= store.value; ++next) hoist(next, scope, seen);
    const Pointer buffer = operands_.buffers[store.buffer];
    const auto [offset, lanes] = place(store.offset, scope);
    Val result = code_.splat(scope.values[store.value], std::max(lanes, offset.lanes));
    if (store.combine)
      result = compute(*store.combine, std::array{code_.load(buffer, offset, lanes), result});
    code_.store(buffer, offset, result);
  }
}

void Evaluator::compute_together(ExprId source, std::span<Scope> scopes) {
  const int lanes = scopes[0].lanes;
  Scope all = outermost_scope();
  const auto join = [&](ExprId id) {
    if (all.values[id] || kernel_.exprs[id].as<kernel::Literal>() != nullptr) return;
    for (Scope& scope : scopes) {
      const Val part = code_.splat(value(id, scope), lanes);
      all.values[id] = all.values[id] ? code_.concat(all.values[id], part) : part;
    }
  };
  std::vector<bool> follows(kernel_.exprs.size());
  follows[source] = true;
  for (ExprId id = source + 1; id < std::ssize(kernel_.exprs); ++id) {
    const kernel::Expr& expr = kernel_.exprs[id];
    follows[id] = (expr.as<kernel::Apply>() != nullptr || expr.as<kernel::Narrow>() != nullptr ||
                   expr.as<kernel::Translate>() != nullptr) &&
                  std::ranges::any_of(inputs_[id], [&](ExprId input) { return follows[input]; });
    if (!follows[id]) continue;
    std::ranges::for_each(inputs_[id], join);
    const Val result = value(id, all);
    for (int i = 0; i < std::ssize(scopes); ++i) scopes[i].values[id] = code_.slice(result, i * lanes, lanes);
  }
}

void Evaluator::for_each_vector(const kernel::Axis& axis, Val begin, Val end, const Scope& scope,
                                FunctionRef<void(Scope&)> body) {
  const auto run = [&](Val from, Val to, int lanes) {
    code_.loop(from, to, lanes, [&](Val first) {
      Scope inner = scope.with_vector(axis.index, first, lanes);
      body(inner);
    });
  };
  const Val extent = number(axis.extent, scope);
  const Val wide_end = extent & extent.like(-wide_lanes_);
  const Val whole_end = extent & extent.like(-lanes_);
  run(begin, smaller(end, wide_end), wide_lanes_);
  // A whole register that reaches back over what is done is cheaper than a part of one.
  const auto reach_back = [&](Val first) {
    const Val moved = smaller(first, extent - code_.integer(lanes_));
    Scope inner = scope.with_vector(axis.index, moved, lanes_);
    inner.repeated_lanes = first - moved;
    body(inner);
  };
  code_.when(equal(end, extent), [&] {
    if (!kernel_.serial && !extent.constant()) {
      return code_.when(
          extent >= code_.integer(lanes_), [&] { code_.loop(wide_end, extent, lanes_, reach_back); },
          [&] { run(wide_end, extent, 1); });
    }
    // What is left of a known extent takes two steps: its whole registers, and then its last lanes.
    const auto step = [&](Val from, Val to, int otherwise) {
      return static_cast<int>((to - from).constant().value_or(otherwise));
    };
    if (wide_lanes_ != lanes_) run(wide_end, whole_end, step(wide_end, whole_end, lanes_));
    const int left = step(whole_end, extent, 1);
    if (kernel_.serial || !is_nonnegative(axis.extent - lanes_) || left == 0)
      return run(whole_end, extent, left);
    reach_back(whole_end);
  });
}

}  // namespace cleave::codegen::cpu
