#pragma once

#include "ir/ir.h"
#include "kernel/processor.h"
#include "passes/fusion/fuse.h"
#include "passes/layout.h"

/// These passes run in this order. No `ir::Attention` is left after the last.
namespace cleave::passes {

/// Lets a product read a cache itself, where the model would first make a scaled copy of all of it, or repeat
/// each head for the queries that share it.
///
///     y = q @ (concat(past, k) * 0.5)          =>   y = (q * 0.5) @ concat(past, k)
///     y[h] = q[h] @ repeat(concat(past, k))[h] =>   y[g, r] = q[g, r] @ concat(past, k)[g]
void read_caches_directly(ir::Function& function);

/// Makes one primitive of every product of two variables that feeds a second one through elementwise work and
/// reductions, whether the model has one op for that or many.
///
///     s = q @ k
///     y = softmax(s + mask) @ v   =>   y = attention(q, k, v) { s => softmax(s + mask) }
void form_attention(ir::Function& function);

/// Gives attention over a cache on the host a second form, for calls that have one query. That form reads
/// each key once where it lies, and the other transposes all the keys first.
///
///     y = attention(q, k, v)   =>   y = if queries == 1: softmax(q[0] @ k) @ v
///                                       else: attention(q, k, v)
void split_single_queries(ir::Function& function);

/// Chooses the attention on a GPU that is to be one kernel, in which a group of threads keeps each query's
/// scores in its shared memory. Where only the run knows whether that fits and pays, it becomes a branch.
///
///     y = attention(q, k, v)   =>   y = if keys <= 2048 and the work is modest: in one kernel
///                                       else: attention(q, k, v)
GroupedValues keep_attention_in_groups(ir::Function& function);

/// Computes attention for a block of queries at a time, so that its memory is linear in the length. On the
/// host, a tile has one head, and takes the keys in pieces that stay in the cache (see online_softmax.h).
/// Attention that is small enough is replaced by its decomposition.
///
///     y = attention(q, k, v)   =>   for each head h and block of queries b:
///                                     y[h, b] = softmax(q[h, b] @ k[h]) @ v[h]
///
/// It returns the orders of the copies from which the tiles read their keys and values.
ChosenOrders tile_attention(ir::Function& function, const kernel::Processor& processor);

}  // namespace cleave::passes
