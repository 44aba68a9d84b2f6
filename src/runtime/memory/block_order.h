#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace cleave::runtime {

/// Says how a value lies in memory if one of its axes has been moved to the front. It is then a matrix of
/// equal blocks, and its row-major form is the transpose of that matrix. The default is row-major.
struct BlockOrder {
  std::int64_t rows = 1;
  std::int64_t columns = 1;

  /// Returns the order of a value of this shape that has `axis` outermost.
  static BlockOrder with_outermost(std::span<const std::int64_t> shape, int axis);

  bool is_row_major() const { return rows <= 1 || columns <= 1; }
  bool operator==(const BlockOrder&) const = default;

  /// These two copy a value out of this order, and into it.
  void to_row_major(std::span<const std::byte> from, std::byte* to) const;
  void from_row_major(std::span<const std::byte> from, std::byte* to) const {
    BlockOrder{columns, rows}.to_row_major(from, to);
  }
};

}  // namespace cleave::runtime
