#pragma once

#include "runtime/frame.h"
#include "runtime/threads/workers.h"

namespace cleave::runtime {

// Each runs its step, and fills the step's output slots. A failure names the step's node.
void run_call(const Call& call, const Program& program, Frame& frame, Workers& workers,
              const Context& context);
void run_custom_op(const CustomOp& op, const Program& program, Frame& frame, Workers& workers,
                   const Context& context);

}  // namespace cleave::runtime
