// These rules read the attributes of ONNX's three tree ensembles. forest.h evaluates what they describe.

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "lower/ml/forest.h"
#include "lower/ml/rules.h"
#include "support/error.h"

namespace cleave::lower::ml {
namespace {

using Aggregate = runtime::routines::Aggregation;

/// These are in the order of Test, and of TreeEnsemble's numbers for the aggregates.
constexpr auto kTestNames = std::to_array<std::string_view>(
    {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "", "LEAF"});
constexpr auto kAggregateNames = std::to_array<std::string_view>({"AVERAGE", "SUM", "MIN", "MAX"});

/// Reads a list that may also be given as a tensor, under the name NAME_as_tensor.
std::vector<double> precise_reals(const Site& s, const std::string& name) {
  return s.has(name + "_as_tensor") ? s.tensor(name + "_as_tensor").to_doubles() : s.reals(name);
}

template <typename T>
std::vector<T> with_count(std::vector<T> values, std::size_t count, std::string_view name) {
  if (values.size() != count)
    reject("attribute '{}' has {} values, but needs {}", name, values.size(), count);
  return values;
}

Extents counted_integers(const Site& s, const std::string& name, std::size_t count) {
  return with_count(s.integers(name), count, name);
}

Test test_named(const std::string& name) {
  const auto* found = std::ranges::find(kTestNames, name);
  if (found == kTestNames.end() || name.empty()) unsupported("the node mode '{}' is not supported", name);
  return static_cast<Test>(found - kTestNames.begin());
}

/// Reads the older ops, which number the nodes within each tree. The attributes of their votes start with
/// `prefix`.
Ensemble read_numbered_trees(const Site& s, const std::string& prefix, std::int64_t target_count) {
  const std::vector<std::string> modes = s.texts("nodes_modes");
  const std::size_t count = modes.size();
  const Extents trees = counted_integers(s, "nodes_treeids", count);
  const Extents numbers = counted_integers(s, "nodes_nodeids", count);
  const Extents features = counted_integers(s, "nodes_featureids", count);
  const Extents if_true = counted_integers(s, "nodes_truenodeids", count);
  const Extents if_false = counted_integers(s, "nodes_falsenodeids", count);
  const Extents missing = s.integers("nodes_missing_value_tracks_true", count, 0);
  const std::vector<double> values = with_count(precise_reals(s, "nodes_values"), count, "nodes_values");

  Ensemble ensemble{.target_count = target_count};
  std::map<std::int64_t, std::map<std::int64_t, std::int64_t>> positions;
  for (std::int64_t i = 0; i < std::ssize(modes); ++i) {
    if (!positions.contains(trees[i])) ensemble.roots.push_back(i);
    if (!positions[trees[i]].emplace(numbers[i], i).second)
      reject("tree {} has node {} twice", trees[i], numbers[i]);
  }
  const auto position_of = [&](std::int64_t tree, std::int64_t number) {
    const auto found = positions[tree].find(number);
    if (found == positions[tree].end()) reject("tree {} has no node {}", tree, number);
    return found->second;
  };
  ensemble.nodes.resize(count);
  for (std::size_t i = 0; i < count; ++i) {
    const Test test = test_named(modes[i]);
    if (test == Test::Leaf) continue;
    ensemble.nodes[i] = {test,
                         features[i],
                         {values[i]},
                         missing[i] != 0,
                         position_of(trees[i], if_true[i]),
                         position_of(trees[i], if_false[i])};
  }

  const std::vector<double> weights = precise_reals(s, prefix + "_weights");
  const Extents voting_trees = counted_integers(s, prefix + "_treeids", weights.size());
  const Extents voters = counted_integers(s, prefix + "_nodeids", weights.size());
  const Extents targets = counted_integers(s, prefix + "_ids", weights.size());
  for (std::size_t i = 0; i < weights.size(); ++i)
    ensemble.nodes[position_of(voting_trees[i], voters[i])].votes.push_back({targets[i], weights[i]});
  return ensemble;
}

/// Reads TreeEnsemble, which lists its leaves apart from its other nodes.
Ensemble read_listed_trees(const Site& s) {
  const Extents modes = s.tensor("nodes_modes").to_integers();
  const std::size_t count = modes.size();
  const Extents features = counted_integers(s, "nodes_featureids", count);
  const Extents missing = s.integers("nodes_missing_value_tracks_true", count, 0);
  const std::vector<double> splits = with_count(s.tensor("nodes_splits").to_doubles(), count, "nodes_splits");
  const std::vector<double> weights = s.tensor("leaf_weights").to_doubles();
  const Extents targets = counted_integers(s, "leaf_targetids", weights.size());
  const auto children = [&](const std::string& side) {
    Extents ids = counted_integers(s, "nodes_" + side + "nodeids", count);
    const Extents is_leaf = counted_integers(s, "nodes_" + side + "leafs", count);
    for (std::size_t i = 0; i < count; ++i) {
      if (ids[i] < 0 || std::cmp_greater_equal(ids[i], is_leaf[i] != 0 ? weights.size() : count))
        reject("node {} has the child {}, which does not exist", i, ids[i]);
      if (is_leaf[i] != 0) ids[i] += std::ssize(modes);
    }
    return ids;
  };
  const Extents if_true = children("true");
  const Extents if_false = children("false");
  const std::vector<double> members =
      s.has("membership_values") ? s.tensor("membership_values").to_doubles() : std::vector<double>();

  Ensemble ensemble{.roots = s.integers("tree_roots"), .target_count = s.integer("n_targets")};
  auto next_set = members.begin();
  for (std::size_t i = 0; i < count; ++i) {
    if (modes[i] < 0 || modes[i] > static_cast<int>(Test::Member))
      unsupported("the node mode {} is not supported", modes[i]);
    TreeNode& node = ensemble.nodes.emplace_back(TreeNode{
        static_cast<Test>(modes[i]), features[i], {splits[i]}, missing[i] != 0, if_true[i], if_false[i]});
    if (node.test != Test::Member) continue;
    if (next_set == members.end()) reject("membership_values has no set for node {}", i);
    const auto end = std::find_if(next_set, members.end(), [](double value) { return std::isnan(value); });
    node.values.assign(next_set, end);
    next_set = end == members.end() ? end : end + 1;
  }
  for (std::size_t i = 0; i < weights.size(); ++i)
    ensemble.nodes.push_back({.votes = {{targets[i], weights[i]}}});
  return ensemble;
}

Expr tree_scores(const Site& s, Ensemble ensemble, std::string_view aggregate) {
  if (aggregate == "MIN") ensemble.aggregation = Aggregate::Min;
  if (aggregate == "MAX") ensemble.aggregation = Aggregate::Max;
  const DType dtype = s[0].dtype() == DType::F64 ? DType::F64 : DType::F32;
  Expr scores = evaluate(ensemble, rows_of(s, dtype));
  if (aggregate == "AVERAGE") scores = scores / static_cast<double>(ensemble.roots.size());
  const std::vector<double> base = precise_reals(s, "base_values");
  return base.empty() ? scores : scores + table_of(s, "base_values", base, {ensemble.target_count}, dtype);
}

Outputs tree_ensemble(const Site& s) {
  const std::int64_t aggregate = s.integer("aggregate_function", 1);
  const std::int64_t kind = s.integer("post_transform", 0);
  if (aggregate < 0 || aggregate >= std::ssize(kAggregateNames))
    unsupported("aggregate_function {} is not supported", aggregate);
  if (kind < 0 || kind > static_cast<int>(Transform::Probit))
    unsupported("post_transform {} is not supported", kind);
  const Expr scores = tree_scores(s, read_listed_trees(s), kAggregateNames.at(aggregate));
  return cast(transform(scores, static_cast<Transform>(kind)), s[0].dtype());
}

Outputs tree_regressor(const Site& s) {
  const Expr scores = tree_scores(s, read_numbered_trees(s, "target", s.integer("n_targets")),
                                  s.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"}));
  return cast(transform(scores, transform_of(s)), DType::F32);
}

Outputs tree_classifier(const Site& s) {
  const std::int64_t classes = count_labels(s);
  const Extents ids = s.integers("class_ids");
  const std::set<std::int64_t> voted(ids.begin(), ids.end());
  if (classes != 2 || voted.size() != 1) {
    const Expr scores = tree_scores(s, read_numbered_trees(s, "class", classes), "SUM");
    return with_labels(s, reduce(ReduceOp::ArgMax, scores, {1}),
                       cast(transform(scores, transform_of(s)), DType::F32));
  }
  // Exporters give two classes one score. It is the second class's, although it is listed for the first.
  if (ids[0] != 0 || precise_reals(s, "base_values").size() > 1)
    unsupported("one score for two classes is not supported with two base values, or with class_ids of 1");
  const Expr score = tree_scores(s, read_numbered_trees(s, "class", 1), "SUM");
  const bool is_probability = std::ranges::min(precise_reals(s, "class_weights")) >= 0;
  return with_labels(s, pick(score, 1, 0) > (is_probability ? 0.5 : 0),
                     cast(both_classes(score, transform_of(s), is_probability), DType::F32));
}

}  // namespace

Rules tree_rules() {
  return {
      {"ai.onnx.ml.TreeEnsemble", tree_ensemble,
       "aggregate_function leaf_targetids leaf_weights membership_values n_targets nodes_falseleafs "
       "nodes_falsenodeids nodes_featureids nodes_hitrates nodes_missing_value_tracks_true nodes_modes "
       "nodes_splits nodes_trueleafs nodes_truenodeids post_transform tree_roots",
       Rule::kHost},
      {"ai.onnx.ml.TreeEnsembleClassifier", tree_classifier,
       "base_values base_values_as_tensor class_ids class_nodeids class_treeids class_weights "
       "class_weights_as_tensor classlabels_int64s classlabels_strings nodes_falsenodeids nodes_featureids "
       "nodes_hitrates nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes nodes_nodeids "
       "nodes_treeids nodes_truenodeids nodes_values nodes_values_as_tensor post_transform",
       Rule::kHost},
      {"ai.onnx.ml.TreeEnsembleRegressor", tree_regressor,
       "aggregate_function base_values base_values_as_tensor n_targets nodes_falsenodeids nodes_featureids "
       "nodes_hitrates nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes nodes_nodeids "
       "nodes_treeids nodes_truenodeids nodes_values nodes_values_as_tensor post_transform target_ids "
       "target_nodeids target_treeids target_weights target_weights_as_tensor",
       Rule::kHost},
  };
}

}  // namespace cleave::lower::ml
