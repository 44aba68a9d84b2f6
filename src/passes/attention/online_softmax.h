#pragma once

#include <optional>

#include "passes/attention/decomposition.h"

/// Computes attention over one piece of the keys at a time, as in Milakov and Gimelshein's "Online normalizer
/// calculation for softmax". Each query keeps its largest score so far, and rescales its sums when that
/// grows.
///
///     for each piece p of the keys:
///       s = scores(q, k[p])
///       m' = max(m, max(s)),  e = exp(s - m'),  a = exp(m - m')
///       total = a * total + sum(e),  y = a * y + e @ v[p],  m = m'
///     y = y / total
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
};

/// Gives nothing unless the weights are such a softmax along the keys, and each score needs only its own key.
std::optional<Softmax> find_softmax(const ir::Function& function, const Decomposition& parts);

/// The keys are `count` pieces of `size`, and then the `rest`. That is empty only if there are no keys.
struct KeyPieces {
  Dim count;
  Dim size;
  Dim rest;
};

/// Appends the instructions that compute the window of the result, which has whole rows, and returns it.
ir::ValueId append_online(ir::Function& function, const Decomposition& parts, const Softmax& softmax,
                          const Window& window, const KeyPieces& pieces, Instructions& into);

}  // namespace cleave::passes
