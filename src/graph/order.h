#pragma once

#include "graph/effects.h"
#include "graph/graph.h"

namespace cleave::graph {

/// Puts each of the block's nodes after those that it or its blocks read, and those that its effects follow.
/// A node moves only to get ahead of one that needs it. Inner blocks must be in order already. Rejects a
/// cycle, and names its nodes.
void sort_nodes(const Graph& graph, Block& block, const Effects& effects = {});

}  // namespace cleave::graph
