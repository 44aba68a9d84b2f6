#pragma once

#include <optional>

#include "codegen/gpu/index.h"
#include "kernel/product.h"

namespace cleave::codegen::gpu {

/// The kernel's product, unless it is in blocks.
std::optional<kernel::Product> plain_product(const kernel::Kernel& kernel);

/// A tiled product has this many terms of each sum in shared memory at once.
constexpr int kTileDepth = 16;

/// The kernel's product, if it is likely to be done best in tiles.
std::optional<kernel::Product> tiled_product(const kernel::Kernel& kernel);

}  // namespace cleave::codegen::gpu
