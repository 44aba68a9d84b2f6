#include "plan/report/figures.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "plan/transfers.h"
#include "support/text.h"

namespace cleave::plan {
namespace {

constexpr std::size_t kSmallestFamily = 4;

/// Gives the name up to its first number that follows a separator, or "" if it has no such number.
std::string_view family_stem(std::string_view name) {
  for (std::size_t i = 1; i < name.size(); ++i) {
    if (name[i] >= '0' && name[i] <= '9' &&
        std::string_view("._/").find(name[i - 1]) != std::string_view::npos)
      return name.substr(0, i);
  }
  return "";
}

/// Also sets, for each branch inside the block, how many FLOPs it saves beside the If's costliest live one.
double costliest_path(const Plan& plan, const graph::Block& block, std::vector<double>& savings) {
  double total = 0;
  for (const graph::Node& node : block.nodes) {
    std::vector<double> inner;
    inner.reserve(node.blocks.size());
    for (const graph::Block& each : node.blocks) inner.push_back(costliest_path(plan, each, savings));
    if (node.control != graph::Control::If) {
      total += std::reduce(inner.begin(), inner.end(), plan.node_flops[node.id].value_or(0));
      continue;
    }
    const auto decided = plan.decided.find(node.id);
    const double taken =
        decided == plan.decided.end() ? std::ranges::max(inner) : inner[decided->second ? 0 : 1];
    for (std::size_t i = 0; i < inner.size(); ++i) savings[node.blocks[i].id] = taken - inner[i];
    total += taken;
  }
  return total;
}

void spread_path(const graph::Block& block, const std::vector<double>& savings, std::vector<double>& flops) {
  for (const graph::Node& node : block.nodes) {
    for (const graph::Block& inner : node.blocks) {
      flops[inner.id] = flops[block.id] - savings[inner.id];
      spread_path(inner, savings, flops);
    }
  }
}

}  // namespace

std::string format_flops(double flops) {
  constexpr std::array kPrefixes{"", " k", " M", " G", " T", " P"};
  std::size_t prefix = 0;
  for (; flops >= 999.5 && prefix + 1 < kPrefixes.size(); ++prefix) flops /= 1000;
  return fmt::format("{:.3g}{}", flops, kPrefixes[prefix]);
}

std::string format_share(double part, double whole) {
  return part < 0.01 * whole ? "<1%" : fmt::format("{:.0f}%", 100 * part / whole);
}

std::string count_of(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

bool has_shares(const Plan& plan) {
  double known = 0;
  double guessed = 0;
  for (std::size_t id = 0; id < plan.node_flops.size(); ++id)
    (plan.node_flops[id] ? known : guessed) += plan.node_estimates[id];
  return known > 0 && guessed < 0.01 * known;
}

std::vector<double> flops_by_path(const Plan& plan) {
  if (!has_shares(plan)) return {};
  std::vector<double> flops(plan.graph->block_count);
  std::vector<double> savings(flops.size());
  flops[plan.graph->body.id] = costliest_path(plan, plan.graph->body, savings);
  spread_path(plan.graph->body, savings, flops);
  return flops;
}

bool is_costly_loop(const Plan& plan, const graph::Node& node) {
  return node.control != graph::Control::None && node.control != graph::Control::If &&
         load_of(plan, {&node}).estimate >= kFewestFlopsShown;
}

Module modules_of(const Plan& plan) {
  std::vector<const graph::Node*> nodes;
  graph::for_each_node(plan.graph->body, [&](const graph::Node& node) {
    if (node.control == graph::Control::None) nodes.push_back(&node);
  });
  return find_modules(nodes, plan.graph->dialect, Repeats::Merged);
}

std::vector<bool> find_shape_arithmetic(const graph::Graph& graph, std::span<const graph::Type> types) {
  std::vector<bool> is_shape(graph.node_count);
  std::vector<bool> is_made_of_shapes(graph.values.size());
  const auto is_known = [&](graph::ValueId value) {
    return value == graph::kNoValue || is_made_of_shapes[value] || graph.values[value].constant;
  };
  const auto is_index = [&](graph::ValueId value) {
    const std::optional<DType> dtype = value == graph::kNoValue ? std::nullopt : types[value].dtype;
    return dtype == DType::I64 || dtype == DType::I32 || dtype == DType::Bool;
  };
  graph::for_each_node(graph.body, [&](const graph::Node& node) {
    const bool reads_shape = node.op == "Shape" || node.op == "Size" || node.op.ends_with("shape_of") ||
                             node.op.find("sym_size") != std::string::npos;
    const bool computes = node.control == graph::Control::None && !node.inputs.empty() &&
                          std::ranges::all_of(node.inputs, is_known) && !node.outputs.empty() &&
                          std::ranges::all_of(node.outputs, is_index);
    is_shape[node.id] = reads_shape || computes;
    for (const graph::ValueId output : node.outputs) {
      if (output != graph::kNoValue) is_made_of_shapes[output] = is_shape[node.id];
    }
  });
  return is_shape;
}

std::vector<Family> find_families(std::span<const std::string> names) {
  std::map<std::string_view, std::vector<std::size_t>> by_stem;
  for (std::size_t i = 0; i < names.size(); ++i) by_stem[family_stem(names[i])].push_back(i);
  std::vector<Family> families;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::string_view stem = family_stem(names[i]);
    const std::vector<std::size_t>& members = by_stem[stem];
    if (stem.empty() || members.size() < kSmallestFamily) {
      families.push_back({names[i], {i}});
    } else if (members[0] == i) {
      families.push_back({std::string(stem) + "*", members});
    }
  }
  return families;
}

std::string describe_family(const Plan& plan, const Family& family, std::span<const graph::ValueId> values) {
  std::int64_t total = 0;
  const bool is_known = std::ranges::all_of(family.members, [&](std::size_t member) {
    const std::optional<std::int64_t> bytes = byte_size(shown_type(plan, values[member]));
    return bytes && !__builtin_add_overflow(total, *bytes, &total);
  });
  std::string count = count_of(family.members.size(), "tensor");
  if (is_known) return count + ", " + format_bytes(total);
  const graph::Type& first = shown_type(plan, values[family.members[0]]);
  if (!first.shape) return count;
  const bool are_alike = std::ranges::all_of(
      family.members, [&](std::size_t member) { return shown_type(plan, values[member]) == first; });
  return count + (are_alike ? " of " : ", such as ") + to_string(first);
}

}  // namespace cleave::plan
