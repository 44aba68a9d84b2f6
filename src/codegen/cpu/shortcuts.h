#pragma once

#include <optional>
#include <span>

#include "codegen/cpu/llvm/code.h"
#include "kernel/kernel.h"

namespace cleave::codegen::cpu {

/// Gives the value of an Apply in fewer instructions, if the expressions that make its operand allow that.
/// `values` holds those that are computed already, by id. LLVM drops the ones that are then not read.
std::optional<Val> take_shortcut(const kernel::Kernel& kernel, const kernel::Apply& apply, DType type,
                                 std::span<const Val> values);

/// Gives some bits of a uint8 as an int32. The byte is widened first, since all its fields can share that.
Val widened_field(const kernel::Kernel& kernel, kernel::ExprId id, std::span<const Val> values);

}  // namespace cleave::codegen::cpu
