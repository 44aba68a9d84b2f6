#include "runtime/memory/heap.h"

#include <algorithm>
#include <array>
#include <utility>

#include "support/error.h"
#include "support/pages.h"
#include "support/text.h"

namespace cleave::runtime {
namespace {

/// Only the pages that are touched take memory, so a chunk may be much larger than most calls need.
constexpr std::int64_t kChunkBytes = 256 << 20;
/// The first chunk always keeps this many of its bytes.
constexpr std::int64_t kReserveBytes = 32 << 20;
/// The need of a call counts for this many calls.
constexpr std::size_t kRecentCalls = 16;

}  // namespace

/// One stretch of addresses. Offsets count from its start.
class Heap::Chunk {
 public:
  explicit Chunk(std::int64_t size) : start_(allocate_bytes(size)), size_(size), gaps_{{0, size}} {}
  Chunk(const Chunk&) = delete;
  Chunk& operator=(const Chunk&) = delete;
  ~Chunk() { free_bytes(start_, size_); }

  bool holds(const std::byte* block) const { return block >= start_ && block < start_ + size_; }
  /// This is an upper bound.
  std::int64_t resident_bytes() const { return touched_; }

  /// Returns null if no gap is large enough.
  std::byte* take(std::int64_t size) {
    const auto gap =
        std::ranges::find_if(gaps_, [&](const Gap& each) { return each.end - each.begin >= size; });
    if (gap == gaps_.end()) return nullptr;
    std::byte* block = start_ + gap->begin;
    gap->begin += size;
    reach_ = std::max(reach_, gap->begin);
    touched_ = std::max(touched_, gap->begin);
    if (gap->begin == gap->end) gaps_.erase(gap);
    return block;
  }

  void give_back(const std::byte* block, std::int64_t size) {
    Gap freed{block - start_, block - start_ + size};
    auto next = std::ranges::lower_bound(gaps_, freed.begin, {}, &Gap::begin);
    if (next != gaps_.end() && next->begin == freed.end) {
      freed.end = next->end;
      next = gaps_.erase(next);
    }
    if (next != gaps_.begin() && std::prev(next)->end == freed.begin) {
      std::prev(next)->end = freed.end;
    } else {
      gaps_.insert(next, freed);
    }
  }

  void end_call() {
    recent_[calls_++ % kRecentCalls] = std::exchange(reach_, 0);
    std::int64_t largest = needed_ = 0;
    for (const std::int64_t reach : recent_) {
      needed_ = std::max(needed_, std::min(largest, reach));
      largest = std::max(largest, reach);
    }
  }

  /// The offset that two recent calls have reached.
  std::int64_t needed() const { return needed_; }

  /// Gives the system the pages of the gaps beyond `kept`.
  void release_beyond(std::int64_t kept) {
    for (const Gap& gap : gaps_) {
      const std::int64_t begin = std::max(gap.begin, kept);
      if (begin >= std::min(gap.end, touched_)) continue;
      release_pages(start_ + begin, gap.end - begin);
      if (gap.end == size_) touched_ = begin;
    }
  }

 private:
  struct Gap {
    std::int64_t begin = 0;
    std::int64_t end = 0;
  };

  std::byte* start_;
  std::int64_t size_;
  /// They are sorted, and no two touch.
  std::vector<Gap> gaps_;
  /// No page beyond this offset takes memory.
  std::int64_t touched_ = 0;
  /// The end of the highest block since the last call ended, and the same for recent calls.
  std::int64_t reach_ = 0;
  std::array<std::int64_t, kRecentCalls> recent_{};
  std::size_t calls_ = 0;
  std::int64_t needed_ = 0;
};

Heap::Call::Call(Heap& heap) : heap_(heap) {
  const std::lock_guard guard(heap_.mutex_);
  if (heap_.weight_bytes_ > heap_.limit_) {
    fail_run("out of memory: --memory allows {} on cpu, but the weights take {}", format_bytes(heap_.limit_),
             format_bytes(heap_.weight_bytes_));
  }
  ++heap_.running_calls_;
}

Heap::Call::~Call() {
  const std::lock_guard guard(heap_.mutex_);
  --heap_.running_calls_;
  for (const auto& chunk : heap_.chunks_) chunk->end_call();
  heap_.trim();
}

Heap::Heap(std::int64_t limit) : limit_(limit) {}
Heap::~Heap() = default;

std::byte* Heap::allocate(std::int64_t size) {
  const std::lock_guard guard(mutex_);
  if (size > limit_ - weight_bytes_ - used_) {
    fail_run(
        "out of memory: --memory allows {} on cpu, but a value needs {} beside {} of weights and {} of other "
        "values",
        format_bytes(limit_), format_bytes(size), format_bytes(weight_bytes_), format_bytes(used_));
  }
  if (size > limit_ - weight_bytes_ - resident_bytes()) {
    for (const auto& chunk : chunks_) chunk->release_beyond(0);
  }
  std::byte* block = nullptr;
  for (auto chunk = chunks_.begin(); chunk != chunks_.end() && block == nullptr; ++chunk)
    block = (*chunk)->take(size);
  if (block == nullptr)
    block = chunks_.emplace_back(std::make_unique<Chunk>(std::max(size, kChunkBytes)))->take(size);
  used_ += size;
  return block;
}

void Heap::free(std::byte* block, std::int64_t size) {
  const std::lock_guard guard(mutex_);
  (*std::ranges::find_if(chunks_, [&](const auto& chunk) {
    return chunk->holds(block);
  }))->give_back(block, size);
  used_ -= size;
  // A caller has released an output, and no call may follow for a long time.
  if (running_calls_ == 0) trim();
}

void Heap::charge(std::int64_t weight_bytes) {
  const std::lock_guard guard(mutex_);
  weight_bytes_ = weight_bytes;
}

std::int64_t Heap::resident_bytes() const {
  std::int64_t bytes = 0;
  for (const auto& chunk : chunks_) bytes += chunk->resident_bytes();
  return bytes;
}

void Heap::trim() {
  for (const auto& chunk : chunks_)
    chunk->release_beyond(std::max(chunk->needed(), chunk == chunks_.front() ? kReserveBytes : 0));
  std::erase_if(chunks_, [](const auto& chunk) { return chunk->resident_bytes() == 0; });
}

}  // namespace cleave::runtime
