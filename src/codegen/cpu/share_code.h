#pragma once

#include <span>

#include "codegen/cpu/schedule.h"
#include "runtime/program.h"

namespace cleave::codegen::cpu {

/// Makes equal the kernels that differ only in some numbers, such as the scales and zero points of a
/// quantised model's layers, so that they are compiled once. Each launch gets its own numbers as a constant:
///
///     y = sum * 0.0027          y = sum * b2[0], with b2 = [0.0027]
///     y = sum * 0.0013    ->    y = sum * b2[0], with b2 = [0.0013]
void share_code(runtime::Program& program, std::span<Schedule> schedules);

}  // namespace cleave::codegen::cpu
