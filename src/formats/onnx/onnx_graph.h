#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "formats/formats.h"

/// Binary ONNX.
namespace cleave::formats {

/// Inlines the model's functions. Initializers and Constant nodes become constants, also those that are
/// listed as inputs too. External data is sought beside the file `origin`.
graph::Graph read_onnx_graph(std::string_view bytes, const std::filesystem::path& origin);

/// A `while` becomes a Loop. Weights go to a second file only if one file cannot hold them.
std::vector<File> write_onnx_graph(const graph::Graph& graph, const std::string& name);

/// A TensorProto, as in ONNX's test data.
NamedTensor read_onnx_tensor(std::string_view bytes, const std::filesystem::path& origin);

}  // namespace cleave::formats
