#include "session/iterate/loop_probe.h"

#include <algorithm>
#include <vector>

#include "runtime/listener.h"
#include "support/error.h"
#include "support/text.h"

namespace cleave::session {
namespace {

/// Adds a probe without a callback for each value that is defined in a loop's body.
void list_loop_values(const graph::Block& block, bool is_in_body, std::vector<graph::Probe>& probes) {
  const auto add = [&](graph::Probe::Point point, std::int32_t id,
                       const std::vector<graph::ValueId>& values) {
    for (const graph::ValueId value : values) {
      if (is_in_body && value != graph::kNoValue) probes.push_back({point, id, {value}});
    }
  };
  add(graph::Probe::Point::BlockStart, block.id, block.parameters);
  for (const graph::Node& node : block.nodes) {
    add(graph::Probe::Point::AfterNode, node.id, node.outputs);
    for (const graph::Block& inner : node.blocks) {
      const bool is_body = node.control != graph::Control::If && &inner == &node.blocks.back();
      list_loop_values(inner, is_in_body || is_body, probes);
    }
  }
}

struct LoopValues {
  std::vector<graph::Probe> probes;
  std::vector<std::string> names;

  explicit LoopValues(const graph::Graph& graph) {
    list_loop_values(graph.body, false, probes);
    for (const graph::Probe& probe : probes) names.push_back(graph.values[probe.values[0]].name);
  }

  const graph::Probe* find(const std::string& name) const {
    auto found = std::ranges::find(names, name);
    // A name that the file also uses elsewhere, as a `while` does for its state, has gained "#2".
    if (found == names.end())
      found =
          std::ranges::find_if(names, [&](const std::string& each) { return each.starts_with(name + "#"); });
    return found == names.end() || name.empty() ? nullptr : &probes[found - names.begin()];
  }
};

/// Returns the probe without its callback.
graph::Probe place_probe(const graph::Graph& graph, const std::string& name) {
  for (const graph::Node& node : graph.body.nodes) {
    const auto note = node.attributes.find(kShownValues);
    if (note == node.attributes.end() || node.control == graph::Control::None || !node.blocks.empty())
      continue;
    const auto& names = std::get<std::vector<std::string>>(note->second);
    if (std::ranges::count(names, name) != 0) return {};
    reject("the bundle cannot show '{0}'.{1} To iterate over it, compile the model with --iterate {0}", name,
           suggest_nearest(name, names));
  }
  const LoopValues values(graph);
  const graph::Probe* found = values.find(name);
  if (found == nullptr)
    reject("no loop's body has a value '{}'.{}", name, suggest_nearest(name, values.names));
  return *found;
}

}  // namespace

bool has_loop_value(const graph::Graph& graph, const std::string& name) {
  return LoopValues(graph).find(name) != nullptr;
}

graph::Probe loop_probe(const graph::Graph& graph, const std::string& name) {
  graph::Probe probe = place_probe(graph, name);
  probe.look = [name](std::span<const Tensor* const> shown) {
    if (shown[0] == nullptr)
      unsupported("'{}' is a sequence or an optional, but only tensors are given", name);
    runtime::Listening::current()->hear(*shown[0]);
  };
  return probe;
}

}  // namespace cleave::session
