#pragma once

#include <optional>

#include "draw/diagram.h"
#include "draw/draw.h"
#include "draw/emphasis.h"
#include "draw/looks.h"

namespace cleave::draw {

/// Draws a region as a frame around its modules, and opens the costliest of those in turn. It draws nothing
/// if the region should stay one box at this level.
std::optional<Ends> chart_modules(const Scene& scene, const Emphasis& emphasis, partition::RegionId id,
                                  Level level, FrameId parent, Diagram& diagram);

}  // namespace cleave::draw
