#include <algorithm>
#include <set>
#include <span>
#include <tuple>
#include <utility>

#include "formats/document/calls.h"
#include "formats/document/graphs.h"
#include "formats/onnx/strings.h"
#include "graph/defaults.h"
#include "graph/draft.h"
#include "support/error.h"
#include "support/match.h"

namespace cleave::formats::document {
namespace {

using graph::DraftBlock;
using graph::DraftConstant;
using graph::DraftNode;
using graph::Name;

struct Context;

/// This pairs an attribute with the context in which the names in its block are resolved.
struct Bound {
  const Attribute* attribute;
  const Context* context;
};
using BoundAttributes = std::map<std::string, Bound, std::less<>>;

/// The call whose body is being read. The default one is the main function.
struct Context {
  /// This is the prefix "CALL/" for the names of the call's nodes.
  std::string prefix;
  std::int32_t space = 0;
  /// The caller's names for the definition's inputs and outputs.
  std::map<std::string, Name> arguments;
  BoundAttributes attributes;

  Name name(const std::string& text) const {
    if (text.empty()) return {};
    const auto found = arguments.find(text);
    return found != arguments.end() ? found->second : Name{prefix + text, space};
  }
};

BoundAttributes bind_attributes(const Attributes& attributes, const Context& context) {
  BoundAttributes bound;
  for (const auto& [key, attribute] : attributes) {
    if (const auto* reference = std::get_if<Reference>(&attribute.value)) {
      const auto given = context.attributes.find(reference->name);
      if (given != context.attributes.end()) bound[key] = given->second;
    } else if (!std::holds_alternative<std::monostate>(attribute.value)) {
      bound[key] = {&attribute, &context};
    }
  }
  return bound;
}

/// A block's own names hide the arguments of the call around it.
Context inside(const Block& block, Context context) {
  for (const Declaration& input : block.inputs) context.arguments.erase(input.name);
  for (const Constant& constant : block.constants) context.arguments.erase(constant.name);
  for (const Node& node : block.nodes) {
    for (const std::string& output : node.outputs) context.arguments.erase(output);
  }
  return context;
}

Tensor densify(const Tensor& values, const Sparse& sparse) {
  Tensor dense = graph::stand_in(values.dtype(), sparse.shape);  // Its zeros take no memory.
  const Tensor& indices = sparse.indices.tensor;
  const Extents bounds = indices.rank() == 1 ? Extents{dense.size()} : sparse.shape;
  if (indices.size() != values.size() * std::ssize(bounds))
    reject("{} values have indices {}", values.size(), describe(indices));
  const std::int64_t width = size_of(values.dtype());
  for (std::int64_t value = 0, next = 0; value < values.size(); ++value) {
    std::int64_t position = 0;
    for (const std::int64_t bound : bounds) {
      const std::int64_t index = indices.integer_at(next++);
      if (index < 0 || index >= bound)
        reject("index {} lies outside shape {}", index, to_string(sparse.shape));
      position = position * bound + index;
    }
    std::copy_n(values.data() + value * width, width, dense.data() + position * width);
  }
  return dense;
}

/// The result has no name yet.
DraftConstant draft_of(const Constant& constant) {
  if (!constant.opaque.empty())
    return {.missing = fmt::format("its element type {} is not supported", constant.opaque)};
  if (!constant.sparse) return {.tensor = constant.tensor, .missing = constant.missing};
  const std::string& missing = constant.missing.empty() ? constant.sparse->indices.missing : constant.missing;
  if (missing.empty()) return {.tensor = densify(constant.tensor.unpacked(), *constant.sparse)};
  return {.tensor = graph::stand_in(constant.tensor.dtype(), constant.sparse->shape), .missing = missing};
}

/// Refuses a constant whose data is missing.
Tensor tensor_of(const Constant& constant) {
  const DraftConstant draft = draft_of(constant);
  if (!draft.missing.empty()) unsupported("{}", draft.missing);
  return draft.tensor.unpacked();
}

/// What a Constant node with this attribute gives.
DraftConstant draft_of(const std::string& key, const Attribute& attribute) {
  if (const auto* constant = std::get_if<Constant>(&attribute.value)) return draft_of(*constant);
  DraftConstant refused{.missing = fmt::format("its attribute '{}' is not supported", key)};
  const auto* plain = std::get_if<graph::Attribute>(&attribute.value);
  if (plain == nullptr) return refused;
  // People write `"value_float": 1` in JSON.
  const DType whole = key.starts_with("value_float") ? DType::F32 : DType::I64;
  const auto of = [](Tensor tensor) { return DraftConstant{.tensor = std::move(tensor)}; };
  return match(
      *plain, [&](std::int64_t value) { return of(Tensor::from_integers(whole, {}, {value})); },
      [&](double value) { return of(Tensor::from_doubles(DType::F32, {}, {value})); },
      [&](const Extents& all) { return of(Tensor::from_integers(whole, {std::ssize(all)}, all)); },
      [&](const std::vector<double>& all) {
        return of(Tensor::from_doubles(DType::F32, {std::ssize(all)}, all));
      },
      [&](const auto&) { return refused; });
}

/// Returns the strings of a Constant node that holds a vector of them.
std::optional<std::vector<std::string>> strings_of(const BoundAttributes& attributes) {
  if (attributes.size() != 1) return std::nullopt;
  const auto& value = attributes.begin()->second.attribute->value;
  if (const auto* constant = std::get_if<Constant>(&value))
    return constant->opaque.empty() ? std::nullopt : strings_in(constant->remark);
  const auto* list = std::get_if<std::vector<std::string>>(std::get_if<graph::Attribute>(&value));
  return list != nullptr ? std::optional(*list) : std::nullopt;
}

DraftConstant read_constant_node(const DraftNode& draft, const BoundAttributes& attributes) {
  if (attributes.size() != 1 || draft.outputs.size() != 1) {
    reject("it has {} attributes and {} outputs, but needs one of each", attributes.size(),
           draft.outputs.size());
  }
  DraftConstant constant = draft_of(attributes.begin()->first, *attributes.begin()->second.attribute);
  constant.name = draft.outputs[0];
  return constant;
}

void add_attribute(const std::string& key, const Attribute& attribute, graph::Node& node) {
  match(
      attribute.value, [&](const graph::Attribute& plain) { node.attributes[key] = plain; },
      [&](const graph::Type& type) { node.type_attributes[key] = type; },
      [&](const Constant& constant) { node.attributes[key] = tensor_of(constant); },
      [](const auto&) { unsupported("only If, Loop, Scan and SequenceMap may hold a graph"); });
}

/// If several values have the same name, the first keeps that name, so its remark is the one that is stored.
void note(RemarksByName& remarks, const std::string& name, const Remark& remark) {
  if (remark != Remark{}) remarks.try_emplace(name, remark);
}

/// A few functions that call each other twice can ask for more nodes than any memory holds.
constexpr std::int64_t kMaxInlinedNodes = 1 << 22;

class Inliner {
 public:
  Inliner(const Document& document, Linker& linker)
      : is_onnx_(document.dialect == graph::Dialect::Onnx), linker_(linker) {
    for (const Definition& each : document.definitions)
      definitions_[{plain_domain(each.domain), each.op, each.overload}] = &each;
  }

  DraftBlock read_block(const Block& block, const Context& outer, int depth) {
    const Context context = inside(block, outer);
    block_remarks_.push_back(&block.remark);
    std::set<std::string_view> constants;
    for (const Constant& constant : block.constants) constants.insert(constant.name);
    DraftBlock draft;
    for (const Declaration& input : block.inputs) {
      graph::Declaration declared = declare(input.name, input, context);
      if (input.default_value)
        draft.constants.push_back({{graph::default_name_for(input.name)}, *input.default_value});
      if (!constants.contains(input.name)) {
        draft.parameters.push_back(std::move(declared));
      } else if (depth == 0) {
        remarks_.optional_inputs.insert(input.name);
      }
    }
    add_contents(block, context, draft, depth);
    for (const Output& output : block.outputs) {
      draft.annotations.push_back(declare(output.value(), output.declared, context));
      draft.results.push_back(draft.annotations.back().name);
    }
    return draft;
  }

  /// `graph` was built from what `read_block` gave.
  Remarks remarks_on(const graph::Graph& graph) && {
    note(remarks_.blocks, "", *block_remarks_[graph.body.id]);
    graph::for_each_node(graph.body, [&](const graph::Node& node) {
      if (const Remark* remark = node_remarks_[node.id]) note(remarks_.nodes, node.name, *remark);
      for (std::size_t i = 0; i < node.blocks.size(); ++i) {
        if (const Remark* remark = block_remarks_[node.blocks[i].id])
          note(remarks_.blocks, block_name(node, i), *remark);
      }
    });
    return std::move(remarks_);
  }

 private:
  graph::Declaration declare(const std::string& value, const Declaration& declared, const Context& context) {
    note(remarks_.values, context.prefix + value, declared.remark);
    return {context.name(value), declared.type};
  }

  /// No tensor can hold strings, so a vector of them becomes a Constant node.
  void add_strings(const Name& name, std::vector<std::string> strings, DraftBlock& block) {
    node_remarks_.push_back(nullptr);
    DraftNode& added = block.nodes.emplace_back(DraftNode{.node = {.op = "Constant"}, .outputs = {name}});
    added.node.attributes["value_strings"] = std::move(strings);
  }

  void add_contents(const Block& block, const Context& context, DraftBlock& draft, int depth) {
    for (const Constant& constant : block.constants) {
      if (auto strings = constant.opaque.empty() ? std::nullopt : strings_in(constant.remark)) {
        add_strings(context.name(constant.name), *std::move(strings), draft);
        continue;
      }
      draft.constants.push_back(
          located("constant '" + constant.name + "'", [&] { return draft_of(constant); }));
      draft.constants.back().name = context.name(constant.name);
      note(remarks_.constants, context.prefix + constant.name, constant.remark);
    }
    for (const Node& node : block.nodes) add_node(node, context, draft, depth);
    for (const Declaration& each : block.annotations)
      draft.annotations.push_back(declare(each.name, each, context));
  }

  const Definition* definition_of(const Node& node) const {
    const auto found = definitions_.find({plain_domain(node.domain), node.op, node.overload});
    return found != definitions_.end() ? found->second : nullptr;
  }

  /// Counts the nodes that a call adds, and stops just past the limit. A recursive call counts as nothing
  /// here, and is refused later for its depth.
  std::int64_t size_of_call(const Definition& definition, int depth) {
    const auto [entry, is_new] = call_sizes_.try_emplace(&definition);
    if (is_new) entry->second = inlined_size(definition.body, depth + 1);
    return entry->second;
  }

  std::int64_t inlined_size(const Block& block, int depth) {
    if (depth > graph::kMaxNesting) return 0;
    std::int64_t size = std::ssize(block.nodes);
    for (const Node& node : block.nodes) {
      if (const Definition* called = definition_of(node)) size += size_of_call(*called, depth);
      for (const auto& [key, attribute] : node.attributes) {
        if (const auto* inner = std::get_if<Block>(&attribute.value)) size += inlined_size(*inner, depth + 1);
      }
    }
    return std::min(size, kMaxInlinedNodes + 1);
  }

  void add_node(const Node& node, const Context& context, DraftBlock& block, int depth) {
    if (depth > graph::kMaxNesting)
      unsupported("blocks and calls are nested more than {} deep", graph::kMaxNesting);
    if (node.call) {
      const std::string name = context.prefix + name_of(node);
      located(fmt::format("node '{}' (call of '{}')", name, node.call->model),
              [&] { call_model(*node.call, name, context, block, depth + 1); });
      return;
    }
    DraftNode draft{.node = {.name = context.prefix + name_of(node),
                             .op = node.op,
                             .domain = std::string(plain_domain(node.domain))}};
    for (const std::string& input : node.inputs) draft.inputs.push_back(context.name(input));
    for (const std::string& output : node.outputs) draft.outputs.push_back(context.name(output));
    BoundAttributes attributes = bind_attributes(node.attributes, context);
    const Definition* called = definition_of(node);
    // `size_of_call` refuses most oversized models early, but it misses blocks that are passed as attributes,
    // so the nodes are counted here too.
    inlined_nodes_ += context.space != 0 ? 1 : 0;
    require_room_for(called != nullptr ? size_of_call(*called, depth) : 0);
    if (called != nullptr) {
      inline_call(*called, draft, std::move(attributes), block, depth + 1);
      return;
    }
    const std::string place = fmt::format("node '{}' ({})", draft.node.name, node.op);
    if (is_onnx_ && draft.node.domain.empty() && node.op == "Constant") {
      if (auto strings = strings_of(attributes); strings && draft.outputs.size() == 1)
        return add_strings(draft.outputs[0], *std::move(strings), block);
      block.constants.push_back(located(place, [&] { return read_constant_node(draft, attributes); }));
      return;
    }
    node_remarks_.push_back(&node.remark);
    if (const ControlSyntax* syntax = syntax_of(node)) {
      draft.node.control = syntax->control;
      for (const std::string_view key : syntax->attributes) {
        if (key.empty()) continue;
        const auto entry = attributes.extract(std::string(key));
        const Block* inner = entry ? std::get_if<Block>(&entry.mapped().attribute->value) : nullptr;
        if (inner == nullptr) reject("{} has no graph '{}'", place, key);
        draft.blocks.push_back(read_block(*inner, *entry.mapped().context, depth + 1));
      }
    }
    for (const auto& entry : attributes) {
      located(fmt::format("{}, attribute '{}'", place, entry.first),
              [&] { add_attribute(entry.first, *entry.second.attribute, draft.node); });
    }
    block.nodes.push_back(std::move(draft));
  }

  void require_room_for(std::int64_t nodes) const {
    if (inlined_nodes_ + nodes > kMaxInlinedNodes)
      unsupported("with its calls inlined, the model has more than {} nodes", kMaxInlinedNodes);
  }

  void call_model(const Call& call, const std::string& name, const Context& context, DraftBlock& block,
                  int depth) {
    const graph::Graph& callee = linker_.callee_of(call);
    require_room_for(callee.node_count);
    inlined_nodes_ += callee.node_count;
    const std::size_t first = block.nodes.size();
    const auto outer = [&](const std::string& text) { return context.name(text); };
    linker_.inline_model(call, {name + "/", ++spaces_, depth, outer}, block);
    leave_unremarked(std::span(block.nodes).subspan(first));
  }

  void leave_unremarked(std::span<const DraftNode> nodes) {
    for (const DraftNode& node : nodes) {
      node_remarks_.push_back(nullptr);
      for (const DraftBlock& inner : node.blocks) {
        block_remarks_.push_back(nullptr);
        leave_unremarked(inner.nodes);
      }
    }
  }

  void inline_call(const Definition& definition, const DraftNode& call, BoundAttributes attributes,
                   DraftBlock& block, int depth) {
    const Block& body = definition.body;
    if (call.inputs.size() > body.inputs.size() || call.outputs.size() > body.outputs.size()) {
      reject("node '{}' has {} inputs and {} outputs, but function '{}' has {} and {}", call.node.name,
             call.inputs.size(), call.outputs.size(), definition.op, body.inputs.size(), body.outputs.size());
    }
    Context context{.prefix = call.node.name + "/", .space = ++spaces_, .attributes = std::move(attributes)};
    context.attributes.merge(bind_attributes(definition.attributes, context));
    for (std::size_t i = 0; i < body.inputs.size(); ++i)
      context.arguments[body.inputs[i].name] = i < call.inputs.size() ? call.inputs[i] : Name{};
    for (std::size_t i = 0; i < call.outputs.size(); ++i) {
      const std::string& value = body.outputs[i].value();
      if (call.outputs[i].text.empty() || context.arguments.try_emplace(value, call.outputs[i]).second)
        continue;
      // The function returns an input, or one value twice, so no node of its own defines this output.
      node_remarks_.push_back(nullptr);
      block.nodes.push_back({.node = {.name = context.prefix + value, .op = "Identity"},
                             .inputs = {context.name(value)},
                             .outputs = {call.outputs[i]}});
    }
    add_contents(body, context, block, depth);
  }

  bool is_onnx_;
  Linker& linker_;
  /// By domain, op and overload.
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const Definition*> definitions_;
  std::map<const Definition*, std::int64_t> call_sizes_;
  std::int64_t inlined_nodes_ = 0;
  std::int32_t spaces_ = 0;
  Remarks remarks_;
  /// By id. What was added here, or came from a called model, has none.
  std::vector<const Remark*> block_remarks_;
  std::vector<const Remark*> node_remarks_;
};

}  // namespace

Model to_model(const Document& document, const Callees& callees) {
  graph::Graph graph{.name = document.function, .dialect = document.dialect};
  const auto import = [&](const Opsets& opsets) {
    for (const auto& [domain, version] : opsets) graph.opsets.emplace(plain_domain(domain), version);
  };
  import(document.opsets);
  for (const Definition& definition : document.definitions) import(definition.opsets);
  for (const Output& output : document.body.outputs) graph.output_names.push_back(output.declared.name);
  for (const auto& [input, output, initial, keep_if_empty] : document.state) {
    graph.state.push_back({.input = input, .output = output, .keep_if_empty = keep_if_empty});
    if (initial)
      graph.state.back().initial = located("the state '" + input + "'", [&] { return tensor_of(*initial); });
  }
  Linker linker(graph, callees);
  Inliner inliner(document, linker);
  DraftBlock body = inliner.read_block(document.body, {}, 0);
  std::ranges::move(linker.constants(), std::back_inserter(body.constants));
  Model model{.graph = build_graph(std::move(graph), std::move(body))};
  check_declared_arguments(model.graph);
  model.remarks = std::move(inliner).remarks_on(model.graph);
  model.remarks.model = document.remark;
  // Before IR version 4, every weight had to be listed as an input. That was a formality, and runtimes accept
  // no value for such an input.
  if (document.ir_version.value_or(4) >= 4) {
    model.remarks.ir_version = document.ir_version;
  } else {
    model.remarks.optional_inputs.clear();
  }
  return model;
}

}  // namespace cleave::formats::document
