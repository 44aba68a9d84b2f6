#include "draw/parts.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <unordered_map>
#include <utility>

namespace cleave::draw {
namespace {

constexpr std::size_t kMostChildren = 200;

using Part = Parts::Part;
using Nodes = std::vector<const graph::Node*>;

Nodes without_shapes(Nodes nodes, const std::vector<bool>& is_shape) {
  std::erase_if(nodes, [&](const graph::Node* node) { return is_shape[node->id]; });
  return nodes;
}

class Splitter {
 public:
  Splitter(const Scene& scene, const plan::Module& module)
      : plan_(scene.plan),
        module_(module),
        is_shape_(scene.is_shape),
        nodes_(without_shapes(module.nodes, is_shape_)) {
    for (const graph::Node* node : nodes_) places_.emplace(node, places_.size());
  }

  Parts split(Looseness looseness, std::span<const graph::ValueId> results) && {
    add_children();
    connect(looseness);
    for (const graph::ValueId value : results) {
      for (const std::size_t part : origins_[value]) parts_[part].gives_result = true;
    }
    Parts result;
    for (const graph::Node* node : module_.nodes) {
      if (!holders_.contains(node)) result.others.push_back(node);
    }
    add_turns();
    const std::vector<std::size_t> order = find_order();
    for (const std::size_t part : order) result.parts.push_back(std::move(parts_[part]));
    result.links = find_links(order);
    return result;
  }

 private:
  /// Exporters move some of a module's nodes far from the rest, so its middle node says best where it is.
  std::size_t middle_of(const Part& part) const {
    const Nodes nodes = without_shapes(part.nodes, is_shape_);
    return places_.at(nodes[(nodes.size() - 1) / 2]);
  }

  void add_children() {
    for (const plan::Module& child : module_.children) {
      if (!without_shapes(child.nodes, is_shape_).empty()) parts_.push_back({&child, child.nodes});
    }
    std::ranges::sort(parts_, {}, [&](const Part& part) { return middle_of(part); });
    for (std::size_t part = 0; part < parts_.size(); ++part) {
      for (const graph::Node* node : parts_[part].nodes) holders_[node] = part;
    }
  }

  /// Gives the module's own nodes their parts, and finds the parts from which each part reads.
  void connect(Looseness looseness) {
    const bool are_grouped = without_shapes(module_.own, is_shape_).size() > looseness.most_apart;
    // A part's stage is one more than the index of the last child that it follows.
    std::vector<std::size_t> stages(parts_.size());
    std::iota(stages.begin(), stages.end(), 1);
    std::map<std::size_t, std::size_t> groups;
    feeders_.resize(parts_.size());
    for (const graph::Node* node : nodes_) {
      std::set<std::size_t> sources;
      for (const graph::ValueId value : graph::reads_of(*node))
        sources.insert(origins_[value].begin(), origins_[value].end());
      if (!holders_.contains(node) && plan::load_of(plan_, {node}).estimate > looseness.negligible) {
        std::size_t stage = 0;
        for (const std::size_t source : sources) stage = std::max(stage, stages[source]);
        const std::size_t part =
            are_grouped ? groups.try_emplace(stage, parts_.size()).first->second : parts_.size();
        stages.resize(std::max(part + 1, stages.size()), stage);
        parts_.resize(stages.size());
        feeders_.resize(stages.size());
        parts_[part].nodes.push_back(node);
        holders_[node] = part;
      }
      if (const auto holder = holders_.find(node); holder != holders_.end()) {
        sources.erase(holder->second);
        feeders_[holder->second].merge(sources);
        sources = {holder->second};
      }
      for (const graph::ValueId output : node->outputs) origins_[output] = sources;
    }
  }

  /// Says whether the part starts and ends after the other, though it feeds it. They then take turns, and the
  /// way forward leads through nodes outside the module.
  bool trails(std::size_t part, std::size_t other) const {
    const Nodes own = without_shapes(parts_[part].nodes, is_shape_);
    const Nodes others = without_shapes(parts_[other].nodes, is_shape_);
    return places_.at(own.front()) > places_.at(others.front()) &&
           places_.at(own.back()) > places_.at(others.back());
  }

  void add_turns() {
    for (std::size_t part = 0; part < parts_.size(); ++part) {
      for (const std::size_t feeder : feeders_[part]) {
        if (trails(feeder, part)) feeders_[feeder].insert(part);
      }
    }
  }

  /// Each part follows those that feed it, except where parts feed each other.
  std::vector<std::size_t> find_order() const {
    std::map<std::size_t, std::size_t> waiting;
    for (std::size_t part = 0; part < parts_.size(); ++part) waiting[middle_of(parts_[part])] = part;
    std::vector<bool> is_placed(parts_.size());
    std::vector<std::size_t> order;
    while (!waiting.empty()) {
      auto next = std::ranges::find_if(waiting, [&](const auto& entry) {
        return std::ranges::all_of(feeders_[entry.second],
                                   [&](std::size_t feeder) { return is_placed[feeder]; });
      });
      if (next == waiting.end()) next = waiting.begin();
      is_placed[order.emplace_back(next->second)] = true;
      waiting.erase(next);
    }
    return order;
  }

  std::vector<Parts::Link> find_links(const std::vector<std::size_t>& order) const {
    std::vector<Parts::Link> links;
    std::vector<std::set<std::size_t>> ancestors(order.size());
    for (std::size_t to = 0; to < order.size(); ++to) {
      for (std::size_t from = to; from-- > 0;) {
        if (!feeders_[order[to]].contains(order[from])) continue;
        const bool is_implied = !ancestors[to].insert(from).second;
        links.push_back({from, to, feeders_[order[from]].contains(order[to]), is_implied});
        if (!is_implied) ancestors[to].insert(ancestors[from].begin(), ancestors[from].end());
      }
    }
    return links;
  }

  const plan::Plan& plan_;
  const plan::Module& module_;
  const std::vector<bool>& is_shape_;
  /// These are the module's nodes without its shape arithmetic.
  Nodes nodes_;
  std::unordered_map<const graph::Node*, std::size_t> places_;
  std::vector<Part> parts_;
  /// These give the part that holds each node, and the parts from which each part reads.
  std::unordered_map<const graph::Node*, std::size_t> holders_;
  std::vector<std::set<std::size_t>> feeders_;
  /// These are the parts from which each value comes, directly or through nodes that are in no part.
  std::unordered_map<graph::ValueId, std::set<std::size_t>> origins_;
};

}  // namespace

bool has_parts(const Scene& scene, const plan::Module& module) {
  const auto is_worth_a_box = [&](const plan::Module& child) {
    return child.nodes.size() > 1 && !without_shapes(child.nodes, scene.is_shape).empty();
  };
  return module.children.size() <= kMostChildren && std::ranges::any_of(module.children, is_worth_a_box);
}

Parts parts_of(const Scene& scene, const plan::Module& module, Looseness looseness,
               std::span<const graph::ValueId> results) {
  return Splitter(scene, module).split(looseness, results);
}

plan::Module modules_in(const plan::Plan& plan, partition::RegionId id, plan::Repeats repeats) {
  plan::Module root = plan::find_modules(plan.partition.regions[id].nodes, plan.graph->dialect, repeats);
  const bool is_wrapper = root.own.empty() && root.children.size() == 1 && root.children[0].repeats == 1;
  const bool is_large_part = root.nodes.size() >= kLargeRegion && plan.partition.regions.size() > 1;
  if (is_wrapper && !is_large_part) return std::move(root.children[0]);
  return root;
}

}  // namespace cleave::draw
