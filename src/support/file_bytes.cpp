#include "support/file_bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <system_error>

#include "support/file.h"

namespace cleave {
namespace {

/// Null if it fails.
std::shared_ptr<std::byte> map(const std::filesystem::path& path, std::size_t size) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return nullptr;
  void* pages = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  close(descriptor);
  if (pages == MAP_FAILED) return nullptr;
  return {static_cast<std::byte*>(pages), [size](std::byte* start) { munmap(start, size); }};
}

}  // namespace

FileBytes FileBytes::open(const std::filesystem::path& path) {
  FileBytes file{std::string_view()};
  std::error_code not_regular;
  const std::size_t size = std::filesystem::file_size(path, not_regular);
  if (!not_regular) file.mapping_ = map(path, size);
  if (file.mapping_) {
    file.bytes_ = {reinterpret_cast<const char*>(file.mapping_.get()), size};
  } else {
    file.buffer_ = std::make_shared<const std::string>(read_file(path));
    file.bytes_ = *file.buffer_;
  }
  return file;
}

std::shared_ptr<std::byte> FileBytes::share(std::string_view part) const {
  if (!mapping_) return nullptr;
  return {mapping_, mapping_.get() + (part.data() - bytes_.data())};
}

void FileBytes::copy(std::string_view part, std::byte* target) const {
  // Small enough to leave no mark on the peak, and a multiple of any page size.
  constexpr std::size_t kStep = 2 << 20;
  const std::size_t start = part.data() - bytes_.data();
  const std::size_t end = start + part.size();
  for (std::size_t from = start; from < end;) {
    const std::size_t step = from / kStep * kStep;
    const std::size_t to = std::min(step + kStep, end);
    std::memcpy(target + (from - start), bytes_.data() + from, to - from);
    if (mapping_) madvise(mapping_.get() + step, to - step, MADV_DONTNEED);
    from = to;
  }
}

}  // namespace cleave
