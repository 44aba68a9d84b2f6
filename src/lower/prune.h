#pragma once

#include "lower/lower.h"

namespace cleave::lower {

/// Returns the graph without the nodes that serve only the outputs that `options` omits. Dead code removal
/// comes too late for that: by then an unsupported op has been refused, and each op has left checks on its
/// sizes.
///
/// An empty vector takes the place of each omitted output, and of each value that an If or a loop passes on
/// only for such an output. Assertions, ops with effects and all that a probe watches stay. No id changes.
graph::Graph prune(graph::Graph graph, const Options& options);

}  // namespace cleave::lower
