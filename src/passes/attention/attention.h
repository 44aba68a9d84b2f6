#pragma once

#include "ir/ir.h"
#include "kernel/processor.h"
#include "passes/fusion/fuse.h"
#include "passes/layout.h"

/// These passes apply wherever a product of two variables feeds a second one through elementwise work and
/// reductions, whatever the sizes and however the model spells it. The last is for a GPU, and the others for
/// the host.
namespace cleave::passes {

/// Lets a product read a cache itself, where the model would first make a scaled copy of all of it, or repeat
/// each head for the queries that share it.
///
///     y = q @ (concat(past, k) * 0.5)          =>   y = (q * 0.5) @ concat(past, k)
///     y[h] = q[h] @ repeat(concat(past, k))[h] =>   y[g, r] = q[g, r] @ concat(past, k)[g]
void read_caches_directly(ir::Function& function);

/// Gives attention over a cache a second form, for calls that have one query. That form reads each key once
/// where it lies, and the other transposes all the keys first.
///
///     y = softmax(q @ k) @ v   =>   y = if queries == 1: softmax(q[0] @ k) @ v
///                                       else: softmax(q @ k) @ v
void split_single_queries(ir::Function& function);

/// Computes attention for one head and a few queries at a time. Its scores then never leave the cache, and
/// its memory is linear in the length.
///
///     s = q @ k                   for each head h and block of queries b:
///     y = softmax(s) @ v     =>     s = q[h, b] @ k[h]
///                                   y[h, b] = softmax(s) @ v[h]
///
/// It follows the choice of layouts, so that the keys are transposed once and not for each block.
void tile_attention(ir::Function& function, Layouts& layouts, const kernel::Processor& processor);

/// Chooses the attention that is to be one kernel, in which a group of threads keeps each query's scores in
/// its shared memory. Where only the run knows whether that fits and pays, it becomes a branch.
///
///     y = softmax(q @ k) @ v   =>   y = if keys <= 2048 and the work is modest: in one kernel
///                                       else: in three
GroupedValues keep_attention_in_groups(ir::Function& function, Layouts& layouts);

}  // namespace cleave::passes
