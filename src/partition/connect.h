#pragma once

#include "graph/graph.h"
#include "partition/partition.h"

namespace cleave::partition {

/// Works out every region's inputs and outputs from its nodes.
void connect(const graph::Graph& graph, Partition& partition);

}  // namespace cleave::partition
