#include "ir/derivation.h"

#include <algorithm>

#include "tensor/weight.h"

namespace cleave::ir {
namespace {

/// Whether the op is cheap, and cannot fail.
bool suits_decoding(ScalarOp op, DType dtype) {
  using enum ScalarOp;
  return op == Cast || op == Neg || op == Add || op == Sub || op == Mul || (op == Div && is_float(dtype)) ||
         op == And || op == Or || op == Xor || op == ShiftLeft || op == ShiftRight || op == Min ||
         op == Max || is_comparison(op) || op == Select;
}

/// Arithmetic on stored 16-bit floats is folded as it is for float32. The result is no wider, and a GPU's
/// library can read it.
bool keeps_stored_type(ScalarOp op, std::span<const Derivation> operands, DType dtype) {
  return op != ScalarOp::Cast && is_float(dtype) && size_of(dtype) == 2 &&
         std::ranges::all_of(operands, [](const Derivation& operand) { return operand.steps == 0; });
}

}  // namespace

Derivation derivation_of(const Op& op, std::span<const Derivation> operands, const Type& result) {
  // The longest decoding chooses one of 16 levels by the bits of a code, and counts about 120 steps.
  constexpr int kMostSteps = 160;
  if (const auto* constant = std::get_if<Constant>(&op)) {
    return {.is_constant = true,
            .is_decoding = size_of(result.dtype) <= 2 && constant->value.byte_size() >= Weight::kLeastBytes};
  }
  const auto* map = std::get_if<Map>(&op);
  const bool is_view = std::holds_alternative<View>(op);
  const bool joins = std::holds_alternative<Reshape>(op) || std::holds_alternative<Concat>(op);
  if (map != nullptr ? !suits_decoding(map->op, result.dtype) : !is_view && !joins) return {};
  if (map != nullptr && keeps_stored_type(map->op, operands, result.dtype)) return {};

  Derivation all{.is_constant = true,
                 .is_static = constant_extents(result.shape) && has_constant_fields(op),
                 .is_affine = !joins,
                 .steps = is_view ? 0 : 1};
  for (const Derivation& operand : operands) {
    if (!operand.is_constant) return {};
    all.is_decoding = all.is_decoding || operand.is_decoding;
    all.is_static = all.is_static && operand.is_static;
    all.is_affine = all.is_affine && operand.is_affine;
    all.steps += operand.steps;
  }
  if (all.steps > kMostSteps || (map != nullptr && !all.is_decoding) || (!all.is_affine && !all.is_static))
    return {};
  return all;
}

bool has_constant_fields(const Op& op) {
  if (const auto* pad = std::get_if<Pad>(&op)) return constant_extents(pad->before).has_value();
  const auto* view = std::get_if<View>(&op);
  return view == nullptr || std::ranges::all_of(view->coordinates, [](const Coordinate& coordinate) {
           return coordinate.start.is_constant() && constant_extents(coordinate.steps);
         });
}

}  // namespace cleave::ir
