#include "lower/lower.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "graph/notes.h"
#include "lower/boundary_items.h"
#include "lower/custom.h"
#include "lower/lowering.h"
#include "lower/prune.h"
#include "support/error.h"
#include "support/text.h"

namespace cleave::lower {
namespace {

constexpr std::string_view kDecompose =
    "Calling run_decompositions() on the program before saving it replaces most ops with simpler ones. ";

/// A line for each piece of advice that the readers left on nodes, and one on missing constants.
std::string what_is_missing(const graph::Graph& graph) {
  std::set<std::string> lines;
  graph::for_each_node(graph.body, [&](const graph::Node& node) {
    const std::string advice = graph::note_of(node, graph::kAdvice);
    if (!advice.empty()) lines.insert(fmt::format("\n  {}: {}", node.op, advice));
  });
  std::vector<graph::ValueId> missing = graph::constants_in_use(graph);
  std::erase_if(missing, [&](graph::ValueId id) { return graph.values[id].missing.empty(); });
  if (!missing.empty())
    lines.insert(
        fmt::format("\n  {} constants have no data: {}", missing.size(), graph.values[missing[0]].missing));
  return cleave::join(lines, "", std::identity());
}

void refuse_unsupported(const graph::Graph& graph, const Options& options) {
  std::map<std::string, std::string> first_uses;
  graph::for_each_node(graph.body, [&](const graph::Node& node) {
    for (const std::string& part : unsupported_parts(graph, node, options))
      first_uses.emplace(part, node.name);
  });
  if (first_uses.empty()) return;
  unsupported(
      "unsupported ops: {}. {}Another engine can run them (see --fallback), or a plugin can supply them "
      "(see --plugin){}",
      cleave::join(first_uses, ", ",
                   [](const auto& use) { return fmt::format("{} (node '{}')", use.first, use.second); }),
      graph.dialect == graph::Dialect::Aten ? kDecompose : "", what_is_missing(graph));
}

void refuse_missing_constants(const graph::Graph& graph) {
  for (const graph::ValueId id : graph::constants_in_use(graph)) {
    const graph::Value& value = graph.values[id];
    if (!value.missing.empty()) unsupported("constant '{}': {}", value.name, value.missing);
  }
}

std::vector<ir::Carried> carried_by(const graph::Graph& graph) {
  std::vector<ir::Carried> carried;
  for (const graph::Carried& state : graph.state) {
    for (std::size_t parameter = 0; parameter < graph.body.parameters.size(); ++parameter) {
      const auto output = std::ranges::find(graph.output_names, state.output);
      if (graph.values[graph.body.parameters[parameter]].name == state.input &&
          output != graph.output_names.end())
        carried.push_back({parameter, static_cast<std::size_t>(output - graph.output_names.begin())});
    }
  }
  return carried;
}

Items enter_main(Lowering& lowering, const graph::Graph& graph, const Options& options) {
  Exprs parameters;
  for (const ir::Type& type : options.inputs) parameters.push_back(lowering.builder().parameter(type));
  try {
    return lowering.enter(graph.body, inputs_from(graph, parameters));
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Invalid && lowering.failed_inside_block()) fail_run("{}", error.what());
    throw;
  }
}

/// Calls `action` with the part of the graph that the wanted outputs need.
auto with_needed_part(const auto& action, const graph::Graph& graph, const Options& options) {
  return options.outputs.omitted.empty() ? action(graph, options) : action(prune(graph, options), options);
}

void refuse_what_cannot_run(const graph::Graph& graph, const Options& options) {
  refuse_unsupported(graph, options);
  refuse_missing_constants(graph);
}

ir::Function lower_graph(const graph::Graph& graph, const Options& options) {
  refuse_what_cannot_run(graph, options);
  Lowering lowering(graph, options);
  Builder& builder = lowering.builder();
  const auto report_assumptions = [&] {
    if (options.assumptions != nullptr) *options.assumptions = {builder.answers(), builder.has_expected()};
  };
  Exprs results;
  try {
    results = results_for(builder, enter_main(lowering, graph, options));
  } catch (const Error&) {
    report_assumptions();
    throw;
  }
  report_assumptions();
  ir::Function function = builder.finish(results);
  function.carried = carried_by(graph);
  function.origins.resize(graph.node_count);
  graph::for_each_node(graph.body,
                       [&](const graph::Node& node) { function.origins[node.id] = lower::describe(node); });
  return function;
}

}  // namespace

ir::Function lower(const graph::Graph& graph, const Options& options) {
  return with_needed_part(lower_graph, graph, options);
}

std::vector<std::string> unsupported_parts(const graph::Graph& graph, const graph::Node& node,
                                           const Options& options) {
  if (node.control != graph::Control::None || options.is_foreign(node)) return {};
  const std::string op = node.domain.empty() ? node.op : node.domain + "." + node.op;
  const Rule* rule = find_rule(graph, node);
  const std::optional<std::string_view> custom = custom_attributes(node, options);
  if (rule == nullptr && !custom) return {op};
  std::vector<std::string> parts;
  for (const auto& attribute : node.attributes) {
    if (!accepts_attribute(custom ? *custom : rule->attributes, attribute.first))
      parts.push_back(fmt::format("{} with attribute '{}'", op, attribute.first));
  }
  return parts;
}

void require_supported(const graph::Graph& graph, const Options& options) {
  with_needed_part(refuse_what_cannot_run, graph, options);
}

bool is_host_only(const graph::Graph& graph, const graph::Node& node) {
  const Rule* rule = find_rule(graph, node);
  return rule != nullptr && rule->trait == Rule::kHost;
}

bool draws_numbers(const graph::Graph& graph, const graph::Node& node) {
  const Rule* rule = find_rule(graph, node);
  return rule != nullptr && rule->trait == Rule::kRandom;
}

}  // namespace cleave::lower
