#include "partition/partition.h"

#include <utility>

#include "graph/init.h"
#include "partition/connect.h"
#include "partition/grouping.h"
#include "support/error.h"

namespace cleave::partition {
namespace {

/// What a block is to its control node.
struct Role {
  const char* name;
  Kind kind;
};

Role role_of(const graph::Node& node, std::size_t block) {
  if (node.control == graph::Control::If) return {block == 0 ? "then" : "else", Kind::Branch};
  if (node.control == graph::Control::While && block == 0) return {"cond", Kind::Condition};
  return {"body", Kind::Body};
}

class Splitter {
 public:
  explicit Splitter(Partition& partition) : partition_(partition) {}

  void add_steps(Scope& scope, Grouping& grouping, int depth) {
    if (!grouping.init.empty()) add(scope, std::string(graph::kInit), Kind::Init, std::move(grouping.init));
    if (!grouping.entry.empty()) add(scope, scope.name + ".entry", Kind::Entry, std::move(grouping.entry));
    for (Stage& stage : grouping.stages) {
      Control control{.name = scope.name + "." + stage.name, .node = stage.control};
      if (stage.control->control == graph::Control::If) {
        add(scope, control.name + ".cond", Kind::Condition, std::move(stage.condition));
      }
      for (std::size_t block = 0; block < stage.control->blocks.size(); ++block) {
        control.scopes.push_back(split_block(control, block, depth + 1));
      }
      scope.steps.emplace_back(std::move(control));
      for (Group& group : stage.continuations) {
        add(scope, scope.name + "." + group.name, Kind::Continuation, std::move(group.nodes));
      }
    }
  }

 private:
  Scope split_block(const Control& control, std::size_t block, int depth) {
    const graph::Node& node = *control.node;
    const Role role = role_of(node, block);
    Scope scope{.name = control.name + "." + role.name, .block = &node.blocks[block]};
    Grouping grouping = group_nodes(
        *scope.block, partition_.effects,
        {.returns_predicate = node.control == graph::Control::Loop, .whole = depth == partition_.depth});
    add(scope, scope.name, role.kind, grouping.stages.empty() ? std::exchange(grouping.entry, {}) : Nodes());
    add_steps(scope, grouping, depth);
    if (node.control == graph::Control::Loop || node.control == graph::Control::Scan) {
      add(scope, control.name + ".cond", Kind::Condition, std::move(grouping.condition));
    }
    return scope;
  }

  void add(Scope& scope, std::string name, Kind kind, Nodes nodes) {
    scope.steps.emplace_back(static_cast<RegionId>(partition_.regions.size()));
    partition_.regions.push_back(
        {.name = std::move(name), .kind = kind, .block = scope.block->id, .nodes = std::move(nodes)});
  }

  Partition& partition_;
};

}  // namespace

std::string_view name_of(Kind kind) {
  switch (kind) {
    case Kind::Entry: return "entry";
    case Kind::Condition: return "condition";
    case Kind::Branch: return "branch";
    case Kind::Body: return "body";
    case Kind::Init: return "init";
    case Kind::Continuation: break;
  }
  return "continuation";
}

Partition partition(const graph::Graph& graph, std::optional<int> depth, graph::Effects effects) {
  if (depth && *depth < 1) reject("the depth is {}, but must be 1 or more", *depth);
  Partition result{
      .main = {.name = graph.name, .block = &graph.body}, .depth = depth, .effects = std::move(effects)};
  Grouping grouping = group_nodes(graph.body, result.effects, {});
  Splitter(result).add_steps(result.main, grouping, 0);
  connect(graph, result);
  return result;
}

std::vector<const graph::Node*> operations_of(const Region& region) {
  Nodes operations;
  const auto add = [&](const graph::Node& node) {
    if (node.control == graph::Control::None) operations.push_back(&node);
  };
  for (const graph::Node* node : region.nodes) {
    add(*node);
    for (const graph::Block& block : node->blocks) graph::for_each_node(block, add);
  }
  return operations;
}

void for_each_control(const Scope& scope, const std::function<void(const Control&)>& action) {
  for (const Step& step : scope.steps) {
    const auto* control = std::get_if<Control>(&step);
    if (control == nullptr) continue;
    action(*control);
    for (const Scope& inner : control->scopes) for_each_control(inner, action);
  }
}

}  // namespace cleave::partition
