#include "driver/fallback.h"

#include <algorithm>
#include <span>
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

std::vector<ValueId> untyped_outputs(const Node& node, const std::vector<graph::Type>& types) {
  std::vector<ValueId> values = node.outputs;
  std::erase_if(values, [&](ValueId value) {
    return value == graph::kNoValue || types[value].sequence || (types[value].dtype && types[value].shape);
  });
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

// cleave often knows more than the delegate about the nodes in between, so each question stops where cleave
// could go on from the answer.
Region Fallback::next_question(const Region& region, const std::set<ValueId>& asked) const {
  Region question{.name = region.name};
  std::set<ValueId> made;
  std::set<ValueId> awaited;
  for (const Node* node : region.nodes) {
    const std::vector<ValueId> outputs = untyped_outputs(*node, findings_.types);
    std::vector<ValueId> reads = graph::reads_of(*node);
    const auto is_awaited = [&](ValueId value) { return awaited.contains(value); };
    const auto is_opaque = [&](ValueId value) {
      return asked.contains(value) && !findings_.types[value].dtype;
    };
    const bool is_theirs = lacking_.contains(node->id) || std::ranges::any_of(reads, is_opaque);
    const bool waits = std::ranges::any_of(reads, is_awaited);
    std::erase_if(reads,
                  [&](ValueId value) { return made.contains(value) || graph_->values[value].constant; });
    const bool is_ready = is_theirs && !outputs.empty() && std::ranges::none_of(reads, is_awaited);
    for (const ValueId output : outputs) {
      if (asked.contains(output) || !(is_ready || waits)) continue;
      awaited.insert(output);
      if (is_ready) question.outputs.push_back(output);
    }
    if (!is_ready) continue;
    question.nodes.push_back(node);
    made.insert(node->outputs.begin(), node->outputs.end());
    for (const ValueId value : reads) {
      if (std::ranges::count(question.inputs, value) == 0) question.inputs.push_back(value);
    }
  }
  return question;
}

// The regions come in the order in which they run, so the inputs of each have their types by its turn.
void Fallback::ask_for_types(const plan::TypeInference& infer) {
  if (lacking_.empty()) return;
  const auto typed = std::make_shared<graph::Graph>(*graph_);
  graph_ = typed;
  std::set<ValueId> asked;
  const auto ask = [&](const Region& question) {
    if (question.outputs.empty()) return false;
    const RegionFile file(model_, extract(*typed, findings_.types, question), question.name,
                          fallback_format(model_));
    for (std::size_t i = 0; const graph::Type& type : infer(file.region())) {
      if (type.dtype) typed->values[question.outputs.at(i)].type = type;
      ++i;
    }
    asked.insert(question.outputs.begin(), question.outputs.end());
    return true;
  };
  const partition::Partition regions = partition::partition(*typed);
  for (const Region& region : regions.regions) {
    try {
      while (ask(next_question(region, asked))) survey();
    } catch (const Error& error) {
      // The delegate then gets the readers of the untyped values too. Opening them reports a real obstacle.
      if (error.kind() == ErrorKind::Interrupted) throw;
    }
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
