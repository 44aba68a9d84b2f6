#include "tensor/half.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace cleave {
namespace {

constexpr int kHalfFractionBits = 10;
constexpr int kHalfMinExponent = -14;
constexpr int kHalfInfinity = 0x7c00;
constexpr int kHalfNan = 0x7e00;
constexpr int kHalfSign = 0x8000;

int half_magnitude(float value) {
  if (std::isnan(value)) return kHalfNan;
  if (value >= 65520.0F) return kHalfInfinity;
  const int exponent = std::max(std::ilogb(value), kHalfMinExponent);
  // The significand's leading one, and any carry out of the rounding, add themselves to the exponent field.
  const auto significand = static_cast<int>(std::nearbyint(std::ldexp(value, kHalfFractionBits - exponent)));
  return ((exponent - kHalfMinExponent) << kHalfFractionBits) + significand;
}

}  // namespace

Float16::Float16(float value)
    : bits(static_cast<std::uint16_t>(half_magnitude(std::abs(value)) |
                                      (std::signbit(value) ? kHalfSign : 0))) {}

Float16::operator float() const {
  const int magnitude = bits & ~kHalfSign;
  const float sign = (bits & kHalfSign) != 0 ? -1.0F : 1.0F;
  if (magnitude > kHalfInfinity) return std::numeric_limits<float>::quiet_NaN();
  if (magnitude == kHalfInfinity) return sign * std::numeric_limits<float>::infinity();
  const int scale = std::max((magnitude >> kHalfFractionBits) - 1, 0);
  const int significand = magnitude - (scale << kHalfFractionBits);
  return sign * std::ldexp(static_cast<float>(significand), scale + kHalfMinExponent - kHalfFractionBits);
}

BFloat16::BFloat16(float value) {
  const auto wide = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t rounded = std::isnan(value) ? wide | 0x400000U : wide + 0x7fffU + ((wide >> 16) & 1U);
  bits = static_cast<std::uint16_t>(rounded >> 16);
}

BFloat16::operator float() const { return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16); }

}  // namespace cleave
