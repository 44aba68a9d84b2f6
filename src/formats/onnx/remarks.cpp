#include "formats/onnx/remarks.h"

#include <google/protobuf/util/field_mask_util.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <memory>
#include <set>
#include <vector>

#include "formats/onnx/onnx_graph.h"
#include "formats/onnx/values.h"
#include "support/error.h"

namespace cleave::formats {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

using Fields = std::vector<std::string_view>;

/// All of the message but the fields that the graph stands for.
Remark remark_on(const Message& message, const Fields& understood) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  const auto* model = dynamic_cast<const onnx::ModelProto*>(&message);
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  Remark remark;
  google::protobuf::FieldMask others;
  for (const FieldDescriptor* field : fields) {
    if (field->name() == "doc_string") {
      remark.doc = reflection.GetString(message, field);
    } else if (field->name() == "metadata_props" && model != nullptr) {
      for (const auto& entry : model->metadata_props()) remark.metadata[entry.key()] = entry.value();
    } else if (std::ranges::find(understood, field->name()) == understood.end()) {
      others.add_paths(field->name());
    }
  }
  const std::unique_ptr<Message> rest(message.New());
  if (others.paths_size() > 0)
    google::protobuf::util::FieldMaskUtil::MergeMessageTo(message, others, {}, rest.get());
  reflection.MutableUnknownFields(rest.get())->MergeFrom(reflection.GetUnknownFields(message));
  remark.onnx_fields = rest->SerializeAsString();
  return remark;
}

/// The first value of a name is the one that keeps it.
void add(RemarksByName& remarks, const std::string& name, const Remark& remark) {
  if (remark != Remark{}) remarks.try_emplace(name, remark);
}

Remark remark_on_model(const onnx::ModelProto& model, const graph::Graph& graph) {
  Fields understood{"graph", "opset_import", "functions"};
  if (model.producer_name() == kProducer) understood.emplace_back("producer_name");
  const auto opset = graph.opsets.find("");
  // Before version 4 every weight had to be an input, which the writer does not see to.
  if (model.ir_version() < 4 ||
      model.ir_version() == ir_version_for(opset == graph.opsets.end() ? 0 : opset->second))
    understood.emplace_back("ir_version");
  return remark_on(model, understood);
}

Remark remark_on_block(const onnx::GraphProto& proto, const std::string& default_name) {
  Fields understood{"node", "initializer", "sparse_initializer", "input", "output", "value_info"};
  if (proto.name() == default_name || proto.name().empty()) understood.emplace_back("name");
  return remark_on(proto, understood);
}

void add_values(const Sources::Block& block, Remarks& remarks) {
  for (const auto* values : {&block.proto->input(), &block.proto->output(), &block.proto->value_info()}) {
    for (const onnx::ValueInfoProto& value : *values) {
      // A graph has no type for strings and maps.
      const bool keeps_type = value.has_type() && !read_type(value.type()).dtype;
      add(remarks.values, block.prefix + value.name(),
          remark_on(value, keeps_type ? Fields{"name"} : Fields{"name", "type"}));
    }
  }
  const Fields elements{"name",        "dims",        "data_type",     "raw_data",
                        "float_data",  "double_data", "int32_data",    "int64_data",
                        "uint64_data", "string_data", "external_data", "data_location"};
  for (const onnx::TensorProto& tensor : block.proto->initializer())
    add(remarks.constants, block.prefix + tensor.name(), remark_on(tensor, elements));
}

void add_optional_inputs(const onnx::GraphProto& proto, Remarks& remarks) {
  std::set<std::string_view> weights;
  for (const onnx::TensorProto& tensor : proto.initializer()) weights.insert(tensor.name());
  for (const onnx::ValueInfoProto& input : proto.input()) {
    if (weights.contains(input.name())) remarks.optional_inputs.insert(input.name());
  }
}

}  // namespace

std::vector<const char*> block_keys(graph::Control control) {
  if (control == graph::Control::None) return {};
  if (control == graph::Control::If) return {"then_branch", "else_branch"};
  return {"body"};
}

std::string block_name(const graph::Node& node, std::size_t block) {
  return fmt::format("{}.{}", node.name, block_keys(node.control).at(block));
}

Remarks read_remarks(const onnx::ModelProto& model, const graph::Graph& graph, const Sources& sources) {
  Remarks remarks{.model = remark_on_model(model, graph)};
  add(remarks.blocks, "", remark_on_block(model.graph(), graph.name));
  for (const Sources::Block& block : sources.blocks) add_values(block, remarks);
  // In older files the listing is a formality, and runtimes take no value for such an input.
  if (model.ir_version() >= 4) add_optional_inputs(model.graph(), remarks);
  const Fields understood{"name", "op_type", "domain", "input", "output", "attribute"};
  graph::for_each_node(graph.body, [&](const graph::Node& node) {
    if (const onnx::NodeProto* proto = sources.nodes[node.id])
      add(remarks.nodes, node.name, remark_on(*proto, understood));
    for (std::size_t i = 0; i < node.blocks.size(); ++i) {
      const std::string name = block_name(node, i);
      add(remarks.blocks, name, remark_on_block(*sources.blocks[node.blocks[i].id].proto, name));
    }
  });
  return remarks;
}

void write_remark(const Remark& remark, Message& message) {
  if (!message.MergeFromString(remark.onnx_fields))
    reject("a remark's \"onnx\" is no {}; delete it", message.GetDescriptor()->name());
  if (!remark.doc.empty())
    message.GetReflection()->SetString(&message, message.GetDescriptor()->FindFieldByName("doc_string"),
                                       remark.doc);
  auto* model = dynamic_cast<onnx::ModelProto*>(&message);
  if (model == nullptr) return;
  for (const auto& [key, value] : remark.metadata) {
    auto& entry = *model->add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
}

void write_remark(const RemarksByName& remarks, std::string_view name, Message& message) {
  if (const auto found = remarks.find(name); found != remarks.end()) write_remark(found->second, message);
}

}  // namespace cleave::formats
