#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "ir/ir.h"

/// What fusion must recognise in a product with weights that are quantised in blocks.
namespace cleave::passes {

/// Finds each Reduce that adds up the scaled integer products of blocks, and maps its result to the value of
/// those products. The two become one kernel.
///
///     %1: int32[n, 12, 384] = contract %codes, %weights
///     %2: float32[n, 12, 384] = mul (cast %1), %scales
///     %3: float32[n, 384] = reduce.sum [1] %2              %3 => %1
std::map<ir::ValueId, ir::ValueId> find_block_products(const ir::Function& function);

/// The shifts that take a byte's codes apart, which are a few bytes in equal steps.
struct Shifts {
  std::int64_t first = 0;
  std::int64_t step = 0;
};
std::optional<Shifts> as_shifts(const Tensor& constant);

}  // namespace cleave::passes
