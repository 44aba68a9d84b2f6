#pragma once

#include "graph/graph.h"

namespace cleave::graph {

/// Rejects a node whose inputs, outputs and blocks do not fit its kind of control.
void check_blocks(const Node& node);

/// Rejects a graph with a constant whose elements could not be read.
void require_constants(const Graph& graph);

/// Checks all that graph.h promises. Importers reject faulty files first, so a failure here is a bug.
void verify(const Graph& graph);

}  // namespace cleave::graph
