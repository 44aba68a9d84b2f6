#include "codegen/cpu/llvm/definitions.h"

namespace cleave::codegen::cpu::definitions {
namespace {

/// Returns one field of each lane as an int32. The signedness of `lane` says how the field is extended.
Val field(Val bits, DType lane, int width, int index) {
  const Val lanes = bits.code->reinterpret(bits, lane);
  const auto rest = static_cast<int>(8 * size_of(lane)) - width;
  return bits.code->cast((lanes << lanes.like(rest - (width * index))) >> lanes.like(rest), DType::I32);
}

/// Multiplies the fields of `width` bits in each lane of `a` with those of `b`, and adds up the products.
Val sum_of_products(Val a, DType a_lane, Val b, DType b_lane, int width) {
  Val sum = a.code->integer(0, DType::I32);
  for (int index = 0; index < 8 * size_of(a_lane) / width; ++index)
    sum = sum + (field(a, a_lane, width, index) * field(b, b_lane, width, index));
  return sum;
}

}  // namespace

Val vpdpbusd(Val sums, Val a, Val b) { return sums + sum_of_products(a, DType::U32, b, DType::I32, 8); }

Val sdot(Val sums, Val a, Val b) { return sums + sum_of_products(a, DType::I32, b, DType::I32, 8); }

Val pmaddubsw(Val a, Val b) {
  const Val sum = sum_of_products(a, DType::U16, b, DType::I16, 8);
  return a.code->cast(smaller(larger(sum, sum.like(INT16_MIN)), sum.like(INT16_MAX)), DType::I16);
}

Val pmaddwd(Val a, Val b) { return sum_of_products(a, DType::I32, b, DType::I32, 16); }

}  // namespace cleave::codegen::cpu::definitions
