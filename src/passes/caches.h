#pragma once

#include <map>

#include "ir/ir.h"

namespace cleave::passes {

/// A cache is a state, of a loop or of a stream, whose next value is itself with more at the end of one axis.
/// That axis is put outermost in memory, so the state can grow where it lies.
///
///     while ...:
///       keys = concat(keys, key, axis=2)    keys is stored in the order 2, 0, 1, 3, and only key is written
///
/// The Concat may stand in a branch, and may take only the start of the cache.
struct Caches {
  /// This gives the axis that grows, for the state and for each value on the way to its next one.
  std::map<ir::ValueId, int> axes;
  /// This gives, for the result of each such Concat, the value to which it appends.
  std::map<ir::ValueId, ir::ValueId> extended;
};

Caches find_caches(const ir::Function& function);

}  // namespace cleave::passes
