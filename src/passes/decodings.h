#pragma once

#include <vector>

#include "ir/ir.h"

namespace cleave::passes {

/// Says of each value whether it is a constant, a View of one, or a few cheap Maps away from constants of
/// which one is narrow. Those Maps are the weight's decoding, which is never stored: each kernel that reads
/// the result repeats it, so the weight stays in its stored width.
///
///     %1: int8[384, 384] = constant
///     %2: float32[384, 384] = cast %1            a decoding
///     %3: float32[384, 384] = mul %2, %scales    a decoding
///     %4: float32[n, 384] = contract %x, %3
std::vector<bool> find_weights(const ir::Function& function);

}  // namespace cleave::passes
