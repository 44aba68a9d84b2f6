#include "draw/looks.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "draw/emphasis.h"
#include "draw/markup.h"
#include "draw/palette.h"
#include "plan/report/conditions.h"
#include "plan/report/figures.h"
#include "plan/transfers.h"
#include "support/text.h"

namespace cleave::draw {
namespace {

using partition::RegionId;

constexpr std::size_t kLongestRegionName = 22;
constexpr std::size_t kLongestName = 26;
constexpr std::size_t kLongestSummary = 24;
constexpr std::size_t kLongestOp = 32;
constexpr std::size_t kLongestConditionLine = 32;
constexpr std::size_t kLongestPattern = 64;
constexpr std::size_t kMostPorts = 6;

/// A long name loses its outer scopes, which the frames around it show.
Markup short_name(std::string_view name) {
  if (name.size() <= kLongestRegionName) return escape(name);
  const std::size_t last = name.rfind('.');
  const std::string_view leaf = name.substr(last + 1);
  const bool says_little =
      leaf == "then" || leaf == "else" || leaf == "cond" || leaf == "body" || leaf.starts_with("part");
  const std::size_t dot = says_little ? name.rfind('.', last - 1) : last;
  return "…" + escape(name.substr(dot + 1));
}

/// Gives text such as "Conv ×2, Relu, +3": the costliest ops, and how many nodes have others.
Markup summarize(const Scene& scene, const std::vector<const graph::Node*>& listed) {
  const std::vector<const graph::Node*> nodes = operations_of(partition::Region{.nodes = listed});
  if (nodes.empty()) return "no nodes";
  std::vector<std::string_view> ops;
  std::map<std::string_view, std::size_t> counts;
  // Among ops that cost the same, the commonest comes first, and shape arithmetic last.
  std::map<std::string_view, std::pair<double, std::size_t>> ranks;
  for (const graph::Node* node : nodes) {
    if (counts[node->op]++ == 0) ops.push_back(node->op);
    if (scene.is_shape[node->id]) continue;
    ranks[node->op].first += scene.plan.node_estimates.empty() ? 0 : scene.plan.node_estimates[node->id];
    ++ranks[node->op].second;
  }
  std::ranges::stable_sort(ops, std::greater(), [&](std::string_view op) { return ranks[op]; });
  Markup text;
  std::size_t left = nodes.size();
  for (const std::string_view op : ops) {
    if (!text.empty() && text.size() + op.size() > kLongestSummary) return fmt::format("{}, +{}", text, left);
    text += (text.empty() ? "" : ", ") + escape_start(op, kLongestOp);
    if (counts[op] > 1) text += fmt::format(" ×{}", counts[op]);
    left -= counts[op];
  }
  return text;
}

std::string paint(std::string_view shape, std::string_view style, std::string_view line,
                  std::string_view fill) {
  return fmt::format(R"({}, style="{}", color="{}", fillcolor="{}")", shape, style, line, fill);
}

bool is_dead(const Scene& scene, RegionId region) {
  return scene.is_dead[scene.plan.partition.regions[region].block];
}

Colours colours_of_region(const Scene& scene, RegionId region) {
  return is_dead(scene, region) ? kDeadColours : colours_of(scene.plan.placements[region].device);
}

/// Gives text such as "1.2 GFLOP · 64% · 6 MiB", without the figures that are unknown or tiny.
Markup describe_load(const Scene& scene, RegionId id, const std::vector<const graph::Node*>& nodes) {
  const plan::Load load = plan::load_of(scene.plan, nodes);
  std::vector<std::string> figures;
  if (load.flops >= plan::kFewestFlopsShown) {
    figures.push_back(plan::format_flops(*load.flops) + "FLOP");
    const std::int32_t block = scene.plan.partition.regions[id].block;
    if (!scene.path_flops.empty())
      figures.push_back(bold(escape(plan::format_share(*load.flops, scene.path_flops[block]))));
  }
  if (load.weight_bytes >= 1024) figures.push_back(format_bytes(load.weight_bytes));
  return join(figures, " · ");
}

Markup load_row(const Scene& scene, RegionId id, const std::vector<const graph::Node*>& nodes) {
  const Markup text = describe_load(scene, id, nodes);
  return text.empty() ? "" : row(font(text, kInk, 10));
}

Markup with_repeats(const Markup& text, const plan::Module& module) {
  return module.repeats > 1 ? fmt::format("{} ×{}", text, module.repeats) : text;
}

/// A hexagon is much wider than its text, so a long condition takes two lines.
Markup break_condition(std::string_view condition) {
  const std::size_t middle = std::min(condition.find(" and "), condition.find(" or "));
  if (condition.size() <= kLongestConditionLine || middle == std::string_view::npos)
    return escape_start(condition);
  return escape_start(condition.substr(0, middle)) + "<br/>" + escape_start(condition.substr(middle + 1));
}

Markup contents_row(const Scene& scene, const std::vector<const graph::Node*>& nodes) {
  const std::string contents = name_contents(scene, nodes);
  return contents.empty() ? "" : row(font(bold(escape_start(contents)), kInk, 14));
}

Markup describe_condition(const Scene& scene, const partition::Control& control, const Markup& lead = "") {
  Markup text = font(bold(lead + break_condition(scene.conditions.at(control.node->id))), kInk, 11);
  const auto decided = scene.plan.decided.find(control.node->id);
  if (decided == scene.plan.decided.end()) return text;
  return text + "<br/>" +
         font(fmt::format("always {} here", decided->second), decided->second ? kTrue : kFalse, 10);
}

/// Colour alone does not say it on paper.
Markup device_tag(const plan::Plan& plan, RegionId region) {
  const plan::DeviceId device = plan.placements[region].device;
  return font(bold(escape(plan.devices[device])), colours_of(device).line, 9);
}

Markup region_rows(const Scene& scene, RegionId id, const Markup& details) {
  const Markup name = bold(short_name(scene.plan.partition.regions[id].name));
  if (is_dead(scene, id)) return row(font(name, kDeadInk, 12)) + row(font("never runs", kDeadInk, 10));
  return row(name) + details + (scene.plan.devices.size() > 1 ? row(device_tag(scene.plan, id)) : "");
}

Markup swatch(std::string_view fill, std::string_view line, const Markup& text) {
  return fmt::format(R"(<td bgcolor="{}" border="1" color="{}">{}</td>)", fill, line, font(text, kInk, 11));
}

}  // namespace

Scene::Scene(const plan::Plan& drawn)
    : plan(drawn),
      conditions(plan::describe_conditions(*drawn.graph)),
      is_shape(plan::find_shape_arithmetic(*drawn.graph, drawn.types)),
      is_dead(plan::find_dead_blocks(drawn)),
      path_flops(plan::flops_by_path(drawn)) {}

Box region_box(const Scene& scene, RegionId id) {
  const partition::Region& region = scene.plan.partition.regions[id];
  const Colours colours = colours_of_region(scene, id);
  const bool is_empty = region.nodes.empty();
  return {.id = safe_id(region.name),
          .style =
              paint(R"(shape=box, margin="0.12,0.08")", is_empty ? "rounded,filled,dashed" : "rounded,filled",
                    colours.line, is_empty ? colours.wash : colours.fill),
          .rows = region_rows(scene, id,
                              contents_row(scene, region.nodes) +
                                  row(font(summarize(scene, region.nodes), kQuiet, 10)) +
                                  load_row(scene, id, region.nodes))};
}

Box module_box(const Scene& scene, RegionId id, const plan::Module* module,
               const std::vector<const graph::Node*>& nodes) {
  const Colours colours = colours_of_region(scene, id);
  Markup rows = row(font(summarize(scene, nodes), kQuiet, 10)) + load_row(scene, id, nodes);
  if (module != nullptr) {
    rows = row(bold(with_repeats(escape(module->name), *module))) + rows +
           row(font(escape(module->pattern, kLongestPattern), colours.line, 9));
  }
  return {.id = fmt::format("nodes from {} {}", nodes[0]->id,
                            safe_id(module != nullptr ? module->pattern : nodes[0]->name)),
          .style = paint(R"(shape=box, margin="0.12,0.06")", "rounded,filled", colours.line,
                         module != nullptr ? colours.fill : "white"),
          .rows = rows};
}

Box condition_box(const Scene& scene, const partition::Control& control, RegionId id) {
  const partition::Region& region = scene.plan.partition.regions[id];
  const Colours colours = colours_of_region(scene, id);
  return {.id = safe_id(region.name),
          .style = paint("shape=hexagon, margin=0", "filled", colours.line, colours.fill),
          .rows = region_rows(scene, id,
                              row(describe_condition(scene, control)) + load_row(scene, id, region.nodes))};
}

Box fork_box(const Scene& scene, const partition::Control& control) {
  return {.id = safe_id(control.name),
          .style = paint("shape=hexagon, margin=0", "filled", kInk, "white"),
          .rows = row(describe_condition(scene, control))};
}

Box junction_box(const partition::Control& control, std::string_view role) {
  return {.id = fmt::format("{} {}", safe_id(control.name), role),
          .style = paint("shape=circle, margin=0, width=0.11", "filled", kFlow, kFlow)};
}

Box if_card(const Scene& scene, const partition::Control& control, RegionId condition) {
  const auto cell = [&](RegionId id, const Markup& heading, int span) {
    const partition::Region& region = scene.plan.partition.regions[id];
    const Colours colours = colours_of_region(scene, id);
    const Markup text = is_dead(scene, id) ? font("never runs", kDeadInk, 10)
                        : id == condition  ? describe_condition(scene, control)
                                           : font(summarize(scene, region.nodes), kQuiet, 10);
    return fmt::format(R"(<td colspan="{}" href="" title="{}" bgcolor="{}" color="{}">{}<br/>{}</td>)", span,
                       safe_id(region.name), colours.fill, colours.line, heading, text);
  };
  const auto branch = [&](std::size_t index, const Markup& heading) {
    return cell(std::get<RegionId>(control.scopes[index].steps.front()), heading, 1);
  };
  return {
      .id = safe_id(control.name),
      .style = "shape=plain",
      .rows = row(fmt::format(
          R"(<table border="0" cellborder="1" cellspacing="0" cellpadding="4"><tr>{}</tr><tr>{}{}</tr></table>)",
          cell(condition, bold(short_name(control.name)), 2), branch(0, font(bold("true"), kTrue, 10)),
          branch(1, font(bold("false"), kFalse, 10))))};
}

Box folded_if_box(const Scene& scene, const partition::Control& control, RegionId condition) {
  const Colours colours = colours_of_region(scene, condition);
  return {.id = safe_id(control.name),
          .style = paint(R"(shape=box, margin="0.12,0.08")", "filled", colours.line, colours.fill),
          .rows = row(bold(short_name(control.name))) + row(describe_condition(scene, control, "if ")) +
                  row(font(summarize(scene, {control.node}), kQuiet, 10))};
}

Box node_box(const plan::Plan& plan, const graph::Node& node) {
  const Colours colours = colours_of(plan.node_devices[node.id]);
  return {.id = fmt::format("node {} {}", node.id, safe_id(node.name)),
          .style = paint(R"(shape=box, margin="0.1,0.04")", "rounded,filled", colours.line, colours.fill),
          .rows = row(bold(escape_start(node.op, kLongestOp))) +
                  row(font(escape(node.name, kLongestName), kQuiet, 9))};
}

Box port_box(const plan::Plan& plan, std::string id, std::span<const std::string> names,
             std::span<const graph::ValueId> values) {
  Markup rows;
  const std::vector<plan::Family> families = plan::find_families(names);
  for (const plan::Family& family : std::span(families).first(std::min(families.size(), kMostPorts))) {
    const std::string type = family.members.size() > 1
                                 ? describe_family(plan, family, values)
                                 : to_string(shown_type(plan, values[family.members[0]]));
    rows += fmt::format(R"(<tr><td align="right">{}</td><td width="6"></td><td align="left">{}</td></tr>)",
                        font(bold(escape(family.name, kLongestName)), "white", 11),
                        font(escape_start(type), kFrame, 10));
  }
  if (families.size() > kMostPorts) {
    rows += fmt::format(R"(<tr><td colspan="3">{}</td></tr>)",
                        font(fmt::format("and {} more", families.size() - kMostPorts), kFrame, 10));
  }
  return {.id = std::move(id),
          .style = paint(R"(shape=box, margin="0.14,0.06")", "rounded,filled", "#334155", "#334155"),
          .rows = rows};
}

Frame region_frame(const Scene& scene, RegionId region, std::string_view name, const plan::Module* contents) {
  const plan::Plan& plan = scene.plan;
  const Colours colours = colours_of_region(scene, region);
  Markup title = font(bold(short_name(name)), colours.line, 11);
  if (plan.devices.size() > 1)
    title += font("  " + escape(plan.devices[plan.placements[region].device]), kQuiet, 9);
  if (contents != nullptr) title += font("  " + describe_load(scene, region, contents->nodes), kInk, 10);
  return {.style = paint(fmt::format(R"(margin=9, tooltip="{}")", safe_id(name)), "rounded,filled",
                         colours.line, colours.wash),
          .title = title};
}

Frame module_frame(const Scene& scene, RegionId region, const plan::Module& module) {
  const Colours colours = colours_of_region(scene, region);
  return {
      .style = paint(fmt::format(R"(margin=9, tooltip="{}")", safe_id(module.pattern)),
                     "rounded,filled,dashed", colours.line, colours.wash),
      .title = font(bold(with_repeats(escape(module.pattern, kLongestPattern), module)), colours.line, 11) +
               font("  " + describe_load(scene, region, module.nodes), kInk, 10)};
}

Frame control_frame(const Scene& scene, const partition::Control& control) {
  Markup title = font(bold(short_name(control.name)), kQuiet, 11);
  if (plan::is_costly_loop(scene.plan, *control.node))
    title += font("  costs are for one iteration", kInk, 11);
  return {.style = paint(fmt::format(R"(margin=10, tooltip="{}")", safe_id(control.name)), "rounded,filled",
                         kFrame, kPaper),
          .title = title};
}

std::vector<Markup> describe_transfers(const plan::Plan& plan, std::span<const graph::ValueId> values) {
  std::vector<std::string> names;
  for (const graph::ValueId value : values) names.push_back(plan.graph->values[value].name);
  std::vector<Markup> lines;
  for (const plan::Family& family : plan::find_families(names)) {
    const graph::Type& type = shown_type(plan, values[family.members[0]]);
    const std::optional<std::int64_t> bytes = plan::byte_size(type);
    std::string size = bytes ? format_bytes(*bytes) : to_string(type);
    if (family.members.size() > 1) size = describe_family(plan, family, values);
    lines.push_back(escape(family.name, kLongestName) + (size == "?" ? "" : ": " + escape_start(size)));
  }
  return lines;
}

Markup legend(const plan::Plan& plan, const Diagram& diagram, bool wants_costs) {
  Markup cells;
  for (plan::DeviceId device = 0; device < std::ssize(plan.devices); ++device) {
    cells += swatch(colours_of(device).fill, colours_of(device).line, escape(plan.devices[device]));
  }
  const auto has = [&](Arrow::Kind kind) {
    return std::ranges::any_of(diagram.arrows, [&](const auto& entry) { return entry.second.kind == kind; });
  };
  const auto add = [&](const Markup& text, std::string_view colour) {
    cells += "<td>" + font(text, colour, 11) + "</td>";
  };
  if (has(Arrow::Kind::True)) add("→ true", kTrue);
  if (has(Arrow::Kind::False)) add("→ false", kFalse);
  if (has(Arrow::Kind::Repeat)) add("⇢ loop back", kInk);
  if (!plan.transfers.empty()) cells += transfer_cell("transfer: size");
  if (wants_costs && !plan::has_shares(plan)) add("--inputs gives the FLOPs", kQuiet);
  return table("<tr>" + cells + "</tr>", 4, 6);
}

}  // namespace cleave::draw
