#include "session/select_outputs.h"

#include <algorithm>

#include "support/error.h"
#include "support/text.h"

namespace cleave::session {

graph::OutputSet select_outputs(const graph::Graph& graph, std::span<const std::string> names) {
  for (const std::string& name : names) {
    if (std::ranges::count(graph.output_names, name) == 0)
      reject("the model has no output '{}'.{}", name, suggest_nearest(name, graph.output_names));
  }
  graph::OutputSet selected;
  for (std::size_t i = 0; i < graph.output_names.size(); ++i) {
    const std::string& name = graph.output_names[i];
    if (std::ranges::count(names, name) == 0 && !feeds_state(graph, name)) selected.omitted.push_back(i);
  }
  return selected;
}

}  // namespace cleave::session
