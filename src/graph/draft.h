#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "graph/graph.h"

/// What importers fill in: a graph whose values are still names, and whose nodes come in any order.
namespace cleave::graph {

/// Passes recurse over nested blocks, so importers refuse deeper ones before the stack runs out.
constexpr int kMaxNesting = 500;

/// A value's name in a file. An empty one stands for an input or output that was left out.
struct Name {
  std::string text;
  /// Names in different spaces never meet. Each inlined call takes a space of its own.
  std::int32_t space = 0;

  auto operator<=>(const Name&) const = default;
};

struct Declaration {
  Name name;
  Type type;
};

struct DraftConstant {
  Name name;
  Tensor tensor;
  /// See Value::missing.
  std::string missing;
};

/// Zeros in place of a missing constant. They take no memory until they are written.
Tensor stand_in(DType dtype, const Extents& shape);

struct DraftNode;

struct DraftBlock {
  std::vector<Declaration> parameters;
  std::vector<DraftConstant> constants;
  std::vector<DraftNode> nodes;
  std::vector<Name> results;
  /// Types for outputs of this block's nodes. Those of other names are ignored.
  std::vector<Declaration> annotations;
};

struct DraftNode {
  /// All but the id, the inputs, the outputs and the blocks. Its name may be empty or repeated.
  Node node;
  std::vector<Name> inputs;
  std::vector<Name> outputs;
  std::vector<DraftBlock> blocks;
};

/// Gives `graph`, which has no values yet, its body.
///
/// The innermost declaration of a name wins. An unnamed node takes its first output's name, and repeated
/// names gain "#2", "#3". Unless `graph` names its outputs, they take the results' names. Rejects a name that
/// is undefined or defined twice in one block, a cycle, and a control node whose blocks do not fit it.
Graph build_graph(Graph graph, DraftBlock body);

}  // namespace cleave::graph
