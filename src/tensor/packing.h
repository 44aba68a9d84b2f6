#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "tensor/tensor.h"

namespace cleave {

/// An order in which a kernel reads the elements of a constant. The packed form holds them as these loops
/// visit them, outermost first: `outer`, the panels, `depth`, and the columns of one panel. The last panel is
/// moved back until it is whole, so it may repeat some columns.
///
///     a b c d e        a b   c d   d e
///     f g h i j   =>   f g   h i   i j      (a depth of 2, and 5 columns in panels of 2)
struct Packing {
  struct Loop {
    std::int64_t extent = 1;
    /// The distance between neighbours in the row-major form, in elements.
    std::int64_t stride = 0;

    auto operator<=>(const Loop&) const = default;
  };

  /// The place of the first element in the row-major form.
  std::int64_t start = 0;
  std::vector<Loop> outer;
  std::vector<Loop> depth;
  Loop columns;
  std::int64_t panel_width = 1;
  /// This many neighbours along the depth lie side by side in each column, as dot instructions read them. The
  /// depth is cut into runs, and each run's last group is filled by repeating its last element.
  std::int64_t group = 1;
  std::int64_t run = 1;
  /// If the elements are bytes, the packed form holds each less this, wrapped around.
  int subtracted = 0;
  /// If the elements are float32, the packed form may hold them in the type that `exact_half_type` gives.
  std::optional<DType> halved;

  std::int64_t panel_count() const { return (columns.extent + panel_width - 1) / panel_width; }
  /// The number of elements in a panel.
  std::int64_t panel_size() const;
  /// The number of elements in the packed form.
  std::int64_t size() const;

  bool operator==(const Packing&) const = default;
};

/// Drops loops of one step, and joins neighbours that walk as one, so that equal orders have equal loops.
std::vector<Packing::Loop> simplified(const std::vector<Packing::Loop>& loops);

/// Returns bfloat16 or float16, if the tensor is float32 and that type holds each of its elements exactly.
std::optional<DType> exact_half_type(const Tensor& plain);

/// Returns the elements as a vector, in the packing's order.
Tensor pack(const Tensor& plain, const Packing& packing);
/// Writes each element of `packed` back to its place in `plain`.
void unpack(const Tensor& packed, const Packing& packing, Tensor& plain);
/// Whether the packing visits each of the first `size` elements. False means "not shown".
bool packs_all(const Packing& packing, std::int64_t size);
/// Whether the packings together visit each of the first `size` elements.
bool pack_all(std::span<const Packing> packings, std::int64_t size);
/// Whether two of the packings visit the same one of `size` elements.
bool overlap(std::span<const Packing> packings, std::int64_t size);

}  // namespace cleave
