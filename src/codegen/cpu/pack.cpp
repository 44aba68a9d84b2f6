#include "codegen/cpu/pack.h"

#include <algorithm>
#include <span>
#include <utility>

#include "kernel/merge_axes.h"

namespace cleave::codegen::cpu {
namespace {

using kernel::Axis;
using kernel::Kernel;
using kernel::Load;

Packing::Loop loop_along(const Load& load, const Axis& axis) {
  return {axis.extent.offset(), stride_of(load, axis).value().offset()};
}

std::vector<Packing::Loop> loops_along(const Load& load, std::span<const Axis> axes) {
  std::vector<Packing::Loop> loops;
  for (const Axis& axis : axes) loops.push_back(loop_along(load, axis));
  return simplified(loops);
}

/// The offset of a point of the loops, if their points lie one after another.
Dim dense_offset(std::span<const Axis> axes) {
  Dim offset = 0;
  for (const Axis& axis : axes) offset = (offset * axis.extent) + axis.index;
  return offset;
}

/// The loops of a tiled sum that a Load varies with, outermost first.
std::vector<Axis> depth_of(const Kernel& kernel, const Tiling& tiling, const Load& load) {
  std::vector<Axis> axes = kernel.exprs[tiling.sum].as<kernel::Reduction>()->axes;
  if (tiling.sum != kernel.product) {
    const std::vector<Axis>& blocks = kernel.exprs[kernel.product].as<kernel::Reduction>()->axes;
    axes.insert(axes.begin(), blocks.begin(), blocks.end());
  }
  std::erase_if(axes, [&](const Axis& axis) { return !load.offset.mentions(axis.index); });
  return axes;
}

/// The loops that a Load's offset varies with, outermost first as a nest runs them. Its vectors lie along its
/// last axis, or else along its Reductions'. Empty if the offset varies with anything else, or the loops'
/// extents are not constants.
std::vector<Axis> loops_around(const Kernel& kernel, const Load& load, bool along_reductions) {
  std::vector<Axis> loops = kernel.axes;
  for (const kernel::Expr& expr : kernel.exprs) {
    if (const auto* reduction = expr.as<kernel::Reduction>())
      loops.insert(loops.end() - (along_reductions ? 0 : 1), reduction->axes.begin(), reduction->axes.end());
  }
  std::erase_if(loops, [&](const Axis& axis) { return !load.offset.mentions(axis.index); });
  const bool is_static =
      loops.size() == load.offset.symbols().size() && std::ranges::all_of(loops, [&](const Axis& axis) {
        return axis.extent.is_constant() && load.offset.coefficient(axis.index).has_value();
      });
  return is_static ? loops : std::vector<Axis>();
}

void pack_panels(PackedSchedule& packed, Tiling& tiling) {
  Kernel& kernel = packed.schedule.kernel;
  const auto load_at = [&](std::size_t i) -> Load& {
    return std::get<Load>(kernel.exprs[tiling.packed[i].load].node);
  };
  std::vector<Packing> packings;
  for (std::size_t i = 0; i < tiling.packed.size(); ++i) {
    Load& load = load_at(i);
    const std::vector<Axis> depth = depth_of(kernel, tiling, load);
    packings.push_back({load.offset.offset(), loops_along(load, tiling.batch_axes), loops_along(load, depth),
                        loop_along(load, kernel.axes.back()), tiling.width()});
    load.offset = dense_offset(depth) * tiling.width();
  }
  // The weights' first order may have kept the sum's loops apart.
  kernel::merge_reduction_axes(kernel);

  packings[0].halved = tiling.halved;
  if (tiling.dots) {
    std::vector<Axis> depth = depth_of(kernel, tiling, load_at(0));
    const std::int64_t run = depth.back().extent.offset();
    packings[0].group = kDotTerms;
    packings[0].run = run % kDotTerms == 0 ? kDotTerms : run;
    packed.line_steps = (run + kDotTerms - 1) / kDotTerms;
    depth.back().extent = packed.line_steps * kDotTerms;
    load_at(0).offset = dense_offset(depth) * tiling.width();
  }
  if (tiling.centring != kernel::kNoExpr) {
    packings[0].subtracted = tiling.middle;
    kernel.exprs[tiling.centring].node = kernel::Apply{ir::ScalarOp::Cast, {tiling.vectors.load}};
  }
  for (std::size_t i = 0; i < tiling.packed.size(); ++i) {
    packed.packings[tiling.packed[i].load] = packings[i];
    tiling.packed[i].panel_size = packings[i].panel_size();
  }
  if (packed.line_steps < tiling.usual_steps) tiling.usual_steps = 0;
}

void pack_for_vectors(PackedSchedule& packed, Constants constants) {
  Kernel& kernel = packed.schedule.kernel;
  const auto* nest = std::get_if<Nest>(&packed.schedule.shape);
  const bool along_reductions = nest != nullptr && nest->reduces_lane_by_lane;
  for (kernel::ExprId id = 0; id < std::ssize(kernel.exprs); ++id) {
    auto* load = std::get_if<Load>(&kernel.exprs[id].node);
    if (load == nullptr) continue;
    const std::optional<Tensor>& constant = constants[load->buffer];
    // A weight that is read along Reductions may be another kernel's too, whose wish matters more.
    if (!constant || (along_reductions && constant->weight())) continue;
    const std::vector<Axis> axes = loops_around(kernel, *load, along_reductions);
    if (axes.empty() || extent_of(axes).offset() > constant->size()) continue;
    const std::optional<Dim> stride = stride_of(*load, along_reductions ? axes.back() : kernel.axes.back());
    if (stride == 0 || stride == 1) continue;

    packed.packings[id] = {.start = load->offset.offset(),
                           .outer = loops_along(*load, std::span(axes).first(axes.size() - 1)),
                           .columns = loop_along(*load, axes.back()),
                           .panel_width = axes.back().extent.offset()};
    load->offset = dense_offset(axes);
  }
}

}  // namespace

PackedSchedule choose_packings(Schedule schedule, Constants constants) {
  PackedSchedule packed{std::move(schedule)};
  if (auto* tiling = std::get_if<Tiling>(&packed.schedule.shape)) {
    if (!tiling->packed.empty()) pack_panels(packed, *tiling);
  }
  if (!packed.schedule.kernel.axes.empty()) pack_for_vectors(packed, constants);
  return packed;
}

}  // namespace cleave::codegen::cpu
