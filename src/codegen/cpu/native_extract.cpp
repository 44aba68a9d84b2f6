#include <algorithm>
#include <map>
#include <set>

#include "codegen/cpu/native.h"
#include "runtime/footprint.h"
#include "runtime/homes.h"
#include "runtime/threads/threading_tuner.h"
#include "support/match.h"

namespace cleave::codegen::cpu {
namespace {

using runtime::Slot;
using runtime::Step;

/// Native code copies results and state, where the scheduler would swap pointers, so they must be small.
constexpr std::int64_t kMostCopiedBytes = 4 << 10;
/// This is an eighth of the stack that TBB gives its threads.
constexpr std::int64_t kMostStackBytes = 512 << 10;
/// The code of each launch is written out in full.
constexpr int kMostLaunches = 48;
/// LLVM's time grows with the cube of the loops' depth.
constexpr int kMostLoops = 16;

/// The slots whose values may have been made on another device than the host.
std::set<Slot> find_remote_slots(const runtime::Program& program) {
  const runtime::Homes homes = runtime::find_homes(program);
  std::set<Slot> remote;
  for (Slot slot = 0; slot < std::ssize(homes); ++slot) {
    if (homes[slot].size() > homes[slot].count(runtime::kHost)) remote.insert(slot);
  }
  return remote;
}

struct Limits {
  std::set<Slot> remote;
  bool stepwise = false;
};

class Judge {
 public:
  /// Kernels that threads would share are accepted only in a loop that threads share instead. A shared loop
  /// over tiles may have values of any size, which lie in scratch memory.
  Judge(const runtime::Program& program, const Limits& limits, const Step& control, bool is_shared)
      : program_(program),
        remote_(limits.remote),
        stepwise_(limits.stepwise),
        is_shared_(is_shared),
        has_scratch_(is_shared && control.as<runtime::Loop>()->is_tiling) {}

  std::map<Slot, Dim> scratch_offsets;
  Dim scratch_bytes;

  bool accepts(const Step& step, bool outermost) {
    return match(
        step.action,
        [&](const runtime::Allocate& allocate) {
          return allocate.device == runtime::kHost && (goes_to_scratch(allocate.slot) || fits(allocate.slot));
        },
        [&](const runtime::ReuseOrCopy& reuse) {
          return reuse.device == runtime::kHost && is_copyable(reuse.from) && fits(reuse.to);
        },
        [&](const runtime::Launch& launch) {
          return launch.device == runtime::kHost && ++launches_ <= kMostLaunches &&
                 (has_scratch_ || launch.cycles.is_constant()) &&
                 (is_shared_ || launch.cycles.offset() < runtime::kParallelCycles);
        },
        [](const runtime::Call&) { return false; }, [](const runtime::CustomOp&) { return false; },
        [&](const runtime::Count& count) { return !stepwise_ && !count.times; },
        [&](const runtime::Branch& branch) {
          return reads_only_the_host(step, branch) && accepts(branch.on_true) && accepts(branch.on_false) &&
                 are_copyable(branch.results);
        },
        [&](const runtime::Loop& loop) {
          return ++loops_ <= kMostLoops && accepts(loop.body) && loop.first_assignments.empty() &&
                 can_carry(loop.results) && can_carry(loop.parameters) &&
                 std::ranges::all_of(loop.stacks, [&](const runtime::Stack& stack) {
                   return accepts(loop, stack, outermost);
                 });
        },
        [](const auto&) { return true; });
  }

 private:
  bool accepts(const runtime::Block& block) {
    return block.assignments.empty() &&
           std::ranges::all_of(block.steps, [&](const Step& step) { return accepts(step, false); });
  }

  /// A native function's inputs are all fetched before it starts, but nothing may be copied for an untaken
  /// branch.
  bool reads_only_the_host(const Step& step, const runtime::Branch& branch) const {
    return remote_.empty() || std::ranges::none_of(footprint_of(program_, step).reads, [&](Slot slot) {
             return slot != branch.predicate && remote_.contains(slot);
           });
  }

  /// The outermost loop's stacks are allocated for it, so their sizes need only be known before it starts.
  bool accepts(const runtime::Loop& loop, const runtime::Stack& stack, bool outermost) {
    return stack.device == runtime::kHost &&
           ((has_scratch_ && outermost) || program_.slots[stack.element].bytes.is_constant()) &&
           (outermost ? !program_.slots[stack.result].bytes.mentions(loop.iteration) : fits(stack.result));
  }

  /// The passes that tile give every tile the same sizes, so these are known before the loop starts.
  bool goes_to_scratch(Slot slot) {
    constexpr std::int64_t kLine = 64;
    constexpr std::int64_t kLargestOnStack = 64 << 10;
    const Dim& bytes = program_.slots[slot].bytes;
    if (!has_scratch_ || bytes.constant().value_or(INT64_MAX) <= kLargestOnStack) return false;
    scratch_offsets[slot] = scratch_bytes;
    scratch_bytes = scratch_bytes + (ceil_div(bytes, kLine) * kLine);
    return true;
  }

  bool fits(Slot slot, std::int64_t limit = kMostStackBytes) {
    const std::optional<std::int64_t> bytes = program_.slots[slot].bytes.constant();
    return bytes && *bytes <= limit && (stack_bytes_ += *bytes) <= kMostStackBytes;
  }
  bool is_copyable(Slot slot) { return fits(slot, kMostCopiedBytes); }
  bool are_copyable(const std::vector<Slot>& slots) {
    return std::ranges::all_of(slots, [&](Slot slot) { return is_copyable(slot); });
  }

  /// Within a tile, a state stays in the cache, so copying it costs little beside the work that makes it.
  bool can_carry(const std::vector<Slot>& state) {
    if (!has_scratch_) return are_copyable(state);
    return std::ranges::all_of(state, [&](Slot slot) { return goes_to_scratch(slot) || fits(slot); });
  }

  const runtime::Program& program_;
  const std::set<Slot>& remote_;
  bool stepwise_;
  bool is_shared_;
  bool has_scratch_;
  std::int64_t stack_bytes_ = 0;
  int launches_ = 0;
  int loops_ = 0;
};

/// The iterations of a loop that carries nothing from one to the next, if there are enough to share, and
/// else 1.
Dim independent_iterations(Step& step) {
  constexpr std::int64_t kFewest = 8;
  auto* loop = step.as<runtime::Loop>();
  if (loop == nullptr || !loop->is_counted() || !loop->parameters.empty() ||
      loop->trips->constant().value_or(loop->is_tiling ? kFewest : 0) < kFewest)
    return 1;
  // Counters and the symbols that a Check's message quotes belong to the whole call.
  bool uses_the_frame = false;
  runtime::for_each_step(loop->body, [&](const Step& inner) {
    uses_the_frame =
        uses_the_frame || inner.as<runtime::Count>() != nullptr || inner.as<runtime::Check>() != nullptr;
  });
  return uses_the_frame ? 1 : *loop->trips;
}

Dim cycles_of_iteration(const runtime::Loop& loop) {
  Dim cycles = 1;
  for (const Step& step : loop.body.steps) {
    const auto* launch = step.as<runtime::Launch>();
    cycles = cycles + (launch != nullptr ? launch->cycles : cycles_of(step));
  }
  return cycles;
}

void extract_from(const runtime::Program& program, const Limits& limits, runtime::Block& block,
                  std::vector<NativeUnit>& units) {
  std::vector<Step> steps;
  for (Step& step : block.steps) {
    const Dim tasks = independent_iterations(step);
    Judge judge(program, limits, step, tasks != 1);
    if (blocks_of(step).empty() || !judge.accepts(step, /*outermost=*/true)) {
      for (runtime::Block* inner : blocks_of(step)) extract_from(program, limits, *inner, units);
      steps.push_back(std::move(step));
      continue;
    }
    const runtime::Footprint footprint = footprint_of(program, step);
    const auto list = [](const auto& set) { return std::vector(set.begin(), set.end()); };
    const runtime::Native call{
        static_cast<int>(units.size()),
        list(footprint.reads),
        list(footprint.writes),
        list(footprint.read_symbols),
        list(footprint.written_symbols),
        tasks == 1 ? cycles_of(step) : tasks * cycles_of_iteration(*step.as<runtime::Loop>()),
        tasks,
        judge.scratch_bytes};
    for (const Slot output : footprint.fills) steps.push_back({runtime::Allocate{output}});
    steps.push_back({call, step.origin});
    units.push_back({std::move(step), call, std::move(judge.scratch_offsets)});
  }
  block.steps = std::move(steps);
}

}  // namespace

std::vector<NativeUnit> extract_natives(runtime::Program& program, bool stepwise) {
  std::vector<NativeUnit> units;
  extract_from(program, {find_remote_slots(program), stepwise}, program.body, units);
  program.natives.resize(units.size());
  return units;
}

}  // namespace cleave::codegen::cpu
