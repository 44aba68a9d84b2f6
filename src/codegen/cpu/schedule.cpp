#include "codegen/cpu/schedule.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/cpu/depthwise.h"
#include "codegen/cpu/tiles/choose.h"
#include "support/match.h"
#include "support/text.h"

namespace cleave::codegen::cpu {
namespace {

using kernel::Axis;
using kernel::ExprId;
using kernel::Kernel;
using kernel::Load;

std::int64_t round_up(std::int64_t a, std::int64_t step) { return (a + step - 1) / step * step; }

// Transposes.

std::optional<TransposeTiling> schedule_transposes(const Kernel& kernel, Constants constants,
                                                   const Target& target) {
  constexpr std::size_t kLongest = 24;  // The expressions are written out for each row.
  constexpr int kLineElements = 16;
  const auto is_plain = [](const kernel::Expr& expr) {
    return expr.as<kernel::Reduction>() == nullptr && expr.as<kernel::Lookup>() == nullptr;
  };
  if (kernel.serial || kernel.independent_axes || kernel.axes.size() < 2 || kernel.exprs.size() > kLongest ||
      !std::ranges::all_of(kernel.exprs, is_plain)) {
    return std::nullopt;
  }
  const Axis& last = kernel.axes.back();
  const int side = std::min(target.vector_bytes / 4, 8);
  for (const Axis& rows : std::span(kernel.axes).first(kernel.axes.size() - 1)) {
    if (guess(rows.extent) < side || guess(last.extent) < side) continue;
    TransposeTiling transpose{.rows = rows,
                              .other_axes = {kernel.axes.begin(), kernel.axes.end() - 1},
                              .side = side,
                              .band = guess(rows.extent) >= kLineElements ? kLineElements : side};
    std::erase_if(transpose.other_axes, [&](const Axis& axis) { return axis.index == rows.index; });
    for (ExprId id = 0; id < std::ssize(kernel.exprs); ++id) {
      const auto* load = kernel.exprs[id].as<Load>();
      if (load == nullptr || is_packable(kernel, *load, constants) || stride_of(*load, rows) != 1) continue;
      if (const std::optional<Dim> stride = stride_of(*load, last);
          stride && !is_nonnegative(2 - max(*stride, -*stride)))
        transpose.loads.push_back(id);
    }
    if (!transpose.loads.empty()) return transpose;
  }
  return std::nullopt;
}

// Loop nests.

/// Whether vectors along the last axis would be very short, or would have to gather what lies side by side
/// along a Reduction's.
bool suits_reductions_better(const Kernel& kernel, Constants constants) {
  constexpr std::int64_t kShortestVector = 4;
  const Axis& last = kernel.axes.back();
  const auto axes = kernel::free_axes(kernel);
  for (ExprId id = 0; id < std::ssize(kernel.exprs); ++id) {
    const auto* reduction = kernel.exprs[id].as<kernel::Reduction>();
    if (reduction == nullptr || !std::ranges::binary_search(axes[id], last.index) ||
        guess(reduction->axes.back().extent) < kShortestVector)
      continue;
    for (const kernel::Expr& expr : kernel.exprs) {
      const auto* load = expr.as<Load>();
      if (load == nullptr || stride_of(*load, reduction->axes.back()) != 1 ||
          is_packable(kernel, *load, constants))
        continue;
      const std::optional<Dim> stride = stride_of(*load, last);
      if ((stride != 0 && stride != 1) || guess(last.extent) < kShortestVector) return true;
    }
  }
  return false;
}

/// A scatter's updates may share a vector if they go to neighbouring places.
bool stores_side_by_side(const Kernel& kernel) {
  const Symbol last = kernel.axes.back().index;
  const auto axes = kernel::free_axes(kernel);
  for (ExprId id = 0; id < std::ssize(kernel.exprs); ++id) {
    if (kernel.exprs[id].as<kernel::Lookup>() != nullptr && std::ranges::binary_search(axes[id], last))
      return false;
  }
  return kernel.stores[0].offset.coefficient(last) == 1;
}

void choose_lanes(const Kernel& kernel, const Target& target, Nest& nest) {
  std::int64_t element = 4;
  int functions = 0;
  bool calls_library = false;
  for (const kernel::Expr& expr : kernel.exprs) {
    if (expr.type == DType::F64) element = 8;
    const auto* apply = expr.as<kernel::Apply>();
    if (apply == nullptr || !is_transcendental(apply->op)) continue;
    ++functions;
    calls_library = calls_library || expr.type == DType::F64 || apply->op > ir::ScalarOp::Cos;
  }
  // Independent vectors hide the latency of a sum, but long expressions then run out of registers.
  const bool reduces = std::ranges::any_of(
      kernel.exprs, [](const kernel::Expr& expr) { return expr.as<kernel::Reduction>() != nullptr; });
  const bool is_long =
      reduces ? functions > 2 || kernel.exprs.size() > 48 : functions > 1 || kernel.exprs.size() > 24;
  nest.lanes = static_cast<int>(target.vector_bytes / element);
  nest.wide_lanes = nest.lanes * (calls_library ? 1 : (reduces ? 4 : 2) / (is_long ? 2 : 1));
}

/// Tasks come from outer axes until there are enough, but never from one that a Reduction stands outside of.
void choose_tasks(const Kernel& kernel, Nest& nest) {
  constexpr std::int64_t kEnoughTasks = 64;
  constexpr std::int64_t kChunkElements = 1024;
  const int count = static_cast<int>(kernel.axes.size());
  int allowed = kernel.independent_axes.value_or(count);
  std::int64_t depth = 1;
  const auto axes = kernel::free_axes(kernel);
  for (ExprId id = 0; id < std::ssize(kernel.exprs); ++id) {
    const auto* reduction = kernel.exprs[id].as<kernel::Reduction>();
    if (reduction == nullptr) continue;
    depth = std::max(depth, guess(extent_of(reduction->axes)));
    int level = count;
    while (level > 0 && !std::ranges::binary_search(axes[id], kernel.axes[level - 1].index)) --level;
    allowed = std::min(allowed, level);
  }
  std::int64_t tasks = 1;
  for (; nest.task_axes < std::min(allowed, count - 1) && tasks < kEnoughTasks; ++nest.task_axes) {
    tasks *= kernel.axes[nest.task_axes].extent.constant().value_or(1);
  }
  if (tasks >= kEnoughTasks || allowed < count) return;
  const std::int64_t step = nest.wide_lanes;
  const std::int64_t chunk = round_up(round_up(kChunkElements, depth) / depth, step);
  if (!is_nonnegative(chunk - kernel.axes.back().extent)) nest.chunk = chunk;
}

Nest schedule_nest(const Kernel& kernel, Constants constants, const Target& target) {
  Nest nest;
  choose_lanes(kernel, target, nest);
  if (kernel.axes.empty()) return nest;
  nest.in_vectors = !kernel.serial || stores_side_by_side(kernel);
  nest.reduces_lane_by_lane = suits_reductions_better(kernel, constants);
  if (!kernel.serial) choose_tasks(kernel, nest);
  choose_depthwise_dots(kernel, constants, target, nest);
  return nest;
}

std::string describe_dots(bool has_dots, int steps_in_16_bits) {
  return has_dots ? fmt::format(", in dots with {} steps in 16 bits", steps_in_16_bits) : "";
}

Schedule tiled_schedule(Kernel kernel, Tiling tiling) {
  const TileCounts counts = count_tiles(kernel, tiling);
  const Dim tasks = extent_of(tiling.batch_axes) * counts.blocks * counts.panels;
  return {std::move(kernel), std::move(tiling), tasks};
}

}  // namespace

bool is_packable(const Kernel& kernel, const Load& load, Constants constants) {
  const auto is_parameter = [&](Symbol symbol) { return symbol.id < kernel.parameter_count; };
  return constants[load.buffer] && std::ranges::none_of(load.offset.symbols(), is_parameter);
}

std::int64_t guess(const Dim& extent) {
  constexpr std::int64_t kTypicalExtent = 96;
  return extent.constant().value_or(kTypicalExtent);
}

std::optional<Dim> stride_of(const Load& load, const Axis& axis) {
  return load.offset.coefficient(axis.index);
}

Dim offset_along(const Load& load, std::span<const Axis> axes) {
  Dim start = load.offset;
  for (const Axis& axis : axes) start = start.substitute(axis.index, 0);
  return load.offset - start;
}

TileCounts count_tiles(const Kernel& kernel, const Tiling& tiling) {
  const Dim tiles = ceil_div(extent_of(tiling.row_axes), tiling.rows);
  return {tiles, ceil_div(tiles, tiling.block_tiles), ceil_div(kernel.axes.back().extent, tiling.width())};
}

Schedule schedule_kernel(Kernel kernel, Constants constants, const Target& target) {
  if (std::optional<Tiling> tiling = schedule_tiles(kernel, constants, target))
    return tiled_schedule(std::move(kernel), std::move(*tiling));
  if (std::optional<TransposeTiling> transpose = schedule_transposes(kernel, constants, target)) {
    const Dim tasks = extent_of(transpose->other_axes) * ceil_div(transpose->rows.extent, transpose->band);
    return {std::move(kernel), std::move(*transpose), tasks};
  }
  const Nest nest = schedule_nest(kernel, constants, target);
  // With no points there is no task, so that what is hoisted out of the loops is not read either.
  Dim tasks = min(extent_of(kernel.axes), 1) * extent_of(std::span(kernel.axes).first(nest.task_axes));
  if (nest.chunk != 0) tasks = tasks * ceil_div(kernel.axes.back().extent, nest.chunk);
  return {std::move(kernel), nest, tasks};
}

std::optional<Schedule> reschedule_dots(const Schedule& schedule, const Target& target) {
  if (const auto* nest = std::get_if<Nest>(&schedule.shape); nest != nullptr && nest->dots) return schedule;
  const auto* tiling = std::get_if<Tiling>(&schedule.shape);
  if (tiling == nullptr || !tiling->dots) return std::nullopt;
  return tiled_schedule(schedule.kernel, retile_dots(schedule.kernel, *tiling, target));
}

std::string to_string(const Schedule& schedule) {
  return to_string(schedule.kernel) +
         match(
             schedule.shape,
             [](const Nest& nest) {
               return fmt::format("  {} lanes, reductions {}, tasks of {} axes and chunks of {}{}\n",
                                  nest.in_vectors ? nest.wide_lanes : 1,
                                  nest.reduces_lane_by_lane ? "lane by lane" : "across lanes", nest.task_axes,
                                  nest.chunk, describe_dots(nest.dots, nest.steps_in_16_bits));
             },
             [](const TransposeTiling& transpose) {
               return fmt::format(
                   "  transposed tiles of {} down s{}, for {}\n", transpose.side, transpose.rows.index.id,
                   join(transpose.loads, ", ", [](ExprId id) { return fmt::format("e{}", id); }));
             },
             [](const Tiling& tiling) {
               // Packing erases the offset that tells batches from rows.
               const auto name = [](const Axis& axis) { return fmt::format("s{}", axis.index.id); };
               return fmt::format(
                   "  {}tiles of {} by {}, in blocks of {}, for each [{}]{}{}{}{}{}\n",
                   tiling.packed.empty() ? "" : "packed ", tiling.rows, tiling.width(), tiling.block_tiles,
                   join(tiling.batch_axes, ", ", name), tiling.prefetches ? ", prefetched" : "",
                   tiling.copies_panels ? ", copied" : "",
                   describe_dots(tiling.dots, tiling.steps_in_16_bits),
                   tiling.usual_steps > 0
                       ? fmt::format(" or {} unless b{} is set", tiling.usual_steps, tiling.outliers)
                       : "",
                   tiling.few_rows > 0 ? fmt::format(", or up to {} single rows", tiling.few_rows) : "");
             });
}

}  // namespace cleave::codegen::cpu
