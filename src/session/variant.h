#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/executable.h"
#include "session/engine.h"
#include "session/signature.h"

namespace cleave::session {

/// A variant is a graph's code for the inputs that one signature accepts.
struct Variant {
  using Interpreter = std::function<std::vector<Tensor>(
      std::span<const Tensor>, const std::atomic<bool>& stop, std::span<std::int64_t> counters)>;

  Signature signature;
  /// It computes only these outputs. If this is empty, it computes all, and serves calls that ask for any.
  std::optional<graph::OutputSet> outputs;
  /// An engine keeps such a variant however many others it compiles.
  bool is_prepared = false;
  /// Exactly one of the next two members is set.
  std::optional<runtime::Executable> executable;
  Interpreter interpret;
  /// The code shows the value of this name to each call's listener, through these probes.
  std::string shown;
  std::shared_ptr<const std::vector<graph::Probe>> probes;
};

/// An engine passes this to its compiler when it needs more variants.
struct VariantRequest {
  const graph::Graph& graph;
  std::span<const graph::Probe> probes;
  /// These are the inputs of a call, which have the types that the graph declares. Without them, the request
  /// is for all the sizes that the graph leaves open.
  std::optional<std::span<const Tensor>> inputs;
  const graph::OutputSet& outputs;
  /// If this is not empty, the one probe shows the value of this name to each call's listener.
  const std::string& shown;
  runtime::Workers& workers;
  std::shared_ptr<runtime::Store> store;
};

}  // namespace cleave::session
