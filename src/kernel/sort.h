#pragma once

#include <optional>

#include "kernel/workbench.h"

namespace cleave::kernel {

/// A matrix whose rows are to be sorted. Equal keys keep their order, and NaN is the largest.
struct Sort {
  int keys = 0;
  Dim rows;
  Dim length;
  /// Only so many of each row's first keys are wanted. This is at most `length`.
  Dim kept;
  bool descending = false;
};

/// Adds the stages of a merge sort for a GPU, of which there are at most four. They write the positions of
/// the keys, in order, to the buffer `order`, which is int64[rows, kept]. If that is not given, it is a new
/// scratch buffer. Returns that buffer.
int add_sort(Workbench& bench, const Sort& sort, std::optional<int> order = std::nullopt);

}  // namespace cleave::kernel
