#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "formats/formats.h"
#include "support/json.h"

/// The native format, which docs/graph-format.md describes.
namespace cleave::formats {

/// In Dialect's order.
constexpr std::array<std::string_view, 4> kDialectNames{"onnx", "relay", "relax", "aten"};

/// How a kind of control node is written.
struct ControlSyntax {
  graph::Control control;
  std::string_view op;
  /// Accepted as well.
  std::string_view onnx_op;
  /// The second is empty where there is one block.
  std::array<std::string_view, 2> block_keys;
};

constexpr std::array<ControlSyntax, 4> kControlSyntax{{
    {graph::Control::If, "if", "If", {"then", "else"}},
    {graph::Control::While, "while", "while", {"cond", "body"}},
    {graph::Control::Loop, "loop", "Loop", {"body"}},
    {graph::Control::Scan, "scan", "Scan", {"body"}},
}};

/// From the members "dtype", "shape", "sequence" and "optional".
graph::Type read_type(const Json& json);

/// The weights file, if the model names one, is sought beside the file `origin`.
graph::Graph read_json_graph(const Json& model, const std::filesystem::path& origin,
                             std::string_view function);

std::vector<File> write_json_graph(const graph::Graph& graph, const Remarks& remarks,
                                   const std::string& name);

Remarks read_json_remarks(const Json& model);
/// The value of a model's "remarks".
std::string write_json_remarks(const Remarks& remarks);

}  // namespace cleave::formats
