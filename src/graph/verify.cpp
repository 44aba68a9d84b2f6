#include "graph/verify.h"

#include <algorithm>
#include <unordered_set>

#include "support/error.h"

namespace cleave::graph {
namespace {

void expect_count(std::string_view what, std::size_t found, std::size_t wanted, std::string_view reason) {
  if (found != wanted) reject("the number of {} is {}, but must be {} ({})", what, found, wanted, reason);
}

void expect_given(const std::vector<ValueId>& inputs, std::size_t first) {
  for (std::size_t i = first; i < inputs.size(); ++i) {
    if (inputs[i] == kNoValue) reject("input {} is left out, but it is required", i);
  }
}

void check_if(const Node& node) {
  expect_count("blocks", node.blocks.size(), 2, "then and else");
  expect_count("inputs", node.inputs.size(), 1, "the predicate");
  expect_given(node.inputs, 0);
  for (const Block& branch : node.blocks) {
    expect_count("a branch's inputs", branch.parameters.size(), 0, "it reads outer values by name");
  }
  const std::size_t outputs = node.outputs.size();
  expect_count("the then branch's outputs", node.blocks[0].results.size(), outputs,
               "as many as the node has");
  expect_count("the else branch's outputs", node.blocks[1].results.size(), outputs,
               "as many as the node has");
}

void check_while(const Node& node) {
  expect_count("blocks", node.blocks.size(), 2, "the condition and the body");
  expect_given(node.inputs, 0);
  const std::size_t state = node.inputs.size();
  for (const Block& block : node.blocks) {
    expect_count("state names", block.parameters.size(), state, "one for each input");
  }
  expect_count("the condition's outputs", node.blocks[0].results.size(), 1, "the predicate");
  expect_count("the body's outputs", node.blocks[1].results.size(), state, "the next state");
  expect_count("outputs", node.outputs.size(), state, "the final state");
}

void check_loop(const Node& node) {
  expect_count("blocks", node.blocks.size(), 1, "the body");
  if (node.inputs.size() < 2) reject("it needs a trip count and a predicate; write \"\" for one left out");
  expect_given(node.inputs, 2);
  const Block& body = node.blocks[0];
  expect_count("the body's inputs", body.parameters.size(), node.inputs.size(),
               "the iteration, the predicate and the state");
  expect_count("the body's outputs", body.results.size(),
               std::max(node.outputs.size() + 1, node.inputs.size() - 1),
               "the predicate, the state and the scan values");
  expect_count("outputs", node.outputs.size(), body.results.size() - 1, "the state and the scan values");
}

void check_scan(const Node& node) {
  expect_count("blocks", node.blocks.size(), 1, "the body");
  const Block& body = node.blocks[0];
  // In opset 8 the sequence lengths come first, and the body does not see them.
  const bool has_lengths = node.inputs.size() == body.parameters.size() + 1;
  if (!has_lengths) {
    expect_count("the body's inputs", body.parameters.size(), node.inputs.size(),
                 "the state and the elements");
  }
  expect_given(node.inputs, has_lengths ? 1 : 0);
  expect_count("the body's outputs", body.results.size(), node.outputs.size(),
               "the state and the scan values");
}

class Verifier {
 public:
  explicit Verifier(const Graph& graph) : graph_(graph), states_(graph.values.size(), State::Undefined) {}

  void visit(const Block& block) {
    claim_id("block", block.id, graph_.block_count, block_ids_);
    for (const ValueId parameter : block.parameters) define(parameter);
    for (const Node& node : block.nodes) visit(node);
    for (const ValueId result : block.results) read(result);
    for (const ValueId parameter : block.parameters) states_[parameter] = State::OutOfScope;
    for (const Node& node : block.nodes) {
      for (const ValueId output : node.outputs) {
        if (output != kNoValue) states_[output] = State::OutOfScope;
      }
    }
  }

 private:
  enum class State : std::uint8_t { Undefined, Visible, OutOfScope };

  static void claim_id(std::string_view what, std::int32_t id, std::int32_t count,
                       std::unordered_set<std::int32_t>& taken) {
    if (id < 0 || id >= count || !taken.insert(id).second)
      bug("{} id {} is repeated or out of range", what, id);
  }

  const Value& value_at(ValueId id) const {
    if (id < 0 || id >= std::ssize(graph_.values)) bug("value id {} is out of range", id);
    return graph_.values[id];
  }

  void define(ValueId id) {
    const Value& value = value_at(id);
    if (value.constant || states_[id] != State::Undefined) bug("'{}' is defined twice", value.name);
    states_[id] = State::Visible;
  }

  void read(ValueId id) const {
    const Value& value = value_at(id);
    if (!value.constant && states_[id] != State::Visible) bug("'{}' is read out of its scope", value.name);
  }

  void visit(const Node& node) {
    claim_id("node", node.id, graph_.node_count, node_ids_);
    if (!node_names_.insert(node.name).second) bug("two nodes are named '{}'", node.name);
    try {
      check_blocks(node);
    } catch (const Error& error) {
      bug("node '{}': {}", node.name, error.what());
    }
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) read(input);
    }
    for (const Block& block : node.blocks) visit(block);
    for (const ValueId output : node.outputs) {
      if (output != kNoValue) define(output);
    }
  }

  const Graph& graph_;
  std::vector<State> states_;
  std::unordered_set<std::int32_t> block_ids_;
  std::unordered_set<std::int32_t> node_ids_;
  std::unordered_set<std::string_view> node_names_;
};

}  // namespace

void check_blocks(const Node& node) {
  switch (node.control) {
    case Control::None: expect_count("blocks", node.blocks.size(), 0, "it is no control node"); break;
    case Control::If: check_if(node); break;
    case Control::While: check_while(node); break;
    case Control::Loop: check_loop(node); break;
    case Control::Scan: check_scan(node); break;
  }
}

void require_constants(const Graph& graph) {
  for (const Value& value : graph.values) {
    if (!value.missing.empty()) reject("constant '{}': {}", value.name, value.missing);
  }
}

void verify(const Graph& graph) {
  std::unordered_set<std::string_view> names;
  for (const Value& value : graph.values) {
    if (!names.insert(value.name).second) bug("two values are named '{}'", value.name);
  }
  if (graph.output_names.size() != graph.body.results.size()) {
    bug("{} results have {} names", graph.body.results.size(), graph.output_names.size());
  }
  Verifier(graph).visit(graph.body);
}

}  // namespace cleave::graph
