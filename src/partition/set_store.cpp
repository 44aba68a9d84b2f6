#include "partition/set_store.h"

#include <algorithm>
#include <bit>

namespace cleave::partition {
namespace {

constexpr std::size_t kLeafWidth = 64;

std::uint64_t key(SetStore::Set a, SetStore::Set b) {
  return (static_cast<std::uint64_t>(a) << 32) | static_cast<std::uint64_t>(b);
}

}  // namespace

SetStore::SetStore(std::size_t limit) {
  while ((kLeafWidth << height_) < limit) ++height_;
}

SetStore::Set SetStore::single(std::size_t element) {
  Set set = leaf(std::uint64_t{1} << (element % kLeafWidth));
  for (int level = 0; level < height_; ++level) {
    set = (element & (kLeafWidth << level)) != 0 ? fork(kEmpty, set) : fork(set, kEmpty);
  }
  return set;
}

std::vector<std::size_t> SetStore::difference(Set a, Set b) const {
  std::vector<std::size_t> elements;
  collect(a, b, height_, 0, elements);
  return elements;
}

SetStore::Set SetStore::leaf(std::uint64_t bits) {
  const auto [entry, is_new] = leaves_.try_emplace(bits, static_cast<Set>(cells_.size()));
  if (is_new) cells_.push_back({.bits = bits, .size = std::popcount(bits)});
  return entry->second;
}

SetStore::Set SetStore::fork(Set low, Set high) {
  const auto [entry, is_new] = forks_.try_emplace(key(low, high), static_cast<Set>(cells_.size()));
  if (is_new) cells_.push_back({.low = low, .high = high, .size = size(low) + size(high)});
  return entry->second;
}

SetStore::Set SetStore::unite(Set a, Set b, int level) {
  if (a == b || b == kEmpty) return a;
  if (a == kEmpty) return b;
  const Cell left = cells_[a];
  const Cell right = cells_[b];
  if (level == 0) return leaf(left.bits | right.bits);
  const std::uint64_t pair = key(std::min(a, b), std::max(a, b));
  if (const auto known = unions_.find(pair); known != unions_.end()) return known->second;
  const Set low = unite(left.low, right.low, level - 1);
  const Set high = unite(left.high, right.high, level - 1);
  return unions_[pair] = fork(low, high);
}

void SetStore::collect(Set a, Set b, int level, std::size_t first, std::vector<std::size_t>& elements) const {
  if (a == b || a == kEmpty) return;
  if (level > 0) {
    collect(cells_[a].low, cells_[b].low, level - 1, first, elements);
    collect(cells_[a].high, cells_[b].high, level - 1, first + (kLeafWidth << (level - 1)), elements);
    return;
  }
  for (std::uint64_t bits = cells_[a].bits & ~cells_[b].bits; bits != 0; bits &= bits - 1) {
    elements.push_back(first + std::countr_zero(bits));
  }
}

}  // namespace cleave::partition
