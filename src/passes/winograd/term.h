#pragma once

#include <utility>
#include <vector>

#include "kernel/kernel.h"

namespace cleave::passes::winograd {

/// An expression of a kernel, so that formulas can be written as arithmetic.
struct Term {
  kernel::Kernel* kernel = nullptr;
  kernel::ExprId id = kernel::kNoExpr;
};

inline Term add(kernel::Kernel& kernel, kernel::Expr expr) {
  kernel.exprs.push_back(std::move(expr));
  return {&kernel, static_cast<kernel::ExprId>(kernel.exprs.size() - 1)};
}

inline Term load(kernel::Kernel& kernel, int buffer, const Dim& offset) {
  return add(kernel, {compute_type(kernel.buffers[buffer]), kernel::Load{buffer, offset}});
}

inline Term apply(ir::ScalarOp op, Term a, Term b) {
  return add(*a.kernel,
             {is_comparison(op) ? DType::Bool : a.kernel->exprs[a.id].type, kernel::Apply{op, {a.id, b.id}}});
}

inline Term operator+(Term a, Term b) { return apply(ir::ScalarOp::Add, a, b); }
inline Term operator-(Term a, Term b) { return apply(ir::ScalarOp::Sub, a, b); }
inline Term operator*(Term a, Term b) { return apply(ir::ScalarOp::Mul, a, b); }
inline Term operator*(Term a, double b) {
  return a * add(*a.kernel, {DType::F32, kernel::Literal{.real = b}});
}
inline Term operator<(Term a, Term b) { return apply(ir::ScalarOp::Less, a, b); }
inline Term operator&(Term a, Term b) { return apply(ir::ScalarOp::And, a, b); }
inline Term operator!(Term a) {
  return add(*a.kernel, {DType::Bool, kernel::Apply{ir::ScalarOp::Not, {a.id}}});
}

inline Term sum_over(const std::vector<kernel::Axis>& axes, Term a) {
  return add(*a.kernel, {DType::F32, kernel::Reduction{ir::ReduceOp::Sum, axes, a.id}});
}

}  // namespace cleave::passes::winograd
