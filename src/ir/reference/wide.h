#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tensor/convert.h"
#include "tensor/tensor.h"

/// Arithmetic is done in the widest type of an element's kind, and rounded or wrapped once. That is exact for
/// the operations that IEEE 754 defines, and it spares writing every loop for every type.
namespace cleave::ir::reference {

/// Calls `action` with a zero of the widest type of `dtype`'s kind.
template <typename Action>
decltype(auto) dispatch_wide(DType dtype, Action&& action) {
  if (is_float(dtype)) return action(double{});
  if (is_signed_integer(dtype)) return action(std::int64_t{});
  return action(std::uint64_t{});
}

template <typename Wide>
std::vector<Wide> load(const Tensor& tensor, std::int64_t first, std::int64_t count) {
  std::vector<Wide> values(count);
  dispatch(tensor.dtype(), [&]<typename T>(T) {
    const T* elements = tensor.elements<T>().data() + first;
    for (Wide& value : values) value = convert<Wide>(*elements++);
  });
  return values;
}

template <typename Wide>
void store(Tensor& tensor, std::int64_t first, const std::vector<Wide>& values) {
  dispatch(tensor.dtype(), [&]<typename T>(T) {
    T* elements = tensor.elements<T>().data() + first;
    for (const Wide value : values) *elements++ = convert<T>(value);
  });
}

}  // namespace cleave::ir::reference
