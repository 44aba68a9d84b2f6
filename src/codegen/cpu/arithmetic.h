#pragma once

#include <span>

#include "codegen/cpu/llvm/code.h"

namespace cleave::codegen::cpu {

/// Any op but Cast, with the meaning that ScalarOp gives it. An integer divided by zero gives 0.
///
/// In float32, exp, log, tanh, sigmoid and erf are inline vector code, within 8 units in the last place. They
/// keep NaN and the infinities. The other functions, and all in float64, call the C library.
Val compute(ir::ScalarOp op, std::span<const Val> operands);

/// Gives `exp(x)` for an `x` that is not positive, which takes fewer instructions.
Val exp_of_nonpositive(Val x);

}  // namespace cleave::codegen::cpu
