#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "passes/rewrite.h"
#include "passes/windows/part_writer.h"
#include "passes/windows/windows.h"
#include "support/function_ref.h"

namespace cleave::passes {

/// The instructions of one attention, from the product that gives its scores to the product with its values.
/// Nothing else reads what lies between those. The result is [heads..., queries, features].
class Chain {
 public:
  /// Holds the part of each of the chain's values that one part of its result needs.
  using Windows = std::map<ir::ValueId, Window>;

  /// `places` are those of the chain's instructions in `block`, in order.
  Chain(const ir::Function& function, const Recipes& recipes, Instructions& block,
        std::vector<std::ptrdiff_t> places);

  const Instructions& instructions() const { return instructions_; }
  ir::ValueId scores() const { return instructions_.front().results[0]; }
  ir::ValueId result() const { return instructions_.back().results[0]; }
  /// The block's instructions before the chain's last.
  std::span<const ir::Instruction> earlier() const { return std::span(block_).first(places_.back()); }
  bool is_in(const ir::Block& block) const { return &block.instructions == &block_; }

  /// Gives nothing if the part needs two windows of some value, or a part that is no window.
  std::optional<Windows> windows_for(const Window& part) const;
  /// Appends the instructions that compute only the windows, and returns the part of the result.
  ir::ValueId append_part(const Windows& windows, AddValue add, Instructions& into) const;
  /// Takes the chain out of its block, and puts these instructions in the place of its last.
  void replace_by(const Instructions& replacement);

 private:
  const ir::Function& function_;
  const Recipes& recipes_;
  Instructions& block_;
  std::vector<std::ptrdiff_t> places_;
  Instructions instructions_;
};

/// Calls `rewrite` on each chain on the host whose scores may take `least_bytes` or more. It returns
/// whether it has replaced the chain.
void for_each_chain(ir::Function& function, std::int64_t least_bytes, FunctionRef<bool(Chain&)> rewrite);
/// Does the same for each chain that lies wholly on one other device.
void for_each_device_chain(ir::Function& function, FunctionRef<bool(Chain&)> rewrite);

}  // namespace cleave::passes
