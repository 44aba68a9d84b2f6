#pragma once

#include <string>

#include "kernel/kernel.h"
#include "runtime/program.h"

namespace cleave::codegen::cpu {

/// Gives a launch and its kernel one more input, and returns the number of that buffer.
inline int add_input(kernel::Kernel& kernel, runtime::Launch& launch, DType type, runtime::Slot slot) {
  kernel.buffers.insert(kernel.buffers.begin() + kernel.input_count, type);
  for (kernel::Store& store : kernel.stores) ++store.buffer;
  launch.inputs.push_back(slot);
  return kernel.input_count++;
}

inline runtime::Slot add_constant_slot(runtime::Program& program, const std::string& name,
                                       const Tensor& value) {
  const runtime::Slot slot = program.add_slot(name, value.dtype(), to_shape(value.shape()));
  program.slots[slot].constant = value;
  return slot;
}

}  // namespace cleave::codegen::cpu
