#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "ir/ir.h"

namespace cleave::api {

/// Rejects inputs that do not have the types that the graph declares.
void check_inputs(const graph::Graph& graph, std::span<const Tensor> inputs);

/// The calls that one compilation serves.
struct Signature {
  /// Each size is a constant, or a symbol that is equal wherever it stands.
  std::vector<ir::Type> inputs;
  /// The symbols' values in the call that it was made for.
  std::vector<std::int64_t> examples;
  std::vector<Condition> guards;

  bool admits(std::span<const Tensor> given) const;
};

/// Chooses what to compile for. A size is a constant until it has been seen to vary, and a symbol from then
/// on.
class Specializer {
 public:
  Signature signature_for(std::span<const Tensor> inputs);

 private:
  /// For each input, the shapes that caused a compilation.
  std::vector<std::vector<Extents>> seen_;
};

}  // namespace cleave::api
