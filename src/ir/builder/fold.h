#pragma once

#include <optional>

#include "ir/builder/builder.h"

namespace cleave::ir {

/// The elements of a constant, or of a small Iota or View that is known at compile time.
std::optional<Tensor> constant_of(Expr value);
/// The number that fills a value, if it is a constant of one element or a View of one.
std::optional<double> fill_of(Expr value);
/// The elements of a small int32, int64 or Bool tensor, as far as they are sizes or constants.
std::optional<Shape> contents_of(Expr value);

/// Returns a decoding as a constant, which takes memory beside the weight. Returns any other value as it is.
Expr precomputed(Expr value);

/// Returns the primitive's result as a constant or as sizes, if it is known and small enough to be worth
/// storing. An op that would fail is not folded, so that it fails only the runs that reach it. Nor is a
/// decoding (see ir/derivation.h).
std::optional<Expr> fold(Builder& builder, const Op& op, const Exprs& operands, const Type& type);

/// If the primitive compares two sizes, returns the condition under which it gives true.
std::optional<Condition> condition_of(const Op& op, const Exprs& operands);

}  // namespace cleave::ir
