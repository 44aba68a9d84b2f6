#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "kernel/kernel.h"
#include "runtime/program.h"

namespace cleave::codegen::gpu {

/// A way to run a Branch or Loop on a device in which the host does not wait for each predicate.
enum class Form : std::uint8_t {
  /// It is one kernel, or it is inside such a control.
  Unit,
  InUnit,
  /// Both arms of a Branch are queued, or a Loop is queued ahead.
  Gated,
};

/// Gives, by origin, the form that each control would take if all the program's devices were one. Those that
/// would stay with the host are left out.
std::map<std::int32_t, Form> forms_on_one_device(runtime::Program program,
                                                 std::vector<kernel::Kernel> kernels);

}  // namespace cleave::codegen::gpu
