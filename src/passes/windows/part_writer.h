#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "passes/rewrite.h"
#include "passes/windows/windows.h"
#include "support/function_ref.h"

namespace cleave::passes {

/// Adds a value that is like another, but has this shape.
using AddValue = FunctionRef<ir::ValueId(ir::ValueId like, Shape shape)>;

/// Holds the instructions of the values whose parts are computed, and are not cut from the whole.
using Recipes = std::map<ir::ValueId, ir::Instruction>;

/// Appends the instructions that compute windows of values.
class PartWriter {
 public:
  PartWriter(const ir::Function& function, const Recipes& recipes, AddValue add, Instructions& into)
      : function_(function), recipes_(recipes), add_(add), into_(into) {}

  /// Gives nothing, and appends nothing, unless the window reads a window of each operand.
  std::optional<ir::ValueId> compute(const ir::Instruction& whole, const Window& wanted);

 private:
  ir::ValueId part_of(ir::ValueId value, const Window& window, const ir::Instruction& reader);
  ir::ValueId append(ir::Instruction instruction, ir::ValueId whole, const Window& window);

  const ir::Function& function_;
  const Recipes& recipes_;
  AddValue add_;
  Instructions& into_;
  std::map<ir::ValueId, std::vector<std::pair<Window, ir::ValueId>>> parts_;
};

}  // namespace cleave::passes
