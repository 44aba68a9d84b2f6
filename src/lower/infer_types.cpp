#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ir/builder/fold.h"
#include "lower/flops.h"
#include "lower/lowering.h"
#include "lower/sequence.h"
#include "support/error.h"

namespace cleave::lower {
namespace {

using Kind = Form::Kind;

void type_empty_optional(const graph::Node& node, graph::Type& type) {
  if (const auto stated = node.type_attributes.find("type"); stated != node.type_attributes.end())
    type = stated->second;
  type.optional = true;
}

/// Puts 1 in place of each open size, and of each unknown element of a tensor that could list sizes.
void settle(Item& item) {
  constexpr std::int64_t kMostListed = 64;
  if (item.form.kind != Kind::Tensor && item.form.kind != Kind::List) return;
  for (Expr& part : item.parts) {
    Extents shape;
    for (const Dim& size : part.shape()) shape.push_back(size.constant().value_or(1));
    if (shape.size() > 1 || element_count(shape) > kMostListed) {
      part = part.builder().parameter({part.dtype(), to_shape(shape)});
    } else if (!constant_of(part)) {
      const std::vector<double> ones(element_count(shape), 1);
      part = part.builder().constant(Tensor::from_doubles(part.dtype(), shape, ones));
    }
  }
}

/// Lowers a graph for the types alone, and goes on past whatever fails.
class Survey final : public Lowering {
 public:
  Survey(const graph::Graph& graph, const Options& options, const Samples& samples)
      : Lowering(graph, options), samples_(samples) {
    builder().fold_limit = 1 << 12;  // Enough for any table of sizes, and no weight is read.
    builder().assumes_nonempty = true;
    for (const graph::Value& value : graph.values) {
      types_.push_back(value.constant && value.missing.empty() ? graph::type_of(*value.constant)
                                                               : value.type);
    }
  }

  Findings run() {
    Items inputs;
    for (const graph::ValueId input : graph().body.parameters) inputs.push_back(declared(input, true));
    enter(graph().body, inputs);
    std::vector<graph::Type> formulas = types_;
    for (const auto& [value, shape] : shapes_)
      std::ranges::transform(shape, formulas[value].shape->begin(),
                             [&](const Dim& size) { return formula(size); });
    return {std::move(types_),   std::move(flops_),   std::move(estimates_),
            std::move(formulas), std::move(decided_), std::move(refusals_)};
  }

 private:
  /// A stand-in for a value, of the type that the file states. Only the inputs' symbols are trusted.
  Item declared(graph::ValueId value, bool is_input) {
    const graph::Type& type = graph().values[value].type;
    if (!type.dtype || !type.shape || type.sequence || type.optional) return unknown();
    Shape shape;
    for (const graph::Size& size : *type.shape) {
      const auto* number = std::get_if<std::int64_t>(&size);
      const auto* name = std::get_if<std::string>(&size);
      if (name != nullptr && is_input) {
        const Symbol symbol = symbols_.emplace(*name, builder().symbol()).first->second;
        names_[symbol.id] = *name;
        shape.emplace_back(symbol);
      } else {
        shape.push_back(number != nullptr && *number >= 0 ? Dim(*number) : Dim(builder().symbol()));
      }
    }
    return builder().parameter({*type.dtype, shape});
  }

  graph::Size spell(const Dim& size) const {
    if (size.is_constant()) return size.offset();
    const auto name = size.symbol() ? names_.find(size.symbol()->id) : names_.end();
    return name != names_.end() ? graph::Size(name->second) : graph::Size();
  }

  graph::Size formula(const Dim& size) const {
    if (size.is_constant()) return size.offset();
    return to_string(size, [&](Symbol symbol) {
      return names_.contains(symbol.id) ? names_.at(symbol.id) : fmt::format("?{}", symbol.id);
    });
  }

  /// An item whose sizes are known stays, since its elements may be known too.
  Item as_sampled(graph::ValueId value, Item item) {
    const auto sample = samples_.find(value);
    if (sample == samples_.end() || guesses_ > 0 || item.form.optional) return item;
    const bool is_sized =
        item.form.kind == Kind::Tensor && std::ranges::all_of(item.parts[0].shape(), &Dim::is_constant);
    return is_sized ? item : builder().parameter(sample->second);
  }

  void define(graph::ValueId value, Item item) override {
    item = as_sampled(value, std::move(item));
    const Form& form = item.form;
    if (!graph().values[value].missing.empty()) return Lowering::define(value, declared(value, false));
    if (graph().values[value].constant) return Lowering::define(value, std::move(item));
    graph::Type& type = types_[value];
    shapes_.erase(value);
    if (form.kind == Kind::Unknown) type.shape = graph().values[value].type.shape;
    if (form.is_tensor() || form.is_sequence()) {
      type = {
          .dtype = form.dtype, .sequence = form.is_sequence(), .optional = form.optional || type.optional};
    }
    if (form.kind == Kind::Tensor && guesses_ > 0) {
      type.shape = graph().values[value].type.shape;
    } else if (form.kind == Kind::Tensor) {
      shapes_[value] = item.parts[0].shape();
      type.shape.emplace();
      for (const Dim& size : item.parts[0].shape()) type.shape->push_back(spell(size));
    }
    Lowering::define(value, form.kind == Kind::AnyRank ? unknown() : std::move(item));
  }

  /// Returns the inputs with stand-ins of the given rank in place of the first `forgotten` inputs, and of
  /// those whose rank is unknown.
  std::optional<Items> stand_ins(const graph::Node& node, Items inputs, std::size_t forgotten, int rank,
                                 bool ones) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Kind kind = inputs[i].form.kind;
      if (kind != Kind::Unknown && (i >= forgotten || kind != Kind::Tensor)) continue;
      const graph::Type& type = types_[node.inputs[i]];
      if (!type.dtype) return std::nullopt;
      Shape shape(rank);
      for (Dim& size : shape) size = ones ? Dim(1) : builder().symbol();
      const Expr tensor = builder().parameter({*type.dtype, shape});
      inputs[i] = type.sequence ? list_of(*type.dtype, {tensor}) : tensor;
    }
    return inputs;
  }

  bool try_guess(const graph::Node& node, const std::optional<Items>& inputs) {
    ++guesses_;
    const std::optional<Items> outputs = inputs ? try_apply(node, *inputs) : std::nullopt;
    for (std::size_t i = 0; outputs && i < node.outputs.size(); ++i) {
      if (node.outputs[i] != graph::kNoValue) define(node.outputs[i], (*outputs)[i]);
    }
    --guesses_;
    return outputs.has_value();
  }

  /// Finds the outputs' element types, which an exported region needs, by trying shapes that suit the op.
  /// Returns whether any did.
  bool guess_dtypes(const graph::Node& node, const Items& inputs) {
    if (find_rule(graph(), node) == nullptr) return false;
    for (const std::size_t forgotten : {std::size_t{0}, std::size_t{1}, inputs.size()}) {
      for (const int rank : {1, 4, 3, 2, 5}) {
        if (try_guess(node, stand_ins(node, inputs, forgotten, rank, false))) return true;
        if (try_guess(node, stand_ins(node, inputs, forgotten, rank, true))) return true;
      }
    }
    return false;
  }

  /// Types a block that lowering did not reach.
  void visit(const graph::Block& block) {
    ir::Scope scope;
    builder().within(scope, [&] {
      Items arguments;
      for (const graph::ValueId parameter : block.parameters) arguments.push_back(declared(parameter, false));
      enter(block, arguments);
    });
  }

  /// A loop that `failed` may have been typed for its first iteration only.
  void visit_unfinished_blocks(const graph::Node& node, bool failed) {
    for (const graph::Block& block : node.blocks) {
      const bool is_unreached = !block.nodes.empty() && !reached_[block.nodes[0].id];
      if (is_unreached || (failed && !block.parameters.empty())) visit(block);
    }
  }

  /// An output of a control node has the element type of what its blocks give in its place.
  void inherit_dtype(const graph::Node& node, std::size_t output) {
    const std::size_t result = output + (node.control == graph::Control::Loop ? 1 : 0);
    graph::Type& type = types_[node.outputs[output]];
    for (auto block = node.blocks.rbegin(); block != node.blocks.rend() && !type.dtype; ++block) {
      if (result >= block->results.size()) continue;
      type.dtype = types_[block->results[result]].dtype;
      type.sequence = types_[block->results[result]].sequence;
    }
  }

  std::optional<Items> apply_and_count(const graph::Node& node, const Items& inputs) {
    if (!node.blocks.empty()) {
      // After each failure the blocks are visited again. Without this limit, that would double the work at
      // each level of nesting.
      constexpr int kMostFailures = 2;
      int& failures = failures_[node.id];
      std::optional<Items> outputs = failures < kMostFailures ? try_apply(node, inputs) : std::nullopt;
      failures += outputs ? 0 : 1;
      return outputs;
    }
    ir::Scope scope;
    std::optional<Items> outputs;
    builder().within(scope, [&] { outputs = try_apply(node, inputs); });
    size_guesses_.learn(builder(), scope.block);
    flops_[node.id] = outputs && guesses_ == 0 ? count_flops(builder(), scope.block) : std::nullopt;
    estimates_[node.id] = flops_[node.id];
    if (outputs && !flops_[node.id])
      estimates_[node.id] = estimate_flops(builder(), scope.block, size_guesses_);
    builder().splice(std::move(scope));
    return outputs;
  }

  std::optional<std::string> refusal_of(const graph::Node& node, Items inputs, bool settles) {
    try {
      ir::Scope scope;
      builder().within(scope, [&] {
        if (settles) std::ranges::for_each(inputs, settle);
        Lowering::apply(node, inputs);
      });
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Unsupported) return error.what();
    }
    return std::nullopt;
  }

  /// Applies the rule of an operation that has just failed again, to hear its reason. If the reason stays
  /// when nothing is left open, no call can remove it.
  void note_refusal(const graph::Node& node, const Items& inputs) {
    if (const std::optional<std::string> message = refusal_of(node, inputs, /*settles=*/false))
      refusals_[node.id] = {*message, message == refusal_of(node, inputs, /*settles=*/true)};
  }

  /// Where an input's rank is unknown, a reason counts only if two quite different ranks both give it.
  void note_refusal_for_any_rank(const graph::Node& node, const Items& inputs) {
    const auto refusal_for = [&](int rank) {
      const std::optional<Items> guessed = stand_ins(node, inputs, 0, rank, true);
      return guessed ? refusal_of(node, *guessed, /*settles=*/true) : std::nullopt;
    };
    const std::optional<std::string> message = refusal_for(1);
    if (message && message == refusal_for(4)) refusals_[node.id] = {*message, true};
  }

  Items apply(const graph::Node& node, Items inputs) override {
    reached_[node.id] = true;
    decided_.erase(node.id);
    if (node.control == graph::Control::If && guesses_ == 0 && inputs[0].form.kind == Kind::Tensor) {
      if (const auto predicate = fill_of(inputs[0].parts[0])) decided_[node.id] = *predicate != 0;
    }
    const bool known =
        std::ranges::none_of(inputs, [](const Item& each) { return each.form.kind == Kind::Unknown; });
    const std::optional<Items> lowered = known ? apply_and_count(node, inputs) : std::nullopt;
    Items outputs = lowered.value_or(Items(node.outputs.size(), unknown()));
    if (!known && !node.blocks.empty()) try_guess(node, stand_ins(node, inputs, 0, 1, true));
    const bool has_failed = !lowered && !guess_dtypes(node, inputs);
    if (!lowered && node.blocks.empty() && guesses_ == 0 && unsupported_parts(graph(), node, {}).empty()) {
      if (known) note_refusal(node, inputs);
      if (!known && has_failed) note_refusal_for_any_rank(node, inputs);
    }
    visit_unfinished_blocks(node, known && !lowered);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == graph::kNoValue) continue;
      if (outputs[i].form.kind == Kind::Absent) type_empty_optional(node, types_[node.outputs[i]]);
      if (outputs[i].form.kind != Kind::Unknown) continue;
      inherit_dtype(node, i);
      outputs[i] = declared(node.outputs[i], false);
    }
    return outputs;
  }

  const Samples& samples_;
  std::vector<graph::Type> types_;
  /// These are the shapes from which the types were spelt.
  std::map<graph::ValueId, Shape> shapes_;
  std::map<std::int32_t, bool> decided_;
  std::map<std::int32_t, Refusal> refusals_;
  std::vector<std::optional<double>> flops_ = std::vector<std::optional<double>>(graph().node_count);
  std::vector<std::optional<double>> estimates_ = flops_;
  SizeGuesses size_guesses_;
  std::vector<bool> reached_ = std::vector<bool>(graph().node_count);
  /// By the id of a control node.
  std::map<std::int32_t, int> failures_;
  std::map<std::string, Symbol> symbols_;
  std::map<std::int32_t, std::string> names_;
  /// While it is above 0, shapes rest on a guessed rank, and are not recorded.
  int guesses_ = 0;
};

}  // namespace

std::vector<graph::Type> infer_types(const graph::Graph& graph, runtime::CustomOps* custom_ops) {
  return survey(graph, custom_ops).types;
}

Findings survey(const graph::Graph& graph, runtime::CustomOps* custom_ops, const Samples& samples) {
  const Options options{.custom_ops = custom_ops};
  return Survey(graph, options, samples).run();
}

}  // namespace cleave::lower
