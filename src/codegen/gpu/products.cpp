#include "codegen/gpu/products.h"

#include <algorithm>

namespace cleave::codegen::gpu {
namespace {

/// With fewer rows, columns or terms, most of a tile is padding.
constexpr double kSmallestSide = 8;
/// Beyond this many terms, one thread's running sum is too slow and drifts too far.
constexpr double kLongestSum = 1 << 16;

}  // namespace

std::optional<kernel::Product> plain_product(const kernel::Kernel& kernel) {
  const std::optional<kernel::Product> product = kernel::product_of(kernel);
  return product && product->blocks.empty() && !kernel.axes.empty() ? product : std::nullopt;
}

std::optional<kernel::Product> tiled_product(const kernel::Kernel& kernel) {
  const std::optional<kernel::Product> product = kernel::product_of(kernel);
  const auto ends_with_tiles = [](const Dim& block) {
    return block.constant().value_or(1) % kTileDepth == 0;
  };
  if (!product || (!product->blocks.empty() && !ends_with_tiles(extent_of(product->terms))))
    return std::nullopt;
  const double terms = likely_volume(product->blocks) * likely_volume(product->terms);
  const double side = std::min({likely_volume(product->rows), likely_volume(product->columns), terms});
  return side >= kSmallestSide && terms <= kLongestSum ? product : std::nullopt;
}

}  // namespace cleave::codegen::gpu
