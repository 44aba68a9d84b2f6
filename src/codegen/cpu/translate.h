#pragma once

#include "codegen/cpu/llvm/code.h"

namespace cleave::codegen::cpu {

/// Whether the target can shuffle a table of bytes, or of float32s, by indices that are not constants.
bool translates_in_registers(const Target& target, DType type);

/// Emits kernel::Translate for such a table. Codes below 16 may come as int32s.
Val translate(Pointer table, int size, Val codes);

}  // namespace cleave::codegen::cpu
