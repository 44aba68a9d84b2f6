#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "passes/rewrite.h"
#include "passes/windows/windows.h"

namespace cleave::passes {

/// Holds the instructions of the values whose parts are computed, and are not cut from the whole.
using Recipes = std::map<ir::ValueId, ir::Instruction>;

/// Appends the instructions that compute windows of values.
class PartWriter {
 public:
  PartWriter(ir::Function& function, const Recipes& recipes, Instructions& into)
      : function_(function), recipes_(recipes), into_(into) {}

  /// Computes the window by the value's recipe if it can, and otherwise cuts it from the whole, on the
  /// reader's device. It does either only once.
  ir::ValueId part_of(ir::ValueId value, const Window& window, const ir::Instruction& reader);
  /// Says that `part` already holds this window of the value.
  void provide(ir::ValueId value, const Window& window, ir::ValueId part);

 private:
  ir::ValueId append(ir::Instruction instruction, ir::ValueId whole, const Window& window);

  ir::Function& function_;
  const Recipes& recipes_;
  Instructions& into_;
  std::map<ir::ValueId, std::vector<std::pair<Window, ir::ValueId>>> parts_;
};

}  // namespace cleave::passes
