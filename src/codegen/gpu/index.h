#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernel/kernel.h"

namespace cleave::codegen::gpu {

using Axes = std::span<const kernel::Axis>;

/// Gives a constant that `dim` cannot exceed, if it is a constant or the minimum of one and something else.
std::optional<std::int64_t> known_limit(const Dim& dim);
/// How many points the axes have, with a typical size for each extent that is not known. It steers choices,
/// never results.
double likely_volume(Axes axes);
/// Evaluates `dim` with the same typical size for each symbol.
double likely_value(const Dim& dim);
/// The position of the axes' current point, in row-major order.
Dim flat_index(Axes axes);

/// Bounds the size of every index of some kernels that share their parameters, and of each step on the way to
/// an index.
class IndexBound {
 public:
  /// This maps products of parameters to their coefficients. A parameter stands for its size, or 1 if it is
  /// 0.
  using Polynomial = std::map<std::vector<Symbol>, double>;

  void include(const kernel::Kernel& kernel);
  /// Gives a function of the parameters that is positive only where the indices fit in 32 bits. Evaluating it
  /// never overflows.
  Dim room() const;

 private:
  void define(Axes axes);
  Polynomial bound(const Dim::Atom& atom);
  Polynomial bound(const Dim& dim);

  /// This holds a bound on each axis and Lookup of the kernel at hand.
  std::map<Symbol, Polynomial> limits_;
  Polynomial largest_;
};

/// Spells a kernel's Dims, in 32 bits where none of them can overflow: a GPU has no wider arithmetic of its
/// own.
class Indexing {
 public:
  /// This one spells any Dims, in 64 bits.
  Indexing() = default;
  explicit Indexing(const kernel::Kernel& kernel);

  /// The signed type of every index.
  std::string_view type() const { return is_narrow_ ? "i32" : "i64"; }
  /// Spells `dim` so that it can be an operand without more parentheses.
  std::string operator()(const Dim& dim) const;
  /// `a / b` and `a % b`, for `a >= 0` and `b > 0`.
  std::string quotient(std::string_view a, std::string_view b) const { return divide(a, '/', b); }
  std::string remainder(std::string_view a, std::string_view b) const { return divide(a, '%', b); }

 private:
  std::string divide(std::string_view a, char op, std::string_view b) const;
  std::string spell(const Dim::Atom& atom) const;

  bool is_narrow_ = false;
  int parameter_count_ = 0;
};

}  // namespace cleave::codegen::gpu
