#pragma once

#include <string_view>

#include "graph/graph.h"

/// A module's function `init`, as nodes of the function that is run.
namespace cleave::graph {

/// The name of the function, and of the region.
constexpr std::string_view kInit = "init";

/// The mark is an attribute, so that it lasts when the graph is saved as one function.
void mark_init(Node& node, bool marked = true);
bool is_marked_init(const Node& node);
bool has_init(const Graph& graph);

/// Puts `init`'s nodes, marked, before the graph's. An input of the graph gives way to the output of `init`
/// that has its name. `init`'s inputs become inputs of the graph, and those with one name are one.
void adopt_init(Graph& graph, Graph init);

}  // namespace cleave::graph
