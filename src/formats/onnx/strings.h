#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/remarks.h"

/// A graph has no element type for strings, so what an ONNX file says of them is kept in remarks.
namespace cleave::formats {

/// Returns whether the remark is on a value that is declared as `tensor(string)`.
bool declares_strings(const Remark& remark);

/// Returns the elements of the constant that the remark is on, if it is a vector of strings.
std::optional<std::vector<std::string>> strings_in(const Remark& remark);

}  // namespace cleave::formats
