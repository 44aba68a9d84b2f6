#include "lower/prune.h"

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "graph/called.h"
#include "runtime/custom_ops/custom_ops.h"

namespace cleave::lower {
namespace {

using graph::ValueId;

/// A lane is the way that one of a control node's outputs takes through it.
struct Lane {
  /// These are the node's output, and the blocks' parameters that carry it. The lane is needed if one of them
  /// is.
  std::vector<ValueId> ends;
  /// These point to the node's input and the blocks' results that feed the lane.
  std::vector<ValueId*> sources;
};

/// A Scan has no lanes, since its attributes depend on the ranks of what it stacks. Nor has a node whose
/// counts do not fit together, which lowering rejects.
std::vector<Lane> lanes_of(graph::Node& node) {
  if (node.blocks.empty() || node.control == graph::Control::Scan || !graph::arguments_of(node).empty())
    return {};
  // ONNX's Loop has two inputs and parameters before its state, and one result.
  const std::size_t skipped = node.control == graph::Control::Loop ? 2 : 0;
  const std::size_t carried =
      node.control == graph::Control::If ? 0 : std::max(node.inputs.size(), skipped) - skipped;
  std::vector<Lane> lanes(node.outputs.size());
  for (std::size_t i = 0; i < lanes.size(); ++i) {
    lanes[i].ends.push_back(node.outputs[i]);
    if (i < carried) lanes[i].sources.push_back(&node.inputs[skipped + i]);
    for (graph::Block& block : node.blocks) {
      if (i < carried && skipped + i >= block.parameters.size()) return {};
      if (i < carried) lanes[i].ends.push_back(block.parameters[skipped + i]);
      if (node.control == graph::Control::While && &block == node.blocks.data()) continue;
      const std::size_t result = (skipped / 2) + i;
      if (result >= block.results.size()) return {};
      lanes[i].sources.push_back(&block.results[result]);
    }
  }
  return lanes;
}

class Pruner {
 public:
  Pruner(graph::Graph graph, const Options& options)
      : graph_(std::move(graph)),
        options_(options),
        is_needed_(graph_.values.size()),
        is_kept_(graph_.node_count),
        is_watched_(graph_.block_count) {}

  graph::Graph prune() && {
    stand_in_ = static_cast<ValueId>(graph_.values.size());
    graph_.values.push_back({.type = graph::type_of(Tensor()), .constant = Tensor()});
    is_needed_.push_back(true);
    for (const std::size_t output : options_.outputs.omitted) graph_.body.results[output] = stand_in_;
    for (const ValueId result : graph_.body.results) need(result);
    for (const graph::Probe& probe : options_.probes) {
      (probe.point == graph::Probe::Point::AfterNode ? is_kept_ : is_watched_)[probe.id] = true;
      for (const ValueId value : probe.values) need(value);
    }
    // A loop's body may need state that only an earlier iteration gives.
    while (std::exchange(has_grown_, false)) mark(graph_.body);
    sweep(graph_.body);
    return std::move(graph_);
  }

 private:
  bool is_needed(ValueId value) const { return value != graph::kNoValue && is_needed_[value]; }

  bool has_needed(const std::vector<ValueId>& values) const {
    return std::ranges::any_of(values, [&](ValueId value) { return is_needed(value); });
  }

  void need(ValueId value) {
    if (value != graph::kNoValue && !is_needed_[value]) has_grown_ = is_needed_[value] = true;
  }

  /// A node with no outputs is there for what it does, as an assertion is.
  bool acts(const graph::Node& node) const {
    if (node.outputs.empty() || node.op.find("assert") != std::string::npos) return node.blocks.empty();
    if (options_.is_foreign(node)) return options_.foreign->at(node.id).has_effects;
    return options_.custom_ops != nullptr && options_.custom_ops->effect_of(node) != graph::Effect::Pure;
  }

  std::vector<ValueId*> unneeded_sources(graph::Node& node) const {
    std::vector<ValueId*> sources;
    for (const Lane& lane : lanes_of(node)) {
      if (!has_needed(lane.ends)) sources.insert(sources.end(), lane.sources.begin(), lane.sources.end());
    }
    return sources;
  }

  /// Returns whether the block must run.
  bool mark(graph::Block& block) {
    bool runs = is_watched_[block.id];
    for (graph::Node& node : std::views::reverse(block.nodes)) {
      bool is_kept = is_kept_[node.id] || has_needed(node.outputs) || acts(node);
      for (graph::Block& inner : node.blocks) is_kept |= mark(inner) || has_needed(inner.parameters);
      if (!is_kept) continue;
      runs = is_kept_[node.id] = true;
      const std::vector<ValueId*> unneeded = unneeded_sources(node);
      const auto need_others = [&](std::vector<ValueId>& values) {
        for (ValueId& value : values) {
          if (std::ranges::count(unneeded, &value) == 0) need(value);
        }
      };
      need_others(node.inputs);
      for (graph::Block& inner : node.blocks) need_others(inner.results);
    }
    return runs;
  }

  void sweep(graph::Block& block) {
    std::erase_if(block.nodes, [&](const graph::Node& node) { return !is_kept_[node.id]; });
    for (graph::Node& node : block.nodes) {
      for (ValueId* source : unneeded_sources(node)) *source = stand_in_;
      for (graph::Block& inner : node.blocks) sweep(inner);
    }
  }

  graph::Graph graph_;
  const Options& options_;
  /// These are by the id of a value, of a node and of a block.
  std::vector<bool> is_needed_;
  std::vector<bool> is_kept_;
  std::vector<bool> is_watched_;
  bool has_grown_ = true;
  ValueId stand_in_ = graph::kNoValue;
};

}  // namespace

graph::Graph prune(graph::Graph graph, const Options& options) {
  return Pruner(std::move(graph), options).prune();
}

}  // namespace cleave::lower
