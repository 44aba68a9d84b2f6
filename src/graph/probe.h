#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "tensor/routine.h"

namespace cleave::graph {

/// A probe is a callback that is shown values each time that a run passes a point of the graph. A call's
/// probes run one at a time, in the graph's order. Probes at the same point run in the order of their list.
struct Probe {
  enum class Point : std::uint8_t { AfterNode, BlockStart, BlockEnd };
  /// The tensors last only until the callback returns. A sequence or an optional value is shown as null. The
  /// callback may throw anything to end the run.
  using Look = std::function<void(std::span<const Tensor* const>)>;

  Point point = Point::AfterNode;
  /// This is the id of the node or the block at that point.
  std::int32_t id = 0;
  std::vector<ValueId> values;
  Look look;
  /// If this is set, it is called in place of `look`, and the run goes on with its result as the first value.
  /// That value must be made at this point, and the result must have its type and shape. Only a tensor of
  /// fixed rank can be replaced, so for any other value the result is ignored.
  std::function<Tensor(std::span<const Tensor* const>)> replace;
};

constexpr const char* kProbeRoutine = "probe";

/// Returns the routine through which compiled code calls the probe, which must outlive it. `part_counts` says
/// how many operands each value has: none if it is shown as null, one for a tensor, and two for a tensor
/// whose rank only the run knows, which are its flat elements and its shape. If it `replaces` the first
/// value, the routine returns the replacement.
Routine routine_of(const Probe& probe, std::vector<std::size_t> part_counts, bool replaces = false);

}  // namespace cleave::graph
