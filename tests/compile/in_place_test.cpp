#include <algorithm>
#include <atomic>
#include <utility>

#include "compile/harness.h"
#include "runtime/executable.h"
#include "runtime/footprint.h"

namespace cleave::fixtures {
namespace {

using namespace ir;
using runtime::ReuseOrCopy;

int count_appends(const runtime::Program& program) {
  int count = 0;
  runtime::for_each_step(program.body, [&](const runtime::Step& step) {
    count += step.as<ReuseOrCopy>() != nullptr && step.as<ReuseOrCopy>()->kept_bytes ? 1 : 0;
  });
  return count;
}

/// Whether the program has updates, and each is the last to read its operand, so that it need not copy it.
bool updates_in_place(const runtime::Program& program) {
  bool are_last = true;
  runtime::for_each_step(program.body, [&](const runtime::Step& step) {
    const auto* reuse = step.as<ReuseOrCopy>();
    are_last = are_last && (reuse == nullptr || std::ranges::count(step.releases, reuse->from) == 1);
  });
  return are_last && count_steps<ReuseOrCopy>(program.body) > 0;
}

Expr is_even(Builder& builder, const Dim& iteration) { return is_equal(integer(builder, iteration) % 2, 0); }

TEST(InPlace, ACacheGrowsOnAnyAxisAndItsInputIsLeftAlone) {
  for (const int axis : {0, 1, 2}) {
    Sketch sketch;
    const Expr x = sketch.input({2, 3, 5});
    const Tensor before = sketch.inputs[0].clone();
    sketch.finish(loop(sketch.builder, {.trips = 50}, {x}, [&](const Dim& iteration, const Exprs& state) {
      return Step{.state = {concat({state[0], x + Operand::size(iteration)}, axis)}};
    }));
    EXPECT_EQ(count_appends(sketch.assembly().program), 1);
    EXPECT_TRUE(sketch.matches_interpreter());
    EXPECT_EQ(sketch.inputs[0], before);
  }
}

TEST(InPlace, ACacheGrowsInABranchAndIsReadAfterwardsAsItWas) {
  Sketch sketch;
  const Expr x = sketch.input({3, 1, 4});
  sketch.finish(loop(sketch.builder, {.trips = 40}, {x}, [&](const Dim& iteration, const Exprs& state) {
    const auto longer = [&] { return Exprs{concat({state[0], x + Operand::size(iteration)}, 1)}; };
    const Expr next = if_else(is_even(sketch.builder, iteration), longer, [&] { return state; })[0];
    return Step{.state = {next}, .stacked = {sum(next, {1}) - sum(state[0], {1})}};
  }));
  EXPECT_EQ(count_appends(sketch.assembly().program), 1);
  EXPECT_TRUE(sketch.matches_interpreter());
}

TEST(InPlace, TwoCachesThatStartAsOneValueGoTheirOwnWays) {
  Sketch sketch;
  const Expr x = sketch.input({3, 1, 4});
  const auto grow = [&](const Exprs& start, int trips) {
    return loop(sketch.builder, {.trips = trips}, start, [&](const Dim& iteration, Exprs state) {
      for (int i = 0; i < std::ssize(state); ++i)
        state[i] = concat({state[i], x + Operand::size((iteration * (i + 1)) + trips + i)}, 1);
      return Step{.state = state};
    });
  };
  const Expr shared = grow({x}, 8)[0];
  sketch.finish(chain(grow({shared, shared}, 3), Exprs{shared}));
  EXPECT_EQ(count_appends(sketch.assembly().program), 3);
  EXPECT_TRUE(sketch.matches_interpreter());
}

TEST(InPlace, ACacheThatIsCutBackKeepsItsOldEndForThoseWhoReadIt) {
  for (const bool reads_old : {false, true}) {
    Sketch sketch;
    const Expr x = sketch.input({3, 3, 4});
    sketch.finish(loop(sketch.builder, {.trips = 30}, {x}, [&](const Dim& iteration, const Exprs& state) {
      const Expr start = slice(state[0], 1, 0, state[0].size(1) - 2);
      const Expr next = concat({start, x + Operand::size(iteration)}, 1);
      return Step{.state = {next}, .stacked = {sum(next, {1}) - sum(reads_old ? state[0] : x, {1})}};
    }));
    EXPECT_EQ(count_appends(sketch.assembly().program), 1);
    EXPECT_TRUE(sketch.matches_interpreter());
  }
}

TEST(InPlace, AStateThatLosesRowsIsNoCache) {
  Sketch sketch;
  const Expr x = sketch.input({9, 1});
  sketch.finish(loop(sketch.builder, {.trips = 4}, {x}, [&](const Dim&, const Exprs& state) {
    const Dim rows = max(state[0].size(0) - 1, 0);
    return Step{.state = {concat({slice(state[0], 0, 0, rows), slice(-x, 0, 0, rows)}, 1)}};
  }));
  EXPECT_EQ(count_appends(sketch.assembly().program), 0);
  EXPECT_TRUE(sketch.matches_interpreter());
}

TEST(InPlace, AStreamsCacheMovesOnlyWhenItsCapacityDoubles) {
  Sketch sketch({2, 2, 1});
  const Expr fresh = sketch.input({Symbol{0}, 3, 1, 8});
  sketch.finish({concat({sketch.input({Symbol{1}, 3, Symbol{2}, 8}), fresh}, 2)});
  sketch.function.carried = {{.parameter = 1, .result = 0}};
  runtime::Workers workers(0);
  runtime::Executable executable(sketch.program(), sketch.devices);
  const std::atomic<bool> never = false;
  runtime::Carries carries;
  carries.list.push_back({.input = 1, .output = 0});
  runtime::Resident state;
  int moves = 0;
  for (int call = 0; call < 200; ++call) {
    sketch.inputs[1] = executable.run(sketch.inputs, workers, never, nullptr, &carries)[0];
    moves += !state || state.lend()->host.load() != carries.list[0].made.lend()->host.load() ? 1 : 0;
    state = std::move(carries.list[0].made);
    carries.list[0].given = &state;
  }
  EXPECT_EQ(sketch.inputs[1].shape(), (Extents{2, 3, 201, 8}));
  EXPECT_LE(moves, 8);
}

TEST(InPlace, OneQueryReadsACacheThatTheModelRepeatsAndScalesWithoutCopyingIt) {
  for (const std::int64_t groups : {1, 2}) {
    Sketch sketch({2, 9});
    const Dim batch = Symbol{0};
    const Expr query = sketch.input({batch, groups * 4, 1, 16});
    const Expr fresh = sketch.input({batch, groups, 1, 16});
    const Expr cache = concat({sketch.input({batch, groups, Symbol{1}, 16}), fresh}, 2);
    const Expr repeated =
        merge_axes(spread(cache, {batch, groups, 4, cache.size(2), 16}, {0, 1, 3, 4}), 1, 2);
    const Expr scores =
        contract(query, {0, 1, 2, 4}, transpose(repeated, {0, 1, 3, 2}) * 0.25, {0, 1, 4, 3}, 4);
    sketch.finish(
        {contract(scores - sum(scores, {3}, true), {0, 1, 2, 4}, repeated, {0, 1, 4, 3}, 4), cache});
    sketch.function.carried = {{.parameter = 2, .result = 1}};
    EXPECT_TRUE(sketch.matches_interpreter());
    const runtime::Program program = sketch.assembly().program;
    runtime::for_each_step(program.body, [&](const runtime::Step& step) {
      if (const auto* allocate = step.as<runtime::Allocate>()) {
        EXPECT_LT(program.slots[allocate->slot].bytes.evaluate(Extents{1, 1000}), groups * 1000 * 16 * 4);
      }
    });
  }
}

/// Writes to row `position` the sum of `x` and the row before it, which a Gather or a View takes.
Expr with_next_row(Expr table, Expr x, Expr position) {
  return scatter(table, {kIndexed, 0}, {position}, take(table, position - 1, 0) + x);
}

TEST(InPlace, AScatterUpdatesAStateFromWhichItReads) {
  for (const bool in_branch : {false, true}) {
    Sketch sketch;
    const Expr x = sketch.input({40});
    const Expr table = sketch.input({60, 40});
    const Expr positions = sketch.input({30}, DType::I64);
    const Tensor before = sketch.inputs[1].clone();
    sketch.finish(loop(sketch.builder, {.trips = 30}, {table}, [&](const Dim& iteration, const Exprs& state) {
      const auto update = [&] {
        const Expr once = with_next_row(state[0], x, integer(sketch.builder, iteration + 1));
        return Exprs{with_next_row(once, x, pick(positions, 0, iteration))};
      };
      return Step{.state = in_branch
                               ? if_else(is_even(sketch.builder, iteration), update, [&] { return state; })
                               : update()};
    }));
    EXPECT_TRUE(updates_in_place(sketch.program()));
    EXPECT_TRUE(sketch.matches_interpreter());
    EXPECT_EQ(sketch.inputs[1], before);
  }
}

TEST(InPlace, ARowThatOnlyALaterBranchNeedsIsReadBeforeTheScatter) {
  Sketch sketch;
  const Expr x = sketch.input({40});
  const Exprs initial{sketch.input({60, 40}), x};
  sketch.finish(loop(sketch.builder, {.trips = 30}, initial, [&](const Dim& iteration, const Exprs& state) {
    const Expr old = abs(pick(state[0], 0, 5));
    const Expr next = with_next_row(state[0], x, integer(sketch.builder, iteration + 1));
    const Exprs total = if_else(
        is_even(sketch.builder, iteration), [&] { return Exprs{state[1] + (pick(next, 0, 5) - old)}; },
        [&] { return Exprs{state[1]}; });
    return Step{.state = {next, total[0]}};
  }));
  EXPECT_TRUE(updates_in_place(sketch.program()));
  EXPECT_TRUE(sketch.matches_interpreter());
}

TEST(InPlace, AScatterWaitsForThoseWhoReadTheRowThatItReplaces) {
  Sketch sketch;
  const Expr x = sketch.input({40});
  sketch.finish(
      loop(sketch.builder, {.trips = 30}, {sketch.input({60, 40})}, [&](const Dim& row, const Exprs& state) {
        const Expr next = with_next_row(state[0], x, integer(sketch.builder, row));
        return Step{.state = {next}, .stacked = {sum(pick(state[0], 0, row), {0})}};
      }));
  EXPECT_TRUE(updates_in_place(sketch.program()));
  EXPECT_TRUE(sketch.matches_interpreter());
}

TEST(InPlace, AnInnerLoopTakesOverTheStateUnlessItReadsItsInitialValue) {
  for (const bool reads_initial : {false, true}) {
    Sketch sketch;
    const Expr x = sketch.input({40});
    const Expr table = sketch.input({60, 40});
    sketch.finish(loop(sketch.builder, {.trips = 3}, {table}, [&](const Dim&, const Exprs& outer) {
      return Step{.state = loop(sketch.builder, {.trips = 9}, outer, [&](const Dim& row, const Exprs& inner) {
                    const Expr added = reads_initial ? pick(outer[0], 0, row) : x;
                    return Step{.state = {with_next_row(inner[0], added, integer(sketch.builder, row + 1))}};
                  })};
    }));
    std::size_t taken_over = 0;
    const runtime::Program program = sketch.program();
    runtime::for_each_step(program.body, [&](const runtime::Step& step) {
      if (const auto* each = step.as<runtime::Loop>()) taken_over += each->first_releases.size();
    });
    EXPECT_EQ(taken_over, reads_initial ? 1 : 2);
    EXPECT_TRUE(sketch.matches_interpreter());
  }
}

TEST(InPlace, AScatterLeavesAStateThatIsReadAfterIt) {
  Sketch sketch;
  const Expr x = sketch.input({40});
  sketch.finish(
      loop(sketch.builder, {.trips = 9}, {sketch.input({60, 40})}, [&](const Dim& row, const Exprs& state) {
        const auto update = [&] {
          const Expr next = with_next_row(state[0], x, integer(sketch.builder, row + 1));
          return Exprs{next, sum(next - state[0], {0})};
        };
        const Exprs made = if_else(is_even(sketch.builder, row), update, [&] { return Exprs{state[0], x}; });
        return Step{.state = {made[0]}, .stacked = {made[1]}};
      }));
  EXPECT_TRUE(sketch.matches_interpreter());
}

}  // namespace
}  // namespace cleave::fixtures
