#pragma once

#include "draw/diagram.h"
#include "draw/draw.h"
#include "place/plan.h"

namespace cleave::draw {

/// The plan as a flowchart. Between regions, arrows say what must come first; between nodes, what is read.
Diagram chart(const place::Plan& plan, Level level);

}  // namespace cleave::draw
