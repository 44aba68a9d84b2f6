#include "lower/formulas/fourier.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "lower/formulas/linear.h"

namespace cleave::lower {
namespace {

/// Up to this length, one product with a constant matrix beats several passes over the data.
constexpr std::int64_t kLongestDirect = 512;

/// Element (j, k) is `exp(-2 pi i j k / period)`, or its conjugate.
Complex roots_of_unity(Expr like, const Shape& shape, const Dim& period, bool inverse) {
  Builder& b = like.builder();
  const std::int64_t usual = std::exchange(b.table_limit, kLongestDirect * kLongestDirect);
  const ir::Operand n = ir::Operand::size(max(period, 1));
  const Expr turns = cast((positions(b, shape, 0) * positions(b, shape, 1)) % n, like.dtype()) / n;
  const Expr angles = turns * ((inverse ? 2 : -2) * std::numbers::pi);
  // The first and the middle bin of a real signal are then exactly real. Models take the phase of those.
  Complex roots{cos(angles), select(is_equal(turns, 0.5), 0, sin(angles))};
  b.table_limit = usual;
  return roots;
}

template <typename Product>
Complex complex_product(const Complex& x, const Complex& w, Product times) {
  if (!x.imaginary) return {times(x.real, w.real), times(x.real, *w.imaginary)};
  return {times(x.real, w.real) - times(*x.imaginary, *w.imaginary),
          times(x.real, *w.imaginary) + times(*x.imaginary, w.real)};
}

/// Returns the length's largest factor up to its square root, or 1 if the length is short or not constant.
std::int64_t split_of(const Dim& length) {
  // The search is capped, since starting from the square root could take 3e9 steps. Only a length above 2^32
  // reaches the cap.
  constexpr double kLargestFactor = 1 << 16;
  const std::int64_t n = length.constant().value_or(0);
  auto factor = static_cast<std::int64_t>(n > kLongestDirect ? std::min(std::sqrt(n), kLargestFactor) : 1);
  while (n % factor != 0) --factor;
  return factor;
}

}  // namespace

Complex fourier(const Complex& x, const Dim& bins, bool inverse) {
  const Dim length = x.real.size(-1);
  const std::int64_t rows = split_of(length);
  if (rows == 1)
    return complex_product(x, roots_of_unity(x.real, {length, bins}, length, inverse),
                           [](Expr a, Expr b) { return matmul(a, b); });

  // Cooley and Tukey: transform the columns of the data as a matrix, twist, and transform the rows.
  const std::int64_t columns = length.offset() / rows;
  const int last = x.real.rank() - 1;
  const auto swap = [](Expr each) { return move_axis(each, -1, -2); };
  const Complex matrix =
      each_part(x, [&](Expr each) { return swap(split_axis(each, last, {rows, columns})); });
  const Complex twisted = complex_product(fourier(matrix, rows, inverse),
                                          roots_of_unity(x.real, {columns, rows}, length, inverse),
                                          [](Expr a, Expr b) { return a * b; });
  return each_part(fourier(each_part(twisted, swap), columns, inverse),
                   [&](Expr each) { return slice(merge_axes(swap(each), last, 2), last, 0, bins); });
}

}  // namespace cleave::lower
