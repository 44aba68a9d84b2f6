#pragma once

#include <optional>
#include <vector>

#include "ir/ir.h"

/// Works out which part of each operand an instruction reads, if only a part of its result is wanted. A pass
/// can so follow one tile of a result back through the work that makes it.
///
///     y = a @ b, of which rows 8 to 15 are wanted   =>   rows 8 to 15 of a, and all of b
namespace cleave::passes {

/// Some positions along an axis, one after another.
struct Span {
  Dim start;
  Dim count;

  bool operator==(const Span&) const = default;
};

/// A part of a value. It has a Span for each axis, or nothing where it takes the whole axis.
using Window = std::vector<std::optional<Span>>;

Shape shape_of(const Window& window, const Shape& whole);
bool is_whole(const Window& window);

/// Makes the View read this window of its operand, where it read the operand itself.
void start_at(const Window& window, ir::View& view);

/// Gives the window of operand number `operand` that the window `wanted` of the result reads. It handles a
/// Map, View, Reshape, Reduce or Contract, and gives nothing if what is read is no window.
std::optional<Window> window_of_operand(const ir::Function& function, const ir::Instruction& instruction,
                                        std::size_t operand, const Window& wanted);
/// Does the same for every operand, and gives nothing if that fails for any.
std::optional<std::vector<Window>> windows_of_operands(const ir::Function& function,
                                                       const ir::Instruction& instruction,
                                                       const Window& wanted);

}  // namespace cleave::passes
