#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/ir.h"

/// What each primitive means, as plain loops over dense tensors.
namespace cleave::ir::reference {

/// Computes a primitive that has one result and no block, and is not a Call.
Tensor evaluate(const Op& op, std::span<const Tensor> operands, const Type& result,
                std::span<const std::int64_t> symbols);

Tensor map(ScalarOp op, std::span<const Tensor> operands, DType result);
Tensor reduce(const Reduce& op, const Tensor& data, const Extents& result);
Tensor contract(const Contract& op, const Tensor& lhs, const Tensor& rhs, const Extents& result, DType dtype);

/// Axis `a` of the result is axis `order[a]` of the data.
Tensor permute(const Tensor& data, const std::vector<int>& order);
/// Joins the elements along a new first axis. There must be at least one, and it fails the run if their
/// shapes differ.
Tensor stack(std::span<const Tensor> elements);

}  // namespace cleave::ir::reference
