#include "driver/fallback.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "driver/region_file.h"
#include "driver/strings.h"
#include "partition/extract.h"
#include "runtime/custom_ops/custom_ops.h"
#include "support/error.h"

namespace cleave::driver {
namespace {

using graph::Node;
using graph::ValueId;
using partition::Region;

/// Leaving a delegate and coming back takes about as long as this many operations.
constexpr double kFlopsPerCrossing = 1e6;

bool is_typed_tensor(const graph::Type& type) {
  return type.dtype && type.shape && !type.sequence && !type.optional;
}

/// Lists the node itself if it is an operation, and otherwise the operations inside it.
std::vector<const Node*> operations_in(const Node& node) {
  return partition::operations_of({.nodes = {&node}});
}

std::vector<ValueId> untyped_outputs(const Region& region, const std::vector<graph::Type>& types) {
  std::vector<ValueId> values;
  for (const Node* node : region.nodes) {
    for (const ValueId output : node->outputs) {
      if (output != graph::kNoValue && !types[output].sequence &&
          (!types[output].dtype || !types[output].shape))
        values.push_back(output);
    }
  }
  return values;
}

/// Holds the nodes that the delegate has so far, and adds those that must or should go with them.
class Claim {
 public:
  Claim(plan::Draft& draft, const lower::Findings& findings, plan::DeviceId device, runtime::CustomOps& ops)
      : draft_(draft), findings_(findings), device_(device), ops_(ops) {
    for (const Region& region : draft.plan.partition.regions) {
      for (const Node* node : region.nodes) {
        for (const ValueId value : graph::reads_of(*node)) readers_[value].push_back(node);
        for (const ValueId value : node->outputs) makers_[value] = node;
      }
    }
    makers_.erase(graph::kNoValue);
  }

  void take(const Node& node, const std::string& reason) {
    if (has(node)) return;
    draft_.plan.node_devices[node.id] = device_;
    draft_.reasons[node.id] = "fallback: " + reason;
    pending_.push_back(&node);
  }

  void complete() {
    while (!pending_.empty()) {
      while (!pending_.empty()) {
        const Node* node = pending_.back();
        pending_.pop_back();
        take_sharers(*node);
      }
      close_gaps();
    }
  }

 private:
  bool has(const Node& node) const { return draft_.plan.node_devices[node.id] == device_; }
  bool has(const Region& region) const { return !region.nodes.empty() && has(*region.nodes[0]); }

  /// cleave must know the rank of what it takes from the delegate, but not of what it hands over.
  void take_sharers(const Node& node) {
    const std::string reason = "a value whose type cannot cross";
    for (const ValueId input : graph::reads_of(node)) {
      const graph::Type& type = findings_.types[input];
      if (makers_.contains(input) && (!type.dtype || type.sequence || type.optional))
        take(*makers_[input], reason);
    }
    for (const ValueId output : node.outputs) {
      if (output == graph::kNoValue || is_typed_tensor(findings_.types[output])) continue;
      for (const Node* reader : readers_[output]) take(*reader, reason);
    }
  }

  bool can_cross(const std::vector<ValueId>& values) const {
    return std::ranges::all_of(values, [&](ValueId value) {
      return is_typed_tensor(findings_.types[value]) || !makers_.contains(value) || !readers_.contains(value);
    });
  }

  /// A part is worth moving if no rule has placed it, and it computes less than the crossings would cost.
  bool is_worth_moving(const Region& part) const {
    double flops = 0;
    for (const Node* node : part.nodes) {
      if (draft_.reasons[node->id] != "default" || !node->blocks.empty() || ops_.find(*node) != nullptr)
        return false;
      flops += findings_.estimates[node->id].value_or(0);
    }
    return flops < kFlopsPerCrossing && can_cross(part.outputs);
  }

  /// Takes what lies between two of the delegate's parts of one region, where a value could not get from one
  /// to the other, or where that saves time.
  void close_gaps() {
    const plan::Plan& plan = draft_.plan;
    partition::Partition cut = plan.partition;
    const std::vector<partition::RegionId> origins = partition::cut(*plan.graph, cut, plan.node_devices);
    std::vector<std::size_t> own;
    for (std::size_t id = 0; id < cut.regions.size(); ++id) {
      if (has(cut.regions[id])) own.push_back(id);
    }
    for (std::size_t i = 1; i < own.size(); ++i) {
      if (origins[own[i - 1]] != origins[own[i]]) continue;
      const auto gap = std::span(cut.regions).subspan(own[i - 1] + 1, own[i] - own[i - 1] - 1);
      const bool is_forced = !can_cross(cut.regions[own[i]].inputs);
      if (!is_forced && !std::ranges::all_of(gap, [&](const Region& part) { return is_worth_moving(part); }))
        continue;
      for (const Region& part : gap) {
        for (const Node* node : part.nodes)
          take(*node, is_forced ? "a value whose type cannot cross" : "saves two crossings");
      }
    }
  }

  plan::Draft& draft_;
  const lower::Findings& findings_;
  plan::DeviceId device_;
  runtime::CustomOps& ops_;
  std::map<ValueId, std::vector<const Node*>> readers_;
  std::map<ValueId, const Node*> makers_;
  /// These nodes were taken, and their neighbours have not been looked at yet.
  std::vector<const Node*> pending_;
};

}  // namespace

Fallback::Fallback(const Model& model, std::shared_ptr<const graph::Graph> graph,
                   const plan::PlanOptions& options, runtime::Plugins& plugins, runtime::CustomOps& ops)
    : model_(model),
      graph_(std::move(graph)),
      device_(options.fallback.value()),
      plugins_(plugins),
      ops_(ops) {
  if (!plugins.delegate(device_)) {
    reject("the fallback '{}' is not a delegate. Python has \"onnxruntime\", and --plugin loads others",
           device_);
  }
  survey();
  if (const auto infer = options.type_inferences.find(device_); infer != options.type_inferences.end())
    ask_for_types(infer->second);
}

void Fallback::survey() {
  findings_ = lower::survey(*graph_, &ops_);
  lacking_.clear();
  graph::for_each_node(graph_->body, [&](const Node& node) {
    const auto is_strings = [&](ValueId input) {
      return std::ranges::count(graph_->body.parameters, input) > 0 &&
             holds_strings(model_, graph_->values[input]);
    };
    if (!lower::unsupported_parts(*graph_, node, {.custom_ops = &ops_}).empty()) {
      lacking_[node.id] = "cleave lacks " + node.op;
    } else if (ops_.find(node) != nullptr) {
      return;
    } else if (findings_.refusals.contains(node.id)) {
      lacking_[node.id] = "cleave lacks this form of " + node.op;
    } else if (std::ranges::any_of(node.inputs, is_strings)) {
      lacking_[node.id] = "cleave lacks strings";
    }
  });
}

// The regions come in the order in which they run, so each one's inputs have their types when it is saved.
void Fallback::ask_for_types(const plan::TypeInference& infer) {
  if (lacking_.empty()) return;
  const std::shared_ptr<const graph::Graph> original = graph_;
  const auto typed = std::make_shared<graph::Graph>(*original);
  graph_ = typed;
  for (Region region : partition::partition(*original).regions) {
    region.outputs = untyped_outputs(region, findings_.types);
    const auto is_lacking = [&](const Node* node) { return lacking_.contains(node->id); };
    if (region.outputs.empty() || std::ranges::none_of(region.nodes, is_lacking)) continue;
    std::vector<graph::Type> types;
    try {
      const RegionFile file(model_, extract(*original, findings_.types, region), region.name,
                            fallback_format(model_));
      types = infer(file.region());
    } catch (const Error& error) {
      // The delegate may lack an op that cleave has. It then gets the readers of the untyped values too.
      if (error.kind() == ErrorKind::Interrupted) throw;
      continue;
    }
    for (std::size_t i = 0; i < types.size(); ++i) {
      if (types[i].dtype) typed->values[region.outputs.at(i)].type = types[i];
    }
    survey();
  }
}

void Fallback::claim(plan::Draft& draft) const {
  if (lacking_.empty()) return;
  plan::Plan& plan = draft.plan;
  const auto is_delegated = [&](const Node& node) {
    const plan::DeviceId device = plan.node_devices[node.id];
    return device != plan::kAuto && plugins_.delegate(plan.devices[device]) != nullptr;
  };
  plan.devices.push_back(device_);
  Claim claim(draft, findings_, static_cast<plan::DeviceId>(plan.devices.size() - 1), ops_);
  for (const Region& region : plan.partition.regions) {
    for (const Node* node : region.nodes) {
      for (const Node* operation : operations_in(*node)) {
        if (lacking_.contains(operation->id) && !is_delegated(*node))
          claim.take(*node, lacking_.at(operation->id));
      }
    }
  }
  claim.complete();
}

}  // namespace cleave::driver
