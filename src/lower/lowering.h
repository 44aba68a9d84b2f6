#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "lower/lower.h"
#include "lower/site.h"

namespace cleave::lower {

/// Returns text such as "node 'conv1' (Conv)".
std::string describe(const graph::Node& node);

/// The rule of a node's op in the graph's dialect, or null.
const Rule* find_rule(const graph::Graph& graph, const graph::Node& node);

/// This class walks a graph once, and builds its primitives. lowering.cpp handles blocks and plain nodes, and
/// control.cpp handles the control flow that all dialects share.
class Lowering {
 public:
  Lowering(const graph::Graph& graph, const Options& options);
  Lowering(const Lowering&) = delete;
  Lowering& operator=(const Lowering&) = delete;
  virtual ~Lowering() = default;

  /// The block's results, given its parameters.
  Items enter(const graph::Block& block, const Items& arguments);

  Builder& builder() { return builder_; }
  /// Returns whether the latest ill-typed node was inside a branch or a body. Such a node fails the run, and
  /// not the compilation.
  bool failed_inside_block() const { return failed_inside_block_; }

 protected:
  virtual void define(graph::ValueId value, Item item);
  /// The node's outputs, given its inputs.
  virtual Items apply(const graph::Node& node, Items inputs);
  /// Does the same by this class's own rules, ignoring any override. If they refuse the node, nothing is
  /// built.
  std::optional<Items> try_apply(const graph::Node& node, const Items& inputs);
  Item item_of(graph::ValueId value);

  const graph::Graph& graph() const { return graph_; }

 private:
  using Path = std::function<Items()>;

  /// What one iteration gives.
  struct Turn {
    std::optional<Expr> again;
    Items state;
    Exprs stacked;
  };
  using Body = std::function<Turn(const Dim& iteration, const Items& state)>;

  Items continue_block(const graph::Block& block, std::size_t first_node);
  void call_probes(graph::Probe::Point point, std::int32_t id);
  Items split_by_rank(graph::ValueId value, const Path& rest);
  Items enter_inner(const graph::Block& block, const Items& arguments);

  /// Builds a branch between the two paths.
  Items fork(Expr predicate, const Path& if_true, const Path& if_false);
  void forbid(Expr predicate, bool value, const std::string& reason);
  /// Builds a loop, and returns the final state and then the stacked values.
  Items iterate(const Site& site, const ir::LoopBounds& bounds, const Items& initial, const Body& body);
  Items iterate_in_settled_forms(const ir::LoopBounds& bounds, const Items& initial, const Body& body,
                                 ir::Settlement& last);
  /// Does the same with the first iteration in front of the loop, if the state has flags that mark it.
  Items iterate_after_first(const Site& site, Expr start, const Body& body);
  static Turn split_turn(const Items& results, std::size_t carried);

  Items lower_if(const Site& site);
  Items lower_while(const Site& site);
  Items lower_loop(const Site& site);
  Items lower_scan(const Site& site);
  Items lower_batched_scan(const Site& site);
  Items lower_sequence_map(const Site& site);
  Items scan(const Site& site, const Items& initial, Exprs scanned, const Extents& backwards);

  const graph::Graph& graph_;
  const Options& options_;
  Builder builder_;
  Items items_;
  std::map<std::pair<graph::Probe::Point, std::int32_t>, std::vector<const graph::Probe*>> probes_;
  /// This holds the outcome of each loop's last build, by the id of its node.
  std::map<std::int32_t, ir::Settlement> settlements_;
  /// This many more nodes of inner blocks may be lowered. A node counts again each time that its block is
  /// rebuilt.
  std::int64_t allowance_;
  int rank_splits_ = 0;
  /// This holds the ids of the loops that lie inside a peeled one.
  std::set<std::int32_t> inside_peeled_;
  bool failed_inside_block_ = false;
};

}  // namespace cleave::lower
