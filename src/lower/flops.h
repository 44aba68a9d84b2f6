#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "ir/builder/builder.h"

namespace cleave::lower {

/// This guesses open sizes, so that nodes can be ranked by cost. A symbol that stands for a formula follows
/// from that formula, so a size that is 300 times another stays so. Every other symbol gets the same small
/// value.
class SizeGuesses {
 public:
  /// Notes the formulas of the symbols that a block defines, which `builder` is building.
  void learn(const ir::Builder& builder, const ir::Block& block);
  double of(const Dim& size) const;

 private:
  std::int64_t evaluate(const Dim& size) const;

  std::map<Symbol, std::int64_t> values_;
};

/// The arithmetic in a block that `builder` is building, if its sizes are known and it calls no routine. A
/// multiply-add is two, and moving or converting data is none.
std::optional<double> count_flops(const ir::Builder& builder, const ir::Block& block);

/// Does the same with a guess for all that is not known.
double estimate_flops(const ir::Builder& builder, const ir::Block& block, const SizeGuesses& guesses);

}  // namespace cleave::lower
