#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "codegen/cpu/llvm/code.h"

namespace cleave::codegen::cpu {

/// The int32 sums in one register, to which steps add kDotTerms products of an unsigned and a signed byte.
class DotSum {
 public:
  DotSum(Code& code, int lanes, int steps_in_16_bits)
      : code_(&code),
        sums_(code.variable(code.splat(code.integer(0, DType::I32), lanes))),
        may_saturate_(steps_in_16_bits == 0) {
    if (steps_in_16_bits > 1) pairs_ = code.variable(code.splat(code.integer(0, DType::I16), 2 * lanes));
  }

  void add(Val a, Val b) {
    if (a.type == DType::I8) std::swap(a, b);
    const Dot dot = code_->target().dot;
    // `sdot` takes signed bytes only, so it gets `a - 128`. See DotLoops::add_excess.
    if (dot == Dot::Sdot) a = code_->reinterpret(a ^ a.like(128), DType::I8);
    if (dot != Dot::Pairs) return sums_.set(code_->dot(sums_.get(), a, b));
    if (may_saturate_) return add_widened(a, b);
    const Val pairs = code_->multiply_pairs(a, b);
    if (!pairs_) return add_pairs(pairs);
    pairs_->set(pairs_->get() + pairs);
  }

  /// Starts a run of steps whose products fit in 16 bits together.
  void begin_run() const {
    if (pairs_) pairs_->set(pairs_->initial);
  }
  void end_run() const {
    if (pairs_) add_pairs(pairs_->get());
  }

  void add_pairs(Val pairs) const {
    sums_.set(sums_.get() + code_->multiply_pairs(pairs, code_->splat(pairs.like(1), pairs.lanes)));
  }

  Val get() const { return sums_.get(); }

 private:
  /// Multiplies the even bytes and then the odd ones, each widened to 16 bits.
  void add_widened(Val a, Val b) {
    const Val u = code_->reinterpret(a, DType::U16);
    const Val s = code_->reinterpret(b, DType::I16);
    const auto add_half = [&](Val x, Val y) {
      sums_.set(sums_.get() + code_->multiply_pairs(code_->reinterpret(x, DType::I16), y));
    };
    add_half(u & u.like(UINT8_MAX), (s << s.like(8)) >> s.like(8));
    add_half(u >> u.like(8), s >> s.like(8));
  }

  Code* code_;
  Variable sums_;
  bool may_saturate_;
  std::optional<Variable> pairs_;
};

}  // namespace cleave::codegen::cpu
