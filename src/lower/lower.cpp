#include "lower/lower.h"

#include <map>

#include "lower/lowering.h"
#include "support/error.h"
#include "support/text.h"

namespace cleave::lower {
namespace {

bool lists(std::string_view words, std::string_view word) {
  return fmt::format(" {} ", words).find(fmt::format(" {} ", word)) != std::string::npos;
}

void refuse_unsupported(const graph::Graph& graph) {
  std::map<std::string, std::string> first_uses;
  graph::for_each_node(graph.body, [&](const graph::Node& node) {
    if (node.control != graph::Control::None) return;
    const std::string op = node.domain.empty() ? node.op : node.domain + "." + node.op;
    const Rule* rule = find_rule(graph, node);
    if (rule == nullptr) return void(first_uses.emplace(op, node.name));
    for (const auto& attribute : node.attributes) {
      // Exporters leave notes of their own under names that start with an underscore.
      if (lists(rule->attributes, attribute.first) || attribute.first.starts_with('_')) continue;
      first_uses.emplace(fmt::format("{} with attribute '{}'", op, attribute.first), node.name);
    }
  });
  if (first_uses.empty()) return;
  unsupported("unsupported ops: {}", cleave::join(first_uses, ", ", [](const auto& use) {
                return fmt::format("{} (node '{}')", use.first, use.second);
              }));
}

Items enter_main(Lowering& lowering, const graph::Graph& graph, const Options& options) {
  Items inputs;
  for (const ir::Type& type : options.inputs) inputs.emplace_back(lowering.builder().parameter(type));
  try {
    return lowering.enter(graph.body, inputs);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Invalid && lowering.failed_inside_block()) fail_run("{}", error.what());
    throw;
  }
}

}  // namespace

ir::Function lower(const graph::Graph& graph, const Options& options) {
  refuse_unsupported(graph);
  Lowering lowering(graph, options);
  Exprs results;
  for (const Item& output : enter_main(lowering, graph, options)) {
    if (!output.form.is_tensor() || output.form.optional) {
      unsupported("output '{}' is a sequence or an optional value, but only tensors can be returned",
                  graph.values[graph.body.results[results.size()]].name);
    }
    results.push_back(output.tensor());
  }
  ir::Function function = lowering.builder().finish(results);
  function.origins.resize(graph.node_count);
  graph::for_each_node(graph.body,
                       [&](const graph::Node& node) { function.origins[node.id] = describe(node); });
  return function;
}

}  // namespace cleave::lower
