#include "driver/strings.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "formats/onnx/strings.h"
#include "runtime/custom_ops/custom_ops.h"
#include "support/error.h"

namespace cleave::driver {
namespace {

std::vector<graph::ValueId> string_inputs(const Model& model, const graph::Graph& graph) {
  std::vector<graph::ValueId> inputs = graph.body.parameters;
  std::erase_if(inputs, [&](graph::ValueId id) { return !holds_strings(model, graph.values[id]); });
  return inputs;
}

bool passes_on_or_reads(const graph::Node& node, graph::ValueId value) {
  return std::ranges::count(node.inputs, value) > 0 ||
         std::ranges::any_of(node.blocks, [&](const graph::Block& block) {
           return std::ranges::count(block.results, value) > 0;
         });
}

}  // namespace

bool holds_strings(const Model& model, const graph::Value& value) {
  const auto remark = model.remarks.values.find(value.name);
  return !value.type.dtype && remark != model.remarks.values.end() &&
         formats::declares_strings(remark->second);
}

Model with_byte_axes(Model model) {
  const std::vector<graph::ValueId> inputs = string_inputs(model, *model.graph);
  if (inputs.empty()) return model;
  graph::Graph graph = *model.graph;
  for (const graph::ValueId input : inputs) {
    if (auto& shape = graph.values[input].type.shape) shape->emplace_back();
  }
  model.graph = std::make_shared<const graph::Graph>(std::move(graph));
  return model;
}

void refuse_string_readers(const Model& model, const graph::Graph& graph, const lower::Options& options) {
  for (const graph::ValueId input : string_inputs(model, graph)) {
    graph::for_each_node(graph.body, [&](const graph::Node& node) {
      if (!passes_on_or_reads(node, input) || options.is_foreign(node)) return;
      if (options.custom_ops != nullptr && options.custom_ops->find(node) != nullptr) return;
      unsupported(
          "input '{}' is a tensor(string), and strings are not supported as an input of node '{}' ({}). "
          "Another engine can run such nodes: see --fallback",
          graph.values[input].name, node.name, node.op);
    });
  }
}

}  // namespace cleave::driver
