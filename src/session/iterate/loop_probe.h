#pragma once

#include <string>
#include <string_view>

#include "graph/graph.h"
#include "graph/probe.h"

namespace cleave::session {

/// A bundle's outline has no bodies. Each of its branches and loops has this note instead, which lists the
/// values that the bundle can show.
constexpr std::string_view kShownValues = "_shown_values";

/// Makes the probe that shows a value of a loop's body to the listener of each call. The value may be the
/// body's input, or lie in a block inside the body. Rejects any other name. For a bundle's outline, the probe
/// has only its callback.
graph::Probe loop_probe(const graph::Graph& graph, const std::string& name);

bool has_loop_value(const graph::Graph& graph, const std::string& name);

}  // namespace cleave::session
