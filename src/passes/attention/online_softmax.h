#pragma once

#include "passes/attention/decomposition.h"
#include "passes/attention/softmax.h"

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
