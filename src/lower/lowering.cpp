#include "lower/lowering.h"

#include <algorithm>
#include <utility>

#include "graph/called.h"
#include "lower/arguments.h"
#include "lower/aten/rules.h"
#include "lower/custom.h"
#include "lower/deviation.h"
#include "lower/foreign.h"
#include "lower/onnx/rules.h"
#include "lower/packed_constants.h"
#include "lower/probe_call.h"
#include "lower/strings.h"
#include "lower/tvm/rules.h"
#include "support/error.h"

namespace cleave::lower {
namespace {

using Kind = Form::Kind;

/// A block is lowered again for each attempt at a loop around it, and twice if it is a condition. That can
/// multiply from level to level, so these constants limit the total work.
constexpr std::int64_t kLeastAllowance = 100'000;
constexpr std::int64_t kAllowancePerNode = 512;

Items apply_rule(const Rule& rule, Site site) {
  for (std::size_t input = rule.most_inputs; input < site.inputs.size(); ++input) {
    if (site.has(input)) unsupported("input {} is not supported", input);
  }
  if (std::optional<Items> moved = move_strings(rule, site)) return *std::move(moved);
  if (std::optional<Item> step = step_towards_deviation(rule, site)) return {*std::move(step)};
  if (rule.trait != Rule::kWide) return rule.lower(site).items;
  std::optional<DType> narrow;
  for (Item& input : site.inputs) {
    if (input.form.kind != Kind::Tensor || !is_float(input.form.dtype)) continue;
    narrow = narrow.value_or(input.form.dtype);
    if (const DType wide = compute_type(input.form.dtype); wide != input.form.dtype)
      input = cast(input.tensor(), wide);
  }
  Items outputs = rule.lower(site).items;
  for (Item& output : outputs) {
    if (narrow && output.form.dtype != *narrow && output.form.dtype == compute_type(*narrow))
      output = cast(output.tensor(), *narrow);
  }
  return outputs;
}

/// Returns how many of the node's first inputs must have a known rank. The node only passes the other inputs
/// on.
std::size_t ranked_inputs(const graph::Node& node) {
  if (node.control == graph::Control::While || node.op == "Identity") return 0;
  return std::min(node.inputs.size(), node.control == graph::Control::Loop ? 2 : SIZE_MAX);
}

}  // namespace

std::string describe(const graph::Node& node) { return fmt::format("node '{}' ({})", node.name, node.op); }

const Rule* find_rule(const graph::Graph& graph, const graph::Node& node) {
  const graph::Dialect dialect = graph::dialect_of(graph, node);
  if (dialect == graph::Dialect::Aten) return aten::find_rule(node);
  return dialect == graph::Dialect::Onnx ? onnx::find_rule(node.domain, node.op)
                                         : tvm::find_rule(dialect, node);
}

Lowering::Lowering(const graph::Graph& graph, const Options& options)
    : graph_(graph),
      options_(options),
      builder_(options.sizes),
      items_(graph.values.size()),
      allowance_(kLeastAllowance + (kAllowancePerNode * graph.node_count)) {
  for (const graph::Probe& probe : options.probes) probes_[{probe.point, probe.id}].push_back(&probe);
}

void Lowering::define(graph::ValueId value, Item item) {
  if (item.form.kind == Kind::Tensor) builder_.name(item.parts[0], graph_.values[value].name);
  items_[value] = std::move(item);
}

Item Lowering::item_of(graph::ValueId value) {
  if (value == graph::kNoValue) return {};
  if (const auto& constant = graph_.values[value].constant) define(value, constant_item(builder_, *constant));
  return items_[value];
}

Items Lowering::enter(const graph::Block& block, const Items& arguments) {
  if (arguments.size() != block.parameters.size()) {
    reject("a block has {} inputs, but is given {} values", block.parameters.size(), arguments.size());
  }
  if (options_.count_blocks) builder_.append({.op = ir::Count{block.id}});
  for (std::size_t i = 0; i < arguments.size(); ++i) define(block.parameters[i], arguments[i]);
  const Builder::Source outer = builder_.source;
  call_probes(graph::Probe::Point::BlockStart, block.id);
  Items results = continue_block(block, 0);
  builder_.source = outer;
  return results;
}

Items Lowering::enter_inner(const graph::Block& block, const Items& arguments) {
  allowance_ -= std::ssize(block.nodes);
  if (allowance_ < 0) {
    unsupported(
        "loops are nested too deeply for their types to be settled; nest fewer of those that lie in a "
        "condition, or "
        "that carry a sequence or change a rank");
  }
  try {
    return enter(block, arguments);
  } catch (const Error&) {
    failed_inside_block_ = true;
    throw;
  }
}

Items Lowering::continue_block(const graph::Block& block, std::size_t first_node) {
  for (std::size_t index = first_node; index < block.nodes.size(); ++index) {
    const graph::Node& node = block.nodes[index];
    builder_.source = {node.id, options_.devices.empty() ? ir::kHost : options_.devices[node.id]};
    Items inputs;
    for (const graph::ValueId input : node.inputs) inputs.push_back(item_of(input));
    for (std::size_t i = 0; i < ranked_inputs(node); ++i) {
      if (inputs[i].form.kind != Kind::AnyRank || inputs[i].form.optional) continue;
      return split_by_rank(node.inputs[i], [&] { return continue_block(block, index); });
    }
    Items outputs = apply(node, std::move(inputs));
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] != graph::kNoValue) define(node.outputs[i], std::move(outputs[i]));
    }
    call_probes(graph::Probe::Point::AfterNode, node.id);
  }
  call_probes(graph::Probe::Point::BlockEnd, block.id);
  Items results;
  for (const graph::ValueId result : block.results) results.push_back(item_of(result));
  return results;
}

void Lowering::call_probes(graph::Probe::Point point, std::int32_t id) {
  const auto here = probes_.find({point, id});
  if (here == probes_.end()) return;
  for (const graph::Probe* probe : here->second) {
    Items items;
    for (const graph::ValueId value : probe->values) items.push_back(item_of(value));
    if (auto replacement = call_probe(builder_, *probe, items)) define(probe->values[0], *replacement);
  }
}

Items Lowering::split_by_rank(graph::ValueId value, const Path& rest) {
  // Each split may double the code that follows it.
  constexpr int kMaxSplits = 1024;
  if (++rank_splits_ > kMaxSplits) {
    unsupported("the rank of '{}' depends on too many branches; pinning inputs would decide some",
                graph_.values[value].name);
  }
  const Item whole = items_[value];
  Item others = whole;
  const int rank = others.form.ranks.back();
  others.form.ranks.pop_back();
  const Path first = [&] {
    items_[value] = with_rank(whole, rank);
    return rest();
  };
  const Path second = [&] {
    items_[value] = others.form.ranks.size() == 1 ? with_rank(whole, others.form.ranks[0]) : others;
    return rest();
  };
  try {
    Items results = fork(is_equal(integer(builder_, whole.parts[1].size(0)), rank), first, second);
    items_[value] = whole;
    return results;
  } catch (const Error&) {
    items_[value] = whole;
    throw;
  }
}

std::optional<Items> Lowering::try_apply(const graph::Node& node, const Items& inputs) {
  ir::Scope scope;
  Items outputs;
  try {
    builder().within(scope, [&] { outputs = Lowering::apply(node, inputs); });
  } catch (const Error&) {
    return std::nullopt;
  }
  builder().splice(std::move(scope));
  return outputs;
}

Items Lowering::apply(const graph::Node& node, Items inputs) {
  const Site site{builder_, node, graph::opset_of(graph_, node), std::move(inputs)};
  const auto dispatch = [&] {
    switch (node.control) {
      case graph::Control::If: return lower_if(site);
      case graph::Control::While: return lower_while(site);
      case graph::Control::Loop: return lower_loop(site);
      case graph::Control::Scan:
        if (node.op == "SequenceMap" || node.op == "sequence_map") return lower_sequence_map(site);
        return site.opset < 9 ? lower_batched_scan(site) : lower_scan(site);
      case graph::Control::None: break;
    }
    if (options_.is_foreign(node)) return lower_foreign(site, options_.foreign->at(node.id), graph_.values);
    if (custom_attributes(node, options_)) return lower_custom(site, *options_.custom_ops);
    const Rule* rule = find_rule(graph_, node);
    if (rule == nullptr) unsupported("the op is not supported");
    return apply_rule(*rule, site);
  };
  return located(describe(node), [&] {
    check_arguments(site);
    Items outputs = dispatch();
    for (std::size_t i = outputs.size(); i < node.outputs.size(); ++i) {
      if (site.wants(i))
        reject("it has {} outputs, but the op gives {}", node.outputs.size(), outputs.size());
    }
    return outputs;
  });
}

}  // namespace cleave::lower
