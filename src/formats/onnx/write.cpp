#include <onnx/onnx_pb.h>

#include <algorithm>
#include <array>
#include <set>

#include "formats/json/json_graph.h"
#include "formats/onnx/onnx_graph.h"
#include "formats/onnx/remarks.h"
#include "formats/onnx/values.h"
#include "support/error.h"
#include "support/match.h"

namespace cleave::formats {
namespace {

using namespace graph;
using onnx::AttributeProto;
using Names = std::vector<std::string>;

/// Protobuf stops at 2 GiB, and the nodes need some of that.
constexpr std::int64_t kMaxEmbeddedBytes = std::int64_t{7} << 28;
/// Shape inference reads small constants, and only from the model itself.
constexpr std::int64_t kMinExternalBytes = 1024;
constexpr std::size_t kPageBytes = 4096;

/// People write `"alpha": 1` in JSON, but ONNX checks an attribute's kind.
bool holds_floats(const Node& node, std::string_view key) {
  constexpr std::array<std::string_view, 22> kKeys{"activation_alpha",
                                                   "activation_beta",
                                                   "alpha",
                                                   "beta",
                                                   "bias",
                                                   "clip",
                                                   "cubic_coeff_a",
                                                   "epsilon",
                                                   "extrapolation_value",
                                                   "gamma",
                                                   "high",
                                                   "lambd",
                                                   "low",
                                                   "max",
                                                   "mean",
                                                   "min",
                                                   "momentum",
                                                   "ratio",
                                                   "scale",
                                                   "spatial_scale",
                                                   "value_float",
                                                   "value_floats"};
  return node.domain.empty() && std::ranges::find(kKeys, key) != kKeys.end();
}

Attribute as_floats(const Attribute& attribute) {
  if (const auto* value = std::get_if<std::int64_t>(&attribute)) return static_cast<double>(*value);
  const auto* values = std::get_if<std::vector<std::int64_t>>(&attribute);
  return values != nullptr ? std::vector<double>(values->begin(), values->end()) : attribute;
}

AttributeProto& add_attribute(onnx::NodeProto& node, const std::string& key,
                              AttributeProto::AttributeType kind) {
  AttributeProto& proto = *node.add_attribute();
  proto.set_name(key);
  proto.set_type(kind);
  return proto;
}

void write_attribute(const std::string& key, const Attribute& attribute, onnx::NodeProto& node) {
  const auto add = [&](auto kind) -> AttributeProto& { return add_attribute(node, key, kind); };
  const auto fill = [](auto* field, const auto& values) { field->Add(values.begin(), values.end()); };
  match(
      attribute, [&](std::int64_t value) { add(AttributeProto::INT).set_i(value); },
      [&](double value) { add(AttributeProto::FLOAT).set_f(static_cast<float>(value)); },
      [&](const std::string& text) { add(AttributeProto::STRING).set_s(text); },
      [&](const Tensor& tensor) { write_tensor(tensor, *add(AttributeProto::TENSOR).mutable_t()); },
      [&](const std::vector<std::int64_t>& values) {
        fill(add(AttributeProto::INTS).mutable_ints(), values);
      },
      [&](const std::vector<double>& values) { fill(add(AttributeProto::FLOATS).mutable_floats(), values); },
      [&](const Names& texts) { fill(add(AttributeProto::STRINGS).mutable_strings(), texts); });
}

void declare(const std::string& name, const Type& type, onnx::ValueInfoProto& proto) {
  proto.set_name(name);
  if (!type.dtype) return;
  proto.clear_type();
  write_type(type, *proto.mutable_type());
}

Type scalar(DType dtype) { return {.dtype = dtype, .shape = std::vector<Size>()}; }

onnx::NodeProto& add_node(onnx::GraphProto& graph, const std::string& name, const std::string& op,
                          const Names& inputs, const Names& outputs) {
  onnx::NodeProto& node = *graph.add_node();
  node.set_name(name);
  node.set_op_type(op);
  node.mutable_input()->Add(inputs.begin(), inputs.end());
  node.mutable_output()->Add(outputs.begin(), outputs.end());
  return node;
}

onnx::GraphProto& add_block(onnx::NodeProto& node, const std::string& key) {
  onnx::GraphProto& graph = *add_attribute(node, key, AttributeProto::GRAPH).mutable_g();
  graph.set_name(node.name() + "." + key);
  return graph;
}

/// Hands out each name once.
class NamePool {
 public:
  void reserve(const std::string& name) { taken_.insert(name); }
  std::string fresh(const std::string& base) {
    std::string name = base;
    for (int repeat = 2; !taken_.insert(name).second; ++repeat) name = fmt::format("{}#{}", base, repeat);
    return name;
  }

 private:
  std::set<std::string> taken_;
};

class Writer {
 public:
  Writer(const Graph& graph, const Remarks& remarks)
      : graph_(graph), remarks_(remarks), names_(graph.values.size()) {
    for (const std::string& name : graph.output_names) value_pool_.reserve(name);
    for (const ValueId id : graph.body.parameters) {
      names_[id] = graph.values[id].name;
      value_pool_.reserve(names_[id]);
    }
    for (std::size_t i = 0; i < graph.output_names.size(); ++i)
      claim_output(graph.body.results[i], graph.output_names[i]);
  }

  /// Large constants go to `external`, if there is one.
  void write_main(onnx::GraphProto& proto, File* external) {
    proto.set_name(graph_.name);
    write_remark(remarks_.blocks, "", proto);
    for (const ValueId id : graph_.body.parameters) {
      if (!declare_value(id, *proto.add_input()).has_type())
        unsupported("ONNX needs the element type of input '{}', which is unknown; use --format json",
                    names_[id]);
    }
    for (const ValueId id : constants_in_use(graph_)) {
      write_constant(id, *proto.add_initializer(), external);
      if (remarks_.optional_inputs.contains(graph_.values[id].name)) declare_value(id, *proto.add_input());
    }
    write_nodes(graph_.body, proto);
    for (std::size_t i = 0; i < graph_.output_names.size(); ++i) {
      const std::string& name = graph_.output_names[i];
      const ValueId result = graph_.body.results[i];
      if (names_[result] != name)
        add_node(proto, node_pool_.fresh(name), "Identity", {names_[result]}, {name});
      write_remark(remarks_.values, name, *proto.add_output());
      declare(name, graph_.values[result].type, *proto.mutable_output()->rbegin());
    }
  }

 private:
  /// In ONNX an output is known by its value's name.
  void claim_output(ValueId result, const std::string& name) {
    for (const ValueId input : graph_.body.parameters) {
      if (input != result && names_[input] == name)
        unsupported("in ONNX, '{}' cannot name both an input and another output", name);
    }
    if (!names_[result].empty()) return;
    names_[result] = name;
    claimed_.insert(result);
  }

  /// Names a value where it is defined. A `while`'s condition is written twice, and gets new names each time.
  std::string define(ValueId id) {
    if (id == kNoValue) return "";
    if (!claimed_.contains(id)) names_[id] = value_pool_.fresh(graph_.values[id].name);
    return names_[id];
  }

  Names define(const std::vector<ValueId>& ids) {
    Names names;
    for (const ValueId id : ids) names.push_back(define(id));
    return names;
  }

  Names names_of(const std::vector<ValueId>& ids) const {
    Names names;
    for (const ValueId id : ids) names.push_back(id == kNoValue ? "" : names_[id]);
    return names;
  }

  onnx::ValueInfoProto& declare_value(ValueId id, onnx::ValueInfoProto& proto) const {
    write_remark(remarks_.values, graph_.values[id].name, proto);
    declare(names_[id], graph_.values[id].type, proto);
    return proto;
  }

  void write_constant(ValueId id, onnx::TensorProto& proto, File* external) {
    const Tensor& tensor = graph_.values[id].constant.value();
    write_remark(remarks_.constants, graph_.values[id].name, proto);
    proto.set_name(define(id));
    if (external == nullptr || tensor.byte_size() < kMinExternalBytes) {
      write_tensor(tensor, proto);
      return;
    }
    write_tensor_header(tensor, proto);
    std::string& bytes = external->bytes;
    bytes.resize((bytes.size() + kPageBytes - 1) / kPageBytes * kPageBytes);  // Readers map the file.
    set_external(proto, external->name, std::ssize(bytes), tensor.byte_size());
    bytes.append(reinterpret_cast<const char*>(tensor.data()), tensor.byte_size());
  }

  void write_nodes(const Block& block, onnx::GraphProto& proto) {
    for (const Node& node : block.nodes) {
      const Names outputs = define(node.outputs);
      if (node.control == Control::While) {
        write_while(node, outputs, proto);
      } else {
        write_node(node, outputs, proto);
      }
      for (const ValueId id : node.outputs) {
        if (id == kNoValue || std::ranges::count(block.results, id) > 0) continue;
        const Value& value = graph_.values[id];
        if (value.type.dtype || remarks_.values.contains(value.name))
          declare_value(id, *proto.add_value_info());
      }
    }
  }

  void write_node(const Node& node, const Names& outputs, onnx::GraphProto& graph) {
    onnx::NodeProto& proto =
        add_node(graph, node_pool_.fresh(node.name), node.op, names_of(node.inputs), outputs);
    write_remark(remarks_.nodes, node.name, proto);
    if (!node.domain.empty()) proto.set_domain(node.domain);
    for (const auto& [key, value] : node.attributes) {
      write_attribute(key, holds_floats(node, key) ? as_floats(value) : value, proto);
    }
    for (const auto& [key, type] : node.type_attributes) {
      if (!type.dtype) unsupported("node '{}': attribute '{}' has no element type", node.name, key);
      write_type(type, *add_attribute(proto, key, AttributeProto::TYPE_PROTO).mutable_tp());
    }
    if (node.control == Control::None) return;
    const bool is_loop = node.control == Control::Loop;
    proto.set_op_type(
        std::string(std::ranges::find(kControlSyntax, node.control, &ControlSyntax::control)->onnx_op));
    const std::vector<Type> counters{scalar(DType::I64), scalar(DType::Bool)};
    for (std::size_t i = 0; i < node.blocks.size(); ++i) {
      onnx::GraphProto& block = add_block(proto, block_keys(node.control)[i]);
      write_remark(remarks_.blocks, block_name(node, i), block);
      write_block(node.blocks[i], is_loop ? counters : std::vector<Type>(), block);
    }
  }

  /// The first parameters have the `fallbacks` as their types, unless they state one.
  void write_block(const Block& block, const std::vector<Type>& fallbacks, onnx::GraphProto& proto) {
    for (std::size_t i = 0; i < block.parameters.size(); ++i) {
      const std::string name = define(block.parameters[i]);
      onnx::ValueInfoProto& input = declare_value(block.parameters[i], *proto.add_input());
      if (!input.has_type() && i < fallbacks.size()) declare(name, fallbacks[i], input);
    }
    write_nodes(block, proto);
    for (const ValueId id : block.results) add_result(id, proto);
  }

  void add_result(ValueId id, onnx::GraphProto& block) {
    onnx::ValueInfoProto& result = add_result(names_[id], block);
    write_remark(remarks_.values, graph_.values[id].name, result);
    declare(result.name(), graph_.values[id].type, result);
  }

  /// ONNX Runtime wants each result of a block to be made in it, and listed once.
  onnx::ValueInfoProto& add_result(const std::string& name, onnx::GraphProto& block) {
    const auto is_named = [&](const onnx::ValueInfoProto& value) { return value.name() == name; };
    const auto makes = [&](const onnx::NodeProto& node) {
      return std::ranges::count(node.output(), name) > 0;
    };
    const bool is_own =
        std::ranges::any_of(block.input(), is_named) || std::ranges::any_of(block.node(), makes);
    std::string result = name;
    if (!is_own || std::ranges::any_of(block.output(), is_named)) {
      result = value_pool_.fresh(name + "/result");
      add_node(block, node_pool_.fresh(result), "Identity", {name}, {result});
    }
    onnx::ValueInfoProto& output = *block.add_output();
    output.set_name(result);
    return output;
  }

  /// Writes a `while`'s condition on `state`, and gives the predicate.
  std::string write_test(const Block& condition, const Names& state, onnx::GraphProto& proto) {
    for (std::size_t i = 0; i < state.size(); ++i) names_[condition.parameters[i]] = state[i];
    write_nodes(condition, proto);
    return names_[condition.results[0]];
  }

  /// A Loop tests its predicate before the first iteration, and gets the next one from its body.
  void write_while(const Node& node, const Names& outputs, onnx::GraphProto& graph) {
    const Block& condition = node.blocks[0];
    const Block& body = node.blocks[1];
    Names inputs = names_of(node.inputs);
    inputs.insert(inputs.begin(), {"", write_test(condition, inputs, graph)});
    onnx::GraphProto& proto =
        add_block(add_node(graph, node_pool_.fresh(node.name), "Loop", inputs, outputs), "body");
    declare(value_pool_.fresh(node.name + "/iteration"), scalar(DType::I64), *proto.add_input());
    declare(value_pool_.fresh(node.name + "/running"), scalar(DType::Bool), *proto.add_input());
    for (const ValueId id : body.parameters) declare(define(id), graph_.values[id].type, *proto.add_input());
    write_nodes(body, proto);
    write_type({.dtype = DType::Bool},
               *add_result(write_test(condition, names_of(body.results), proto), proto).mutable_type());
    for (const ValueId id : body.results) add_result(id, proto);
  }

  const Graph& graph_;
  const Remarks& remarks_;
  /// By value id.
  Names names_;
  /// Values that have the name of one of the graph's outputs.
  std::set<ValueId> claimed_;
  NamePool value_pool_;
  NamePool node_pool_;
};

void write_opsets(const Graph& graph, onnx::ModelProto& model) {
  auto opsets = graph.opsets;
  for_each_node(graph.body, [&](const Node& node) { opsets.try_emplace(node.domain, 1); });
  for (const auto& [domain, version] : opsets) {
    auto& opset = *model.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
  }
  model.set_ir_version(ir_version_for(opsets[""]));
}

}  // namespace

int ir_version_for(std::int64_t opset) {
  constexpr int kOldest = 7;
  constexpr std::array<std::int64_t, 5> kFirstOpsetsOfNewer{15, 19, 21, 23, 24};
  return kOldest + static_cast<int>(std::ranges::count_if(kFirstOpsetsOfNewer,
                                                          [&](auto first) { return opset >= first; }));
}

std::vector<File> write_onnx_graph(const Graph& graph, const Remarks& remarks, const std::string& name) {
  if (graph.dialect != Dialect::Onnx) unsupported("the model's ops are not ONNX's; write it as .json");
  std::int64_t weight_bytes = 0;
  for (const ValueId id : constants_in_use(graph))
    weight_bytes += graph.values[id].constant.value().byte_size();
  std::vector<File> files{{.name = name}};
  if (weight_bytes > kMaxEmbeddedBytes) {
    files.push_back({.name = name + ".data"});
    files[1].bytes.reserve(weight_bytes + graph.values.size() * kPageBytes);
  }

  onnx::ModelProto model;
  model.set_producer_name(kProducer);
  write_opsets(graph, model);
  write_remark(remarks.model, model);
  Writer(graph, remarks).write_main(*model.mutable_graph(), files.size() > 1 ? &files[1] : nullptr);
  if (!model.SerializeToString(&files[0].bytes))
    fail_run("the model exceeds the 2 GiB that an ONNX file can hold");
  return files;
}

}  // namespace cleave::formats
