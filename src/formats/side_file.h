#pragma once

#include <filesystem>
#include <string_view>

namespace cleave::formats {

/// The path of a file that a model in `folder` refers to. Rejects a name that leads out of the folder, so
/// that a model cannot have other files of its user's copied into its results.
///
/// Only the name is judged: download caches, like Hugging Face's, fill a model's folder with links.
std::filesystem::path side_file(const std::filesystem::path& folder, std::string_view name);

}  // namespace cleave::formats
