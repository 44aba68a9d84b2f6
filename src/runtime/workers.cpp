#include "runtime/workers.h"

#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <algorithm>
#include <atomic>
#include <vector>

#include "runtime/governor.h"

namespace cleave::runtime {
namespace {

class GraphRun {
 public:
  GraphRun(std::span<const Task> tasks, FunctionRef<void(const Task&)> run)
      : tasks_(tasks), run_(run), finished_predecessors_(tasks.size()) {}

  void run_all() {
    for (const Task& task : tasks_) {
      if (task.predecessor_count == 0) start(task);
    }
    group_.wait();
  }

 private:
  void start(const Task& task) {
    group_.run([this, &task] {
      run_(task);
      for (const int next : task.successors) {
        if (++finished_predecessors_[next] == tasks_[next].predecessor_count) start(tasks_[next]);
      }
    });
  }

  std::span<const Task> tasks_;
  FunctionRef<void(const Task&)> run_;
  std::vector<std::atomic<int>> finished_predecessors_;
  tbb::task_group group_;
};

/// Frees the team's threads for tasks.
class Leave {
 public:
  explicit Leave(Team& team) : team_(team) { ++team_.leave; }
  Leave(const Leave&) = delete;
  Leave& operator=(const Leave&) = delete;
  ~Leave() { --team_.leave; }

 private:
  Team& team_;
};

}  // namespace

struct Workers::State {
  explicit State(int threads)
      : arena(threads > 0 ? std::min(threads, tbb::info::default_concurrency())
                          : tbb::task_arena::automatic) {}

  tbb::task_arena arena;
  int count = arena.max_concurrency();
  /// Shared with the helpers, which may start after the workers have gone.
  std::shared_ptr<Team> team = std::make_shared<Team>(count);
};

Workers::Workers(int threads) : state_(std::make_unique<State>(threads)) {}
Workers::~Workers() { ++state_->team->leave; }

int Workers::count() const { return state_->count; }

void Workers::parallel_for(std::int64_t count, std::int64_t cycles, RangeBody body) {
  // In a long kernel one core may well fall behind another, and smaller pieces cost nothing.
  const bool fine = cycles >= kAlwaysParallelCycles;
  const std::shared_ptr<Team>& team = state_->team;
  const auto recruit = [&](int seat) { state_->arena.enqueue([team, seat] { team->help(seat); }); };
  if (team->leave == 0 && team->try_lead(count, fine, body, recruit)) return;
  // Other tasks or callers are running, and TBB shares the threads among them all.
  state_->arena.execute([&] {
    tbb::parallel_for(
        tbb::blocked_range<std::int64_t>(0, count),
        [&](const tbb::blocked_range<std::int64_t>& range) { body(range.begin(), range.end()); },
        tbb::static_partitioner());
  });
}

void Workers::run_graph(std::span<const Task> tasks, FunctionRef<void(const Task&)> run) {
  const Leave leave(*state_->team);
  state_->arena.execute([&] { GraphRun(tasks, run).run_all(); });
}

}  // namespace cleave::runtime
