#include "runtime/memory/heap.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <random>

#include "testing/failure.h"

namespace cleave::runtime {
namespace {

constexpr std::int64_t kMiB = 1 << 20;

/// An address that is no longer mapped is not resident either.
bool is_resident(std::byte* place) {
  unsigned char state = 0;
  std::byte* page = place - (reinterpret_cast<std::uintptr_t>(place) % sysconf(_SC_PAGESIZE));
  return mincore(page, 1, &state) == 0 && (state & 1) != 0;
}

/// Makes a call that writes to the end of one block, and returns that place.
std::byte* call_with(Heap& heap, std::int64_t size) {
  const Heap::Call call(heap);
  std::byte* block = heap.allocate(size);
  block[size - kMiB] = std::byte{1};
  heap.free(block, size);
  return block + size - kMiB;
}

TEST(Heap, BlocksNeverOverlapAndManySizesNeedNoMoreRoom) {
  Heap heap;
  const Heap::Call call(heap);
  std::mt19937 random(1);
  std::map<std::byte*, std::int64_t> live{{heap.allocate(64), 64}};
  const std::byte* start = live.begin()->first;
  for (int turn = 0; turn < 5000; ++turn) {
    const std::int64_t size = 64 * static_cast<std::int64_t>(1 + (random() % 16384));
    const auto block = live.emplace(heap.allocate(size), size).first;
    ASSERT_TRUE(block == live.begin() || std::prev(block)->first + std::prev(block)->second <= block->first);
    ASSERT_TRUE(std::next(block) == live.end() || block->first + size <= std::next(block)->first);
    ASSERT_LT(block->first + size - start, 12 * kMiB);
    if (live.size() < 8) continue;
    const auto old = std::next(live.begin(), static_cast<std::ptrdiff_t>(random() % live.size()));
    heap.free(old->first, old->second);
    live.erase(old);
  }
}

TEST(Heap, WhatOneHugeCallTookGoesBack) {
  Heap heap;
  EXPECT_TRUE(is_resident(call_with(heap, 8 * kMiB)));
  EXPECT_FALSE(is_resident(call_with(heap, 100 * kMiB)));
  EXPECT_FALSE(is_resident(call_with(heap, 600 * kMiB)));
}

TEST(Heap, WhatCallsKeepNeedingStaysUntilTheyStop) {
  Heap heap;
  call_with(heap, 100 * kMiB);
  std::byte* far = call_with(heap, 100 * kMiB);
  EXPECT_TRUE(is_resident(far));
  for (int small = 0; small < 16; ++small) call_with(heap, kMiB);
  EXPECT_FALSE(is_resident(far));
}

TEST(Heap, TheLimitCountsTheWeightsAndTheLiveBlocks) {
  Heap heap(10 * kMiB);
  heap.charge(4 * kMiB);
  std::byte* first = heap.allocate(4 * kMiB);
  EXPECT_TRUE(failure_of(ErrorKind::RunFailed, [&] {
                heap.allocate(3 * kMiB);
              }).starts_with("out of memory: --memory allows"));
  heap.free(first, 4 * kMiB);
  EXPECT_NE(heap.allocate(6 * kMiB), nullptr);
}

TEST(Heap, WeightsOverTheLimitFailACallThatAllocatesNothing) {
  Heap heap(10 * kMiB);
  heap.charge(11 * kMiB);
  EXPECT_TRUE(
      mentions(failure_of(ErrorKind::RunFailed, [&] { const Heap::Call call(heap); }), {"weights take 11"}));
  heap.charge(10 * kMiB);
  EXPECT_NO_THROW(Heap::Call{heap});
}

}  // namespace
}  // namespace cleave::runtime
