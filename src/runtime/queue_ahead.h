#pragma once

#include <cstdint>

#include "runtime/frame.h"
#include "support/function_ref.h"

namespace cleave::runtime {

/// Runs a loop that has a gate. The host queues iterations without knowing whether the loop has ended, and
/// reads the gate now and then, always with a later iteration in the queue. The kernels of the iterations
/// after the end do nothing, so the host has only its own books to take back: it returns to the state, sizes
/// and stacks that the last real iteration left. A failure in a later iteration is ignored.
///
/// The loop's results must hold its initial state. `iterate` queues the iteration that its symbol numbers.
void queue_ahead(const Program& program, const Loop& loop, std::int64_t trips, Frame& frame,
                 const Context& context, FunctionRef<void()> iterate);

/// How many iterations of so many launches each are queued before the gate is read again, once `done` have
/// been.
std::int64_t unread_iterations(std::int64_t done, std::int64_t launches);

}  // namespace cleave::runtime
