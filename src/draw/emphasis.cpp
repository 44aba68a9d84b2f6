#include "draw/emphasis.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <string_view>
#include <utility>

#include "draw/parts.h"
#include "support/text.h"

namespace cleave::draw {
namespace {

constexpr double kMinorShare = 0.01;
constexpr std::size_t kMostContentsNamed = 3;

using Patterns = std::set<std::string>;

void gather_patterns(const plan::Module& parent, Patterns& patterns) {
  for (const plan::Module& module : parent.children) {
    patterns.insert(module.pattern);
    gather_patterns(module, patterns);
  }
}

/// The two branches of a merged decoder differ only in a few small modules.
bool are_twins(const Patterns& a, const Patterns& b) {
  const std::size_t shared =
      std::ranges::count_if(a, [&](const std::string& each) { return b.contains(each); });
  return 4 * shared > 3 * std::max(a.size(), b.size());
}

std::set<partition::RegionId> find_opened(const Scene& scene) {
  const std::vector<partition::Region>& regions = scene.plan.partition.regions;
  std::set<partition::RegionId> opened;
  std::vector<Patterns> shown;
  for (partition::RegionId id = 0; id < std::ssize(regions); ++id) {
    if (regions[id].nodes.size() < kLargeRegion || scene.is_dead[regions[id].block]) continue;
    const plan::Module root = modules_in(scene.plan, id, plan::Repeats::Merged);
    Patterns patterns;
    gather_patterns(root, patterns);
    if (!has_parts(scene, root) ||
        std::ranges::any_of(shown, std::bind_front(are_twins, std::cref(patterns))))
      continue;
    opened.insert(id);
    shown.push_back(std::move(patterns));
  }
  return opened;
}

std::set<std::int32_t> find_minor(const plan::Plan& plan) {
  if (std::cmp_less(plan.graph->node_count, kLargeRegion)) return {};
  std::vector<const graph::Node*> outermost;
  for (const graph::Node& node : plan.graph->body.nodes) outermost.push_back(&node);
  const plan::Load whole = plan::load_of(plan, outermost);
  std::set<const graph::Node*> readers;
  for (const plan::Transfer& transfer : plan.transfers)
    readers.insert(transfer.readers.begin(), transfer.readers.end());

  std::set<std::int32_t> minor;
  for_each_control(plan.partition.main, [&](const partition::Control& control) {
    bool is_plain = true;
    std::set<plan::DeviceId> devices;
    const auto inspect = [&](const graph::Node& node) {
      if (node.control == graph::Control::None) devices.insert(plan.node_devices[node.id]);
      is_plain &= !readers.contains(&node) && (node.blocks.empty() || node.control == graph::Control::If);
    };
    inspect(*control.node);
    for (const graph::Block& block : control.node->blocks) graph::for_each_node(block, inspect);
    if (!is_plain || devices.size() > 1) return;
    const plan::Load load = plan::load_of(plan, {control.node});
    if (load.estimate < kMinorShare * whole.estimate &&
        static_cast<double>(load.weight_bytes) < kMinorShare * static_cast<double>(whole.weight_bytes))
      minor.insert(control.node->id);
  });
  return minor;
}

/// Adds each outermost module's cost to that of its name. ONNX's inliner wraps a function's nodes in a name
/// such as "If_0_then_branch__Inline_0__", which says nothing, so the modules inside stand for it.
void gather_contents(const plan::Plan& plan, const plan::Module& parent,
                     std::vector<std::pair<std::string, double>>& contents) {
  for (const plan::Module& module : parent.children) {
    std::string_view name = module.name;
    if (name.substr(0, name.find('/')).find("__Inline_") != std::string_view::npos) {
      if (name.find('/') == std::string_view::npos) {
        gather_contents(plan, module, contents);
        continue;
      }
      name.remove_prefix(name.find('/') + 1);
    }
    auto entry = std::ranges::find_if(contents, [&](const auto& each) { return each.first == name; });
    if (entry == contents.end()) entry = contents.emplace(entry, name, 0);
    entry->second += plan::load_of(plan, module.nodes).estimate;
  }
}

}  // namespace

Emphasis find_emphasis(const Scene& scene) { return {find_opened(scene), find_minor(scene.plan)}; }

std::string name_contents(const Scene& scene, const std::vector<const graph::Node*>& nodes) {
  std::vector<const graph::Node*> working = operations_of(partition::Region{.nodes = nodes});
  std::erase_if(working, [&](const graph::Node* node) { return scene.is_shape[node->id]; });
  const plan::Module root = plan::find_modules(working, scene.plan.graph->dialect, plan::Repeats::Merged);
  if (2 * root.own.size() > working.size()) return "";
  std::vector<std::pair<std::string, double>> contents;
  gather_contents(scene.plan, root, contents);
  std::size_t dropped = 0;
  for (; contents.size() > kMostContentsNamed; ++dropped)
    contents.erase(std::ranges::min_element(contents, {}, [](const auto& each) { return each.second; }));
  return join(contents, ", ", [](const auto& each) { return each.first; }) +
         (dropped > 0 ? fmt::format(", +{}", dropped) : "");
}

}  // namespace cleave::draw
