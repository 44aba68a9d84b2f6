#pragma once

#include "codegen/cpu/evaluate.h"
#include "codegen/cpu/schedule.h"

/// Depthwise convolutions of bytes. Their terms lie far apart, and their channels side by side, so the bytes
/// of four taps are interleaved in registers before a dot instruction sums them:
///
///     a0 a1 a2 ...,  b0 b1 b2 ...,  c0 c1 c2 ...,  d0 d1 d2 ...    ->    a0 b0 c0 d0  a1 b1 c1 d1 ...
namespace cleave::codegen::cpu {

/// Sets Nest::dots, and the tasks that go with it, if the kernel is such a convolution.
void choose_depthwise_dots(const kernel::Kernel& kernel, Constants constants, const Target& target,
                           Nest& nest);

/// Emits the loop along a line of pixels, for the scope's vector of channels. The weights are interleaved
/// once for the whole line.
void emit_depthwise_line(Code& code, const kernel::Kernel& kernel, const Nest& nest, Evaluator& evaluator,
                         Scope& channels);

}  // namespace cleave::codegen::cpu
