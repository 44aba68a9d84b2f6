#include "lower/packed_constants.h"

#include "lower/formulas/quantization.h"

namespace cleave::lower {

Item constant_item(Builder& builder, const Tensor& constant) {
  if (!constant.is_packed()) return builder.constant(constant);
  const Codes codes(builder.constant(constant.as_bytes()), packed_bits(constant.dtype()), constant.size(),
                    constant.dtype());
  return reshape(unpack(codes), to_shape(constant.shape()));
}

}  // namespace cleave::lower
