#include "partition/connect.h"

#include <vector>

namespace cleave::partition {
namespace {

using graph::ValueId;

constexpr RegionId kNoRegion = -1;

struct Uses {
  RegionId maker = kNoRegion;
  RegionId last_reader = kNoRegion;
  bool leaves_its_region = false;
};

void find_inputs(const graph::Graph& graph, Region& region, RegionId id, std::vector<Uses>& uses) {
  region.inputs.clear();
  for (const graph::Node* node : region.nodes) {
    for (const ValueId value : graph::reads_of(*node)) {
      Uses& use = uses[value];
      if (use.maker != id && use.last_reader != id && !graph.values[value].constant) {
        region.inputs.push_back(value);
        use.leaves_its_region = true;
      }
      use.last_reader = id;
    }
    for (const ValueId output : node->outputs) {
      if (output != graph::kNoValue) uses[output].maker = id;
    }
  }
}

void find_outputs(Region& region, const std::vector<Uses>& uses) {
  region.outputs.clear();
  std::vector<ValueId> unread;
  for (const graph::Node* node : region.nodes) {
    for (const ValueId output : node->outputs) {
      if (output == graph::kNoValue) continue;
      if (uses[output].leaves_its_region) region.outputs.push_back(output);
      if (uses[output].last_reader == kNoRegion) unread.push_back(output);
    }
  }
  if (region.outputs.empty()) region.outputs = std::move(unread);
}

}  // namespace

void connect(const graph::Graph& graph, Partition& partition) {
  std::vector<Uses> uses(graph.values.size());
  const auto read_outside = [&](const std::vector<ValueId>& values) {
    for (const ValueId value : values) {
      if (value != graph::kNoValue) uses[value].leaves_its_region = true;
    }
  };
  read_outside(graph.body.results);
  for_each_control(partition.main, [&](const Control& control) {
    read_outside(control.node->inputs);
    for (const graph::Block& block : control.node->blocks) read_outside(block.results);
  });
  for (RegionId id = 0; Region & region : partition.regions) find_inputs(graph, region, id++, uses);
  for (Region& region : partition.regions) find_outputs(region, uses);
}

}  // namespace cleave::partition
