// Each stage merges many sorted runs at once. A thread takes one key, counts the keys that precede it in
// each of those runs, and stores its position at the rank that this gives. Runs start at multiples of their
// width, and only their first `kept` places are filled.

#include "kernel/sort.h"

#include <array>

namespace cleave::kernel {
namespace {

using ir::ScalarOp;

/// The first stage compares each key with all the others of its run, which it reads in order.
constexpr std::int64_t kFirstWays = 256;
constexpr std::int64_t kLaterWays = 32;
/// The stage that reads runs of this width merges all of them, so the stages do not depend on the sizes.
constexpr std::int64_t kWidestRun = kFirstWays * kLaterWays * kLaterWays;

struct Merge {
  Workbench& bench;
  const Sort& sort;
  std::int64_t width = 1;
  /// The buffer of the runs. Without it, each key is a run.
  std::optional<int> runs;

  std::int64_t ways() const { return width == 1 ? kFirstWays : kLaterWays; }
  bool is_last() const { return width == kWidestRun || is_nonnegative((width * ways()) - sort.length); }

  ExprId position_at(const Dim& row, const Dim& place) const {
    return runs ? bench.load(*runs, (row * sort.length) + place) : bench.index(place);
  }

  ExprId key_at(const Dim& row, const Dim& place) const {
    const Dim position = runs ? bench.lookup(position_at(row, place), sort.length) : place;
    return bench.load(sort.keys, (row * sort.length) + position);
  }

  ExprId negation(ExprId truth) const { return bench.apply(ScalarOp::Not, {truth}); }

  ExprId is_better(ExprId a, ExprId b) const {
    const ExprId low = sort.descending ? b : a;
    const ExprId high = sort.descending ? a : b;
    if (!is_float(bench.kernel.exprs[a].type)) return bench.apply(ScalarOp::Less, {low, high});
    return bench.apply(ScalarOp::And, {bench.apply(ScalarOp::Equal, {low, low}),
                                       negation(bench.apply(ScalarOp::LessEqual, {high, low}))});
  }

  /// Whether there is a key at `other` that precedes `mine`, which is at `place`.
  ExprId precedes(const Dim& row, const Dim& other, const Dim& place, ExprId mine) const {
    const ExprId theirs = key_at(row, min(other, sort.length - 1));
    const ExprId is_first =
        bench.apply(ScalarOp::Select,
                    {bench.less(other, place), negation(is_better(mine, theirs)), is_better(theirs, mine)});
    return bench.apply(ScalarOp::And, {bench.less(other, sort.length), is_first});
  }

  void write(int merged) const {
    const Dim filled = min(sort.kept, width);
    const Dim run_count = ceil_div(sort.length, width);
    const bool is_dense = width == 1 || sort.kept == sort.length || filled == width;
    std::vector<Axis> axes;
    const Dim row = bench.add_loop(axes, sort.rows * min(sort.kept, 1));
    Dim place = bench.add_loop(axes, is_dense ? sort.length
                                              : (floor_div(sort.length, width) * filled) +
                                                    min(floor_mod(sort.length, width), filled));
    if (!is_dense) {
      const std::vector<Dim> at = bench.unflatten(place, std::array{run_count, filled});
      place = (at[0] * width) + at[1];
    }
    const std::int64_t span = width * ways();
    const Dim first =
        is_last() ? 0 : bench.lookup(bench.index(floor_div(place, span)), ceil_div(sort.length, span)) * span;

    std::vector<Axis> others;
    const Dim start =
        first + (bench.add_loop(others, is_last() ? run_count : min(run_count, ways())) * width);
    const ExprId mine = key_at(row, place);
    const auto is_ahead = [&](const Dim& step) { return precedes(row, start + step, place, mine); };
    const ExprId ahead = runs ? bench.count_leading(filled, is_ahead) : bench.cast(is_ahead(0), DType::I64);
    const ExprId rank = bench.sum(others, ahead);
    bench.add_stage(axes, {{.buffer = merged,
                            .offset = (row * (is_last() ? sort.kept : sort.length)) + first +
                                      bench.lookup(rank, sort.length),
                            .value = position_at(row, place),
                            .when = bench.apply(ScalarOp::Less, {rank, bench.index(sort.kept)})}});
  }
};

}  // namespace

int add_sort(Workbench& bench, const Sort& sort, std::optional<int> order) {
  Merge merge{bench, sort};
  for (; !merge.is_last(); merge.width *= merge.ways()) {
    const int merged = bench.add_scratch(DType::I64, sort.rows * sort.length);
    merge.write(merged);
    merge.runs = merged;
  }
  if (!order) order = bench.add_scratch(DType::I64, sort.rows * sort.kept);
  merge.write(*order);
  return *order;
}

}  // namespace cleave::kernel
