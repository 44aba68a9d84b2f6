#include "tensor/dtype.h"

#include <algorithm>
#include <array>

namespace cleave {
namespace {

constexpr std::array<std::string_view, 13> kNames{"bool",     "int8",    "int16",  "int32",  "int64",
                                                  "uint8",    "uint16",  "uint32", "uint64", "float16",
                                                  "bfloat16", "float32", "float64"};

}  // namespace

std::string_view name_of(DType dtype) { return kNames.at(static_cast<std::size_t>(dtype)); }

std::optional<DType> parse_dtype(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<DType>(found - kNames.begin());
}

std::int64_t size_of(DType dtype) {
  return dispatch(dtype, [](auto zero) { return static_cast<std::int64_t>(sizeof(zero)); });
}

}  // namespace cleave
