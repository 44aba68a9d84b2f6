#pragma once

#include <optional>

#include "codegen/cpu/schedule.h"

namespace cleave::codegen::cpu {

/// Chooses the tiles for a kernel's product, if it has one whose vectors lie side by side or can be packed
/// so.
std::optional<Tiling> schedule_tiles(const kernel::Kernel& kernel, Constants constants, const Target& target);

}  // namespace cleave::codegen::cpu
