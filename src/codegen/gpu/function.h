#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "codegen/gpu/source.h"
#include "kernel/kernel.h"
#include "support/function_ref.h"

namespace cleave::codegen::gpu {

/// What a function's first line says. See `generate` for the order of the arguments.
struct Head {
  std::string_view name;
  int group_size = 1;
  /// The declarations of its buffers.
  std::vector<std::string> buffers;
  int parameter_count = 0;
  bool is_gated = false;
  bool uses_float64 = false;
};

/// A function that has a gate must run this statement before it does any work.
constexpr std::string_view kReturnIfClosed = "if (gate[0] <= 0) return;";

bool uses_float64(const kernel::Kernel& kernel);

void write_function(Source& source, Language language, const Head& head, FunctionRef<void()> inside);

}  // namespace cleave::codegen::gpu
