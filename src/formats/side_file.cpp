#include "formats/side_file.h"

#include "support/error.h"

namespace cleave::formats {
namespace {

namespace fs = std::filesystem;

fs::path without_links(const fs::path& path) {
  std::error_code error;
  fs::path real = fs::weakly_canonical(fs::current_path() / path, error);
  if (error) reject("cannot read {}: {}", path.string(), error.message());
  return real;
}

bool lies_in(const fs::path& file, const fs::path& folder) {
  const fs::path steps = file.lexically_relative(folder);
  return !steps.empty() && *steps.begin() != "..";
}

}  // namespace

fs::path side_file(const fs::path& origin, std::string_view name) {
  fs::path path = origin.parent_path() / name;
  const fs::path real = without_links(path);
  const bool is_inside = lies_in(real, without_links(origin.parent_path())) ||
                         lies_in(real, without_links(origin).parent_path());
  if (!is_inside || fs::path(name).is_absolute()) {
    reject("the file '{}' lies outside the model's folder; move it there, and name it by a relative path",
           name);
  }
  return path;
}

}  // namespace cleave::formats
