#pragma once

#include "kernel/workbench.h"

namespace cleave::kernel {

/// Running sums along the middle axis of [outer, length, inner].
struct Scan {
  int terms = 0;
  int sums = 0;
  Dim outer;
  Dim length;
  Dim inner;
  /// If this is set, a sum leaves out the term at its own position.
  bool exclusive = false;
  bool backwards = false;
};

/// Adds the stages of a scan for a GPU. There is one for up to 64 terms, and there are never more than five.
/// The terms are converted to the compute type of the sums.
void add_scan(Workbench& bench, const Scan& scan);

}  // namespace cleave::kernel
