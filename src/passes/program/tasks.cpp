#include "passes/program/tasks.h"

#include <algorithm>
#include <map>
#include <set>

#include "runtime/footprint.h"

namespace cleave::passes {
namespace {

using runtime::Block;
using runtime::Slot;
using runtime::Step;

/// About 30 microseconds, which is what waking a thread can cost.
constexpr std::int64_t kTaskCycles = 100'000;

/// A pivot is a long step that cannot keep all cores busy by itself. Those past this many are ordinary steps.
constexpr std::size_t kMostPivots = 64;
using Pivots = std::uint64_t;

/// For each step, the earlier steps that must end before it starts.
std::vector<std::set<int>> find_dependencies(const std::vector<runtime::Footprint>& footprints) {
  std::vector<std::set<int>> dependencies(footprints.size());
  std::map<Slot, int> slot_writers;
  std::map<Symbol, int> symbol_writers;
  std::optional<int> last_check;
  std::optional<int> last_effect;
  for (int step = 0; step < std::ssize(footprints); ++step) {
    const runtime::Footprint& footprint = footprints[step];
    const auto follow = [&](const auto& writers, const auto& keys) {
      for (const auto& key : keys) {
        if (const auto writer = writers.find(key); writer != writers.end())
          dependencies[step].insert(writer->second);
      }
    };
    follow(slot_writers, footprint.reads);
    follow(slot_writers, footprint.writes);
    follow(symbol_writers, footprint.read_symbols);
    if (last_check) dependencies[step].insert(*last_check);
    if (last_effect && footprint.has_effects) dependencies[step].insert(*last_effect);

    for (const Slot slot : footprint.writes) slot_writers[slot] = step;
    for (const Symbol symbol : footprint.written_symbols) symbol_writers[symbol] = step;
    if (footprint.has_checks) last_check = step;
    if (footprint.has_effects) last_effect = step;
  }
  return dependencies;
}

class TaskFinder {
 public:
  TaskFinder(const runtime::Program& program, Block& block) : block_(block) {
    for (const Step& step : block.steps) footprints_.push_back(footprint_of(program, step));
    dependencies_ = find_dependencies(footprints_);
  }

  /// Steps with the same pivots before them and the same after them form a task. No cycle can arise: along
  /// any path the first set only grows and the second only shrinks.
  void divide() {
    const int count = static_cast<int>(block_.steps.size());
    const std::vector<Pivots> own = choose_pivots();
    std::vector<Pivots> before = own;
    std::vector<Pivots> after = own;
    for (int step = 0; step < count; ++step) {
      for (const int earlier : dependencies_[step]) before[step] |= before[earlier];
    }
    for (int step = count - 1; step >= 0; --step) {
      for (const int earlier : dependencies_[step]) after[earlier] |= after[step];
    }

    postpone_preparations(own, before);

    std::map<std::pair<Pivots, Pivots>, int> task_of_key;
    std::vector<int> task_of_step;
    std::vector<runtime::Task> tasks;
    std::vector<Summary> summaries;
    for (int step = 0; step < count; ++step) {
      const auto [entry, is_new] = task_of_key.try_emplace({before[step], after[step]}, tasks.size());
      if (is_new) {
        tasks.emplace_back();
        summaries.push_back({0, before[step], after[step]});
      }
      const int task = task_of_step.emplace_back(entry->second);
      tasks[task].steps.push_back(step);
      summaries[task].own |= own[step];
      summaries[task].cycles += own[step] != 0 ? kTaskCycles : host_cycles(block_.steps[step]);
      for (const int earlier : dependencies_[step]) link(tasks, task_of_step[earlier], task);
    }
    if (has_independent_pair(summaries)) block_.tasks = std::move(tasks);
  }

 private:
  struct Summary {
    Pivots own = 0;
    Pivots before = 0;
    Pivots after = 0;
    std::int64_t cycles = 0;
  };

  /// A step that only takes memory, or fills it with constants, could run at once. It waits for the steps
  /// that need it instead, or a long block would take all its memory at the start.
  void postpone_preparations(const std::vector<Pivots>& own, std::vector<Pivots>& before) const {
    std::vector<std::optional<Pivots>> before_dependents(before.size());
    for (int step = static_cast<int>(before.size()) - 1; step >= 0; --step) {
      const runtime::Footprint& footprint = footprints_[step];
      const bool prepares =
          own[step] == 0 && footprint.reads.empty() && !footprint.writes.empty() && !footprint.has_effects;
      if (prepares && before_dependents[step]) before[step] = *before_dependents[step];
      for (const int earlier : dependencies_[step])
        before_dependents[earlier] = before_dependents[earlier].value_or(~Pivots{0}) & before[step];
    }
  }

  static bool is_on_device(const Step& step) {
    const auto* launch = step.as<runtime::Launch>();
    return launch != nullptr && launch->device != runtime::kHost;
  }

  static std::int64_t host_cycles(const Step& step) { return is_on_device(step) ? 0 : cycles_of(step); }

  std::vector<Pivots> choose_pivots() const {
    std::vector<Pivots> own(block_.steps.size());
    std::size_t count = 0;
    for (std::size_t i = 0; i < own.size() && count < kMostPivots; ++i) {
      const Step& step = block_.steps[i];
      const auto* native = step.as<runtime::Native>();
      const bool is_shared =
          step.as<runtime::Launch>() != nullptr || (native != nullptr && native->tasks != 1);
      const bool is_long = !is_shared && cycles_of(step) >= kTaskCycles;
      const bool waits = !is_on_device(step) && step.as<runtime::Count>() == nullptr &&
                         std::ranges::any_of(dependencies_[i], [&](int earlier) {
                           return is_on_device(block_.steps[earlier]);
                         });
      if (is_long || waits) own[i] = Pivots{1} << count++;
    }
    return own;
  }

  static void link(std::vector<runtime::Task>& tasks, int from, int to) {
    if (from == to || std::ranges::count(tasks[from].successors, to) != 0) return;
    tasks[from].successors.push_back(to);
    ++tasks[to].predecessor_count;
  }

  static bool has_independent_pair(const std::vector<Summary>& tasks) {
    Pivots all = 0;
    for (const Summary& task : tasks) all |= task.own;
    return std::ranges::any_of(tasks, [&](const Summary& task) {
      return task.cycles >= kTaskCycles && (task.before | task.after) != all;
    });
  }

  Block& block_;
  std::vector<runtime::Footprint> footprints_;
  std::vector<std::set<int>> dependencies_;
};

void divide(const runtime::Program& program, Block& block) {
  for (Step& step : block.steps) {
    for (Block* inner : blocks_of(step)) divide(program, *inner);
  }
  TaskFinder(program, block).divide();
}

}  // namespace

void find_tasks(runtime::Program& program) { divide(program, program.body); }

}  // namespace cleave::passes
