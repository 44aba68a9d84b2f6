#include "tensor/half.h"

#include <bit>
#include <cmath>
#include <limits>

namespace cleave {
namespace {

/// A float32 has this many more bits of fraction, and its exponent has this much more bias.
constexpr int kDroppedBits = 13;
constexpr int kRebias = 112 << 23;
constexpr int kHalfLeastNormal = 0x400;
constexpr int kHalfInfinity = 0x7c00;
constexpr int kHalfNan = 0x7e00;
constexpr int kHalfSign = 0x8000;

int half_magnitude(float value) {
  if (std::isnan(value)) return kHalfNan;
  if (value >= 65520.0F) return kHalfInfinity;
  // The last place of 0.5 is that of a subnormal, so the addition does the rounding.
  if (value < 0x1p-14F) return std::bit_cast<int>(value + 0.5F) - std::bit_cast<int>(0.5F);
  // Any carry out of the rounding adds itself to the exponent field.
  const int bits = std::bit_cast<int>(value) - kRebias;
  return (bits + 0xfff + ((bits >> kDroppedBits) & 1)) >> kDroppedBits;
}

}  // namespace

Float16::Float16(float value)
    : bits(static_cast<std::uint16_t>(half_magnitude(std::abs(value)) |
                                      (std::signbit(value) ? kHalfSign : 0))) {}

Float16::operator float() const {
  const int magnitude = bits & ~kHalfSign;
  if (magnitude > kHalfInfinity) return std::numeric_limits<float>::quiet_NaN();
  const float size = magnitude == kHalfInfinity ? std::numeric_limits<float>::infinity()
                     : magnitude < kHalfLeastNormal
                         ? static_cast<float>(magnitude) * 0x1p-24F
                         : std::bit_cast<float>((magnitude << kDroppedBits) + kRebias);
  return std::copysign(size, std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16));
}

BFloat16::BFloat16(float value) {
  const auto wide = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t rounded = std::isnan(value) ? wide | 0x400000U : wide + 0x7fffU + ((wide >> 16) & 1U);
  bits = static_cast<std::uint16_t>(rounded >> 16);
}

BFloat16::operator float() const { return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16); }

}  // namespace cleave
