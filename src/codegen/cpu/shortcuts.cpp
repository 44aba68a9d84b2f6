#include "codegen/cpu/shortcuts.h"

#include <array>
#include <cmath>
#include <cstdint>

#include "codegen/cpu/arithmetic.h"

namespace cleave::codegen::cpu {
namespace {

using ir::ScalarOp;
using kernel::ExprId;
using kernel::Kernel;

// Each of these takes the operand of the op that it shortens.

std::optional<Val> short_cast_to_float32(const Kernel& kernel, ExprId id, std::span<const Val> values) {
  Code& code = *values[id].code;
  if (!operands_if(kernel, id, ScalarOp::And).empty())
    return code.cast(widened_field(kernel, id, values), DType::F32);
  const auto source = operands_if(kernel, id, ScalarOp::Cast);
  const Val steps = source.empty() ? Val() : values[source[0]];
  if (!steps || steps.type != DType::F32 || values[id].type != DType::U8) return std::nullopt;
  // A code that is decoded at once need not leave the floats. `larger` turns NaN into 0, as the cast does.
  return code.unary(ScalarOp::Floor, smaller(larger(steps, steps.like(0)), steps.like(UINT8_MAX)));
}

std::optional<Val> short_exp(const Kernel& kernel, ExprId id, std::span<const Val> values) {
  const auto negated = operands_if(kernel, id, ScalarOp::Neg);
  if (negated.empty() || operands_if(kernel, negated[0], ScalarOp::Abs).empty()) return std::nullopt;
  return exp_of_nonpositive(values[id]);
}

/// GELU divides by the square root of 2. A product with the reciprocal may differ by one unit in the last
/// place, and erf does not magnify that.
std::optional<Val> short_erf(const Kernel& kernel, ExprId id, std::span<const Val> values) {
  const auto terms = operands_if(kernel, id, ScalarOp::Div);
  const auto* divisor = terms.empty() ? nullptr : kernel.exprs[terms[1]].as<kernel::Literal>();
  const Val dividend = divisor != nullptr ? values[terms[0]] : Val();
  if (!dividend || dividend.type != DType::F32 || !std::isnormal(static_cast<float>(1 / divisor->real)))
    return std::nullopt;
  return compute(ScalarOp::Erf, std::array{dividend * dividend.like(1 / divisor->real)});
}

}  // namespace

std::optional<Val> take_shortcut(const Kernel& kernel, const kernel::Apply& apply, DType type,
                                 std::span<const Val> values) {
  const ExprId operand = apply.operands[0];
  switch (apply.op) {
    case ScalarOp::Cast:
      return type == DType::F32 ? short_cast_to_float32(kernel, operand, values) : std::nullopt;
    case ScalarOp::Exp: return short_exp(kernel, operand, values);
    case ScalarOp::Erf: return short_erf(kernel, operand, values);
    default: return std::nullopt;
  }
}

Val widened_field(const Kernel& kernel, ExprId id, std::span<const Val> values) {
  const Val value = values[id];
  if (value.type != DType::U8) return value;
  for (const ScalarOp op : {ScalarOp::And, ScalarOp::ShiftRight}) {
    const auto operands = operands_if(kernel, id, op);
    if (operands.empty() || !values[operands[0]] || !values[operands[1]]) continue;
    const Val bits = widened_field(kernel, operands[0], values);
    return compute(op, std::array{bits, widened_field(kernel, operands[1], values)});
  }
  return value.code->cast(value, DType::I32);
}

}  // namespace cleave::codegen::cpu
