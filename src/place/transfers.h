#pragma once

#include <vector>

#include "place/plan.h"

namespace cleave::place {

/// The copies that follow from the plan's node devices, in the order in which they are first needed.
///
/// A value stays where it was made, also when an If or a loop hands it on, and is copied once to each other
/// device that reads it. Inputs start on the cpu, which also reads predicates, trip counts and outputs.
/// Constants, and arithmetic on shapes, are known everywhere.
std::vector<Transfer> find_transfers(const Plan& plan);

}  // namespace cleave::place
