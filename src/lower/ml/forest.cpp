#include "lower/ml/forest.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <span>
#include <unordered_map>
#include <utility>

#include "runtime/routines/library.h"
#include "support/error.h"

namespace cleave::lower::ml {
namespace {

using runtime::routines::Aggregation;
using runtime::routines::ForestTree;

/// This is the weight that changes no total.
double neutral_weight(Aggregation aggregation) {
  return aggregation == Aggregation::Sum ? 0 : aggregation == Aggregation::Min ? HUGE_VAL : -HUGE_VAL;
}

/// Lists the nodes that a root reaches, each after its children. It uses no recursion, as a tree may be deep.
std::vector<std::int64_t> children_first(const std::vector<TreeNode>& nodes, std::int64_t root) {
  std::vector<std::int64_t> order;
  std::unordered_map<std::int64_t, bool> is_listed;
  std::vector<std::pair<std::int64_t, bool>> stack{{root, false}};
  while (!stack.empty()) {
    const auto [id, has_children_listed] = stack.back();
    stack.pop_back();
    if (id < 0 || id >= std::ssize(nodes)) reject("a tree refers to a node that it does not have");
    if (has_children_listed) {
      is_listed[id] = true;
      order.push_back(id);
    } else if (const auto [entry, is_new] = is_listed.try_emplace(id, false); is_new) {
      stack.emplace_back(id, true);
      if (nodes[id].test != Test::Leaf)
        stack.insert(stack.end(), {{nodes[id].if_false, false}, {nodes[id].if_true, false}});
    } else if (!entry->second) {
      reject("a tree has a cycle");
    }
  }
  return order;
}

/// Writes the tables of a runtime::routines::Forest, whose only test is whether a key is above a threshold.
template <typename Real>
class ForestWriter {
 public:
  explicit ForestWriter(const Ensemble& ensemble) : ensemble_(ensemble), branches_(ensemble.nodes.size()) {
    for (const std::int64_t root : ensemble.roots) add_tree(root);
    if (columns_.empty()) columns_.push_back(0);  // A leaf reads the first column too.
  }

  std::int64_t features_read() const { return (std::ranges::max(columns_) / 2) + 1; }

  std::vector<Tensor> tables() const {
    constexpr DType kKey = sizeof(Key) == 4 ? DType::I32 : DType::I64;
    return {
        Tensor::from_integers(DType::I64, {std::ssize(columns_)}, columns_),
        Tensor::from_bytes(kKey, {std::ssize(nodes_), 4}, std::as_bytes(std::span(nodes_))),
        Tensor::from_bytes(DType::I64, {std::ssize(trees_), 4}, std::as_bytes(std::span(trees_))),
        Tensor::from_doubles(sizeof(Real) == 4 ? DType::F32 : DType::F64, {std::ssize(weights_)}, weights_)};
  }

 private:
  using Key = runtime::routines::KeyOf<Real>;
  static constexpr Key kLeaf = std::numeric_limits<Key>::max();

  /// This is a node that has no place yet. Its children have theirs, so it can be placed more than once.
  struct Branch {
    runtime::routines::ForestNode<Key> node{};
    std::int64_t depth = 0;
  };

  /// This is a feature, or its negation.
  struct Column {
    std::int64_t feature;
    bool is_negated;

    Key key(double value) const {
      return runtime::routines::key_of(static_cast<Real>(is_negated ? -value : value));
    }
  };

  Key place(const Branch& branch) {
    if (std::ssize(nodes_) >= kLeaf - 1) unsupported("a forest of so many nodes is not supported");
    const auto position = static_cast<Key>(nodes_.size());
    nodes_.push_back(branch.node);
    if (branch.depth == 0) nodes_.back().next = position;
    return position;
  }

  /// NaN takes the way `no`.
  Branch above(Column column, Key threshold, const Branch& yes, const Branch& no) {
    const std::int64_t code = (2 * column.feature) + (column.is_negated ? 1 : 0);
    const auto [entry, is_new] = column_ids_.try_emplace(code, static_cast<Key>(columns_.size()));
    if (is_new) columns_.push_back(code);
    const Key next = place(no);
    place(yes);
    return {{threshold, entry->second, next, 0}, std::max(yes.depth, no.depth) + 1};
  }

  /// Tests whether the column is above the value, or also equal to it. NaN passes the opposite test of the
  /// opposite column in just the cases where it fails this one.
  Branch exceeds(Column column, double value, bool or_equal, bool passes_missing, const Branch& yes,
                 const Branch& no) {
    if (passes_missing)
      return exceeds({column.feature, !column.is_negated}, value, !or_equal, false, no, yes);
    return above(column, column.key(value) - (or_equal ? 1 : 0), yes, no);
  }

  /// Searches the sorted values by halves. NaN always goes to the lower half.
  Branch among(std::int64_t feature, std::span<const double> values, bool passes_missing, const Branch& yes,
               const Branch& no) {
    const Column column{feature, false};
    if (values.empty()) return passes_missing ? exceeds(column, HUGE_VAL, false, true, yes, no) : no;
    if (values.size() == 1)
      return above(column, column.key(values[0]), no,
                   exceeds(column, values[0], true, passes_missing, yes, no));
    const auto lower = values.first(values.size() / 2);
    const Branch if_higher = among(feature, values.subspan(lower.size()), false, yes, no);
    return above(column, column.key(lower.back()), if_higher, among(feature, lower, passes_missing, yes, no));
  }

  Branch decision(const TreeNode& node) {
    constexpr std::int64_t kMostFeatures = std::int64_t{1} << 40;
    if (node.feature < 0 || node.feature > kMostFeatures) reject("a node reads feature {}", node.feature);
    const Branch& yes = branches_[node.if_true];
    const Branch& no = branches_[node.if_false];
    std::vector<double> values = node.values;
    std::erase_if(values, [](double value) { return std::isnan(value); });  // No comparison with NaN holds.
    std::ranges::sort(values);
    if (node.test == Test::NotEqual) return among(node.feature, values, false, no, yes);
    if (values.empty() || node.test == Test::Equal || node.test == Test::Member)
      return among(node.feature, values, node.passes_missing, yes, no);
    const bool is_less = node.test == Test::Less || node.test == Test::LessEqual;
    const bool or_equal = node.test == Test::LessEqual || node.test == Test::GreaterEqual;
    return exceeds({node.feature, is_less}, values[0], or_equal, node.passes_missing, yes, no);
  }

  Branch leaf(const TreeNode& node, const ForestTree& tree) {
    const std::int64_t start = std::ssize(weights_);
    if (start + tree.target_count >= kLeaf) unsupported("a forest of so many weights is not supported");
    weights_.resize(start + tree.target_count, neutral_weight(ensemble_.aggregation));
    for (const auto& [target, weight] : node.votes) {
      double& total = weights_[start + target - tree.first_target];
      total = ensemble_.aggregation == Aggregation::Sum   ? total + weight
              : ensemble_.aggregation == Aggregation::Min ? std::min(total, weight)
                                                          : std::max(total, weight);
    }
    return {{kLeaf, 0, 0, static_cast<Key>(start)}};
  }

  void add_tree(std::int64_t root) {
    const std::vector<std::int64_t> order = children_first(ensemble_.nodes, root);
    std::int64_t lowest = ensemble_.target_count - 1;
    std::int64_t highest = 0;
    for (const std::int64_t id : order) {
      for (const Vote& vote : ensemble_.nodes[id].votes) {
        if (vote.target < 0 || vote.target >= ensemble_.target_count)
          reject("a leaf has a weight for target {}, but there are {}", vote.target, ensemble_.target_count);
        lowest = std::min(lowest, vote.target);
        highest = std::max(highest, vote.target);
      }
    }
    ForestTree tree{.first_target = lowest, .target_count = std::max(highest, lowest) - lowest + 1};
    for (const std::int64_t id : order) {
      const TreeNode& node = ensemble_.nodes[id];
      branches_[id] = node.test == Test::Leaf ? leaf(node, tree) : decision(node);
    }
    tree.root = place(branches_[root]);
    tree.depth = branches_[root].depth;
    trees_.push_back(tree);
  }

  const Ensemble& ensemble_;
  /// This has an entry for each of the ensemble's nodes.
  std::vector<Branch> branches_;
  std::map<std::int64_t, Key> column_ids_;
  Extents columns_;
  std::vector<runtime::routines::ForestNode<Key>> nodes_;
  std::vector<ForestTree> trees_;
  std::vector<double> weights_;
};

template <typename Real>
Expr call_forest(const Ensemble& ensemble, Expr rows) {
  Builder& builder = rows.builder();
  const ForestWriter<Real> writer(ensemble);
  builder.require(
      less_equal(Dim(writer.features_read()), rows.size(1)),
      say("the trees read {} features, but the input has {}", {writer.features_read(), rows.size(1)}));
  Exprs operands{rows};
  for (const Tensor& table : writer.tables()) operands.push_back(builder.constant(table));
  operands.push_back(integer(builder, ensemble.target_count));
  operands.push_back(integer(builder, static_cast<std::int64_t>(ensemble.aggregation)));
  return call(builder, runtime::routines::find("forest").value(), operands,
              {{rows.dtype(), {rows.size(0), ensemble.target_count}}})[0];
}

}  // namespace

Expr evaluate(const Ensemble& ensemble, Expr rows) {
  constexpr std::int64_t kMostTargets = 1 << 24;
  if (ensemble.target_count < 1 || ensemble.target_count > kMostTargets)
    reject("it has {} targets, but needs 1 to {}", ensemble.target_count, kMostTargets);
  if (ensemble.roots.empty()) reject("it has no trees");
  const Expr totals =
      rows.dtype() == DType::F64 ? call_forest<double>(ensemble, rows) : call_forest<float>(ensemble, rows);
  if (ensemble.aggregation == Aggregation::Sum) return totals;
  return select(is_equal(totals, neutral_weight(ensemble.aggregation)), 0, totals);
}

}  // namespace cleave::lower::ml
