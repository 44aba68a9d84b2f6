#pragma once

#include "runtime/program.h"

namespace cleave::passes {

/// Releases each slot after its last use, so that its memory serves the next value while it is in cache, and
/// drops the constants that nothing reads. A slot that several tasks use is kept until a step that follows
/// them all. A branch or a loop that reads a value last lets go of it inside, so that it can be updated in
/// place.
///
///     launch kernel 0(%0) into %1    =>   launch kernel 0(%0) into %1; release %0
///     launch kernel 1(%1) into %2         launch kernel 1(%1) into %2; release %1
void plan_lifetimes(runtime::Program& program);

}  // namespace cleave::passes
