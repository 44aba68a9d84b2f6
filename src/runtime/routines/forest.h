#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "tensor/tensor.h"

namespace cleave::runtime {
class Workers;
}  // namespace cleave::runtime

namespace cleave::runtime::routines {

/// A forest compares features as integers of the same width, which are called keys.
template <typename Real>
using KeyOf = std::conditional_t<std::is_same_v<Real, float>, std::int32_t, std::int64_t>;

/// Keys are ordered as their numbers are, and both zeros have the same one. NaN has the lowest key of all.
template <typename Real>
KeyOf<Real> key_of(Real number) {
  using Limits = std::numeric_limits<KeyOf<Real>>;
  const auto bits = std::bit_cast<KeyOf<Real>>(number);
  const KeyOf<Real> magnitude = bits & Limits::max();
  if (magnitude > std::bit_cast<KeyOf<Real>>(std::numeric_limits<Real>::infinity())) return Limits::min();
  return bits < 0 ? -magnitude : magnitude;
}

/// A row moves from a node to the node `next`, or to the one after that if the key in its `column` is above
/// the threshold. A leaf has the highest threshold and is its own `next`, so a step needs no branch.
template <typename Key>
struct ForestNode {
  Key threshold;
  Key column;
  Key next;
  /// For a leaf, this is where its weights start.
  Key weights;
};

struct ForestTree {
  /// The tree's nodes lie together, and this is the last of them.
  std::int64_t root;
  /// No path from the root takes more steps.
  std::int64_t depth;
  /// Each of the tree's leaves has a weight for this range of targets.
  std::int64_t first_target;
  std::int64_t target_count;
};

/// The values are stored in bundles, so they must not change.
enum class Aggregation : std::uint8_t { Sum = 0, Min = 1, Max = 2 };

/// These are decision trees in the form that `lower/ml/forest.h` builds. Their indices are trusted.
struct Forest {
  /// This int64 vector says what each column of keys holds: 2f for feature f, and 2f + 1 for its negation.
  /// NaN is lowest in both, so a node sends NaN to either side by its choice of column.
  const Tensor& columns;
  /// Each row of these two is a ForestNode or a ForestTree.
  const Tensor& nodes;
  const Tensor& trees;
  const Tensor& weights;
  std::int64_t target_count;
  Aggregation aggregation;
};

/// Aggregates the weights of the leaves that each row reaches, in the order of the trees. `rows` is a matrix
/// of the weights' type, which is float32 or float64. `workers` may be null.
Tensor evaluate_forest(const Forest& forest, const Tensor& rows, Workers* workers);

}  // namespace cleave::runtime::routines
