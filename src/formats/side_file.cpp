#include "formats/side_file.h"

#include "support/error.h"

namespace cleave::formats {

namespace fs = std::filesystem;

fs::path side_file(const fs::path& folder, std::string_view name) {
  const fs::path relative = fs::path(name).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == "..") {
    reject("the file '{}' lies outside the model's folder; move it there, and name it by a relative path",
           name);
  }
  return folder / relative;
}

}  // namespace cleave::formats
