#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/unknown_field_set.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "formats/onnx/onnx_graph.h"
#include "formats/onnx/remarks.h"
#include "formats/onnx/values.h"
#include "formats/onnx/wire.h"
#include "graph/draft.h"
#include "support/error.h"

namespace cleave::formats {
namespace {

namespace fs = std::filesystem;
using namespace graph;
using onnx::AttributeProto;

/// The bytes of each occurrence of a field, whether or not the schema knows it.
std::vector<std::string> raw_fields(const google::protobuf::Message& message, int number) {
  google::protobuf::UnknownFieldSet fields;
  fields.ParseFromString(message.SerializeAsString());
  std::vector<std::string> found;
  for (int i = 0; i < fields.field_count(); ++i) {
    const auto& field = fields.field(i);
    if (field.number() == number && field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED) {
      found.emplace_back(field.length_delimited());
    }
  }
  return found;
}

std::string overload_of(const google::protobuf::Message& message, int number) {
  const std::vector<std::string> found = raw_fields(message, number);
  return found.empty() ? "" : found.back();
}

std::string domain_of(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

struct Function {
  const onnx::FunctionProto* proto;
  std::vector<AttributeProto> defaults;
};

struct Context;

/// An attribute, and where the names in its graph are to be understood.
struct BoundAttribute {
  const AttributeProto* proto;
  const Context* context;
};
using Attributes = std::map<std::string, BoundAttribute, std::less<>>;

/// The call whose body is being read. The default one is the main graph.
struct Context {
  /// "CALL/".
  std::string prefix;
  std::int32_t space = 0;
  /// The caller's names for the function's inputs and outputs.
  std::map<std::string, Name> arguments;
  Attributes attributes;

  Name name(const std::string& text) const {
    if (text.empty()) return {};
    const auto found = arguments.find(text);
    return found != arguments.end() ? found->second : Name{prefix + text, space};
  }
};

Attributes attributes_of(const onnx::NodeProto& node, const Context& context) {
  Attributes attributes;
  for (const AttributeProto& attribute : node.attribute()) {
    if (attribute.ref_attr_name().empty()) {
      attributes[attribute.name()] = {&attribute, &context};
    } else if (const auto given = context.attributes.find(attribute.ref_attr_name());
               given != context.attributes.end()) {
      attributes[attribute.name()] = given->second;
    }
  }
  return attributes;
}

/// A graph's own names hide the arguments of the call around it.
Context inside(const onnx::GraphProto& graph, Context context) {
  for (const auto& input : graph.input()) context.arguments.erase(input.name());
  for (const auto& tensor : graph.initializer()) context.arguments.erase(tensor.name());
  for (const auto& node : graph.node()) {
    for (const std::string& output : node.output()) context.arguments.erase(output);
  }
  return context;
}

/// The author's name, or else the first output's.
std::string name_of(const onnx::NodeProto& node) {
  if (!node.name().empty()) return node.name();
  const auto named =
      std::ranges::find_if(node.output(), [](const std::string& name) { return !name.empty(); });
  return named == node.output().end() ? node.op_type() : *named;
}

Control control_of(const Node& node) {
  if (!node.domain.empty()) return Control::None;
  if (node.op == "If") return Control::If;
  if (node.op == "Loop") return Control::Loop;
  return node.op == "Scan" ? Control::Scan : Control::None;
}

class Reader {
 public:
  Reader(const onnx::ModelProto& model, Storage storage) : storage_(std::move(storage)) {
    for (const onnx::FunctionProto& proto : model.functions()) {
      Function function{&proto};
      for (const std::string& bytes : raw_fields(proto, kFunctionDefaultsField)) {
        if (!function.defaults.emplace_back().ParseFromString(bytes))
          reject("function '{}' is damaged", proto.name());
      }
      functions_[{domain_of(proto.domain()), proto.name()}][overload_of(proto, kFunctionOverloadField)] =
          function;
    }
  }

  DraftBlock read_block(const onnx::GraphProto& graph, const Context& outer, int depth) {
    const Context context = inside(graph, outer);
    sources_.blocks.push_back({&graph, context.prefix});
    DraftBlock block;
    std::set<std::string> constants;
    const auto add_constant = [&](const std::string& name, const auto& proto) {
      block.constants.push_back(
          located("initializer '" + name + "'", [&] { return read_constant(proto, storage_); }));
      block.constants.back().name = context.name(name);
      constants.insert(name);
    };
    for (const auto& tensor : graph.initializer()) add_constant(tensor.name(), tensor);
    for (const auto& tensor : graph.sparse_initializer()) add_constant(tensor.values().name(), tensor);
    const auto declare = [&](const onnx::ValueInfoProto& value) {
      return Declaration{context.name(value.name()), read_type(value.type())};
    };
    for (const auto& input : graph.input()) {
      if (!constants.contains(input.name())) block.parameters.push_back(declare(input));
    }
    for (const auto& node : graph.node()) add_node(node, context, block, depth);
    for (const auto& value : graph.value_info()) block.annotations.push_back(declare(value));
    for (const auto& output : graph.output()) {
      block.annotations.push_back(declare(output));
      block.results.push_back(context.name(output.name()));
    }
    return block;
  }

  const Sources& sources() const { return sources_; }

 private:
  void add_node(const onnx::NodeProto& proto, const Context& context, DraftBlock& block, int depth) {
    if (depth > kMaxNesting) unsupported("blocks and calls are nested more than {} deep", kMaxNesting);
    DraftNode draft{.node = {.name = context.prefix + name_of(proto),
                             .op = proto.op_type(),
                             .domain = domain_of(proto.domain())}};
    for (const std::string& input : proto.input()) draft.inputs.push_back(context.name(input));
    for (const std::string& output : proto.output()) draft.outputs.push_back(context.name(output));
    Attributes attributes = attributes_of(proto, context);
    if (const Function* function = function_called_by(proto)) {
      inline_call(*function, draft, std::move(attributes), block, depth + 1);
      return;
    }
    const std::string place = fmt::format("node '{}' ({})", draft.node.name, draft.node.op);
    if (draft.node.domain.empty() && draft.node.op == "Constant") {
      block.constants.push_back(located(place, [&] { return read_constant_node(draft, attributes); }));
      return;
    }
    sources_.nodes.push_back(&proto);
    draft.node.control = control_of(draft.node);
    for (const char* key : block_keys(draft.node.control)) {
      const auto entry = attributes.extract(key);
      if (!entry || !entry.mapped().proto->has_g()) reject("{} has no graph '{}'", place, key);
      draft.blocks.push_back(read_block(entry.mapped().proto->g(), *entry.mapped().context, depth + 1));
    }
    for (const auto& entry : attributes) {
      located(fmt::format("{}, attribute '{}'", place, entry.first),
              [&] { add_attribute(entry.first, *entry.second.proto, draft.node); });
    }
    block.nodes.push_back(std::move(draft));
  }

  void add_attribute(const std::string& key, const AttributeProto& proto, Node& node) {
    if (proto.type() == AttributeProto::TYPE_PROTO) {
      node.type_attributes[key] = read_type(proto.tp());
    } else {
      node.attributes[key] = read_attribute(proto);
    }
  }

  Attribute read_attribute(const AttributeProto& proto) {
    switch (proto.type()) {
      case AttributeProto::INT: return proto.i();
      case AttributeProto::FLOAT: return double{proto.f()};
      case AttributeProto::STRING: return proto.s();
      case AttributeProto::TENSOR: return read_tensor(proto.t(), storage_);
      case AttributeProto::INTS: return std::vector<std::int64_t>(proto.ints().begin(), proto.ints().end());
      case AttributeProto::FLOATS: return std::vector<double>(proto.floats().begin(), proto.floats().end());
      case AttributeProto::STRINGS:
        return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
      case AttributeProto::GRAPH: unsupported("only If, Loop and Scan may hold a graph");
      default: unsupported("its kind {} is not supported", AttributeProto::AttributeType_Name(proto.type()));
    }
  }

  DraftConstant read_constant_node(const DraftNode& draft, const Attributes& attributes) {
    if (attributes.size() != 1 || draft.outputs.size() != 1) {
      reject("it has {} attributes and {} outputs, but needs one of each", attributes.size(),
             draft.outputs.size());
    }
    DraftConstant constant = read_constant_value(*attributes.begin()->second.proto);
    constant.name = draft.outputs[0];
    return constant;
  }

  DraftConstant read_constant_value(const AttributeProto& value) {
    const std::vector<std::int64_t> ints(value.ints().begin(), value.ints().end());
    const std::vector<double> floats(value.floats().begin(), value.floats().end());
    switch (value.type()) {
      case AttributeProto::TENSOR: return read_constant(value.t(), storage_);
      case AttributeProto::SPARSE_TENSOR: return read_constant(value.sparse_tensor(), storage_);
      case AttributeProto::INT: return {.tensor = Tensor::from_integers(DType::I64, {}, {value.i()})};
      case AttributeProto::FLOAT: return {.tensor = Tensor::from_doubles(DType::F32, {}, {value.f()})};
      case AttributeProto::INTS:
        return {.tensor = Tensor::from_integers(DType::I64, {std::ssize(ints)}, ints)};
      case AttributeProto::FLOATS:
        return {.tensor = Tensor::from_doubles(DType::F32, {std::ssize(floats)}, floats)};
      default: return {.missing = fmt::format("its attribute '{}' is not supported", value.name())};
    }
  }

  const Function* function_called_by(const onnx::NodeProto& node) const {
    const auto overloads = functions_.find({domain_of(node.domain()), node.op_type()});
    if (overloads == functions_.end()) return nullptr;
    const auto found = overloads->second.find(overload_of(node, kNodeOverloadField));
    return found == overloads->second.end() ? nullptr : &found->second;
  }

  void inline_call(const Function& function, const DraftNode& call, Attributes attributes, DraftBlock& block,
                   int depth) {
    const onnx::FunctionProto& proto = *function.proto;
    if (std::ssize(call.inputs) > proto.input_size() || std::ssize(call.outputs) > proto.output_size()) {
      reject("node '{}' has {} inputs and {} outputs, but function '{}' has {} and {}", call.node.name,
             call.inputs.size(), call.outputs.size(), proto.name(), proto.input_size(), proto.output_size());
    }
    Context context{
        .prefix = call.node.name + "/", .space = ++last_space_, .attributes = std::move(attributes)};
    for (const AttributeProto& fallback : function.defaults) {
      context.attributes.try_emplace(fallback.name(), BoundAttribute{&fallback, &context});
    }
    for (int i = 0; i < proto.input_size(); ++i) {
      context.arguments[proto.input(i)] = i < std::ssize(call.inputs) ? call.inputs[i] : Name{};
    }
    for (int i = 0; i < std::ssize(call.outputs); ++i) {
      if (call.outputs[i].text.empty() ||
          context.arguments.try_emplace(proto.output(i), call.outputs[i]).second)
        continue;
      // The function returns an input, or one value twice, so no node of its own defines this output.
      sources_.nodes.push_back(nullptr);
      block.nodes.push_back({.node = {.name = context.prefix + proto.output(i), .op = "Identity"},
                             .inputs = {context.name(proto.output(i))},
                             .outputs = {call.outputs[i]}});
    }
    for (const auto& node : proto.node()) add_node(node, context, block, depth);
  }

  Storage storage_;
  Sources sources_;
  /// By domain and name, then by overload.
  std::map<std::pair<std::string, std::string>, std::map<std::string, Function>> functions_;
  std::int32_t last_space_ = 0;
};

bool parse(std::string_view bytes, onnx::ModelProto& model) {
  if (bytes.size() > std::numeric_limits<int>::max()) {
    reject("an ONNX file cannot hold more than 2 GiB besides raw weights; save the model with external data");
  }
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  stream.SetRecursionLimit(kMaxMessageDepth);
  return model.ParseFromCodedStream(&stream) && stream.ConsumedEntireMessage();
}

onnx::ModelProto parse_model(std::string_view bytes) {
  onnx::ModelProto model;
  const std::optional<std::string> light = without_weights(bytes);
  const bool parsed = light && parse(*light, model);
  // The opsets come after the graph, so a file that is cut between the two still parses.
  if (parsed && model.has_graph() && model.opset_import_size() > 0) return model;
  if (bytes.starts_with('\x08')) {  // The tag of ir_version.
    reject("the ONNX model is truncated or damaged ({} bytes); copy or export it again", bytes.size());
  }
  if (bytes.starts_with("version https://git-lfs"))
    reject("this is a Git LFS pointer, not the model; run `git lfs pull`");
  reject("{}; cleave reads ONNX, Relay, Relax and its own JSON",
         bytes.empty() ? "the file is empty" : "this is not a model");
}

}  // namespace

Model read_onnx_model(const FileBytes& file, const fs::path& origin, std::string_view function) {
  const onnx::ModelProto model = parse_model(file.view());
  if (function != "main") reject("there is no function '{}': an ONNX model has only 'main'", function);
  Graph graph;
  const auto import = [&](const auto& opsets) {
    for (const auto& opset : opsets) graph.opsets.try_emplace(domain_of(opset.domain()), opset.version());
  };
  import(model.opset_import());
  for (const auto& local : model.functions()) import(local.opset_import());
  Reader reader(model, {origin, file});
  graph = build_graph(std::move(graph), reader.read_block(model.graph(), {}, 0));
  Remarks remarks = read_remarks(model, graph, reader.sources());
  return {std::move(graph), Format::Onnx, std::move(remarks)};
}

}  // namespace cleave::formats
