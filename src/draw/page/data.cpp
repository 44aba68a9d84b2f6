#include "draw/page/data.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <span>

#include "draw/emphasis.h"
#include "draw/page/layout.h"
#include "draw/page/outline.h"
#include "graph/notes.h"
#include "plan/transfers.h"
#include "support/json_writer.h"
#include "support/match.h"
#include "support/text.h"
#include "tensor/literal.h"

namespace cleave::draw::page {
namespace {

/// Of a constant, and of an attribute.
constexpr std::int64_t kMostElements = 16;
/// In the order of their enums.
constexpr std::array<std::string_view, 14> kItemKinds{"model",   "inputs", "outputs", "region", "scope",
                                                      "control", "page",   "node",    "value",  "dot",
                                                      "point",   "module", "group",   "shapes"};
constexpr std::array<std::string_view, 6> kWireKinds{"flow", "true", "false", "repeat", "spine", "mutual"};

std::string elements_of(const Tensor& tensor) {
  if (tensor.size() > kMostElements) return "";
  return tensor.rank() == 0 ? write_element(tensor, 0) : write_literal(tensor);
}

std::string to_text(const graph::Attribute& attribute) {
  return match(
      attribute, [](std::int64_t number) { return std::to_string(number); },
      [](double number) { return fmt::format("{:g}", number); }, [](const std::string& text) { return text; },
      [](const Tensor& tensor) { return describe(tensor) + " " + elements_of(tensor); },
      [](const auto& list) {
        const auto shown = std::span(list).first(std::min<std::size_t>(list.size(), kMostElements));
        return fmt::format("[{}{}]", join(shown, ", ", [](const auto& item) { return to_text(item); }),
                           shown.size() < list.size() ? fmt::format(", … {} in all", list.size()) : "");
      });
}

JsonValue values_of(const plan::Plan& plan) {
  JsonValue values = JsonValue::array();
  for (const graph::Value& value : plan.graph->values) {
    const graph::Type& type = shown_type(plan, static_cast<graph::ValueId>(values.size()));
    JsonValue object{{"name", value.name}, {"type", to_string(type)}, {"bytes", plan::byte_size(type)}};
    if (value.constant) object["constant"] = value.missing.empty() ? elements_of(*value.constant) : "";
    values.push_back(std::move(object));
  }
  return values;
}

JsonValue node_of(const graph::Node& node, const Scene& scene) {
  const plan::Plan& plan = scene.plan;
  JsonValue attributes = JsonValue::array();
  for (const auto& [name, attribute] : node.attributes) {
    // The other notes are the importers' bookkeeping.
    if (!name.starts_with('_') || name == graph::kDevice || name == graph::kAdvice)
      attributes.push_back(JsonValue::array({name, to_text(attribute)}));
  }
  for (const auto& [name, type] : node.type_attributes) {
    if (!name.starts_with('_')) attributes.push_back(JsonValue::array({name, to_string(type)}));
  }
  const auto block_of = [](const graph::Block& block) {
    return JsonValue{{"parameters", block.parameters},
                     {"nodes", array_of(block.nodes, [](const graph::Node& inner) { return inner.id; })},
                     {"results", block.results}};
  };
  return {{"name", node.name},
          {"op", node.domain.empty() ? node.op : node.domain + "." + node.op},
          {"inputs", node.inputs},
          {"outputs", node.outputs},
          {"attributes", std::move(attributes)},
          {"flops", plan.node_flops.empty() ? std::nullopt : plan.node_flops[node.id]},
          {"cost", scene.is_shape[node.id]       ? -1
                   : plan.node_estimates.empty() ? 0
                                                 : plan.node_estimates[node.id]},
          {"blocks", array_of(node.blocks, block_of)}};
}

JsonValue nodes_of(const Scene& scene) {
  const plan::Plan& plan = scene.plan;
  std::vector<JsonValue> nodes(plan.graph->node_count);
  graph::for_each_node(plan.graph->body,
                       [&](const graph::Node& node) { nodes[node.id] = node_of(node, scene); });
  return nodes;
}

JsonValue regions_of(const Scene& scene, const Emphasis& emphasis) {
  const plan::Plan& plan = scene.plan;
  JsonValue regions = JsonValue::array();
  for (const partition::Region& region : plan.partition.regions) {
    const plan::Placement& placement = plan.placements[regions.size()];
    regions.push_back(
        {{"name", region.name},
         {"contents", name_contents(scene, region.nodes)},
         {"startsOpen", emphasis.opened.contains(static_cast<partition::RegionId>(regions.size()))},
         {"kind", name_of(region.kind)},
         {"device", placement.device},
         {"reason", placement.reason},
         {"pathFlops", scene.path_flops.empty() ? nullptr : JsonValue(scene.path_flops[region.block])},
         {"isDead", static_cast<bool>(scene.is_dead[region.block])},
         {"nodes", array_of(region.nodes, [](const graph::Node* node) { return node->id; })},
         {"inputs", region.inputs},
         {"outputs", region.outputs}});
  }
  return regions;
}

JsonValue controls_of(const Scene& scene, const Emphasis& emphasis) {
  const plan::Plan& plan = scene.plan;
  JsonValue controls = JsonValue::object();
  for_each_control(plan.partition.main, [&](const partition::Control& control) {
    const auto scope_of = [&](const partition::Scope& scope) {
      std::vector<const graph::Node*> nodes;
      nodes.reserve(scope.block->nodes.size());
      for (const graph::Node& node : scope.block->nodes) nodes.push_back(&node);
      return JsonValue{{"name", scope.name},
                       {"contents", name_contents(scene, nodes)},
                       {"region", std::get<partition::RegionId>(scope.steps.front())}};
    };
    const auto decided = plan.decided.find(control.node->id);
    add_member(controls, std::to_string(control.node->id),
               {{"name", control.name},
                {"contents", name_contents(scene, {control.node})},
                {"isMinor", emphasis.minor.contains(control.node->id)},
                {"isLoop", control.node->control != graph::Control::If},
                {"condition", scene.conditions.at(control.node->id)},
                {"decided", decided != plan.decided.end() ? JsonValue(decided->second) : nullptr},
                {"scopes", array_of(control.scopes, scope_of)}});
  });
  return controls;
}

JsonValue item_of(const Item& item, Layouts& layouts) {
  JsonValue object{{"kind", kItemKinds.at(static_cast<std::size_t>(item.kind))}, {"subject", item.subject}};
  if (item.kind == Item::Kind::Module) object["module"] = {{"name", item.name}, {"pattern", item.pattern}};
  if (item.items.empty()) return object;
  const Layout layout = layouts.of(item);
  JsonValue wires = JsonValue::array();
  for (const Wire& wire : item.wires) {
    wires.push_back({{"kind", kWireKinds.at(static_cast<std::size_t>(wire.kind))},
                     {"value", wire.value},
                     {"route", layout.routes[wires.size()]}});
  }
  const auto spot_of = [](const Layout::Spot& spot) {
    return JsonValue{{"row", spot.row}, {"x", std::lround(spot.x)}};
  };
  object["sheet"] = {
      {"items", array_of(item.items, [&](const Item& inner) { return item_of(inner, layouts); })},
      {"spots", array_of(layout.spots, spot_of)},
      {"wires", std::move(wires)}};
  return object;
}

JsonValue planned(const plan::Plan& plan) {
  const auto transfer_of = [](const plan::Transfer& transfer) {
    return JsonValue{{"value", transfer.value}, {"to", transfer.to}, {"reason", transfer.reason}};
  };
  return {{"peakBytes", plan.peak_bytes},
          {"arePeaksLowerBounds", plan.are_peaks_lower_bounds},
          {"transfers", array_of(plan.transfers, transfer_of)}};
}

JsonValue routes_of(const plan::Plan& plan) {
  const plan::Routes routes = plan::find_routes(plan);
  const auto id_of = [](const graph::Node* node) { return node != nullptr ? node->id : -1; };
  const auto make_of = [&](const plan::Routes::Make& make) {
    return JsonValue::array({make.value, id_of(make.node)});
  };
  const auto read_of = [&](const plan::Routes::Read& read) {
    return JsonValue::array(
        {read.value, id_of(read.node), read.is_stacked, std::min(read.block_end, routes.reads.size())});
  };
  return {{"makes", array_of(routes.makes, make_of)},
          {"reads", array_of(routes.reads, read_of)},
          {"heirs", routes.heirs}};
}

JsonValue device_of(const Offer& offer) {
  return {{"name", offer.device}, {"isPresent", offer.is_present}, {"withoutKernel", offer.without_kernel}};
}

JsonValue feed_of(const plan::Feed& feed) { return JsonValue::array({feed.input, to_json_value(feed)}); }

JsonValue trace_of(const Trace& trace) {
  const auto region_of = [](const Trace::Region& region) {
    return JsonValue{{"device", region.device}, {"runs", region.runs}, {"time", region.microseconds}};
  };
  return {{"calls", trace.calls}, {"regions", array_of(trace.regions, region_of)}};
}

}  // namespace

JsonValue page_data(const plan::Plan& plan, const Options& options) {
  const Scene scene(plan);
  const Emphasis emphasis = find_emphasis(scene);
  Layouts layouts;
  return {{"title", options.title},
          {"level", kLevelNames.at(static_cast<std::size_t>(options.level))},
          {"warnings", plan.warnings},
          {"devices", array_of(options.offers, device_of)},
          {"state", array_of(options.state, feed_of)},
          {"inputs", plan.graph->body.parameters},
          {"outputs", plan.graph->body.results},
          {"outputNames", plan.graph->output_names},
          {"values", values_of(plan)},
          {"nodes", nodes_of(scene)},
          {"regions", regions_of(scene, emphasis)},
          {"controls", controls_of(scene, emphasis)},
          {"planned", planned(plan)},
          {"routes", routes_of(plan)},
          {"root", item_of(outline(scene), layouts)},
          {"trace", options.trace ? trace_of(*options.trace) : nullptr}};
}

}  // namespace cleave::draw::page
