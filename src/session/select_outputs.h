#pragma once

#include <span>
#include <string>

#include "graph/boundary.h"

namespace cleave::session {

/// Returns the outputs of these names, and those that feed the state. Rejects a name that is no output's.
graph::OutputSet select_outputs(const graph::Graph& graph, std::span<const std::string> names);

}  // namespace cleave::session
