#pragma once

#include "kernel/kernel.h"

namespace cleave::kernel {

/// Joins neighbouring loops that every access walks as one, so that inner loops are long and loop nests
/// shallow.
void merge_axes(Kernel& kernel);

/// The same for the loops of Folds alone.
void merge_fold_axes(Kernel& kernel);

}  // namespace cleave::kernel
