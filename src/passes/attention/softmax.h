#pragma once

#include <optional>
#include <set>

#include "passes/attention/decomposition.h"

namespace cleave::passes {

/// The values of a weighing that ends in `exp(scores - shift) * factor`. The last two are the same for all of
/// a query's keys, and follow from `largest` and `total`. They say what becomes of a query that sees no key,
/// and may add a sink.
struct Softmax {
  ir::ValueId scores = 0;
  ir::ValueId largest = 0;
  ir::ValueId shift = 0;
  ir::ValueId total = 0;
  ir::ValueId factor = 0;
  /// This is Mul, or Div if the factor is a divisor.
  ir::ScalarOp scaling = ir::ScalarOp::Mul;
  /// The model replaces weights that are NaN by zeros, as PyTorch's export does for a query that sees no key.
  bool clears_nans = false;
};

/// Gives nothing unless the weights are such a softmax along the keys, and each score needs only its own key.
std::optional<Softmax> find_softmax(const ir::Function& function, const Decomposition& parts,
                                    const std::set<ir::ValueId>& zeros);

/// Gives the scalar constants that are zero, and the Views of them.
std::set<ir::ValueId> find_zeros(const ir::Block& block);

}  // namespace cleave::passes
