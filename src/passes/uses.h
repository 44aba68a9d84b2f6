#pragma once

#include <vector>

#include "ir/ir.h"

namespace cleave::passes {

/// The symbols in an instruction's fields and in its results' types. Those of its blocks are left out.
std::vector<Symbol> symbols_read_by(const ir::Function& function, const ir::Instruction& instruction);

/// Whether it, or anything inside it, checks, counts or calls a routine with effects.
bool has_effects(const ir::Instruction& instruction);

/// Whether the data can make it fail the run: an index out of range, or an integer divided by zero.
bool can_fault(const ir::Function& function, const ir::Instruction& instruction);

/// Whether all that it does is to give one value, so that it may run at another place or not at all.
bool is_movable(const ir::Function& function, const ir::Instruction& instruction);

/// Whether the instruction is a View that gives the same element all along some axis.
bool is_broadcast(const ir::Function& function, const ir::Instruction& instruction);

}  // namespace cleave::passes
