#pragma once

#include <map>
#include <string>

#include "codegen/cpu/schedule.h"
#include "runtime/program.h"
#include "tensor/packing.h"

namespace cleave::codegen::cpu {

/// Lays constants out in the order in which kernels read them. A weight keeps each arrangement, so all the
/// programs of a model share it.
class Packer {
 public:
  explicit Packer(runtime::Program& program);

  /// Points the schedule's Loads, and the launch's inputs, at rearranged constants where that makes them
  /// contiguous.
  void pack(Schedule& schedule, runtime::Launch& launch);
  /// Call this once every launch is packed. A Load that still reads a weight of which only a packed form is
  /// left, as the Gather of a tied embedding does, is pointed at that form.
  void follow(Schedule& schedule, runtime::Launch& launch);

 private:
  void pack_panels(Schedule& schedule, Tiling& tiling, runtime::Launch& launch);
  void pack_for_vectors(Schedule& schedule, runtime::Launch& launch);
  void redirect(kernel::Kernel& kernel, kernel::Load& load, runtime::Launch& launch, const Packing& packing);
  runtime::Slot add_constant(const std::string& name, const Tensor& value);

  runtime::Program& program_;
  /// The slots of the packed forms, by their tensors' identities.
  std::map<const void*, runtime::Slot> slots_;
};

}  // namespace cleave::codegen::cpu
