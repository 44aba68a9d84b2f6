#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/boundary.h"
#include "graph/graph.h"
#include "graph/probe.h"
#include "ir/builder/builder.h"

namespace cleave::runtime {
class CustomOps;
}  // namespace cleave::runtime

namespace cleave::lower {

/// What a lowering has assumed of the inputs' sizes. See ir::Builder.
struct Assumptions {
  std::vector<bool> answers;
  bool expects_usual_sizes = false;
};

struct Options {
  /// The type of each of the function's parameters. Each size is a constant, or one of the symbols of
  /// `sizes`.
  std::vector<ir::Type> inputs;
  ir::InputSizes sizes;
  /// This holds each node's device, by id. If it is empty, all nodes run on the host.
  std::vector<ir::DeviceId> devices;
  /// If this is set, the function counts each time that the model as written would enter a block. The block's
  /// id is the counter's index.
  bool count_blocks = false;
  /// If this is set, a loop whose state tells its first iteration from the others gets that iteration in
  /// front of it. The rest of the loop is then compiled without what only the first needs.
  bool peels_loops = false;
  /// The plugins' ops, if any. They must outlive the function.
  runtime::CustomOps* custom_ops = nullptr;
  /// The probes must outlive the function too.
  std::span<const graph::Probe> probes;
  /// The nodes that routines compute, by id, if any.
  const std::map<std::int32_t, Routine>* foreign = nullptr;
  /// The other outputs are empty vectors, and the nodes that serve only them are not lowered.
  graph::OutputSet outputs;
  /// If this is not null, it is filled in even if lowering fails.
  Assumptions* assumptions = nullptr;

  bool is_foreign(const graph::Node& node) const { return foreign != nullptr && foreign->contains(node.id); }
};

/// Lowers the graph to primitives. The function's parameters and results are laid out as graph/boundary.h
/// says. One error names all the unsupported ops. An ill-typed block fails only the runs that enter it.
ir::Function lower(const graph::Graph& graph, const Options& options);

/// Names what cleave lacks of a node, as far as that shows without its inputs: its op, or some attributes.
std::vector<std::string> unsupported_parts(const graph::Graph& graph, const graph::Node& node,
                                           const Options& options);

/// Rejects a graph whose ops, attributes or constants rule out any run. One error names all such ops.
void require_supported(const graph::Graph& graph, const Options& options);

/// Whether the node is a routine on the host, and so has no kernel for any device.
bool is_host_only(const graph::Graph& graph, const graph::Node& node);

bool draws_numbers(const graph::Graph& graph, const graph::Node& node);

/// The type of each value, by id, for inputs of the declared types. It never fails: where an op is unknown or
/// ill-typed, the file's annotations stand in.
std::vector<graph::Type> infer_types(const graph::Graph& graph, runtime::CustomOps* custom_ops = nullptr);

/// This says why the rule of an op that cleave knows has refused a node, as for an element type.
struct Refusal {
  std::string message;
  /// If this is false, the rule may accept the node once a call has settled its sizes.
  bool is_certain = false;
};

struct Findings {
  /// These are the types that `infer_types` returns.
  std::vector<graph::Type> types;
  /// For each node id, this counts the operations of one run, if the sizes are known. A multiply-add counts
  /// as two.
  std::vector<std::optional<double>> flops;
  /// These are the same counts with a guess for each open size. A node that could not be lowered has none.
  std::vector<std::optional<double>> estimates;
  /// These are the types again, with each open size as its formula: "past + 1". A symbol that no input names
  /// is spelt like "?7".
  std::vector<graph::Type> formulas;
  /// This holds the predicate of each If, by node id, that sizes and constants decide.
  std::map<std::int32_t, bool> decided;
  /// These are by node id. `lower` stops at the first refusal, but a survey goes on.
  std::map<std::int32_t, Refusal> refusals;
};

/// These are the types that some values had in one call.
using Samples = std::map<graph::ValueId, ir::Type>;

/// With samples, the findings hold only for their call.
Findings survey(const graph::Graph& graph, runtime::CustomOps* custom_ops = nullptr,
                const Samples& samples = {});

}  // namespace cleave::lower
