#pragma once

#include <map>
#include <optional>
#include <vector>

#include "passes/rewrite.h"

/// Loop versioning. In general code any open size may be a 1 that is broadcast, so a loop's state may change
/// its shape, and nothing shows which axes belong together. A version is a copy of the loop for the usual
/// calls, in which neither happens.
///
///     for t in 0..n:                  if a == b:
///       h[c] = h[c] + x[b]      =>      for t in 0..n: h[a] = h[a] + x[a]
///                                     else:
///     (h starts as [a])                 the loop as it was
namespace cleave::passes {

struct LoopVersion {
  /// The copy is right only if these all hold before the loop.
  std::vector<Condition> conditions;
  /// These compute `results`, which stand for those of the loop. At first, the copy is the last of them.
  Instructions instructions;
  std::vector<ir::ValueId> results;
};

/// The sizes that Dims instructions hold, by their results.
using KnownDims = std::map<ir::ValueId, std::vector<Dim>>;

/// Copies a counted loop on the host that has state, and no branch, loop, call or counter inside. With
/// `one_item`, the copy also assumes that the first axis of the first state has the size 1. Returns nothing
/// if the state cannot keep its shape.
std::optional<LoopVersion> version_loop(ir::Function& function, const ir::Instruction& loop,
                                        const KnownDims& dims, bool one_item);

/// Appends what runs the version if its conditions hold, and otherwise the loop.
void append_versions(ir::Function& function, Instructions& into, LoopVersion version, ir::Instruction loop);

}  // namespace cleave::passes
