#include "codegen/gpu/index.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <vector>

#include "codegen/gpu/scalar.h"
#include "support/match.h"
#include "support/text.h"

namespace cleave::codegen::gpu {
namespace {

using fmt::format;
using Kind = Dim::Atom::Kind;

constexpr double kTypicalExtent = 256;
/// Half of the range, which leaves room for a last group that overshoots.
constexpr std::int64_t kNarrowLimit = 1 << 30;

using Polynomial = IndexBound::Polynomial;

Polynomial constant_bound(double value) { return {{{}, std::abs(value)}}; }

/// Makes `bound` at least as large as `other`.
void cover(Polynomial& bound, const Polynomial& other) {
  for (const auto& [factors, coefficient] : other) bound[factors] = std::max(bound[factors], coefficient);
}

/// Bounds a product, and also the product of its first factors where the last one is 0.
Polynomial times(const Polynomial& a, Polynomial b) {
  if (b.size() == 1 && b.contains({})) cover(b, constant_bound(1));
  Polynomial product;
  for (const auto& [left, x] : a) {
    for (const auto& [right, y] : b) {
      std::vector<Symbol> factors;
      std::ranges::merge(left, right, std::back_inserter(factors));
      product[factors] += x * y;
    }
  }
  return product;
}

std::string number(std::int64_t value) {
  if (value < -(std::int64_t{1} << 30)) return literal(DType::I64, {.integer = value});
  return value < 0 ? format("({})", value) : format("{}", value);
}

}  // namespace

std::optional<std::int64_t> known_limit(const Dim& dim) {
  if (dim.is_constant()) return dim.offset();
  const Dim::Atom& atom = dim.terms()[0].factors[0];
  if (atom.kind != Kind::Min || dim != Dim(atom)) return std::nullopt;
  return atom.lhs.is_constant() ? atom.lhs.constant() : atom.rhs.constant();
}

double likely_volume(Axes axes) {
  double points = 1;
  for (const kernel::Axis& axis : axes) {
    const auto limit = static_cast<double>(known_limit(axis.extent).value_or(INT64_MAX));
    points *= axis.extent.is_constant() ? limit : std::min(limit, kTypicalExtent);
  }
  return points;
}

double likely_value(const Dim& dim) {
  auto sum = static_cast<double>(dim.offset());
  for (const Dim::Term& term : dim.terms()) {
    auto product = static_cast<double>(term.coefficient);
    for (const Dim::Atom& atom : term.factors) {
      const double lhs = likely_value(atom.lhs);
      const double rhs = likely_value(atom.rhs);
      product *= atom.kind == Kind::Symbol ? kTypicalExtent
                 : atom.kind == Kind::Min  ? std::min(lhs, rhs)
                 : atom.kind == Kind::Max  ? std::max(lhs, rhs)
                                           : std::floor(lhs / std::max(rhs, 1.0));
    }
    sum += product;
  }
  return sum;
}

Dim flat_index(Axes axes) {
  Dim position = 0;
  for (const kernel::Axis& axis : axes) position = position * axis.extent + axis.index;
  return position;
}

void IndexBound::include(const kernel::Kernel& kernel) {
  limits_.clear();
  define(kernel.axes);
  for (const kernel::Expr& expr : kernel.exprs) {
    if (const auto* reduction = expr.as<kernel::Reduction>()) define(reduction->axes);
  }
  for (const kernel::Expr& expr : kernel.exprs) {
    match(
        expr.node, [&](const kernel::Index& index) { bound(index.value); },
        [&](const kernel::Load& load) { bound(load.offset); },
        [&](const kernel::Entry& entry) { bound(entry.position); },
        [&](const kernel::Lookup& lookup) { limits_[lookup.symbol] = bound(lookup.extent); },
        [](const auto&) {});
  }
  for (const kernel::Store& store : kernel.stores) bound(store.offset);
}

Dim IndexBound::room() const {
  Dim room = kNarrowLimit;
  for (const auto& [factors, coefficient] : largest_) {
    if (coefficient >= kNarrowLimit) return 0;
    Dim term = static_cast<std::int64_t>(std::ceil(coefficient));
    for (const Symbol parameter : factors) {
      const Dim size =
          parameter.nonnegative ? Dim(parameter) : max(parameter, -max(parameter, -kNarrowLimit));
      term = min(term, kNarrowLimit) * min(max(size, 1), kNarrowLimit);
    }
    room = room - min(term, kNarrowLimit);
  }
  return room;
}

void IndexBound::define(Axes axes) {
  Polynomial points = constant_bound(1);
  for (const kernel::Axis& axis : axes) {
    const Polynomial extent = bound(axis.extent);
    cover(limits_[axis.index], extent);  // Reductions may share a symbol.
    points = times(points, extent);
  }
  cover(largest_, points);
}

Polynomial IndexBound::bound(const Dim::Atom& atom) {
  if (atom.kind == Kind::Symbol) {
    const auto limit = limits_.find(atom.symbol);
    return limit != limits_.end() ? limit->second : Polynomial{{{atom.symbol}, 1}};
  }
  Polynomial lhs = bound(atom.lhs);
  Polynomial rhs = bound(atom.rhs);
  if (atom.kind == Kind::FloorDiv) {
    if (!atom.rhs.is_constant()) return lhs;
    for (auto& [factors, coefficient] : lhs) coefficient /= std::max(rhs[{}], 1.0);
    lhs[{}] += 1;
    return lhs;
  }
  if (atom.kind == Kind::Min && atom.rhs.constant() >= 0 && is_nonnegative(atom.lhs)) return rhs;
  if (atom.kind == Kind::Min && atom.lhs.constant() >= 0 && is_nonnegative(atom.rhs)) return lhs;
  cover(lhs, rhs);
  return lhs;
}

Polynomial IndexBound::bound(const Dim& dim) {
  Polynomial sum = constant_bound(static_cast<double>(dim.offset()));
  for (const Dim::Term& term : dim.terms()) {
    Polynomial product = constant_bound(static_cast<double>(term.coefficient));
    for (const Dim::Atom& atom : term.factors) product = times(product, bound(atom));
    for (const auto& [factors, coefficient] : product) {
      if (coefficient != 0) sum[factors] += coefficient;
    }
  }
  cover(largest_, sum);
  return sum;
}

Indexing::Indexing(const kernel::Kernel& kernel)
    : is_narrow_(kernel.has_narrow_indices), parameter_count_(kernel.parameter_count) {
  if (is_narrow_) return;
  IndexBound bound;
  bound.include(kernel);
  is_narrow_ = bound.room().constant() > 0;
}

std::string Indexing::operator()(const Dim& dim) const {
  if (dim.is_constant()) return number(dim.offset());
  if (const auto symbol = dim.symbol()) {
    // A parameter arrives as an int64, and would widen all the arithmetic that it is in.
    return is_narrow_ && symbol->id < parameter_count_ ? format("((i32)s{})", symbol->id)
                                                       : format("s{}", symbol->id);
  }
  std::string sum = join(dim.terms(), " + ", [&](const Dim::Term& term) {
    const std::string product = join(term.factors, " * ", [&](const Dim::Atom& atom) { return spell(atom); });
    return term.coefficient == 1 ? product : format("{} * {}", number(term.coefficient), product);
  });
  if (dim.offset() != 0) sum += " + " + number(dim.offset());
  return format("({})", sum);
}

std::string Indexing::divide(std::string_view a, char op, std::string_view b) const {
  // Unsigned division needs no correction for the sign.
  return format("({0})(({1}){2} {3} ({1}){4})", type(), is_narrow_ ? "u32" : "u64", a, op, b);
}

std::string Indexing::spell(const Dim::Atom& atom) const {
  if (atom.kind == Kind::Symbol) return (*this)(atom.symbol);
  const std::string lhs = (*this)(atom.lhs);
  const std::string rhs = (*this)(atom.rhs);
  if (atom.kind != Kind::FloorDiv) {
    return format("{0}(({1}){2}, ({1}){3})", atom.kind == Kind::Min ? "min" : "max", type(), lhs, rhs);
  }
  if (atom.rhs.constant() > 0 && is_nonnegative(atom.lhs)) return quotient(lhs, rhs);
  if (is_nonnegative(atom.rhs) && is_nonnegative(atom.lhs))
    return format("({} > 0 ? {} : 0)", rhs, quotient(lhs, rhs));
  return format("({})floor_div({}, {})", type(), lhs, rhs);
}

}  // namespace cleave::codegen::gpu
