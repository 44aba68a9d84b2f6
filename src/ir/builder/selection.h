#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "ir/builder/builder.h"

/// Follows some of the elements of a static decoding (see ir/derivation.h) back to its constants.
namespace cleave::ir {

/// Says how to divide a Selection, so that its parts come closer to being affine.
struct Division {
  enum class Kind : std::uint8_t {
    /// The axis becomes two, of which the inner has the size `at`.
    Split,
    /// The positions before `at` are one part, and the others are another.
    Cut,
  };

  Kind kind = Kind::Split;
  int axis = 0;
  std::int64_t at = 1;
};

/// A tensor of a value's elements. Element `i` lies at `start + sum(steps[a] * i[a])` in the value's
/// row-major order.
struct Selection {
  Extents shape;
  std::int64_t start = 0;
  Extents steps;

  static Selection all_of(Expr value);

  Selection split(int axis, std::int64_t inner) const;
  std::array<Selection, 2> cut(int axis, std::int64_t at) const;

  auto operator<=>(const Selection&) const = default;
};

/// Returns nothing if the selected elements are an affine decoding already.
std::optional<Division> next_division(Expr value, const Selection& selection);

/// Builds the selected elements from Maps and Views of constants. They must need no division.
Expr build_affine(Expr value, const Selection& selection);

}  // namespace cleave::ir
