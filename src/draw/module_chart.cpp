#include "draw/module_chart.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "draw/parts.h"

namespace cleave::draw {
namespace {

/// A module is opened if it has this share of its region's work, while the region has room for its boxes.
struct Detail {
  double least_share = 0;
  std::size_t most_boxes = 0;
};

constexpr Detail kInFull{0.02, 60};
/// In an overview, the opened regions share the boxes, down to a few each.
constexpr Detail kOverview{0.2, 18};
constexpr std::size_t kFewestOverviewBoxes = 9;
/// A node between modules is drawn only if it has more than this share of its region's work.
constexpr double kNegligibleShare = 0.002;

/// The opened modules are only frames. Arrows are found among the closed ones, across all frames, so that
/// each joins two boxes between which data really flows.
class ModuleCharter {
 public:
  ModuleCharter(const Scene& scene, partition::RegionId id, const plan::Module& root, Diagram& diagram)
      : scene_(scene), id_(id), root_(root), diagram_(diagram), whole_(cost_of(root)) {}

  void open(Detail detail) {
    std::multimap<double, const plan::Module*, std::greater<>> closed{{whole_, &root_}};
    std::size_t boxes = 1;
    while (!closed.empty() && closed.begin()->first >= detail.least_share * whole_) {
      const plan::Module* module = closed.extract(closed.begin()).mapped();
      if (!has_parts(scene_, *module)) continue;
      const std::vector<Parts::Part> parts = parts_of(scene_, *module, looseness()).parts;
      if (module->repeats > 1 && parts.size() == 1) continue;
      if (boxes > 1 && boxes + parts.size() - 1 > detail.most_boxes) continue;
      boxes += parts.size() - 1;
      for (const Parts::Part& part : parts) {
        if (part.module != nullptr) closed.emplace(cost_of(*part.module), part.module);
      }
      opened_.insert(module);
      if (parts.size() == 1) wrapped_.insert(parts[0].module);
    }
  }

  Ends draw(FrameId parent) {
    const partition::Region& region = scene_.plan.partition.regions[id_];
    plan::Module flat{.nodes = root_.nodes};
    flatten(root_, add_frame(region_frame(scene_, id_, region.name, &root_), parent, false), flat);
    const Parts inside = parts_of(scene_, flat, looseness(), region.outputs);
    std::vector<BoxId> boxes;
    boxes.reserve(inside.parts.size());
    for (const Parts::Part& part : inside.parts) boxes.push_back(add_box(part));

    std::vector<bool> is_entered(boxes.size());
    std::vector<bool> is_left(boxes.size());
    for (const Parts::Link& link : inside.links) {
      if (link.is_implied) continue;
      // In a repeated module every part feeds the next layer's, so only the way forward is shown.
      const FrameId frame =
          common_frame(diagram_.boxes[boxes[link.from]].frame, diagram_.boxes[boxes[link.to]].frame);
      const bool is_mutual = link.is_mutual && !repeated_.contains(frame);
      diagram_.arrows[{boxes[link.from], boxes[link.to]}] = {is_mutual ? Arrow::Kind::Mutual
                                                                       : Arrow::Kind::Flow};
      is_left[link.from] = is_entered[link.to] = true;
    }
    Ends ends;
    for (std::size_t i = 0; i < boxes.size(); ++i) {
      if (!is_entered[i]) ends.heads.push_back(boxes[i]);
      if (!is_left[i] && inside.parts[i].gives_result) ends.tails.push_back(boxes[i]);
    }
    if (ends.tails.empty()) ends.tails = {boxes.back()};
    return ends;
  }

 private:
  double cost_of(const plan::Module& module) const {
    return plan::load_of(scene_.plan, module.nodes).estimate;
  }
  Looseness looseness() const { return {.negligible = kNegligibleShare * whole_}; }

  FrameId add_frame(Frame look, FrameId parent, bool is_repeated) {
    look.parent = parent;
    const FrameId frame = diagram_.add(std::move(look));
    if (is_repeated || repeated_.contains(parent)) repeated_.insert(frame);
    return frame;
  }

  /// Adds the frames inside an opened module, and gives its closed modules and its loose nodes to `flat`.
  void flatten(const plan::Module& module, FrameId frame, plan::Module& flat) {
    for (const graph::Node* node : module.nodes) frames_[node] = frame;
    flat.own.insert(flat.own.end(), module.own.begin(), module.own.end());
    for (const plan::Module& child : module.children) {
      if (!opened_.contains(&child)) {
        flat.children.push_back(child);
      } else if (&module != &root_ && wrapped_.contains(&child) && child.repeats == 1) {
        flatten(child, frame, flat);
      } else {
        flatten(child, add_frame(module_frame(scene_, id_, child), frame, child.repeats > 1), flat);
      }
    }
  }

  /// A frame's id is higher than its parent's.
  FrameId common_frame(FrameId a, FrameId b) const {
    while (a != b) {
      FrameId& inner = a > b ? a : b;
      inner = diagram_.frames[inner].parent;
    }
    return a;
  }

  BoxId add_box(const Parts::Part& part) {
    Box look = module_box(scene_, id_, part.module, part.nodes);
    look.frame = frames_.at(part.nodes[0]);
    for (const graph::Node* node : part.nodes) look.frame = common_frame(look.frame, frames_.at(node));
    return diagram_.add(std::move(look));
  }

  const Scene& scene_;
  partition::RegionId id_;
  const plan::Module& root_;
  Diagram& diagram_;
  double whole_;
  std::set<const plan::Module*> opened_;
  /// Each of these modules is all that is drawn of its parent, so it needs no frame of its own.
  std::set<const plan::Module*> wrapped_;
  /// These frames are repeated modules, or lie inside one.
  std::set<FrameId> repeated_;
  /// This is the innermost frame around each node.
  std::map<const graph::Node*, FrameId> frames_;
};

}  // namespace

std::optional<Ends> chart_modules(const Scene& scene, const Emphasis& emphasis, partition::RegionId id,
                                  Level level, FrameId parent, Diagram& diagram) {
  if (level != Level::Modules && !emphasis.opened.contains(id)) return std::nullopt;
  const plan::Module root = modules_in(scene.plan, id, plan::Repeats::Merged);
  if (!has_parts(scene, root)) return std::nullopt;
  ModuleCharter charter(scene, id, root, diagram);
  charter.open(level == Level::Modules
                   ? kInFull
                   : Detail{kOverview.least_share,
                            std::max(kFewestOverviewBoxes, kOverview.most_boxes / emphasis.opened.size())});
  return charter.draw(parent);
}

}  // namespace cleave::draw
