#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

namespace cleave {

/// Uninitialised scratch elements, on the stack unless there are many.
template <typename T>
class SmallArray {
 public:
  explicit SmallArray(std::size_t size) : heap_(size > kInline ? size : 0), size_(size) {}

  T* data() { return size_ > kInline ? heap_.data() : inline_.data(); }
  std::span<T> span() { return {data(), size_}; }

 private:
  static constexpr std::size_t kInline = 32;

  std::array<T, kInline> inline_;
  std::vector<T> heap_;
  std::size_t size_;
};

}  // namespace cleave
