#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "partition/connect.h"
#include "partition/grouping.h"
#include "partition/partition.h"

namespace cleave::partition {
namespace {

using Labels = std::vector<std::int32_t>;

/// The edges between the nodes of one region, by their places in it.
struct Edges {
  std::vector<std::vector<std::size_t>> readers;
  std::vector<std::size_t> unmet;
};

Edges find_edges(const Nodes& nodes, const graph::Effects& effects) {
  Edges edges{std::vector<std::vector<std::size_t>>(nodes.size()), std::vector<std::size_t>(nodes.size())};
  std::unordered_map<graph::ValueId, std::size_t> makers;
  std::unordered_map<std::int32_t, std::size_t> places;
  for (std::size_t place = 0; place < nodes.size(); ++place) {
    const auto follow = [&](const auto& earlier, std::int32_t key) {
      const auto found = earlier.find(key);
      if (found == earlier.end()) return;
      edges.readers[found->second].push_back(place);
      ++edges.unmet[place];
    };
    for (const graph::ValueId value : graph::reads_of(*nodes[place])) follow(makers, value);
    for (const std::int32_t id : effects.before(*nodes[place])) follow(places, id);
    places[nodes[place]->id] = place;
    for (const graph::ValueId output : nodes[place]->outputs) makers[output] = place;
  }
  return edges;
}

/// Each part starts at the first node left, and takes every node of that label that can run by then. So parts
/// read only earlier parts, and are as large as they can be.
std::vector<Nodes> find_parts(const Nodes& nodes, const Labels& labels, const graph::Effects& effects) {
  const auto label_at = [&](std::size_t place) { return labels[nodes[place]->id]; };
  Edges edges = find_edges(nodes, effects);
  std::map<std::int32_t, std::set<std::size_t>> ready;
  for (std::size_t place = 0; place < nodes.size(); ++place) {
    if (edges.unmet[place] == 0) ready[label_at(place)].insert(place);
  }
  std::vector<Nodes> parts;
  for (std::size_t first = 0; first < nodes.size(); ++first) {
    std::set<std::size_t>& queue = ready[label_at(first)];
    if (!queue.contains(first)) continue;  // An earlier part took it.
    Nodes& part = parts.emplace_back();
    while (!queue.empty()) {
      const std::size_t place = queue.extract(queue.begin()).value();
      part.push_back(nodes[place]);
      for (const std::size_t reader : edges.readers[place]) {
        if (--edges.unmet[reader] == 0) ready[label_at(reader)].insert(reader);
      }
    }
  }
  return parts;
}

struct Cutter {
  const Labels& labels;
  const graph::Effects& effects;
  std::vector<Region> before;
  std::vector<Region> after;
  std::vector<RegionId> origins;

  void cut_scope(Scope& scope) {
    for (Step& step : std::exchange(scope.steps, {})) {
      if (auto* control = std::get_if<Control>(&step)) {
        for (Scope& inner : control->scopes) cut_scope(inner);
        scope.steps.push_back(std::move(step));
      } else {
        cut_region(std::get<RegionId>(step), scope);
      }
    }
  }

  void cut_region(RegionId id, Scope& scope) {
    const auto add = [&](Region region) {
      scope.steps.emplace_back(static_cast<RegionId>(after.size()));
      after.push_back(std::move(region));
      origins.push_back(id);
    };
    Region& region = before[id];
    const auto like_first = [&](const graph::Node* node) {
      return labels[node->id] == labels[region.nodes.front()->id];
    };
    if (std::ranges::all_of(region.nodes, like_first)) {
      add(std::move(region));
      return;
    }
    for (int number = 0; Nodes & nodes : find_parts(region.nodes, labels, effects)) {
      add({.name = region.name + ".part" + std::to_string(number++),
           .kind = region.kind,
           .block = region.block,
           .nodes = std::move(nodes)});
    }
  }
};

}  // namespace

std::vector<RegionId> cut(const graph::Graph& graph, Partition& partition, const Labels& labels) {
  Cutter cutter{.labels = labels, .effects = partition.effects, .before = std::move(partition.regions)};
  cutter.cut_scope(partition.main);
  partition.regions = std::move(cutter.after);
  if (partition.regions.size() != cutter.before.size()) connect(graph, partition);
  return std::move(cutter.origins);
}

}  // namespace cleave::partition
