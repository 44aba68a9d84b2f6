#pragma once

#include <map>
#include <optional>
#include <utility>

#include "passes/rewrite.h"
#include "passes/windows/part_writer.h"
#include "passes/windows/windows.h"
#include "support/function_ref.h"

namespace cleave::passes {

/// An `ir::Attention` as the plain primitives that it stands for.
class Decomposition {
 public:
  /// Holds the part of each value that one part of a later value needs.
  using Windows = std::map<ir::ValueId, Window>;

  Decomposition(ir::Function& function, const ir::Instruction& attention);

  /// The product with the keys comes first, and the one with the values last.
  const Instructions& instructions() const { return instructions_; }
  const ir::Instruction& with_keys() const { return instructions_.front(); }
  const ir::Instruction& with_values() const { return instructions_.back(); }
  ir::ValueId products() const { return with_keys().results[0]; }
  ir::ValueId weights() const { return with_values().operands[0]; }
  ir::ValueId result() const { return with_values().results[0]; }
  const Shape& shape(ir::ValueId value) const { return function_.type(value).shape; }

  /// Gives null for a value from outside.
  const ir::Instruction* maker_of(ir::ValueId value) const;
  /// Whether the value is computed from the products, other than through one of `known`.
  bool needs_products(ir::ValueId value, const std::vector<ir::ValueId>& known = {}) const;

  /// Follows a part of the value back to the products. Gives nothing if it needs two windows of some value,
  /// or a part that is no window.
  std::optional<Windows> windows_for(ir::ValueId value, const Window& part) const;
  /// Gives a writer for the parts that `windows_for` accepts.
  PartWriter writer(Instructions& into) const { return {function_, recipes_, into}; }
  /// Appends the instructions that compute only this part of the result, and returns the part.
  ir::ValueId append_part(const Window& part, Instructions& into) const;

 private:
  ir::Function& function_;
  Instructions instructions_;
  Recipes recipes_;
};

/// Appends `attention` as one side of a branch, which the run takes where `size` is not 0. The block is the
/// other side.
void append_attention_if(ir::Function& function, const Dim& size, ir::Instruction attention,
                         ir::Block otherwise, Instructions& into);

/// Appends what takes the place of one `ir::Attention` to the instructions of its block that come before it.
using AttentionRewrite =
    FunctionRef<void(ir::Instruction attention, const ir::Block& block, Instructions& into)>;
void rewrite_attention(ir::Block& block, AttentionRewrite rewrite);

}  // namespace cleave::passes
