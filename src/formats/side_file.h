#pragma once

#include <filesystem>
#include <string_view>

namespace cleave::formats {

/// The path of a file that the model in the file `origin` refers to. Rejects one outside the model's folder,
/// so that a model cannot have its user's other files copied into its results.
///
/// If the model is a link, as in Hugging Face's download cache, the folder that it leads to counts as well.
std::filesystem::path side_file(const std::filesystem::path& origin, std::string_view name);

}  // namespace cleave::formats
