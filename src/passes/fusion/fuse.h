#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ir/ir.h"
#include "passes/fusion/draft.h"
#include "passes/layout.h"

namespace cleave::passes {

/// How a value comes to be in memory.
struct Storage {
  /// The value whose memory it shares: itself, unless it only gives another shape to the same bytes.
  ir::ValueId owner = 0;
  /// Whether the value's own instruction allocates it. If not, it is never stored, or a later instruction's
  /// kernel stores it too.
  bool allocated = false;
  /// The value starts as its first operand's bytes, and is made in place where that operand is not read
  /// again.
  bool overwrites_operand = false;
  /// The value starts with the bytes of its first operand, which are the first of this cache's.
  std::optional<ir::ValueId> appends_to;
  /// The kernels that run in place of its instruction, in order.
  std::vector<FusedKernel> kernels;
};

/// These values are never stored. The one kernel that needs them computes them, whatever that repeats. A
/// value that has an axis here is computed once for each row along that axis, into a table.
using GroupedValues = std::map<ir::ValueId, std::optional<int>>;

/// Groups the arithmetic into kernels, and says how each value, by id, is stored.
///
///     a = x @ w
///     b = a + transpose(c)    =>   y[i, j] = max(sum(x[i, k] * w[k, j] for k) + c[j, i], 0)
///     y = relu(b)
///
/// Views are always index arithmetic in their readers. Other work joins the kernel that reads it, if that is
/// on the same device and in the same block, and would not compute any element many times. A value with other
/// readers too is a further output of the first kernel that reads all of it.
std::vector<Storage> fuse(const ir::Function& function, const Layouts& layouts,
                          const GroupedValues& grouped = {});

}  // namespace cleave::passes
