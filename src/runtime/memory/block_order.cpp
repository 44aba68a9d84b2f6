#include "runtime/memory/block_order.h"

#include <algorithm>

#include "tensor/tensor.h"

namespace cleave::runtime {

BlockOrder BlockOrder::with_outermost(std::span<const std::int64_t> shape, int axis) {
  if (element_count(shape) == 0) return {};
  return {shape[axis], element_count(shape.first(axis))};
}

void BlockOrder::to_row_major(std::span<const std::byte> from, std::byte* to) const {
  const std::int64_t block = std::ssize(from) / (rows * columns);
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column)
      std::copy_n(from.data() + (((row * columns) + column) * block), block,
                  to + (((column * rows) + row) * block));
  }
}

}  // namespace cleave::runtime
