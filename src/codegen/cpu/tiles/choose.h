#pragma once

#include <optional>

#include "codegen/cpu/schedule.h"

namespace cleave::codegen::cpu {

/// Chooses the tiles for a kernel's product, if it has one whose vectors lie side by side, or can be packed
/// so, or are used by enough rows to be worth gathering.
std::optional<Tiling> schedule_tiles(const kernel::Kernel& kernel, Constants constants, const Target& target);

/// Chooses the tiles of a product in dots again, for a target whose one instruction takes a whole step. The
/// weights may have been packed, since the panels keep their width.
Tiling retile_dots(const kernel::Kernel& kernel, Tiling tiling, const Target& target);

}  // namespace cleave::codegen::cpu
