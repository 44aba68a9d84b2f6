#pragma once

#include "codegen/cpu/llvm/target.h"
#include "runtime/loader/extension.h"

namespace cleave::codegen::cpu {

/// A target with better dot instructions than a program's own, and the code that is written for it. That code
/// has no objects if no kernel can use those instructions.
struct Extension {
  Target target;
  runtime::HostExtension code;
};

}  // namespace cleave::codegen::cpu
