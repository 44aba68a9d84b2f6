#pragma once

#include "ir/ir.h"
#include "passes/fusion/draft.h"
#include "passes/layout.h"
#include "support/function_ref.h"

namespace cleave::passes {

/// What a kernel may do to get an operand's element.
enum class Fetch : std::uint8_t {
  Compute,
  /// Load it, through any Views and decodings. It is read many times, or from places that only the data
  /// knows.
  Load,
};

/// Writes primitives as expressions of one draft.
struct Expander {
  const ir::Function& function;
  const Layouts& layouts;
  Draft& draft;
  /// Gives an expression, to be defined later, for an operand's element.
  FunctionRef<kernel::ExprId(ir::ValueId, const Position&, Fetch)> element;

  /// The element at `position` of a Map, View, Gather, Reduce, Contract or Iota.
  kernel::ExprId expand(const ir::Instruction& instruction, const Position& position, Fetch fetch) const;

  /// The place in the data that a Gather or Scatter addresses at `position`. Its indices are `operands`.
  Position address(const ir::Instruction& instruction, const std::vector<int>& axes,
                   std::span<const ir::ValueId> operands, const Position& position) const;
};

/// The element's distance from the start of the stored value.
Dim offset_of(const Shape& shape, const Order& order, const Position& position);

Position view_position(const ir::View& view, const Position& position);

/// How a message names the instruction's source.
std::string origin_of(const ir::Function& function, const ir::Instruction& instruction);

}  // namespace cleave::passes
