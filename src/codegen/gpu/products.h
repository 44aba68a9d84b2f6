#pragma once

#include <optional>

#include "codegen/gpu/index.h"
#include "kernel/product.h"

namespace cleave::codegen::gpu {

/// The kernel's product, unless it is in blocks. Those are left to the schedule for any Reduction.
std::optional<kernel::Product> plain_product(const kernel::Kernel& kernel);

/// Whether the product is likely to be done best in tiles.
bool suits_tiles(const kernel::Product& product);

}  // namespace cleave::codegen::gpu
