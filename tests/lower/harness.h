#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "ir/ir.h"

namespace cleave::lower {

using Tensors = std::vector<Tensor>;

enum class Mode : std::uint8_t {
  /// The interpreter, on a function for the inputs' very sizes.
  Static,
  /// The interpreter, with a symbol for every size of every input.
  Symbolic,
  /// The engine, on the CPU.
  Compiled,
  /// Code for the CPU, with a symbol for every size of every input.
  CompiledSymbolic,
};

std::string name_of(Mode mode);

/// Lowers the graph for these inputs, and verifies the function.
ir::Function lower_for(const graph::Graph& graph, const Tensors& inputs, Mode mode);
Tensors run(const graph::Graph& graph, const Tensors& inputs, Mode mode);

/// The first difference beyond the tolerance of the element type, or nothing.
std::string difference(const Tensors& actual, const Tensors& expected);

/// The folders in a folder, sorted. None if it is absent.
std::vector<std::filesystem::path> folders_in(const std::filesystem::path& path);

}  // namespace cleave::lower
