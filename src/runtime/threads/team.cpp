#include "runtime/threads/team.h"

#include <chrono>

#include "runtime/threads/spin_lock.h"
#include "support/fork.h"

namespace cleave::runtime {
namespace {

/// A helper polls for this long. That is longer than the gaps between a model's kernels, and much shorter
/// than the gaps between a stream's calls.
constexpr std::chrono::microseconds kPatience{300};

}  // namespace

bool Team::try_lead(std::int64_t count, bool fine, RangeBody body, FunctionRef<void(int)> recruit) {
  if (led_.exchange(true, std::memory_order_acquire)) return false;
  const std::uint64_t round = loop_.round.load(std::memory_order_relaxed) + 1;
  loop_.count = count;
  loop_.body = &body;
  loop_.piece.store(fine ? 1 : kUnits, std::memory_order_relaxed);
  loop_.round = round;
  const std::uint32_t here = fork_generation() + 1;
  for (int seat = 1; seat < std::ssize(seats_); ++seat) {
    std::atomic<std::uint32_t>& taken = vacancies_[seat].taken;
    if (taken != here && taken.exchange(here) != here) recruit(seat);
  }

  work(0, round);
  for (const Seat& seat : seats_) {
    for (Backoff backoff; seat.finished.load(std::memory_order_acquire) != round * kUnits;) backoff.wait();
  }
  led_.store(false, std::memory_order_release);
  return true;
}

void Team::help(int seat) {
  const std::uint32_t here = fork_generation() + 1;
  std::atomic<std::uint32_t>& taken = vacancies_[seat].taken;
  // A leader that has just seen the seat taken recruits nobody, so its loop must not be missed.
  std::uint64_t done = 0;
  do {
    done = serve(seat, done);
    taken = 0;
  } while (leave == 0 && loop_.round != done && taken.exchange(here) != here);
}

std::uint64_t Team::serve(int seat, std::uint64_t done) {
  using Clock = std::chrono::steady_clock;
  constexpr unsigned kPollsPerClockRead = 256;
  Clock::time_point deadline;
  Backoff backoff;
  for (unsigned polls = 1; leave.load(std::memory_order_relaxed) == 0; ++polls) {
    if (const std::uint64_t round = loop_.round.load(std::memory_order_acquire); round != done) {
      work(seat, done = round);
      polls = 0;
      backoff = {};
    } else if (polls == kPollsPerClockRead) {
      deadline = Clock::now() + kPatience;
    } else if (polls % kPollsPerClockRead == 0 && Clock::now() > deadline) {
      break;
    } else {
      backoff.wait();
    }
  }
  return done;
}

void Team::work(int seat, std::uint64_t round) {
  const std::uint64_t size = seats_.size();
  const std::uint64_t piece = loop_.piece.load(std::memory_order_relaxed);
  for (std::uint64_t turn = 0; turn < size; ++turn) {
    const std::uint64_t owner = (seat + turn) % size;
    Seat& share = seats_[owner];
    std::uint64_t unit = share.claimed.load(std::memory_order_relaxed);
    while (unit < round * kUnits) {
      if (!share.claimed.compare_exchange_weak(unit, unit + piece, std::memory_order_relaxed)) continue;
      const auto boundary = [&](std::uint64_t units) {
        return static_cast<std::int64_t>(loop_.count * ((owner * kUnits) + (unit % kUnits) + units) /
                                         (size * kUnits));
      };
      if (boundary(0) < boundary(piece)) (*loop_.body)(boundary(0), boundary(piece));
      share.finished.fetch_add(piece, std::memory_order_release);
      unit += piece;
    }
  }
}

}  // namespace cleave::runtime
