#pragma once

#include <vector>

#include "codegen/gpu/control/native.h"

namespace cleave::codegen::gpu {

/// Spares the host the wait for predicates that a device makes, by giving launches a gate that the device
/// opens or closes. Both arms of a short Branch are queued, and the one that is not taken does nothing:
///
///     branch on %0 into %3                      launch gate(%0) into %4, %5
///       then launch kernel 0 into %1      =>    launch kernel 0 into %3 if %4
///       else launch kernel 1 into %2            launch kernel 1 into %3 if %5
///
/// A Loop is queued ahead (see runtime/queue_ahead.h) if the host needs none of the values that its body
/// makes on the device. The controls that count their runs stay as they are if `stepwise`.
void add_gates(runtime::Program& program, std::vector<kernel::Kernel>& kernels, const NativeUnits& natives,
               bool stepwise);

}  // namespace cleave::codegen::gpu
