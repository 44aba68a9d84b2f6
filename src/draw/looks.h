#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "draw/diagram.h"
#include "plan/plan.h"
#include "plan/report/modules.h"

/// How each thing in a plan looks. The caller sets a box's frame, and a frame's parent.
namespace cleave::draw {

/// This holds a plan, with what is worked out once for all its boxes.
struct Scene {
  explicit Scene(const plan::Plan& drawn);

  const plan::Plan& plan;
  /// These two are by node id.
  std::map<std::int32_t, std::string> conditions;
  std::vector<bool> is_shape;
  /// These two are by block id.
  std::vector<bool> is_dead;
  std::vector<double> path_flops;
};

Box region_box(const Scene& scene, partition::RegionId id);
/// This is a box for some of a region's nodes. `module` is null if they are not one.
Box module_box(const Scene& scene, partition::RegionId id, const plan::Module* module,
               const std::vector<const graph::Node*>& nodes);
/// A condition region, as the place where the way forks.
Box condition_box(const Scene& scene, const partition::Control& control, partition::RegionId id);
/// A fork with no region of its own.
Box fork_box(const Scene& scene, const partition::Control& control);
/// Where ways meet: the end of an If, and the start and end of a loop.
Box junction_box(const partition::Control& control, std::string_view role);
/// A whole If that has one region for its condition and one for each branch.
Box if_card(const Scene& scene, const partition::Control& control, partition::RegionId condition);
/// A whole If of any form, whose inside is not shown.
Box folded_if_box(const Scene& scene, const partition::Control& control, partition::RegionId condition);
Box node_box(const plan::Plan& plan, const graph::Node& node);
/// Inputs or outputs of the graph.
Box port_box(const plan::Plan& plan, std::string id, std::span<const std::string> names,
             std::span<const graph::ValueId> values);

/// If `contents` is given, the title also says what they cost.
Frame region_frame(const Scene& scene, partition::RegionId region, std::string_view name,
                   const plan::Module* contents = nullptr);
Frame module_frame(const Scene& scene, partition::RegionId region, const plan::Module& module);
Frame control_frame(const Scene& scene, const partition::Control& control);

/// Gives a line for each value that is copied, or for each family of them.
std::vector<Markup> describe_transfers(const plan::Plan& plan, std::span<const graph::ValueId> values);
/// The devices, and the kinds of arrow that the diagram has. If costs are wanted but not known, it says how
/// to get them.
Markup legend(const plan::Plan& plan, const Diagram& diagram, bool wants_costs);

}  // namespace cleave::draw
