#pragma once

#include <span>
#include <vector>

#include "codegen/cpu/schedule.h"
#include "runtime/program.h"

namespace cleave::codegen::cpu {

/// Chooses a schedule for each launch on the host, and packs its constants in the order in which that
/// schedule reads them. A weight that has another form already is read in that one. The result is
/// indexed as `kernels` is.
///
///     constant %1: float32[64, 48]               constant %3: float32[2, 64, 24]
///     launch kernel 0(%0, %1) into %2       =>   launch kernel 0(%0, %3) into %2
///                                                kernel 0 has packed tiles of 4 by 24
std::vector<Schedule> schedule_launches(runtime::Program& program, std::span<const kernel::Kernel> kernels,
                                        const Target& target);

}  // namespace cleave::codegen::cpu
