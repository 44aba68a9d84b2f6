#pragma once

#include <optional>

#include "kernel/kernel.h"
#include "tensor/packing.h"

namespace cleave::codegen::cpu {

/// Turns a Load's offset in the row-major form of a constant of `size` elements into its offset in a packed
/// form. There is no result unless that form is seen to hold every element that the Load reads. For a table
/// of 384 columns whose rows are in panels of 16, and a row `r`:
///
///     384*r + c   =>   6144*div(r, 16) + 16*c + r - 16*div(r, 16)
std::optional<Dim> packed_offset(const kernel::Kernel& kernel, const Dim& offset, const Packing& packing,
                                 std::int64_t size);

}  // namespace cleave::codegen::cpu
