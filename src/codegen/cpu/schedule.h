#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "codegen/cpu/llvm/target.h"
#include "kernel/kernel.h"
#include "kernel/product.h"
#include "tensor/tensor.h"

namespace cleave::codegen::cpu {

/// Runs the kernel's loops as they stand.
struct Nest {
  /// The last axis is in vectors, unless the points must be visited one by one.
  bool in_vectors = true;
  /// A Reduction that varies with the last axis is done lane by lane, with vectors along its own last axis.
  bool reduces_lane_by_lane = false;
  /// The lanes of one register, and of the several that a loop works on at once.
  int lanes = 1;
  int wide_lanes = 1;
  /// Each point of this many outer axes is a task.
  int task_axes = 0;
  /// If not 0, the last axis is cut into tasks too, of this many steps.
  std::int64_t chunk = 0;
  /// The kernel is a depthwise convolution of bytes, which depthwise.h sums with dot instructions. The loop
  /// over its last axis then stands outside the one before it, so neither is among the tasks' axes.
  bool dots = false;
  /// This is 1 if no pair of its products can saturate 16 bits, and otherwise 0.
  int steps_in_16_bits = 0;
};

/// A dot instruction sums this many products of bytes in each lane.
constexpr int kDotTerms = 4;

/// A product, as tiles that stay in registers: each step broadcasts `rows` scalars of one factor, and
/// multiplies them with `vectors` vectors of the other, which lie along the last axis.
///
/// The last axis is cut into panels as wide as a tile, and the rows into tiles. The last of each is moved
/// back, or repeats its last row, so that it is whole: a few results are stored twice, and no code is needed
/// for edges.
struct Tiling {
  /// The Reduction over the terms, and its factors.
  kernel::ExprId sum = kernel::kNoExpr;
  kernel::Factor scalars;
  kernel::Factor vectors;
  /// Of the axes before the last, the vectors vary with the batch axes, and not with the row axes.
  std::vector<kernel::Axis> batch_axes;
  std::vector<kernel::Axis> row_axes;

  int rows = 1;
  int vector_count = 1;
  int lanes = 1;
  /// A task is one panel of this many tiles.
  std::int64_t block_tiles = 1;
  /// A Load whose buffer holds each batch's panels one after another, each in the order in which a tile reads
  /// it. Its offset counts from the start of the panel, and leaves out the column.
  struct PackedLoad {
    kernel::ExprId load = kernel::kNoExpr;
    std::int64_t panel_size = 0;
  };
  /// If the vectors are constant, this lists their Load, and then those of the scales and zero points that
  /// vary along the sum.
  std::vector<PackedLoad> packed;
  /// The vectors are float32, but this type of 16 bits holds each exactly, and so they are packed in it.
  std::optional<DType> halved;
  /// Each step takes kDotTerms terms, with the target's dot instructions.
  bool dots = false;
  /// The products of this many such steps can be added up in 16 bits. It is 0 if those of one step may
  /// saturate.
  int steps_in_16_bits = 0;
  /// If it is not 0, this larger number of steps fit in 16 bits for most of the weights. The buffer
  /// `outliers` then has a Bool for each whole run of so many, which says that they do not.
  int usual_steps = 0;
  int outliers = -1;
  /// This expression subtracts `middle` from the vectors' Load of bytes. Packing does so in its place.
  kernel::ExprId centring = kernel::kNoExpr;
  int middle = 0;
  /// The vectors are too many to stay in cache, so each panel is fetched while the one before it is used.
  bool prefetches = false;
  /// Each task copies its panel to the stack, where it is decoded and its rows lie side by side.
  bool copies_panels = false;
  /// The vectors' elements do not lie side by side, so that copy gathers them, and a few rows are not tiled.
  /// With dots, each step gathers them.
  bool gathers = false;

  /// The number of rows is known only at run time. If it turns out to be this small, they are done one by
  /// one.
  int few_rows = 0;

  int width() const { return vector_count * lanes; }
};

/// Elementwise work in square tiles, for a kernel that reads a buffer across the axis along which it writes.
/// That buffer is loaded in vectors and transposed in registers. The last tile each way is moved back until
/// it is whole. If the sizes turn out too small for that, the points are visited one by one.
struct TransposeTiling {
  /// These Loads are contiguous along `rows`, and are the ones to transpose.
  std::vector<kernel::ExprId> loads;
  kernel::Axis rows;
  std::vector<kernel::Axis> other_axes;
  int side = 1;
  /// A task is this many rows, so that it uses whole cache lines.
  int band = 1;
};

/// How a kernel is to be written for a processor.
struct Schedule {
  kernel::Kernel kernel;
  std::variant<Nest, Tiling, TransposeTiling> shape;
  /// The number of independent tasks, as a function of the kernel's parameters.
  Dim tasks;
};

/// For each input buffer, this holds its elements if they are constant and the caller can rearrange them.
using Constants = std::span<const std::optional<Tensor>>;

Schedule schedule_kernel(kernel::Kernel kernel, Constants constants, const Target& target);

/// Returns the schedule for a target with better dot instructions, if the kernel has a use for them. Both
/// read the same packed weights.
std::optional<Schedule> reschedule_dots(const Schedule& schedule, const Target& target);

/// Whether the constant that a Load reads can be laid out anew in the order of the loops.
bool is_packable(const kernel::Kernel& kernel, const kernel::Load& load, Constants constants);

/// Returns the extent, or a typical one if it is not known.
std::int64_t guess(const Dim& extent);

/// Schedules with the same text have the same code.
std::string to_string(const Schedule& schedule);

/// The distance between a Load's elements along an axis. It is not even where the Load crosses the panels of
/// a form that was packed for another kernel.
std::optional<Dim> stride_of(const kernel::Load& load, const kernel::Axis& axis);

/// The part of a Load's offset that these axes add.
Dim offset_along(const kernel::Load& load, std::span<const kernel::Axis> axes);

/// The counts that a tiled kernel's tasks are made of.
struct TileCounts {
  Dim tiles;
  Dim blocks;
  Dim panels;
};
TileCounts count_tiles(const kernel::Kernel& kernel, const Tiling& tiling);

}  // namespace cleave::codegen::cpu
