#include <algorithm>
#include <array>
#include <limits>

#include "codegen/cpu/arithmetic.h"
#include "codegen/cpu/evaluate.h"
#include "tensor/convert.h"

namespace cleave::codegen::cpu {
namespace {

using ir::ReduceOp;
using ir::ScalarOp;
using kernel::ExprId;

Val identity(Code& code, ReduceOp op, DType type) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const double number = op == ReduceOp::Sum       ? 0
                        : op == ReduceOp::Product ? 1
                        : op == ReduceOp::Min     ? kInfinity
                                                  : -kInfinity;
  if (is_float(type)) return code.real(number, type);
  if (type == DType::Bool) return code.integer(number > 0 ? 1 : 0, type);
  return code.integer(
      dispatch(type, [&]<typename T>(T) { return convert<std::int64_t>(convert<T>(number)); }), type);
}

Val combine(ReduceOp op, Val a, Val b) {
  constexpr std::array kOps{ScalarOp::Add, ScalarOp::Mul, ScalarOp::Min, ScalarOp::Max};
  return compute(kOps.at(static_cast<std::size_t>(op)), std::array{a, b});
}

/// Combines a vector's lanes with each other until `lanes` are left, which is a power of two.
Val narrow_to(ReduceOp op, Val vector, int lanes) {
  Code& code = *vector.code;
  if (const int missing = (lanes - (vector.lanes % lanes)) % lanes; missing != 0) {
    vector = code.concat(vector, code.splat(identity(code, op, vector.type), missing));
  }
  while (vector.lanes % (2 * lanes) == 0) {
    const int half = vector.lanes / 2;
    vector = combine(op, code.slice(vector, 0, half), code.slice(vector, half, half));
  }
  Val result = code.slice(vector, 0, lanes);
  for (int first = lanes; first < vector.lanes; first += lanes)
    result = combine(op, result, code.slice(vector, first, lanes));
  return result;
}

}  // namespace

Val Evaluator::fold(const kernel::Fold& fold, ExprId id, Scope& scope) {
  const bool lane_wise = scope.vector_axis && std::ranges::binary_search(free_axes_[id], *scope.vector_axis);
  const DType type = kernel_.exprs[fold.operand].type;
  if (!finds_position(fold.op)) return accumulate(fold, fold.op, type, lane_wise, scope, std::nullopt);

  // Two passes, for the extreme and for its first place, vectorise better than one that carries both.
  const Val extreme = accumulate(fold, fold.op == ReduceOp::ArgMin ? ReduceOp::Min : ReduceOp::Max, type,
                                 lane_wise, scope, std::nullopt);
  const DType index_type = is_nonnegative(INT32_MAX - fold.axes[0].extent) ? DType::I32 : DType::I64;
  const auto place_if_extreme = [&](Scope& inner) {
    const Val element = value(fold.operand, inner);
    const Val found =
        is_float(type) ? equal(element, extreme) | code_.is_nan(element) : equal(element, extreme);
    const Val first = code_.cast(inner.symbols[fold.axes[0].index.id], index_type);
    const Val place = lane_wise ? first : first + code_.cast(code_.ramp(inner.lanes), index_type);
    return select(found, place, identity(code_, ReduceOp::Min, index_type));
  };
  return code_.cast(accumulate(fold, ReduceOp::Min, index_type, lane_wise, scope, Element(place_if_extreme)),
                    DType::I64);
}

/// A lane-wise fold has a result for each lane of the scope. Any other spreads its own last axis over the
/// lanes.
Val Evaluator::accumulate(const kernel::Fold& fold, ReduceOp op, DType type, bool lane_wise, Scope& scope,
                          std::optional<Element> element) {
  const auto* product = kernel_.exprs[fold.operand].as<kernel::Apply>();
  const bool fuses = !element && op == ReduceOp::Sum && product != nullptr && product->op == ScalarOp::Mul;
  const auto element_at = [&](Scope& inner) {
    return code_.splat(element ? (*element)(inner) : value(fold.operand, inner), inner.lanes);
  };
  const auto add_to = [&](const Variable& total, Scope& inner) {
    if (!fuses) return total.set(combine(op, total.get(), element_at(inner)));
    const Val factor = value(product->operands[0], inner);
    const Val other = value(product->operands[1], inner);
    total.set(code_.multiply_add(factor, other, total.get()));
  };
  const auto start = [&](int lanes) { return code_.variable(code_.splat(identity(code_, op, type), lanes)); };

  if (lane_wise) {
    const Variable total = start(scope.lanes);
    for_each_point(fold.axes, fold.operand, scope, false, [&](Scope& inner) { add_to(total, inner); });
    return total.get();
  }
  const std::array totals{start(wide_lanes_), start(lanes_), start(1)};
  std::array<bool, 3> used{};
  for_each_point(fold.axes, fold.operand, scope, true, [&](Scope& inner) {
    const int which = inner.lanes == wide_lanes_ ? 0 : inner.lanes > 1 ? 1 : 2;
    const Variable& total = totals[which];
    used[which] = true;
    if (inner.lanes == total.initial.lanes) return add_to(total, inner);
    const Val narrowed = narrow_to(op, element_at(inner), lanes_);
    total.set(combine(op, total.get(), narrowed));
  });
  Val result;
  for (std::size_t i = 0; i < totals.size(); ++i) {
    if (used[i])
      result = result ? combine(op, narrow_to(op, result, totals[i].initial.lanes), totals[i].get())
                      : totals[i].get();
  }
  return result ? narrow_to(op, result, 1) : identity(code_, op, type);
}

void Evaluator::for_each_point(std::span<const kernel::Axis> axes, ExprId operand, Scope& scope,
                               bool last_in_vectors, FunctionRef<void(Scope&)> body) {
  if (axes.empty()) return body(scope);
  const kernel::Axis& axis = axes.front();
  if (axis.extent == 0) return;
  std::vector<bool> seen(kernel_.exprs.size());
  hoist(operand, scope, seen);
  const Val extent = number(axis.extent, scope);
  if (axes.size() == 1 && last_in_vectors) return for_each_vector(axis, extent.like(0), extent, scope, body);

  const auto step = [&](Val index) {
    Scope inner = scope.with(axis.index, index);
    for_each_point(axes.subspan(1), operand, inner, last_in_vectors, body);
  };
  // The rows of a small window are cheaper written out than looped over.
  constexpr std::int64_t kMostUnrolled = 3;
  if (!last_in_vectors && axes.size() <= 2 && is_nonnegative(kMostUnrolled - axis.extent) &&
      axis.extent.is_constant()) {
    for (std::int64_t index = 0; index < axis.extent.offset(); ++index) step(code_.integer(index));
  } else {
    code_.loop(extent.like(0), extent, 1, step);
  }
}

}  // namespace cleave::codegen::cpu
