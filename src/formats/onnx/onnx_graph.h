#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "formats/formats.h"
#include "support/json.h"

/// ONNX files.
namespace cleave::formats {

/// Inlines the model's functions. Initializers and Constant nodes become constants, also those that are
/// listed as inputs too. External data is mapped from beside the file `origin`.
Model read_onnx_model(const FileBytes& file, const std::filesystem::path& origin, std::string_view function);

/// Whether the object is a ModelProto in protobuf's JSON mapping.
bool is_onnx_json(const Json& model);
/// The same model in binary.
std::string encode_json_model(const Json& model);

/// A `while` becomes a Loop. Weights go to a second file only if one file cannot hold them.
std::vector<File> write_onnx_graph(const graph::Graph& graph, const Remarks& remarks,
                                   const std::string& name);

/// The `producer_name` of a model whose remarks give no other.
constexpr const char* kProducer = "cleave";
/// The version that came out with the opset, so that a runtime which knows the ops also takes the file.
int ir_version_for(std::int64_t opset);

/// A TensorProto, as in ONNX's test data.
NamedTensor read_onnx_tensor(std::string_view bytes, const std::filesystem::path& origin);

}  // namespace cleave::formats
