#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "driver/model.h"
#include "lower/lower.h"
#include "plan/draft.h"
#include "plan/options.h"
#include "runtime/plugins.h"

namespace cleave::driver {

/// Decides which nodes go to the delegate that the option `fallback` names. These are the nodes that cleave
/// cannot run, the neighbours that share a value with them which could not cross to cleave, and small groups
/// of nodes between them.
class Fallback {
 public:
  /// `graph` is the model's, with its effects settled. It rejects a name that is no delegate's.
  Fallback(const Model& model, std::shared_ptr<const graph::Graph> graph, const plan::PlanOptions& options,
           runtime::Plugins& plugins, runtime::CustomOps& ops);

  /// This is the graph to plan for. It states the types that the delegate has inferred.
  const std::shared_ptr<const graph::Graph>& graph() const { return graph_; }

  /// Moves nodes to the delegate. The draft is one of `graph()`.
  void claim(plan::Draft& draft) const;

 private:
  void survey();
  /// Returns the region's nodes about whose outputs the delegate can be asked next. It has no outputs if
  /// there is nothing new to ask.
  partition::Region next_question(const partition::Region& region,
                                  const std::set<graph::ValueId>& asked) const;
  void ask_for_types(const plan::TypeInference& infer);

  const Model& model_;
  std::shared_ptr<const graph::Graph> graph_;
  std::string device_;
  runtime::Plugins& plugins_;
  runtime::CustomOps& ops_;
  lower::Findings findings_;
  /// This says for each node that cleave cannot run, by its id, what cleave lacks.
  std::map<std::int32_t, std::string> lacking_;
};

}  // namespace cleave::driver
