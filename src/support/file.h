#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace cleave {

/// The file's bytes. A file that cannot be read is the user's mistake.
std::string read_file(const std::filesystem::path& path);

/// Replaces the file in one step: a failure leaves no partial file, and an older one untouched.
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace cleave
