#pragma once

#include <map>

#include "passes/rewrite.h"

/// Strip-mining along a parallel axis. An axis is parallel in some work if no position along it reads
/// another, as is the first axis of `x` below. The work can then be done one tile of that axis at a time.
///
///     s = x @ w                    for t in 0..4:
///     y = s / sum(s, axis=1)  =>     s = x[16*t : 16*t + 16] @ w
///                                    y[16*t : 16*t + 16] = s / sum(s, axis=1)
namespace cleave::passes {

/// Holds the parallel axis of each value that the work makes.
using ParallelAxes = std::map<ir::ValueId, int>;

/// What an instruction does with the parallel axis of its operands.
enum class Flow : std::uint8_t {
  /// None of its operands has one.
  Unrelated,
  /// The axis is parallel in the instruction too.
  Parallel,
  /// The instruction mixes positions along the axis, or is not on the host, or is of a kind that is not
  /// tiled.
  Stops,
};

/// Adds the instruction's result to `axes` if the flow is Parallel.
Flow follow_parallel_axis(const ir::Function& function, const ir::Instruction& instruction,
                          ParallelAxes& axes);

/// Whether one operand of a product lacks the parallel axis, so that each tile would read all of it again.
bool shares_an_operand(const ir::Instruction& instruction, const ParallelAxes& axes);

/// Shrinks the values in `axes` to `tile` positions along their parallel axis. The instructions that make
/// them then read a slice of each other operand, which starts at `first`.
Instructions restrict_to_tile(ir::Function& function, Instructions instructions, const ParallelAxes& axes,
                              const Dim& first, const Dim& tile);

}  // namespace cleave::passes
