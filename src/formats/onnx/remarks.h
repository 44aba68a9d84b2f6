#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/remarks.h"
#include "graph/graph.h"

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace onnx {
class GraphProto;
class ModelProto;
class NodeProto;
}  // namespace onnx

/// Carries the fields that cleave has no use for from one ONNX file to another.
namespace cleave::formats {

/// The messages that a graph was read from.
struct Sources {
  struct Block {
    const onnx::GraphProto* proto;
    /// What its values' names gained from the calls around it.
    std::string prefix;
  };
  /// By id.
  std::vector<Block> blocks;
  /// By id. Null for a node that the reader added.
  std::vector<const onnx::NodeProto*> nodes;
};

/// Leaves out what the writer says unasked.
Remarks read_remarks(const onnx::ModelProto& model, const graph::Graph& graph, const Sources& sources);

/// "NODE.then_branch": the block's key in Remarks::blocks, and its name unless the remark gives another.
std::string block_name(const graph::Node& node, std::size_t block);
/// The attributes that hold the blocks of such a node.
std::vector<const char*> block_keys(graph::Control control);

void write_remark(const Remark& remark, google::protobuf::Message& message);
/// Writes the remark of that name, if there is one.
void write_remark(const RemarksByName& remarks, std::string_view name, google::protobuf::Message& message);

}  // namespace cleave::formats
