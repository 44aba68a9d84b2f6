#pragma once

#include <cstdint>
#include <map>

#include "codegen/cpu/schedule.h"
#include "tensor/packing.h"

namespace cleave::codegen::cpu {

/// A schedule, and the orders in which it wants its constants.
struct PackedSchedule {
  /// The Loads that are packed have their offsets in the packed forms, but still their first buffers.
  Schedule schedule;
  std::map<kernel::ExprId, Packing> packings;
  /// If the product has dot instructions, this is the number of their steps along its innermost term.
  std::int64_t line_steps = 0;
};

/// Finds the constants that the schedule would read side by side if they were rearranged.
PackedSchedule choose_packings(Schedule schedule, Constants constants);

}  // namespace cleave::codegen::cpu
