#include "support/file.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "support/error.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

struct Close {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using File = std::unique_ptr<std::FILE, Close>;

std::error_code last_error() { return {errno, std::generic_category()}; }

std::error_code write_directly(const fs::path& path, std::string_view bytes) {
  const File file(std::fopen(path.c_str(), "wb"));
  const bool written = file && std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
                       std::fflush(file.get()) == 0;
  return written ? std::error_code() : last_error();
}

std::error_code write_and_rename(const fs::path& path, std::string_view bytes) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(path, error);  // A link keeps pointing at the new file.
  if (error) return error;
  const fs::path draft = target.parent_path() / fmt::format(".cleave-{}.part", gettid());
  error = write_directly(draft, bytes);
  if (!error) fs::rename(draft, target, error);
  std::error_code ignored;
  if (error) fs::remove(draft, ignored);
  return error;
}

}  // namespace

std::string read_file(const fs::path& path) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) reject("cannot read {}: {}", path.string(), last_error().message());
  std::string bytes;
  std::error_code no_size;
  if (const auto size = fs::file_size(path, no_size); !no_size) bytes.reserve(size);
  std::array<char, 1 << 16> chunk;
  while (const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get())) {
    bytes.append(chunk.data(), count);
  }
  if (std::ferror(file.get()) != 0) reject("cannot read {}: {}", path.string(), last_error().message());
  return bytes;
}

void write_file(const fs::path& path, std::string_view bytes) {
  std::error_code missing;
  // Renaming onto a pipe or a device would replace it.
  const std::error_code error =
      fs::is_other(path, missing) ? write_directly(path, bytes) : write_and_rename(path, bytes);
  if (error) fail_run("cannot write {}: {}", path.string(), error.message());
}

}  // namespace cleave
