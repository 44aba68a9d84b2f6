#include "runtime/footprint.h"

#include <algorithm>

#include "runtime/custom_ops/call.h"
#include "support/match.h"

namespace cleave::runtime {
namespace {

class Collector {
 public:
  explicit Collector(const Program& program) : program_(program) {}

  Footprint finish(const Step& step) && {
    visit(step, /*nested=*/false);
    for (const Slot slot : local_) {
      result_.reads.erase(slot);
      result_.writes.erase(slot);
    }
    for (const Symbol symbol : result_.written_symbols) result_.read_symbols.erase(symbol);
    return std::move(result_);
  }

 private:
  void read(const Dim& dim) {
    for (const Symbol symbol : dim.symbols()) result_.read_symbols.insert(symbol);
  }
  void read(const std::vector<Dim>& dims) {
    for (const Dim& dim : dims) read(dim);
  }
  void read(const std::vector<Slot>& slots) { result_.reads.insert(slots.begin(), slots.end()); }
  void write(const std::vector<Slot>& slots) { result_.writes.insert(slots.begin(), slots.end()); }
  void write(const std::vector<Symbol>& symbols) {
    result_.written_symbols.insert(symbols.begin(), symbols.end());
  }

  void fill(const std::vector<Slot>& slots, bool nested) {
    write(slots);
    (nested ? local_ : result_.fills).insert(slots.begin(), slots.end());
    for (const Slot slot : slots) read(program_.slots[slot].bytes);
  }

  void assign(const std::vector<Assignment>& assignments) {
    for (const auto& [symbol, value] : assignments) {
      read(value);
      result_.written_symbols.insert(symbol);
    }
  }

  void visit(const Block& block) {
    for (const Step& step : block.steps) visit(step, /*nested=*/true);
    assign(block.assignments);
  }

  void visit(const Loop& loop, bool nested) {
    if (loop.trips) read(*loop.trips);
    result_.written_symbols.insert(loop.iteration);
    assign(loop.first_assignments);
    fill(loop.parameters, /*nested=*/true);
    visit(loop.body);
    fill(loop.results, nested);
    for (const Stack& stack : loop.stacks) fill({stack.result}, nested);
  }

  void visit(const CallSite& site, bool has_effects, bool nested) {
    for (const Shape& shape : site.input_shapes) read(shape);
    fill(site.outputs, nested);
    write(site.symbols);
    result_.has_effects = result_.has_effects || has_effects;
  }

  void visit(const Step& step, bool nested) {
    read(slots_read_directly(step));
    match(
        step.action, [&](const Allocate& allocate) { fill({allocate.slot}, nested); },
        [&](const ReuseOrCopy& reuse) {
          read(reuse.kept_bytes.value_or(0));
          fill({reuse.to}, nested);
        },
        [&](const Launch& launch) {
          write(launch.outputs);
          read(launch.arguments);
          read(launch.cycles);
        },
        [&](const Bind& bind) { write(bind.symbols); },
        [&](const Check& check) {
          read(check.condition.value);
          read(program_.faults[check.fault].values);
          // A check inside a branch or loop protects only what follows it there.
          result_.has_checks = result_.has_checks || !nested;
        },
        [](const Count&) {}, [&](const Call& call) { visit(call.site, call.routine->has_effects, nested); },
        [&](const CustomOp& op) { visit(op.site, op.call->has_effects(), nested); },
        [&](const Branch& branch) {
          visit(branch.on_true);
          visit(branch.on_false);
          fill(branch.results, nested);
        },
        [&](const Loop& loop) { visit(loop, nested); },
        [&](const Native& native) {
          write(native.outputs);
          result_.read_symbols.insert(native.read_symbols.begin(), native.read_symbols.end());
          write(native.written_symbols);
          read(Shape{native.cycles, native.tasks, native.scratch_bytes});
        });
  }

  const Program& program_;
  Footprint result_;
  std::set<Slot> local_;
};

constexpr std::int64_t kUnknownTrips = 256;
constexpr std::int64_t kUnknownCycles = 100'000;
/// Keeps the sums and products of estimates from overflowing.
constexpr std::int64_t kMostCycles = std::int64_t{1} << 40;
constexpr std::int64_t kMostTrips = 1 << 20;

std::int64_t cycles_of(const Block& block) {
  std::int64_t total = 1;
  for (const Step& step : block.steps) total = std::min(total + cycles_of(step), kMostCycles);
  return total;
}

}  // namespace

Footprint footprint_of(const Program& program, const Step& step) { return Collector(program).finish(step); }

std::vector<Slot> slots_read_directly(const Step& step) {
  using Slots = std::vector<Slot>;
  const auto joined = [](Slots a, const Slots& b) {
    a.insert(a.end(), b.begin(), b.end());
    return a;
  };
  const auto listed = [](std::optional<Slot> slot) { return slot ? Slots{*slot} : Slots(); };
  return match(
      step.action, [](const ReuseOrCopy& reuse) { return Slots{reuse.from}; },
      [](const Bind& bind) { return Slots{bind.slot}; },
      [&](const Launch& launch) { return joined(launch.inputs, listed(launch.gate)); },
      [&](const Count& count) { return listed(count.times); },
      [](const Call& call) { return call.site.inputs; }, [](const CustomOp& op) { return op.site.inputs; },
      [](const Native& native) { return native.inputs; },
      [&](const Branch& branch) {
        return joined(joined({branch.predicate}, branch.on_true.results), branch.on_false.results);
      },
      [&](const Loop& loop) {
        return joined(joined(listed(loop.first_predicate), loop.initial), kept_by_body(loop));
      },
      [](const auto&) { return Slots(); });
}

std::vector<Slot> kept_by_body(const Loop& loop) {
  std::vector<Slot> kept = loop.body.results;
  if (loop.next_predicate) kept.push_back(*loop.next_predicate);
  for (const Stack& stack : loop.stacks) kept.push_back(stack.element);
  return kept;
}

std::vector<int> task_of_each_step(const Block& block) {
  std::vector<int> task_of_step(block.steps.size());
  for (int task = 0; task < std::ssize(block.tasks); ++task) {
    for (const int step : block.tasks[task].steps) task_of_step[step] = task;
  }
  return task_of_step;
}

std::vector<Block*> blocks_of(Step& step) {
  if (auto* branch = step.as<Branch>()) return {&branch->on_true, &branch->on_false};
  if (auto* loop = step.as<Loop>()) return {&loop->body};
  return {};
}

std::vector<const Block*> blocks_of(const Step& step) {
  if (const auto* branch = step.as<Branch>()) return {&branch->on_true, &branch->on_false};
  if (const auto* loop = step.as<Loop>()) return {&loop->body};
  return {};
}

void for_each_step(Block& block, FunctionRef<void(Step&)> action) {
  for (Step& step : block.steps) {
    action(step);
    for (Block* inner : blocks_of(step)) for_each_step(*inner, action);
  }
}

void for_each_step(const Block& block, FunctionRef<void(const Step&)> action) {
  for (const Step& step : block.steps) {
    action(step);
    for (const Block* inner : blocks_of(step)) for_each_step(*inner, action);
  }
}

std::int64_t cycles_of(const Step& step) {
  return match(
      step.action,
      [](const Launch& launch) {
        return std::min(launch.cycles.constant().value_or(kUnknownCycles), kMostCycles);
      },
      [](const Branch& branch) { return std::max(cycles_of(branch.on_true), cycles_of(branch.on_false)); },
      [](const Loop& loop) {
        const std::int64_t trips =
            loop.trips ? loop.trips->constant().value_or(kUnknownTrips) : kUnknownTrips;
        return std::min(std::clamp<std::int64_t>(trips, 0, kMostTrips) * cycles_of(loop.body), kMostCycles);
      },
      [](const Native& native) { return native.cycles.constant().value_or(kUnknownCycles); },
      [](const auto&) { return std::int64_t{1}; });
}

}  // namespace cleave::runtime
