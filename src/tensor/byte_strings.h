#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "tensor/tensor.h"

/// An array of fixed-width byte strings is a uint8 tensor with one more axis. As in NumPy, short strings are
/// padded with zeros.
namespace cleave {

/// The width that one of NumPy's type codes gives: 8 for "|S8" and "S8". Nothing for any other type.
std::optional<std::int64_t> byte_string_width(std::string_view code);

/// Whether a model's name for an element type is "string" or such a code.
bool names_byte_strings(std::string_view name);

/// `shape` is that of the array of strings. The longest sets the width.
Tensor pack_byte_strings(std::span<const std::string_view> strings, Extents shape);

}  // namespace cleave
