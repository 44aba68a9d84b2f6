#include "tensor/byte_strings.h"

#include <algorithm>
#include <charconv>
#include <utility>

namespace cleave {

std::optional<std::int64_t> byte_string_width(std::string_view code) {
  if (code.starts_with('|')) code.remove_prefix(1);
  if (!code.starts_with('S')) return std::nullopt;
  std::int64_t width = 0;
  const auto [end, error] = std::from_chars(code.begin() + 1, code.end(), width);
  if (error != std::errc() || end != code.end() || width < 0) return std::nullopt;
  return width;
}

bool names_byte_strings(std::string_view name) { return name == "string" || byte_string_width(name); }

Tensor pack_byte_strings(std::span<const std::string_view> strings, Extents shape) {
  std::int64_t width = 1;
  for (const std::string_view string : strings) width = std::max<std::int64_t>(width, std::ssize(string));
  shape.push_back(width);
  Tensor tensor(DType::U8, std::move(shape));
  std::byte* row = tensor.data();
  for (const std::string_view string : strings) {
    std::ranges::copy(std::as_bytes(std::span(string)), row);
    row += width;
  }
  return tensor;
}

}  // namespace cleave
