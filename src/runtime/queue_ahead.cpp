#include "runtime/queue_ahead.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <exception>
#include <memory>
#include <utility>
#include <vector>

#include "runtime/footprint.h"
#include "runtime/scheduler.h"

namespace cleave::runtime {
namespace {

/// The gate is read after this many iterations, and later after half as many as have run. So the reads grow
/// with the logarithm of a loop's length, and the launches wasted at its end are a share of the useful ones.
constexpr std::int64_t kFewestUnread = 4;
/// It is read sooner once so many launches are in doubt, which take under a millisecond to skip, or once the
/// states that are kept for them take so much memory.
constexpr std::int64_t kMostUnreadLaunches = 256;
constexpr std::int64_t kMostKeptBytes = 16 << 20;
/// A plan's peak leaves those states out, so they may take only one part in so many of a capped memory.
constexpr std::int64_t kKeptShare = 32;

/// Gives the failure, so that it is handled outside any handler: a task that waits may change its thread.
std::exception_ptr attempt(FunctionRef<void()> work) {
  try {
    work();
  } catch (const Stopped&) {
    throw;
  } catch (...) {
    return std::current_exception();
  }
  return nullptr;
}

/// What the host knows before an iteration.
struct Checkpoint {
  std::int64_t iteration = 0;
  std::vector<Pin> state;
  /// The values of the symbols that the body assigns.
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> stack_bytes;
};

class Lookahead {
 public:
  Lookahead(const Program& program, const Loop& loop, Frame& frame, const Context& context)
      : program_(program),
        loop_(loop),
        frame_(frame),
        context_(context),
        iteration_(frame.symbols()[loop.iteration.id]) {}

  void run(std::int64_t trips, FunctionRef<void()> iterate) {
    for (iteration_ = 0; iteration_ < trips; ++iteration_) {
      save();
      if (collect()) return;
      // A trace shows only the iterations that are real.
      if (frame_.is_timed() && has_ended()) return;
      if (is_due() && iteration_ + 1 < trips) request();
      if (const std::exception_ptr failure = attempt([&] { measure(iterate); })) {
        empty_the_body();
        if (has_ended()) return;
        std::rethrow_exception(failure);
      }
    }
    if (trips <= 0) return;
    save();
    has_ended();
  }

 private:
  /// Queues an iteration, and notes what it would waste after the loop's end. A library's product ignores
  /// the gate and is computed in full, so an iteration that has one counts as all the launches allowed.
  void measure(FunctionRef<void()> iterate) {
    const Dispatch& dispatch = frame_.dispatch;
    const std::int64_t launches = dispatch.launches;
    const std::int64_t products = dispatch.library_products;
    iterate();
    launches_ = std::max(launches_, dispatch.library_products == products ? dispatch.launches - launches
                                                                          : kMostUnreadLaunches);
  }

  void save() {
    Checkpoint checkpoint{iteration_};
    for (std::size_t i = 0; i < loop_.results.size(); ++i) {
      const Ref& value = frame_[loop_.results[i]];
      const Cell& memory = value->owner ? *value->owner : *value;
      if (checkpoints_.empty() || !checkpoints_.back().state[i].lies_in(memory)) kept_bytes_ += value->size;
      if (value->home != kHost)
        most_kept_bytes_ = std::min(most_kept_bytes_, frame_.device(value->home).memory_limit() / kKeptShare);
      checkpoint.state.emplace_back(value);
    }
    for (const Assignment& assignment : loop_.body.assignments)
      checkpoint.sizes.push_back(frame_.symbols()[assignment.symbol.id]);
    for (const Stack& stack : loop_.stacks) checkpoint.stack_bytes.push_back(frame_[stack.result]->size);
    checkpoints_.push_back(std::move(checkpoint));
  }

  void restore(const Checkpoint& checkpoint) {
    iteration_ = checkpoint.iteration;
    for (std::size_t i = 0; i < loop_.results.size(); ++i)
      frame_[loop_.results[i]] = checkpoint.state[i].restore();
    for (std::size_t i = 0; i < checkpoint.sizes.size(); ++i)
      frame_.symbols()[loop_.body.assignments[i].symbol.id] = checkpoint.sizes[i];
    for (std::size_t i = 0; i < loop_.stacks.size(); ++i)
      frame_[loop_.stacks[i].result]->size = checkpoint.stack_bytes[i];
  }

  bool is_due() const {
    return iteration_ - requested_ >= unread_iterations(requested_, launches_) ||
           kept_bytes_ >= most_kept_bytes_;
  }

  /// Starts to read the gate of the newest checkpoint.
  void request() {
    requested_ = checkpoints_.back().iteration;
    kept_bytes_ = 0;
    gate_ = checkpoints_.back().state[*loop_.gate].restore();
    if (gate_->home == kHost) return;
    fetch_ = frame_.start_fetch(gate_->home, {{&gate_value_, &gate_->at_home(), sizeof gate_value_}});
  }

  /// Waits for the gate that was requested, if one was. If the loop has ended, this restores its last state.
  bool collect() {
    const Ref gate = std::move(gate_);
    if (!gate) return false;
    if (const std::unique_ptr<Fetch> fetch = std::move(fetch_)) {
      frame_.finish(*fetch, context_);
      frame_.count_download(loop_.results[*loop_.gate], *gate);
    } else {
      std::memcpy(&gate_value_, gate->host, sizeof gate_value_);
    }
    if (gate_value_ <= 0) {
      restore(checkpoints_.at(requested_ + gate_value_ - checkpoints_.front().iteration));
      return true;
    }
    // The newest checkpoint stays, since the next one is compared with it.
    while (checkpoints_.size() > 1 && checkpoints_.front().iteration <= requested_) checkpoints_.pop_front();
    return false;
  }

  /// Waits to learn whether the loop ended before the newest checkpoint's iteration.
  bool has_ended() {
    if (collect()) return true;
    request();
    return collect();
  }

  /// Releases what an iteration that failed has left in its slots.
  void empty_the_body() {
    const auto empty = [&](const auto& slots) {
      for (const Slot slot : slots) frame_[slot].reset();
    };
    empty(loop_.parameters);
    for_each_step(loop_.body, [&](const Step& step) {
      empty(footprint_of(program_, step).fills);
      if (const auto* inner = step.as<Loop>()) empty(inner->parameters);
    });
  }

  const Program& program_;
  const Loop& loop_;
  Frame& frame_;
  /// This is a copy, because an iteration that fails leaves the scheduler's own in disorder.
  Context context_;
  std::int64_t& iteration_;
  /// The launches of the longest iteration so far.
  std::int64_t launches_ = 0;

  /// There is one for each iteration that may be the first after the end.
  std::deque<Checkpoint> checkpoints_;
  /// The memory that the checkpoints since the last request hold.
  std::int64_t kept_bytes_ = 0;
  std::int64_t most_kept_bytes_ = kMostKeptBytes;
  /// The iteration whose gate was requested last, that gate until it is collected, and the read of it.
  std::int64_t requested_ = 0;
  Ref gate_;
  std::int64_t gate_value_ = 0;
  std::unique_ptr<Fetch> fetch_;
};

}  // namespace

std::int64_t unread_iterations(std::int64_t done, std::int64_t launches) {
  return std::max<std::int64_t>(
      std::min(std::max(kFewestUnread, done / 2), kMostUnreadLaunches / std::max<std::int64_t>(launches, 1)),
      1);
}

void queue_ahead(const Program& program, const Loop& loop, std::int64_t trips, Frame& frame,
                 const Context& context, FunctionRef<void()> iterate) {
  Lookahead(program, loop, frame, context).run(trips, iterate);
}

}  // namespace cleave::runtime
