#pragma once

#include <cstdint>
#include <vector>

#include "passes/winograd/term.h"

namespace cleave::passes::winograd {

/// F(4, taps) for 3 to 5 taps, by interpolation at pairs of opposite points, at infinity, and at 0 if one
/// more is needed. One tap stands for an axis that no window slides along, whose transforms do nothing.
class Transform {
 public:
  static constexpr std::int64_t kMostTaps = 5;

  explicit Transform(std::int64_t taps);

  std::int64_t taps() const { return taps_; }
  std::int64_t outputs() const { return taps_ == 1 ? 1 : 4; }
  /// The number of inputs, which is also that of the products.
  std::int64_t places() const { return outputs() + taps_ - 1; }

  std::vector<Term> of_inputs(const std::vector<Term>& inputs) const;
  std::vector<Term> of_products(const std::vector<Term>& products) const;
  /// The factor with which a tap counts in the transformed weight at a place.
  double share(std::int64_t place, std::int64_t tap) const;

 private:
  std::int64_t taps_;
  /// This is 1 if the first place interpolates at 0, and otherwise 0.
  std::int64_t zeros_;
  /// The next places take each of these points and then its negative. The last place takes infinity.
  std::vector<double> points_;
};

/// Applies `down` to the columns of the grid that `element(row, column)` gives, and then `across` to its
/// rows. It hands each result to `emit(row, column, value)`.
template <typename Down, typename Across, typename Element, typename Emit>
void transform_grid(std::int64_t height, std::int64_t width, Down down, Across across, Element element,
                    Emit emit) {
  std::vector<std::vector<Term>> rows;
  for (std::int64_t column = 0; column < width; ++column) {
    std::vector<Term> line(height);
    for (std::int64_t row = 0; row < height; ++row) line[row] = element(row, column);
    line = down(line);
    rows.resize(line.size());
    for (std::size_t row = 0; row < line.size(); ++row) rows[row].push_back(line[row]);
  }
  for (std::int64_t row = 0; row < std::ssize(rows); ++row) {
    const std::vector<Term> line = across(rows[row]);
    for (std::int64_t column = 0; column < std::ssize(line); ++column) emit(row, column, line[column]);
  }
}

}  // namespace cleave::passes::winograd
