#include "support/pages.h"

#include <sys/mman.h>

#include <new>

#include "support/error.h"
#include "support/text.h"

namespace cleave {
namespace {

constexpr std::int64_t kHugePage = 2 << 20;
constexpr std::align_val_t kCacheLine{64};

}  // namespace

std::byte* allocate_bytes(std::int64_t size) {
  void* memory = nullptr;
  if (size < kHugePage) {
    memory = ::operator new(size, kCacheLine, std::nothrow);
  } else if (void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
             pages != MAP_FAILED) {
    madvise(pages, size, MADV_HUGEPAGE);
    memory = pages;
  }
  if (memory == nullptr) fail_run("out of memory: a tensor needs {}", format_bytes(size));
  return static_cast<std::byte*>(memory);
}

void free_bytes(std::byte* memory, std::int64_t size) {
  if (size < kHugePage) {
    ::operator delete(memory, kCacheLine);
  } else {
    munmap(memory, size);
  }
}

}  // namespace cleave
