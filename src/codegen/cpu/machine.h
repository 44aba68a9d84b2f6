#pragma once

#include <string>

#include "codegen/cpu/code.h"
#include "codegen/cpu/target.h"

namespace cleave::codegen::cpu {

enum class Output : std::uint8_t { Object, Assembly };

/// Optimises the functions that `write` emits, and gives their position-independent machine code.
std::string compile_module(const Target& target, Output output, FunctionRef<void(Code&)> write);

}  // namespace cleave::codegen::cpu
