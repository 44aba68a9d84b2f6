#include "lower/flops.h"

#include <algorithm>
#include <cmath>

#include "support/error.h"
#include "support/match.h"

namespace cleave::lower {
namespace {

constexpr std::int64_t kGuessedSize = 16;

/// Without `guesses`, what is not known is NaN, which spreads through sums and products by itself.
double flops_of(const ir::Builder& builder, const ir::Block& block, const SizeGuesses* guesses);

double flops_of(const ir::Builder& builder, const ir::Instruction& instruction, const SizeGuesses* guesses) {
  const double unknown = guesses != nullptr ? static_cast<double>(kGuessedSize) : NAN;
  const auto amount = [&](const Dim& size) {
    if (size.is_constant()) return static_cast<double>(size.offset());
    return guesses != nullptr ? guesses->of(size) : unknown;
  };
  const auto shape = [&](ir::ValueId value) -> const Shape& { return builder.known(value).value.type.shape; };
  const auto elements = [&](ir::ValueId value) {
    double count = 1;
    for (const Dim& size : shape(value)) count *= amount(size);
    return count;
  };
  return match(
      instruction.op,
      [&](const ir::Map& map) { return map.op == ir::ScalarOp::Cast ? 0 : elements(instruction.results[0]); },
      [&](const ir::Reduce&) { return elements(instruction.operands[0]); },
      [&](const ir::Contract& contract) {
        double count = 2 * elements(instruction.results[0]);
        for (std::size_t axis = 0; axis < contract.lhs.size(); ++axis) {
          if (contract.lhs[axis] >= std::ssize(shape(instruction.results[0])))
            count *= amount(shape(instruction.operands[0])[axis]);
        }
        return count;
      },
      [&](const ir::Loop& loop) {
        return (loop.trips ? amount(*loop.trips) : unknown) *
               flops_of(builder, instruction.blocks[0], guesses);
      },
      [&](const ir::If&) {
        const double first = flops_of(builder, instruction.blocks[0], guesses);
        const double second = flops_of(builder, instruction.blocks[1], guesses);
        return std::isnan(second) ? second : std::max(first, second);
      },
      [&](const ir::Call&) { return unknown; }, [](const auto&) { return 0.0; });
}

double flops_of(const ir::Builder& builder, const ir::Block& block, const SizeGuesses* guesses) {
  double total = 0;
  for (const ir::Instruction& instruction : block.instructions)
    total += flops_of(builder, instruction, guesses);
  return total;
}

}  // namespace

void SizeGuesses::learn(const ir::Builder& builder, const ir::Block& block) {
  for (const ir::Instruction& instruction : block.instructions) {
    if (!instruction.is<ir::Bind>()) continue;
    const std::optional<Shape>& formulas = builder.known(instruction.operands[0]).contents;
    for (std::size_t i = 0; formulas && i < instruction.symbols.size(); ++i)
      values_[instruction.symbols[i]] = evaluate((*formulas)[i]);
  }
}

double SizeGuesses::of(const Dim& size) const { return std::max(static_cast<double>(evaluate(size)), 1.0); }

std::int64_t SizeGuesses::evaluate(const Dim& size) const {
  const auto value_of = [&](Symbol symbol) {
    const auto found = values_.find(symbol);
    return Dim(found != values_.end() ? found->second : kGuessedSize);
  };
  try {
    return size.substitute(value_of).offset();
  } catch (const Error&) {
    return kGuessedSize;  // The guess overflowed.
  }
}

std::optional<double> count_flops(const ir::Builder& builder, const ir::Block& block) {
  const double flops = flops_of(builder, block, nullptr);
  return std::isfinite(flops) ? std::optional(flops) : std::nullopt;
}

double estimate_flops(const ir::Builder& builder, const ir::Block& block, const SizeGuesses& guesses) {
  return flops_of(builder, block, &guesses);
}

}  // namespace cleave::lower
