#include "passes/winograd/transforms.h"

#include <cmath>
#include <optional>

// Let M(x) be the product of x - p over the finite points. The inputs meet the coefficients of M(x) / (x - p)
// for each point p, and the taps are evaluated at p and divided by M'(p). A point and its negative share the
// sums of the even and of the odd terms.

namespace cleave::passes::winograd {
namespace {

/// These are the multiples of 1/8 that give about the least rounding error. For random data, it is 2.9, 3.8
/// and 5.5 times the direct sum's. With the textbook's 1 and 2, the first would be 5.6.
std::vector<double> points_for(std::int64_t taps) {
  if (taps == 3) return {0.625, 1.5};
  if (taps == 4) return {0.25, 0.875, 1.75};
  if (taps == 5) return {0.5, 1, 2};
  return {};
}

/// Gives the coefficients of the product of y - p^2 over the points other than `skipped`, from the lowest.
std::vector<double> polynomial_of(const std::vector<double>& points, double skipped = 0) {
  std::vector<double> coefficients{1};
  for (const double point : points) {
    if (point == skipped) continue;
    coefficients.insert(coefficients.begin(), 0);
    for (std::size_t i = 0; i + 1 < coefficients.size(); ++i)
      coefficients[i] -= coefficients[i + 1] * point * point;
  }
  return coefficients;
}

Term scaled(Term term, double factor) { return factor == 1 ? term : term * factor; }

/// Multiplies every second term from `first` with a coefficient, and adds them up.
Term weigh_alternate(const std::vector<Term>& terms, std::int64_t first,
                     const std::vector<double>& coefficients) {
  Term sum = scaled(terms[first], coefficients[0]);
  for (std::size_t i = 1; i < coefficients.size(); ++i)
    sum = sum + scaled(terms[first + (2 * i)], coefficients[i]);
  return sum;
}

}  // namespace

Transform::Transform(std::int64_t taps)
    : taps_(taps), zeros_(1 - (places() % 2)), points_(points_for(taps)) {}

std::vector<Term> Transform::of_inputs(const std::vector<Term>& inputs) const {
  const std::vector<double> whole = polynomial_of(points_);
  std::vector<Term> result;
  if (zeros_ == 1) result.push_back(weigh_alternate(inputs, 0, whole));
  for (const double point : points_) {
    const std::vector<double> others = polynomial_of(points_, point);
    const Term even = weigh_alternate(inputs, zeros_ + 1, others);
    const Term odd = scaled(weigh_alternate(inputs, zeros_, others), point);
    result.insert(result.end(), {even + odd, even - odd});
  }
  result.push_back(weigh_alternate(inputs, zeros_, whole));
  return result;
}

std::vector<Term> Transform::of_products(const std::vector<Term>& products) const {
  std::vector<std::optional<Term>> sums(outputs());
  const auto add_to = [&](std::int64_t output, Term term) {
    sums[output] = sums[output] ? *sums[output] + term : term;
  };
  if (zeros_ == 1) add_to(0, products.front());
  auto pair = products.begin() + zeros_;
  for (const double point : points_) {
    const Term even = pair[0] + pair[1];
    const Term odd = pair[0] - pair[1];
    pair += 2;
    for (std::int64_t output = 0; output < outputs(); ++output)
      add_to(output, scaled(output % 2 == 0 ? even : odd, std::pow(point, output)));
  }
  add_to(outputs() - 1, products.back());
  std::vector<Term> result;
  result.reserve(sums.size());
  for (const std::optional<Term>& sum : sums) result.push_back(*sum);
  return result;
}

double Transform::share(std::int64_t place, std::int64_t tap) const {
  if (place == places() - 1) return tap == taps_ - 1 ? 1 : 0;
  const double at = place < zeros_ ? 0 : points_[(place - zeros_) / 2] * ((place - zeros_) % 2 == 0 ? 1 : -1);
  double slope = zeros_ == 1 && at != 0 ? at : 1;
  for (const double point : points_) slope *= point == std::abs(at) ? 2 * at : (at * at) - (point * point);
  return std::pow(at, tap) / slope;
}

}  // namespace cleave::passes::winograd
