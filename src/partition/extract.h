#pragma once

#include <span>

#include "graph/graph.h"
#include "partition/partition.h"

namespace cleave::partition {

/// The region as a graph that runs alone, with the original names and only the constants that it reads.
/// `types` is by the value ids of `graph`.
graph::Graph extract(const graph::Graph& graph, std::span<const graph::Type> types, const Region& region);

}  // namespace cleave::partition
