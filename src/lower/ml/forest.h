#pragma once

#include <cstdint>
#include <vector>

#include "lower/item.h"
#include "runtime/routines/forest.h"

namespace cleave::lower::ml {

/// The values before Leaf are those of TreeEnsemble's attribute.
enum class Test : std::uint8_t { LessEqual, Less, GreaterEqual, Greater, Equal, NotEqual, Member, Leaf };

struct Vote {
  std::int64_t target = 0;
  double weight = 0;
};

/// This is a node of a decision tree, as ONNX's three ops describe it.
struct TreeNode {
  Test test = Test::Leaf;
  std::int64_t feature = 0;
  /// Member has any number of these, and the other tests have one.
  std::vector<double> values;
  /// If this is set, NaN passes the test.
  bool passes_missing = false;
  /// These are positions in the list of nodes.
  std::int64_t if_true = 0;
  std::int64_t if_false = 0;
  std::vector<Vote> votes;
};

struct Ensemble {
  std::vector<TreeNode> nodes;
  std::vector<std::int64_t> roots;
  std::int64_t target_count = 1;
  runtime::routines::Aggregation aggregation = runtime::routines::Aggregation::Sum;
};

/// Aggregates the votes of the leaves that each row reaches, and gives 0 for a target that gets none. `rows`
/// is a matrix of float32 or float64. It rejects a cycle, and an index that is out of range.
Expr evaluate(const Ensemble& ensemble, Expr rows);

}  // namespace cleave::lower::ml
