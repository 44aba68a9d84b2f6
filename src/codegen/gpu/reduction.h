#pragma once

#include <string>

#include "codegen/gpu/body.h"

namespace cleave::codegen::gpu {

/// Writes the loops of the Reduction `id`, and gives its result, which every lane of the team has.
///
/// A team of several lanes meets at barriers, so the whole group must get here, outside any block.
std::string emit_reduction(Body& body, ExprId id, Team team);

/// Fills the table `id` in shared memory. The team must be the whole group, and must get here only once.
void emit_table(Body& body, ExprId id, Team team);
std::string table_name(ExprId id);

/// Ends a run of a long sum, as kernel::kReductionRun describes. It takes two variables, and needs a block of
/// its own.
void end_run(Body& body, DType type, const std::string& total, const std::string& run);

}  // namespace cleave::codegen::gpu
