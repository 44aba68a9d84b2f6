#include "runtime/routines/forest.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>
#include <vector>

#include "runtime/threads/workers.h"

namespace cleave::runtime::routines {
namespace {

/// Each step waits for two loads, so this many walks go on at once. More would not fit in registers.
constexpr int kWalks = 8;
/// A block's rows go through one tree after another. Their keys should stay in the first-level cache, and a
/// tree should serve many rows once it is loaded.
constexpr std::int64_t kBlockBytes = 24 << 10;
constexpr std::int64_t kMostBlockRows = 256;
constexpr std::int64_t kCyclesPerStep = 3;

template <typename Real, Aggregation kAggregation>
class Walker {
 public:
  using Key = KeyOf<Real>;

  Walker(const Forest& forest, const Tensor& rows, Tensor& totals)
      : columns_(forest.columns.elements<std::int64_t>()),
        nodes_(reinterpret_cast<const Node*>(forest.nodes.data())),
        trees_(reinterpret_cast<const ForestTree*>(forest.trees.data()), forest.trees.shape()[0]),
        weights_(forest.weights.elements<Real>().data()),
        rows_(rows.elements<Real>().data()),
        feature_count_(rows.shape()[1]),
        totals_(totals.elements<Real>().data()),
        target_count_(forest.target_count) {}

  std::int64_t cycles_per_row() const {
    std::int64_t steps = 0;
    for (const ForestTree& tree : trees_) steps += tree.depth + 1;
    return steps * kCyclesPerStep;
  }

  void run(std::int64_t begin, std::int64_t end) const {
    const std::int64_t width = std::ssize(columns_);
    const std::int64_t fitting = kBlockBytes / (width * std::int64_t{sizeof(Key)}) / kWalks * kWalks;
    const std::int64_t block = std::clamp<std::int64_t>(fitting, kWalks, kMostBlockRows);
    std::vector<Key> keys(std::min(block, end - begin) * width);
    for (std::int64_t first = begin; first < end; first += block) {
      const std::int64_t count = std::min(block, end - first);
      for (std::int64_t row = 0; row < count; ++row) start_row(first + row, &keys[row * width]);
      const std::int64_t grouped = count / kWalks * kWalks;
      for (std::int64_t start = 0; const ForestTree& tree : trees_.first(grouped > 0 ? trees_.size() : 0)) {
        prefetch(std::exchange(start, tree.root + 1), tree.root + 1, grouped);
        for (std::int64_t row = 0; row < grouped; row += kWalks)
          walk_rows(tree, &keys[row * width], first + row);
      }
      for (std::int64_t row = grouped; row < count; ++row) walk_trees(&keys[row * width], first + row);
    }
  }

 private:
  using Node = ForestNode<Key>;
  using Walks = std::array<std::int64_t, kWalks>;

  void start_row(std::int64_t row, Key* keys) const {
    for (const std::int64_t column : columns_) {
      const Real feature = rows_[(row * feature_count_) + (column / 2)];
      *keys++ = key_of(column % 2 == 0 ? feature : -feature);
    }
    constexpr Real kFar = std::numeric_limits<Real>::infinity();
    constexpr Real kStart = kAggregation == Aggregation::Sum   ? 0
                            : kAggregation == Aggregation::Min ? kFar
                                                               : -kFar;
    std::fill_n(totals_ + (row * target_count_), target_count_, kStart);
  }

  /// Loading a tree in order is faster than missing the cache at each step, if the rows will visit most of
  /// it.
  void prefetch(std::int64_t begin, std::int64_t end, std::int64_t rows) const {
    constexpr std::int64_t kNodesPerLine = 64 / sizeof(Node);
    constexpr std::int64_t kLinesPerRow = 4;
    if (end - begin > rows * kLinesPerRow * kNodesPerLine) return;
    for (std::int64_t node = begin; node < end; node += kNodesPerLine) __builtin_prefetch(nodes_ + node);
  }

  /// Takes each walk to its leaf. The keys of each walk lie `stride` after those of the one before.
  [[gnu::always_inline]] Walks descend(Walks at, const Key* keys, std::int64_t stride,
                                       std::int64_t depth) const {
    // Asking whether all have arrived costs time and a hard branch, so a shallow tree never asks.
    constexpr std::int64_t kStepsUnasked = 8;
    constexpr std::int64_t kStepsBetweenAsking = 3;
    for (std::int64_t steps = kStepsUnasked;; steps = kStepsBetweenAsking) {
      for (steps = std::min(steps, depth), depth -= steps; steps > 0; --steps) {
#pragma GCC unroll 8
        for (int i = 0; i < kWalks; ++i) {
          const Node& node = nodes_[at[i]];
          at[i] = node.next + static_cast<Key>(keys[(i * stride) + node.column] > node.threshold);
        }
      }
      if (depth == 0) return at;
      std::int64_t moving = 0;
#pragma GCC unroll 8
      for (int i = 0; i < kWalks; ++i) moving |= nodes_[at[i]].next ^ at[i];
      if (moving == 0) return at;
    }
  }

  static void combine(Real& total, Real weight) {
    if constexpr (kAggregation == Aggregation::Sum) {
      total += weight;
    } else {
      total = kAggregation == Aggregation::Min ? std::min(total, weight) : std::max(total, weight);
    }
  }

  void add_leaf(const ForestTree& tree, std::int64_t leaf, std::int64_t row) const {
    Real* totals = totals_ + (row * target_count_) + tree.first_target;
    const Real* weights = weights_ + nodes_[leaf].weights;
    if (tree.target_count == 1) return combine(*totals, *weights);
    for (std::int64_t i = 0; i < tree.target_count; ++i) combine(totals[i], weights[i]);
  }

  /// Sends several rows through one tree.
  void walk_rows(const ForestTree& tree, const Key* keys, std::int64_t first_row) const {
    Walks roots;
    roots.fill(tree.root);
    const Walks leaves = descend(roots, keys, std::ssize(columns_), tree.depth);
#pragma GCC unroll 8
    for (int i = 0; i < kWalks; ++i) add_leaf(tree, leaves[i], first_row + i);
  }

  /// Sends one row through all the trees, several at a time.
  void walk_trees(const Key* keys, std::int64_t row) const {
    for (std::size_t first = 0; first < trees_.size(); first += kWalks) {
      const auto group = trees_.subspan(first, std::min<std::size_t>(kWalks, trees_.size() - first));
      Walks roots;
      std::int64_t depth = 0;
      for (std::size_t i = 0; i < kWalks; ++i) {
        const ForestTree& tree = group[std::min(i, group.size() - 1)];
        roots[i] = tree.root;
        depth = std::max(depth, tree.depth);
      }
      const Walks leaves = descend(roots, keys, 0, depth);
      for (std::size_t i = 0; i < group.size(); ++i) add_leaf(group[i], leaves[i], row);
    }
  }

  std::span<const std::int64_t> columns_;
  const Node* nodes_;
  std::span<const ForestTree> trees_;
  const Real* weights_;
  const Real* rows_;
  std::int64_t feature_count_;
  Real* totals_;
  std::int64_t target_count_;
};

template <typename Real, Aggregation kAggregation>
Tensor walk_forest(const Forest& forest, const Tensor& rows, Workers* workers) {
  const std::int64_t count = rows.shape()[0];
  Tensor totals(rows.dtype(), {count, forest.target_count});
  const Walker<Real, kAggregation> walker(forest, rows, totals);
  if (workers == nullptr || count <= kWalks) {
    walker.run(0, count);
    return totals;
  }
  workers->parallel_for((count + kWalks - 1) / kWalks, count * walker.cycles_per_row(),
                        [&](std::int64_t begin, std::int64_t end) {
                          walker.run(begin * kWalks, std::min(end * kWalks, count));
                        });
  return totals;
}

template <typename Real>
Tensor walk_forest(const Forest& forest, const Tensor& rows, Workers* workers) {
  if (forest.aggregation == Aggregation::Min)
    return walk_forest<Real, Aggregation::Min>(forest, rows, workers);
  if (forest.aggregation == Aggregation::Max)
    return walk_forest<Real, Aggregation::Max>(forest, rows, workers);
  return walk_forest<Real, Aggregation::Sum>(forest, rows, workers);
}

}  // namespace

Tensor evaluate_forest(const Forest& forest, const Tensor& rows, Workers* workers) {
  return rows.dtype() == DType::F64 ? walk_forest<double>(forest, rows, workers)
                                    : walk_forest<float>(forest, rows, workers);
}

}  // namespace cleave::runtime::routines
