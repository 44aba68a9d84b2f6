#pragma once

#include <span>
#include <vector>

#include "lower/lower.h"
#include "session/signature.h"

/// General code takes every size that a model leaves open as an argument. These functions choose its inputs.
namespace cleave::compile {

/// Returns `options` with inputs of the types that the graph declares, and a symbol for each open size. Two
/// sizes of one name get two symbols, since callers do pass a 1 for one of them, to be broadcast. Rejects an
/// input whose element type or rank is open.
lower::Options for_declared_inputs(const graph::Graph& graph, lower::Options options);

/// Returns whether the graph states the element type and the rank of every input.
bool declares_its_inputs(const graph::Graph& graph);

/// Does the same as `for_declared_inputs`, but takes the element types and ranks from a call.
lower::Options for_inputs_like(const graph::Graph& graph, std::span<const Tensor> call,
                               lower::Options options);

/// A function, and the options from which it was lowered.
struct Case {
  lower::Options options;
  ir::Function function;
  /// Whether a freak call would need another case.
  bool expects_usual_sizes = false;

  session::Signature signature() const { return {options.inputs, options.sizes.count, function.guards}; }
};

/// Lowers the case to which a call belongs. `options` comes from `for_inputs_like`.
Case case_of_call(const graph::Graph& graph, lower::Options options);

/// Lowers every case that is well typed, the usual one first. Most models have one. There are more where a
/// size decides a rank, or where a freak call needs slower code (see ir::Builder). `options` comes from
/// `for_declared_inputs`. Throws ir::OpenSize if the cases are too many. If any case is unsupported, one
/// error names the ops of all such cases.
std::vector<Case> all_cases(const graph::Graph& graph, const lower::Options& options);

/// Does the same for a graph that declares its inputs. A sequence or an optional has other code when it is
/// empty, so that makes more cases.
std::vector<Case> all_declared_cases(const graph::Graph& graph, const lower::Options& options);

}  // namespace cleave::compile
