#include "codegen/cpu/shortcuts.h"

#include <array>
#include <cmath>
#include <cstdint>

#include "codegen/cpu/arithmetic.h"

namespace cleave::codegen::cpu {
namespace {

using ir::ScalarOp;
using kernel::ExprId;

/// Each function takes the operand of the op that it shortens.
struct Shortcuts {
  const kernel::Kernel& kernel;
  std::span<const Val> values;

  /// Returns the operands of an expression that applies `op`, and otherwise none.
  std::span<const ExprId> operands_if(ExprId id, ScalarOp op) const {
    const auto* apply = kernel.exprs[id].as<kernel::Apply>();
    return apply != nullptr && apply->op == op ? std::span(apply->operands) : std::span<const ExprId>();
  }

  Val widened_field(ExprId id) const {
    const Val value = values[id];
    if (value.type != DType::U8) return value;
    for (const ScalarOp op : {ScalarOp::And, ScalarOp::ShiftRight}) {
      const auto operands = operands_if(id, op);
      if (operands.empty() || !values[operands[0]] || !values[operands[1]]) continue;
      const Val bits = widened_field(operands[0]);
      return compute(op, std::array{bits, widened_field(operands[1])});
    }
    return value.code->cast(value, DType::I32);
  }

  std::optional<Val> cast_to_float32(ExprId id) const {
    Code& code = *values[id].code;
    if (!operands_if(id, ScalarOp::And).empty()) return code.cast(widened_field(id), DType::F32);
    const auto source = operands_if(id, ScalarOp::Cast);
    const Val steps = source.empty() ? Val() : values[source[0]];
    if (!steps || steps.type != DType::F32 || values[id].type != DType::U8) return std::nullopt;
    // A code that is decoded at once need not leave the floats. `larger` turns NaN into 0, as the cast does.
    return code.unary(ScalarOp::Floor, smaller(larger(steps, steps.like(0)), steps.like(UINT8_MAX)));
  }

  std::optional<Val> exp(ExprId id) const {
    const auto negated = operands_if(id, ScalarOp::Neg);
    if (negated.empty() || operands_if(negated[0], ScalarOp::Abs).empty()) return std::nullopt;
    return exp_of_nonpositive(values[id]);
  }

  /// GELU divides by the square root of 2. A product with the reciprocal may differ by one unit in the last
  /// place, and erf does not magnify that.
  std::optional<Val> erf(ExprId id) const {
    const auto terms = operands_if(id, ScalarOp::Div);
    const auto* divisor = terms.empty() ? nullptr : kernel.exprs[terms[1]].as<kernel::Literal>();
    const Val dividend = divisor != nullptr ? values[terms[0]] : Val();
    if (!dividend || dividend.type != DType::F32 || !std::isnormal(static_cast<float>(1 / divisor->real)))
      return std::nullopt;
    return compute(ScalarOp::Erf, std::array{dividend * dividend.like(1 / divisor->real)});
  }
};

}  // namespace

std::optional<Val> take_shortcut(const kernel::Kernel& kernel, const kernel::Apply& apply, DType type,
                                 std::span<const Val> values) {
  const Shortcuts shortcuts{kernel, values};
  const ExprId operand = apply.operands[0];
  switch (apply.op) {
    case ScalarOp::Cast: return type == DType::F32 ? shortcuts.cast_to_float32(operand) : std::nullopt;
    case ScalarOp::Exp: return shortcuts.exp(operand);
    case ScalarOp::Erf: return shortcuts.erf(operand);
    default: return std::nullopt;
  }
}

Val widened_field(const kernel::Kernel& kernel, ExprId id, std::span<const Val> values) {
  return Shortcuts{kernel, values}.widened_field(id);
}

}  // namespace cleave::codegen::cpu
