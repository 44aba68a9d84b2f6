#include "codegen/cpu/pack.h"

#include <algorithm>
#include <span>

#include "codegen/cpu/packed_offset.h"
#include "codegen/cpu/tiles/outliers.h"
#include "kernel/merge_axes.h"
#include "tensor/weight.h"

namespace cleave::codegen::cpu {
namespace {

using kernel::Axis;
using kernel::Kernel;
using kernel::Load;

Packing::Loop loop_along(const Load& load, const Axis& axis) {
  return {axis.extent.offset(), stride_of(load, axis).offset()};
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

/// Returns the number of the new buffer, whose slot is still to be set.
int add_input(Kernel& kernel, runtime::Launch& launch, DType type) {
  kernel.buffers.insert(kernel.buffers.begin() + kernel.input_count, type);
  for (kernel::Store& store : kernel.stores) ++store.buffer;
  launch.inputs.emplace_back();
  return kernel.input_count++;
}

}  // namespace

Packer::Packer(runtime::Program& program) : program_(program) {
  for (runtime::SlotInfo& slot : program.slots) {
    if (slot.constant) slot.constant = as_weight(*slot.constant);
  }
}

void Packer::pack(Schedule& schedule, runtime::Launch& launch) {
  if (auto* tiling = std::get_if<Tiling>(&schedule.shape)) {
    if (!tiling->packed.empty()) pack_panels(schedule, *tiling, launch);
  }
  if (!schedule.kernel.axes.empty()) pack_for_vectors(schedule, launch);
}

void Packer::pack_panels(Schedule& schedule, Tiling& tiling, runtime::Launch& launch) {
  Kernel& kernel = schedule.kernel;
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
  std::int64_t line_steps = 0;
  if (tiling.dots) {
    std::vector<Axis> depth = depth_of(kernel, tiling, load_at(0));
    const std::int64_t run = depth.back().extent.offset();
    packings[0].group = kDotTerms;
    packings[0].run = run % kDotTerms == 0 ? kDotTerms : run;
    line_steps = (run + kDotTerms - 1) / kDotTerms;
    depth.back().extent = line_steps * kDotTerms;
    load_at(0).offset = dense_offset(depth) * tiling.width();
  }
  if (tiling.centring != kernel::kNoExpr) {
    packings[0].subtracted = tiling.middle;
    kernel.exprs[tiling.centring].node = kernel::Apply{ir::ScalarOp::Cast, {tiling.vectors.load}};
  }
  for (std::size_t i = 0; i < tiling.packed.size(); ++i) {
    redirect(kernel, load_at(i), launch, packings[i]);
    tiling.packed[i].panel_size = packings[i].panel_size();
  }
  if (line_steps < tiling.usual_steps) tiling.usual_steps = 0;
  if (tiling.usual_steps == 0) return;
  const runtime::SlotInfo weights = program_.slots[launch.inputs[load_at(0).buffer]];
  const Tensor outliers = find_outliers(*weights.constant, tiling.width(), line_steps, tiling.usual_steps);
  tiling.outliers = add_input(kernel, launch, DType::Bool);
  launch.inputs[tiling.outliers] = add_constant(weights.name, outliers);
}

void Packer::pack_for_vectors(Schedule& schedule, runtime::Launch& launch) {
  Kernel& kernel = schedule.kernel;
  const auto* nest = std::get_if<Nest>(&schedule.shape);
  const bool along_reductions = nest != nullptr && nest->reduces_lane_by_lane;
  for (kernel::Expr& expr : kernel.exprs) {
    auto* load = std::get_if<Load>(&expr.node);
    if (load == nullptr) continue;
    const std::optional<Tensor>& constant = program_.slots[launch.inputs[load->buffer]].constant;
    // A weight that is read along Reductions may be another kernel's too, and is held once.
    if (!constant || (along_reductions && constant->weight())) continue;
    const std::vector<Axis> axes = loops_around(kernel, *load, along_reductions);
    if (axes.empty() || extent_of(axes).offset() > constant->size()) continue;
    const Dim stride = stride_of(*load, along_reductions ? axes.back() : kernel.axes.back());
    if (stride == 0 || stride == 1) continue;

    redirect(kernel, *load, launch,
             {.start = load->offset.offset(),
              .outer = loops_along(*load, std::span(axes).first(axes.size() - 1)),
              .columns = loop_along(*load, axes.back()),
              .panel_width = axes.back().extent.offset()});
    load->offset = dense_offset(axes);
  }
}

void Packer::follow(Schedule& schedule, runtime::Launch& launch) {
  Kernel& kernel = schedule.kernel;
  // The other schedules were chosen for the strides that their Loads have.
  if (!std::holds_alternative<Nest>(schedule.shape)) return;
  for (kernel::Expr& expr : kernel.exprs) {
    auto* load = std::get_if<Load>(&expr.node);
    if (load == nullptr) continue;
    const std::optional<Tensor>& constant = program_.slots[launch.inputs[load->buffer]].constant;
    const std::optional<Packing> packing =
        constant && constant->weight() ? constant->weight()->only_packing() : std::nullopt;
    if (const std::optional<Dim> offset =
            packing ? packed_offset(kernel, load->offset, *packing) : std::nullopt) {
      redirect(kernel, *load, launch, *packing);
      load->offset = *offset;
    }
  }
}

runtime::Slot Packer::add_constant(const std::string& name, const Tensor& value) {
  const runtime::Slot slot = program_.add_slot(name, value.dtype(), to_shape(value.shape()));
  program_.slots[slot].constant = value;
  return slot;
}

void Packer::redirect(Kernel& kernel, Load& load, runtime::Launch& launch, const Packing& packing) {
  const runtime::SlotInfo source = program_.slots[launch.inputs[load.buffer]];
  const std::shared_ptr<Weight>& weight = source.constant->weight();
  const Tensor packed = weight ? weight->packed(packing) : cleave::pack(*source.constant, packing);
  const auto [entry, is_new] = slots_.try_emplace(packed.identity());
  if (is_new) entry->second = add_constant(source.name, packed);
  const auto shares_buffer = [&](const kernel::Expr& expr) {
    const auto* other = expr.as<Load>();
    return other != nullptr && other != &load && other->buffer == load.buffer;
  };
  if (std::ranges::any_of(kernel.exprs, shares_buffer))
    load.buffer = add_input(kernel, launch, kernel.buffers[load.buffer]);
  kernel.buffers[load.buffer] = packed.dtype();
  launch.inputs[load.buffer] = entry->second;
}

}  // namespace cleave::codegen::cpu
