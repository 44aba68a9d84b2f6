#include "driver/delegation.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "driver/region_file.h"
#include "driver/strings.h"
#include "lower/lower.h"
#include "partition/extract.h"
#include "partition/region_order.h"
#include "support/error.h"

namespace cleave::driver {
namespace {

/// Another engine's exceptions are failures of the run, whatever their type.
template <typename Action>
auto guarded(const Action& action) {
  try {
    return action();
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    fail_run("{}", error.what());
  }
}

/// A delegate, and the file that holds its model.
class Handover {
 public:
  Handover(const Model& model, const graph::Graph& alone, const std::string& name, formats::Format format,
           const runtime::DelegateFactory& factory)
      : file_(model, alone, name, format), delegate_(guarded([&] { return factory(file_.region()); })) {
    if (!delegate_) fail_run("its delegate gave nothing to call");
  }

  std::vector<Tensor> run(std::span<const Tensor> inputs) {
    const std::lock_guard guard(mutex_);
    return guarded([&] { return delegate_(inputs); });
  }

 private:
  RegionFile file_;
  std::mutex mutex_;
  runtime::Delegate delegate_;
};

/// Returns whether the region gives this output to the model's caller, and to no node.
bool is_only_returned(const graph::Graph& graph, const partition::Region& region, graph::ValueId output) {
  const auto reads_it = [&](const graph::Node& node) {
    return std::ranges::count(reads_of(node), output) > 0 && std::ranges::count(region.nodes, &node) == 0;
  };
  return std::ranges::count(graph.body.results, output) > 0 &&
         std::ranges::none_of(graph.body.nodes, reads_it);
}

/// Returns the type in which a delegate must give an output. Strings can only leave the model, as bytes.
graph::Type crossing_type(const Model& model, const graph::Graph& graph, const partition::Region& region,
                          graph::ValueId output, const graph::Type& type) {
  if (type.dtype && !type.sequence && !type.optional) return type;
  if (holds_strings(model, graph.values[output]) && is_only_returned(graph, region, output))
    return {.dtype = DType::U8};
  unsupported(
      "its output '{}' is {}, but must be a tensor of a known element type. The model's file can state it",
      graph.values[output].name, to_string(type));
}

/// For each node of a delegated region, by id: the region's first node maps to the node that replaces the
/// region, and the others map to nothing.
using Replacements = std::map<std::int32_t, std::optional<graph::Node>>;

void replace_nodes(graph::Block& block, const Replacements& replacements) {
  std::vector<graph::Node> nodes;
  for (graph::Node& node : block.nodes) {
    if (const auto found = replacements.find(node.id); found == replacements.end()) {
      for (graph::Block& inner : node.blocks) replace_nodes(inner, replacements);
      nodes.push_back(std::move(node));
    } else if (found->second) {
      nodes.push_back(*found->second);
    }
  }
  block.nodes = std::move(nodes);
}

}  // namespace

std::shared_ptr<const graph::Graph> delegate_regions(const Model& model, const plan::Plan& plan,
                                                     const std::optional<std::string>& fallback,
                                                     runtime::Plugins& plugins,
                                                     session::EngineOptions& options) {
  if (std::ranges::none_of(plan.devices,
                           [&](const std::string& name) { return plugins.delegate(name) != nullptr; }))
    return plan.graph;
  const std::vector<graph::Type> types = lower::infer_types(*plan.graph, options.custom_ops.get());
  graph::Graph graph = in_region_order(*plan.graph, plan.partition);
  Replacements replacements;
  for (std::size_t id = 0; const partition::Region& region : plan.partition.regions) {
    const std::string& device = plan.devices[plan.placements[id++].device];
    const runtime::DelegateFactory factory = plugins.delegate(device);
    if (!factory || region.nodes.empty()) continue;
    const auto handover = located(fmt::format("region '{}' on {}", region.name, device), [&] {
      for (const graph::ValueId output : region.outputs)
        graph.values[output].type = crossing_type(model, *plan.graph, region, output, types[output]);
      return std::make_shared<Handover>(model, extract(*plan.graph, types, region), region.name,
                                        device == fallback ? fallback_format(model) : model.format, factory);
    });
    const std::int32_t first = region.nodes.front()->id;
    options.foreign[first] = {device,
                              [handover](std::span<const Tensor> inputs) { return handover->run(inputs); }};
    for (const graph::Node* node : region.nodes) replacements[node->id] = std::nullopt;
    replacements[first] = {
        .id = first, .name = region.name, .op = device, .inputs = region.inputs, .outputs = region.outputs};
  }
  replace_nodes(graph.body, replacements);
  return std::make_shared<const graph::Graph>(std::move(graph));
}

}  // namespace cleave::driver
