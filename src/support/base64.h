#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cleave {

std::string to_base64(std::string_view bytes);

/// Takes the standard and the URL-safe alphabet, padded or not. Gives nothing for any other text.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace cleave
