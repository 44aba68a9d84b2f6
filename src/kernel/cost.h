#pragma once

#include "kernel/kernel.h"

namespace cleave::kernel {

/// Roughly the cycles that one core with 256-bit vectors takes, over the kernel's parameters. It is good for
/// telling small kernels from large ones, and no more.
Dim estimate_cycles(const Kernel& kernel);

/// The arithmetic operations that it does, over its parameters. A multiply-add is two.
Dim count_operations(const Kernel& kernel);

}  // namespace cleave::kernel
