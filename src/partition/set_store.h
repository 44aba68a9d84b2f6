#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

namespace cleave::partition {

/// Immutable sets of small integers, in which equal sets have equal ids.
///
/// Each node of a graph has the set of control nodes that it depends on. Stored apart, these would take
/// quadratic room. Here they are binary tries that share equal parts, so a union costs about as much as what
/// is new in it.
class SetStore {
 public:
  using Set = std::int32_t;
  static constexpr Set kEmpty = 0;

  /// Elements are below `limit`.
  explicit SetStore(std::size_t limit);

  Set single(std::size_t element);
  Set unite(Set a, Set b) { return unite(a, b, height_); }
  std::int32_t size(Set set) const { return cells_[set].size; }
  /// The elements of `a` that are not in `b`, rising.
  std::vector<std::size_t> difference(Set a, Set b) const;

 private:
  /// A leaf has a bit for each of 64 elements. Any other cell has two halves.
  struct Cell {
    std::uint64_t bits = 0;
    Set low = kEmpty;
    Set high = kEmpty;
    std::int32_t size = 0;
  };

  Set leaf(std::uint64_t bits);
  Set fork(Set low, Set high);
  Set unite(Set a, Set b, int level);
  void collect(Set a, Set b, int level, std::size_t first, std::vector<std::size_t>& elements) const;

  int height_ = 0;
  std::vector<Cell> cells_{Cell{}};
  std::unordered_map<std::uint64_t, Set> leaves_;
  std::unordered_map<std::uint64_t, Set> forks_;
  std::unordered_map<std::uint64_t, Set> unions_;
};

}  // namespace cleave::partition
