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

bool suits_tiles(const kernel::Product& product) {
  const double terms = likely_volume(product.terms);
  return std::min({likely_volume(product.rows), likely_volume(product.columns), terms}) >= kSmallestSide &&
         terms <= kLongestSum;
}

}  // namespace cleave::codegen::gpu
