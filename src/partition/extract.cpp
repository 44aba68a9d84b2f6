#include "partition/extract.h"

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "graph/init.h"

namespace cleave::partition {
namespace {

using graph::ValueId;

/// Gives copied nodes, blocks and values the ids of a new graph.
class Renumberer {
 public:
  Renumberer(const graph::Graph& source, std::span<const graph::Type> types, graph::Graph& target)
      : source_(source), types_(types), target_(target) {}

  void renumber_body() {
    target_.block_count = 0;
    renumber(target_.body);
    std::ranges::sort(nodes_, {}, &graph::Node::id);
    for (graph::Node* node : nodes_) node->id = target_.node_count++;
  }

 private:
  void renumber(graph::Block& block) {
    block.id = target_.block_count++;
    renumber(block.parameters);
    for (graph::Node& node : block.nodes) {
      nodes_.push_back(&node);
      renumber(node.inputs);
      for (graph::Block& inner : node.blocks) renumber(inner);
      renumber(node.outputs);
    }
    renumber(block.results);
  }

  void renumber(std::vector<ValueId>& values) {
    for (ValueId& value : values) {
      if (value == graph::kNoValue) continue;
      const auto [entry, is_new] = ids_.try_emplace(value, static_cast<ValueId>(target_.values.size()));
      if (is_new) {
        target_.values.push_back(source_.values[value]);
        target_.values.back().type = types_[value];
      }
      value = entry->second;
    }
  }

  const graph::Graph& source_;
  std::span<const graph::Type> types_;
  graph::Graph& target_;
  std::unordered_map<ValueId, ValueId> ids_;
  std::vector<graph::Node*> nodes_;
};

}  // namespace

graph::Graph extract(const graph::Graph& graph, std::span<const graph::Type> types, const Region& region) {
  graph::Graph result{.dialect = graph.dialect,
                      .opsets = graph.opsets,
                      .body = {.parameters = region.inputs, .results = region.outputs}};
  for (const graph::Node* node : region.nodes) result.body.nodes.push_back(*node);
  if (region.kind == Kind::Init) {
    result.name = graph::kInit;  // It says all that the marks do.
    for (graph::Node& node : result.body.nodes) graph::mark_init(node, false);
  }
  for (const ValueId output : region.outputs) result.output_names.push_back(graph.values[output].name);
  Renumberer(graph, types, result).renumber_body();
  return result;
}

}  // namespace cleave::partition
