#include "draw/flow.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <set>
#include <unordered_map>
#include <utility>

namespace cleave::draw {
namespace {

using partition::RegionId;
using LatestFirst = std::set<std::size_t, std::greater<>>;

Flow gather_units(const partition::Partition& partition, const partition::Scope& scope) {
  Flow flow;
  for (const partition::Step& step : scope.steps) {
    if (const auto* control = std::get_if<partition::Control>(&step)) {
      flow.units.push_back({.regions = std::exchange(flow.condition, {}), .control = control});
      continue;
    }
    const RegionId id = std::get<RegionId>(step);
    const partition::Region& region = partition.regions[id];
    const bool is_own = region.name == scope.name || region.name.starts_with(scope.name + ".part");
    if (region.kind == partition::Kind::Condition && !is_own) {
      flow.condition.push_back(id);
    } else {
      flow.units.push_back({.regions = {id}});
    }
  }
  if (flow.units.size() > 1 && flow.units[0].control == nullptr &&
      partition.regions[flow.units[0].regions[0]].nodes.empty()) {
    flow.units.erase(flow.units.begin());
  }
  return flow;
}

std::vector<const graph::Node*> nodes_of(const Unit& unit, const partition::Partition& partition) {
  std::vector<const graph::Node*> nodes;
  for (const RegionId id : unit.regions)
    std::ranges::copy(partition.regions[id].nodes, std::back_inserter(nodes));
  if (unit.control != nullptr) nodes.push_back(unit.control->node);
  return nodes;
}

/// Walks back from the latest of `direct`, so each is met after all that could imply it.
std::vector<std::size_t> without_implied(const LatestFirst& direct, const std::vector<Unit>& units) {
  std::vector<std::size_t> kept;
  LatestFirst implied;
  for (const std::size_t next : direct) {
    while (!implied.empty() && *implied.begin() > next) {
      const std::vector<std::size_t>& earlier = units[implied.extract(implied.begin()).value()].after;
      implied.insert(earlier.begin(), earlier.end());
    }
    if (implied.insert(next).second) kept.push_back(next);
  }
  return kept;
}

}  // namespace

Flow flow_of(const partition::Partition& partition, const partition::Scope& scope) {
  Flow flow = gather_units(partition, scope);
  std::unordered_map<graph::ValueId, std::size_t> makers;
  std::unordered_map<std::int32_t, std::size_t> holders;
  for (std::size_t index = 0; index < flow.units.size(); ++index) {
    Unit& unit = flow.units[index];
    LatestFirst direct;
    const auto pass = [&](const std::vector<graph::ValueId>& reads,
                          const std::vector<graph::ValueId>& writes) {
      for (const graph::ValueId value : reads) {
        const auto maker = makers.find(value);
        if (maker != makers.end() && maker->second != index) direct.insert(maker->second);
      }
      for (const graph::ValueId value : writes) makers[value] = index;
    };
    for (const RegionId id : unit.regions) pass(partition.regions[id].inputs, partition.regions[id].outputs);
    if (unit.control != nullptr) pass(graph::reads_of(*unit.control->node), unit.control->node->outputs);
    for (const graph::Node* node : nodes_of(unit, partition)) {
      for (const std::int32_t earlier : partition.effects.before(*node)) direct.insert(holders.at(earlier));
      holders[node->id] = index;
    }
    direct.erase(index);
    unit.after = without_implied(direct, flow.units);
  }
  return flow;
}

}  // namespace cleave::draw
