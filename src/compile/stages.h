#pragma once

#include <span>
#include <string>
#include <string_view>

#include "codegen/cpu/native.h"
#include "codegen/cpu/schedule.h"
#include "codegen/gpu/control/native.h"
#include "ir/ir.h"
#include "passes/fusion/assemble.h"
#include "runtime/program.h"
#include "support/listing.h"

namespace cleave::compile {

/// Verifies what each pass of one compilation made, and lists it if there is a listing. A failure is a bug
/// whose message names the pass.
class Stages {
 public:
  explicit Stages(Listing listing = {});

  void after(std::string_view pass, const ir::Function& function);
  /// Once there are `schedules`, they hold the kernels of the launches on the host.
  void after(std::string_view pass, const passes::Assembly& assembly,
             std::span<const codegen::cpu::Schedule> schedules = {},
             std::span<const codegen::cpu::NativeUnit> natives = {},
             const codegen::gpu::NativeUnits& device_natives = {});
  /// The program's kernels have their code.
  void after(std::string_view pass, const runtime::Program& program);

 private:
  void list(std::string_view pass, std::string text);

  Listing listing_;
  int count_ = 0;
};

}  // namespace cleave::compile
