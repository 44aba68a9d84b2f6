#pragma once

#include <cstdint>

#include "tensor/tensor.h"

namespace cleave::codegen::cpu {

/// x86 without VNNI sums products of bytes in 16 bits. Whatever the unsigned bytes are, such a sum is exact
/// if its positive weights add up to at most this, and its negative ones too.
constexpr int kMostInRun = INT16_MAX / UINT8_MAX;

/// `packed` holds signed bytes in panels of `width` columns, as lines of `line_steps` steps of a dot
/// instruction. This gives a Bool for each whole run of `steps` steps in each line, which is true if some
/// 16-bit sum over that run may not be exact. `steps` is 1 or 2.
Tensor find_outliers(const Tensor& packed, std::int64_t width, std::int64_t line_steps, int steps);

}  // namespace cleave::codegen::cpu
