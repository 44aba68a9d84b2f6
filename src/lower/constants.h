#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace cleave::lower {

/// By value id: the elements of each small output of a node that are the same whenever the node runs, for any
/// inputs of the declared types. The file's annotations play no part in it.
std::vector<std::optional<Tensor>> find_constants(const graph::Graph& graph);

/// Whether the node, and all inside it, is known to do nothing but give its outputs.
bool is_known_pure(const graph::Graph& graph, const graph::Node& node);

}  // namespace cleave::lower
