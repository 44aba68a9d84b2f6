#include "plan/report/conditions.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <ranges>
#include <set>
#include <span>
#include <string_view>

#include "support/text.h"

namespace cleave::plan {
namespace {

constexpr std::size_t kLongestCondition = 52;
constexpr std::size_t kMostValuesTried = 64;
constexpr std::size_t kMostOperands = 3;

/// This says how tightly an expression binds, from the loosest.
enum class Binding : std::uint8_t { Or, And, Not, Comparison, Sum, Product, Atom };

struct Notation {
  enum class Form : std::uint8_t { Infix, Prefix, Function, Hidden, Shape, Element };

  /// These are the op's names in all dialects, in lower case and without underscores.
  std::string_view ops;
  Form form = Form::Function;
  std::string_view sign;
  Binding binding = Binding::Atom;
};

using Form = Notation::Form;

constexpr auto kNotations = std::to_array<Notation>({
    {" or logicalor bitwiseor ", Form::Infix, "or", Binding::Or},
    {" and logicaland bitwiseand ", Form::Infix, "and", Binding::And},
    {" not logicalnot ", Form::Prefix, "not ", Binding::Not},
    {" equal eq ", Form::Infix, "==", Binding::Comparison},
    {" notequal ne ", Form::Infix, "!=", Binding::Comparison},
    {" less lt ", Form::Infix, "<", Binding::Comparison},
    {" lessorequal lessequal le ", Form::Infix, "<=", Binding::Comparison},
    {" greater gt ", Form::Infix, ">", Binding::Comparison},
    {" greaterorequal greaterequal ge ", Form::Infix, ">=", Binding::Comparison},
    {" add ", Form::Infix, "+", Binding::Sum},
    {" sub subtract ", Form::Infix, "-", Binding::Sum},
    {" mul multiply ", Form::Infix, "*", Binding::Product},
    {" div divide truediv ", Form::Infix, "/", Binding::Product},
    {" mod ", Form::Infix, "%", Binding::Product},
    {" abs ", Form::Function, "abs"},
    {" sqrt ", Form::Function, "sqrt"},
    {" sigmoid ", Form::Function, "sigmoid"},
    {" reducemax max amax maximum ", Form::Function, "max"},
    {" reducemin min amin minimum ", Form::Function, "min"},
    {" reducemean mean ", Form::Function, "mean"},
    {" reducesum sum ", Form::Function, "sum"},
    {" any ", Form::Function, "any"},
    {" all ", Form::Function, "all"},
    {" identity cast astype squeeze unsqueeze reshape item localscalardense ", Form::Hidden},
    {" shape shapeof ", Form::Shape, ".shape"},
    {" size ", Form::Shape, ".size"},
    {" gather ", Form::Element},
});

/// An op such as "aten.gt.Scalar" has its name in any of its parts.
const Notation* notation_of(const graph::Node& node) {
  for (const auto part : std::views::split(node.op, '.')) {
    std::string word = " ";
    for (const char letter : part) {
      if (letter != '_') word += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    }
    word += ' ';
    for (const Notation& notation : kNotations) {
      if (notation.ops.find(word) != std::string_view::npos) return &notation;
    }
  }
  return nullptr;
}

struct Phrase {
  std::string text;
  Binding binding = Binding::Atom;

  std::string within(Binding outer) const { return binding < outer ? "(" + text + ")" : text; }
};

class Speller {
 public:
  explicit Speller(const graph::Graph& graph) : graph_(graph), makers_(graph.values.size()) {
    graph::for_each_node(graph.body, [&](const graph::Node& node) {
      if (node.control == graph::Control::None && node.outputs.size() == 1 && node.outputs[0] >= 0)
        makers_[node.outputs[0]] = &node;
    });
  }

  /// Starts from a name, and replaces one name after another by its expression wherever the text stays short.
  /// The outermost names have their turn first.
  std::string condition_of(const graph::Node& node) {
    opened_.clear();
    named_.clear();
    std::string text = spell_condition(node);
    const std::size_t outermost = named_.size();
    for (std::size_t next = 0; next < std::min(named_.size(), kMostValuesTried); ++next) {
      const std::size_t known = named_.size();
      opened_.insert(named_[next]);
      std::string longer = spell_condition(node);
      if (next < outermost || longer.size() <= std::max(kLongestCondition, text.size())) {
        text = std::move(longer);
      } else {
        opened_.erase(named_[next]);
        named_.resize(known);
      }
    }
    return text;
  }

 private:
  std::string spell_condition(const graph::Node& node) {
    const graph::Block& block = node.blocks[0];
    if (node.control == graph::Control::If) return spell(node.inputs[0]).text;
    if (node.control == graph::Control::While) return spell(block.results[0]).text;
    if (node.control == graph::Control::Scan)
      return node.inputs.empty() ? "" : "each of " + name(node.inputs.back()).text;
    std::vector<Phrase> tests;
    if (!node.inputs.empty() && node.inputs[0] != graph::kNoValue && !is_endless(node.inputs[0]))
      tests.push_back({name(block.parameters[0]).text + " < " + spell(node.inputs[0]).within(Binding::Sum),
                       Binding::Comparison});
    const Phrase again = spell(block.results[0]);
    // A counted loop hands its predicate on unchanged, or sets it to true.
    if (tests.empty() || (again.text != "true" && source_of(block.results[0]) != block.parameters[1]))
      tests.push_back(again);
    if (tests.size() == 1) return tests[0].text;
    return join(tests, " and ", [](const Phrase& test) { return test.within(Binding::And); });
  }

  /// Exporters give a `while` the largest integer as its trip count.
  bool is_endless(graph::ValueId trips) const {
    const Tensor* scalar = scalar_of(source_of(trips));
    return scalar != nullptr && scalar->integer_at(0) >= INT32_MAX;
  }

  const Tensor* scalar_of(graph::ValueId value) const {
    if (value == graph::kNoValue) return nullptr;
    const graph::Value& own = graph_.values[value];
    return own.constant && own.missing.empty() && own.constant->size() == 1 ? &*own.constant : nullptr;
  }

  const Notation* notation_at(graph::ValueId value) const {
    const graph::Node* maker = value == graph::kNoValue ? nullptr : makers_[value];
    return maker != nullptr && !maker->inputs.empty() ? notation_of(*maker) : nullptr;
  }

  bool has_form(graph::ValueId value, Notation::Form form) const {
    const Notation* notation = notation_at(value);
    return notation != nullptr && notation->form == form;
  }

  graph::ValueId source_of(graph::ValueId value) const {
    while (has_form(value, Form::Hidden)) value = makers_[value]->inputs[0];
    return value;
  }

  /// A name loses its module's path, and the "#2" of a repeat.
  Phrase name(graph::ValueId value) const {
    if (value == graph::kNoValue) return {"?"};
    std::string_view text = graph_.values[value].name;
    if (!text.ends_with('/')) text.remove_prefix(text.rfind('/') + 1);
    const std::size_t mark = text.find_last_not_of("0123456789");
    if (mark != 0 && mark != std::string_view::npos && text[mark] == '#') text = text.substr(0, mark);
    return {std::string(text)};
  }

  Phrase spell(graph::ValueId value) {
    const graph::ValueId source = source_of(value);
    if (const Tensor* scalar = scalar_of(source)) {
      if (scalar->dtype() == DType::Bool) return {scalar->integer_at(0) != 0 ? "true" : "false"};
      return {is_float(scalar->dtype()) ? fmt::format("{:g}", scalar->double_at(0))
                                        : std::to_string(scalar->integer_at(0))};
    }
    const Notation* notation = notation_at(source);
    if (notation == nullptr || makers_[source]->inputs.size() > kMostOperands) return name(source);
    if (!opened_.contains(source)) {
      if (std::ranges::count(named_, source) == 0) named_.push_back(source);
      return name(source);
    }
    return apply(*notation, *makers_[source]).value_or(name(source));
  }

  std::optional<Phrase> apply(const Notation& notation, const graph::Node& node) {
    const graph::ValueId first = node.inputs[0];
    switch (notation.form) {
      case Form::Infix: return apply_infix(notation, node);
      case Form::Prefix:
        if (const Notation* inner = notation_at(source_of(first)); inner != nullptr && inner->sign == "==")
          return apply_infix({.sign = "!=", .binding = inner->binding}, *makers_[source_of(first)]);
        return Phrase{std::string(notation.sign) + spell(first).within(Binding::Atom), notation.binding};
      case Form::Function: {
        // A reduction's further inputs are its axes.
        const bool is_elementwise =
            node.op == "Max" || node.op == "Min" || node.op.find("imum") != node.op.npos;
        const auto operands = std::span(node.inputs).first(is_elementwise ? node.inputs.size() : 1);
        return Phrase{fmt::format("{}({})", notation.sign, join(operands, ", ", [&](graph::ValueId operand) {
                                    return spell(operand).text;
                                  }))};
      }
      case Form::Shape:
        if (node.attributes.contains("start") || node.attributes.contains("end")) return std::nullopt;
        if (notation.sign == ".size" && has_form(first, Form::Shape) && makers_[first]->attributes.empty())
          return Phrase{name(makers_[first]->inputs[0]).text + ".rank"};
        return Phrase{name(first).text + std::string(notation.sign)};
      case Form::Element:
        if (!has_form(first, Form::Shape) || node.inputs.size() != 2) return std::nullopt;
        return Phrase{apply(*notation_at(first), *makers_[first]).value_or(name(first)).text + "[" +
                      spell(node.inputs[1]).text + "]"};
      default: return std::nullopt;
    }
  }

  std::optional<Phrase> apply_infix(const Notation& notation, const graph::Node& node) {
    std::vector<Phrase> operands;
    operands.reserve(node.inputs.size());
    for (const graph::ValueId input : node.inputs) operands.push_back(spell(input));
    // PyTorch has a number as an attribute. Any other attribute would change the op's meaning.
    for (const auto& [key, attribute] : node.attributes) {
      if (key.starts_with('_') || key == "fmod") continue;
      if (key != "other" && key != "b") return std::nullopt;
      if (const auto* number = std::get_if<std::int64_t>(&attribute))
        operands.push_back({std::to_string(*number)});
      if (const auto* number = std::get_if<double>(&attribute))
        operands.push_back({fmt::format("{:g}", *number)});
    }
    if (operands.size() != 2) return std::nullopt;
    // Two numbers would say nothing, and the first is usually a pinned input.
    if (scalar_of(source_of(node.inputs[0])) != nullptr &&
        scalar_of(source_of(node.inputs.back())) != nullptr)
      operands[0] = name(source_of(node.inputs[0]));
    const auto tighter = static_cast<Binding>(static_cast<int>(notation.binding) + 1);
    const Binding left = notation.binding == Binding::Comparison ? tighter : notation.binding;
    return Phrase{
        fmt::format("{} {} {}", operands[0].within(left), notation.sign, operands[1].within(tighter)),
        notation.binding};
  }

  const graph::Graph& graph_;
  /// By value id: the op whose only output it is, or null.
  std::vector<const graph::Node*> makers_;
  /// These values are spelt as expressions.
  std::set<graph::ValueId> opened_;
  /// These are the values that have been met and could be spelt so, in the order in which they were met.
  std::vector<graph::ValueId> named_;
};

void mark_dead_blocks(const Plan& plan, const graph::Block& block, std::vector<bool>& is_dead) {
  for (const graph::Node& node : block.nodes) {
    const auto decided = plan.decided.find(node.id);
    for (const graph::Block& inner : node.blocks) {
      const bool is_then = &inner == node.blocks.data();
      is_dead[inner.id] = is_dead[block.id] || (decided != plan.decided.end() && decided->second != is_then);
      mark_dead_blocks(plan, inner, is_dead);
    }
  }
}

}  // namespace

std::map<std::int32_t, std::string> describe_conditions(const graph::Graph& graph) {
  Speller speller(graph);
  std::map<std::int32_t, std::string> conditions;
  graph::for_each_node(graph.body, [&](const graph::Node& node) {
    if (node.control != graph::Control::None) conditions[node.id] = speller.condition_of(node);
  });
  return conditions;
}

std::vector<bool> find_dead_blocks(const Plan& plan) {
  std::vector<bool> is_dead(plan.graph->block_count);
  mark_dead_blocks(plan, plan.graph->body, is_dead);
  return is_dead;
}

}  // namespace cleave::plan
