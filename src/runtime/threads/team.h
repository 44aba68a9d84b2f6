#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "support/function_ref.h"

namespace cleave::runtime {

using RangeBody = FunctionRef<void(std::int64_t begin, std::int64_t end)>;

/// A team shares loops between one leader and helpers that poll for work, which takes a fraction of a
/// microsecond. That lets kernels of ten microseconds gain from threads, whereas forking and joining through
/// a task queue takes several microseconds.
///
/// Each thread has a seat, and each seat has a fixed share of every loop, so its data stays in its cache. A
/// thread that ends its share takes what is left of the other shares, so the leader never waits for a helper
/// that has not arrived.
class Team {
 public:
  /// Seat 0 is the leader's.
  explicit Team(int size) : seats_(size) {}

  /// Runs `body` over 0 to `count`, unless another thread is leading. It calls `recruit(seat)` for each empty
  /// seat, which must arrange for `help(seat)` to be called. If `fine` is set, the loop is handed out in
  /// smaller pieces.
  bool try_lead(std::int64_t count, bool fine, RangeBody body, FunctionRef<void(int)> recruit);

  /// Works on the leader's loops until there has been none for a while, or until `leave` is above 0.
  void help(int seat);

  /// While this is above 0, helpers give their threads back at once.
  std::atomic<int> leave = 0;

 private:
  /// Each seat's share of a loop is this many units. A seat's counters are not reset between loops, so a late
  /// helper cannot claim a unit of a loop that has ended.
  static constexpr std::uint64_t kUnits = 16;

  struct alignas(64) Seat {
    std::atomic<std::uint64_t> claimed = 0;
    std::atomic<std::uint64_t> finished = 0;
  };
  struct alignas(64) Vacancy {
    /// It is 0 while the seat is empty, and else 1 more than the `fork_generation` of the helper's process.
    std::atomic<std::uint32_t> taken = 0;
  };
  /// A thread may read `count` and `body` only while it holds a claimed unit.
  struct alignas(64) Loop {
    std::atomic<std::uint64_t> round = 0;
    std::atomic<std::uint64_t> piece = kUnits;
    std::int64_t count = 0;
    const RangeBody* body = nullptr;
  };

  /// Polls for the loops after round `done`, and gives the last one that it has worked on.
  std::uint64_t serve(int seat, std::uint64_t done);
  void work(int seat, std::uint64_t round);

  std::vector<Seat> seats_;
  std::vector<Vacancy> vacancies_ = std::vector<Vacancy>(seats_.size());
  alignas(64) std::atomic<bool> led_ = false;
  Loop loop_;
};

}  // namespace cleave::runtime
