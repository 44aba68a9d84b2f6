#pragma once

#include <cstdint>

namespace cleave {

/// IEEE 754 binary16. Conversion rounds to nearest, ties to even.
struct Float16 {
  Float16() = default;
  explicit Float16(float value);
  operator float() const;

  std::uint16_t bits = 0;
};

/// The upper half of a float32. Conversion rounds to nearest, ties to even.
struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value);
  operator float() const;

  std::uint16_t bits = 0;
};

}  // namespace cleave
