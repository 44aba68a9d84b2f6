#include "compile/general.h"

#include <algorithm>
#include <deque>
#include <iterator>
#include <optional>
#include <string>
#include <utility>

#include "graph/boundary.h"
#include "graph/boundary_layout.h"
#include "lower/prune.h"
#include "support/error.h"

namespace cleave::compile {
namespace {

std::optional<std::int64_t> declared_size(const graph::Type& type, std::size_t axis) {
  const auto* number = type.shape ? std::get_if<std::int64_t>(&type.shape->at(axis)) : nullptr;
  return number != nullptr ? std::optional(*number) : std::nullopt;
}

Case lower_case(const graph::Graph& graph, lower::Options options, lower::Assumptions& assumptions) {
  options.assumptions = &assumptions;
  ir::Function function = lower::lower(graph, options);
  options.assumptions = nullptr;
  return {std::move(options), std::move(function), assumptions.expects_usual_sizes};
}

Case find_case(const graph::Graph& graph, lower::Options options) {
  lower::Assumptions assumptions;
  try {
    Case usual = lower_case(graph, options, assumptions);
    const auto holds = [&](const Condition& guard) { return guard.holds(*options.sizes.examples); };
    if (std::ranges::all_of(usual.function.guards, holds)) return usual;
  } catch (const Error&) {
    if (!assumptions.expects_usual_sizes) throw;
  }
  options.sizes.are_usual = false;
  return lower_case(graph, std::move(options), assumptions);
}

void add_line(std::string& text, const std::string& line) {
  if (text.find(line) == std::string::npos) text += (text.empty() ? "" : "\n  ") + line;
}

/// Lowering stops at the first node that it refuses, so the others are added to its reasons.
[[noreturn]] void refuse_all(std::string reasons, const graph::Graph& graph, const lower::Options& options) {
  const lower::Findings findings = lower::survey(lower::prune(graph, options), options.custom_ops);
  for (const auto& [id, refusal] : findings.refusals) {
    if (refusal.is_certain) add_line(reasons, refusal.message);
  }
  unsupported("{}", reasons);
}

std::vector<Case> find_cases(const graph::Graph& graph, const lower::Options& options) {
  constexpr std::size_t kMostCases = 32;
  constexpr int kMostLowerings = 256;
  std::vector<Case> cases;
  std::optional<Error> first_failure;
  std::string refusals;
  std::deque<lower::Options> untried{options};
  bool tries_unusual = false;
  for (int lowerings = 0; !untried.empty(); untried.pop_front()) {
    if (++lowerings > kMostLowerings && cases.empty()) break;
    if (lowerings > kMostLowerings || cases.size() > kMostCases) {
      const std::vector<Condition>& guards = cases.back().function.guards;
      throw ir::OpenSize{guards.empty() ? 0 : guards.back().value, "which of many cases applies"};
    }
    const std::size_t given = untried.front().sizes.answers.size();
    lower::Assumptions assumptions;
    try {
      cases.push_back(lower_case(graph, untried.front(), assumptions));
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Bug) throw;
      if (error.kind() == ErrorKind::Unsupported) add_line(refusals, error.what());
      first_failure = first_failure.value_or(error);
    }
    // Each answer that was left to be no leads to the cases in which it is yes.
    for (std::size_t question = given; question < assumptions.answers.size(); ++question) {
      std::vector<bool>& answers = untried.emplace_back(untried.front()).sizes.answers;
      answers.resize(question);
      answers.push_back(true);
    }
    if (assumptions.expects_usual_sizes && !std::exchange(tries_unusual, true))
      untried.emplace_back(options).sizes.are_usual = false;
  }
  if (!refusals.empty()) refuse_all(refusals, graph, options);
  if (cases.empty()) throw Error(first_failure.value());
  return cases;
}

/// A branch on sizes may give a value whose rank only the run knows, which some ops cannot take. Each way
/// through such a model is then a case of its own.
auto deciding_if_needed(const auto& find, const graph::Graph& graph, lower::Options options) {
  try {
    return find(graph, options);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unsupported) throw;
  }
  options.sizes.decides_comparisons = true;
  return find(graph, options);
}

/// Returns a call with the declared types. Bit `n` of `empties` leaves the `n`th sequence or optional empty.
std::vector<Tensor> declared_call(const graph::Graph& graph, std::size_t empties) {
  std::vector<Tensor> call;
  std::vector<Tensor> layouts;
  for (const graph::ValueId id : graph.body.parameters) {
    const graph::Type& type = graph.values[id].type;
    Extents shape;
    for (std::size_t axis = 0; axis < type.shape->size(); ++axis)
      shape.push_back(declared_size(type, axis).value_or(0));
    call.emplace_back(*type.dtype, shape);
    if (graph::is_plain(type)) continue;
    std::optional<std::vector<Tensor>> tensors;
    if (empties % 2 == 0 || !type.optional) tensors.emplace(empties % 2 == 0 ? 1 : 0, call.back());
    empties /= 2;
    graph::PackedInput packed = graph::pack_input(graph.values[id], tensors);
    call.back() = std::move(packed.elements);
    layouts.push_back(std::move(packed.layout));
  }
  call.insert(call.end(), layouts.begin(), layouts.end());
  return call;
}

}  // namespace

bool declares_its_inputs(const graph::Graph& graph) {
  return std::ranges::all_of(graph.body.parameters, [&](graph::ValueId id) {
    const graph::Type& type = graph.values[id].type;
    return type.dtype && type.shape;
  });
}

lower::Options for_declared_inputs(const graph::Graph& graph, lower::Options options) {
  for (const graph::ValueId id : graph.body.parameters) {
    const graph::Value& input = graph.values[id];
    if (!graph::is_plain(input.type))
      unsupported("input '{}' is a sequence or optional, but a bundle takes only tensors", input.name);
    if (!input.type.dtype) reject("input '{}' has no known element type, which a bundle needs", input.name);
    if (!input.type.shape) reject("input '{0}' has no known rank; add --shape {0}=SIZExSIZE...", input.name);
    Shape& shape = options.inputs.emplace_back(ir::Type{*input.type.dtype}).shape;
    for (std::size_t axis = 0; axis < input.type.shape->size(); ++axis) {
      const std::optional<std::int64_t> size = declared_size(input.type, axis);
      shape.push_back(size ? Dim(*size) : Symbol{options.sizes.count++});
    }
  }
  return options;
}

lower::Options for_inputs_like(const graph::Graph& graph, std::span<const Tensor> call,
                               lower::Options options) {
  Extents& examples = options.sizes.examples.emplace();
  for (const Tensor& input : call) options.inputs.push_back({input.dtype(), to_shape(input.shape())});
  const auto open = [&](std::size_t input, std::size_t axis) {
    examples.push_back(call[input].shape()[axis]);
    options.inputs[input].shape[axis] = Symbol{options.sizes.count++};
  };
  std::size_t layout = graph.body.parameters.size();
  for (std::size_t input = 0; input < graph.body.parameters.size(); ++input) {
    const graph::Type& type = graph.values[graph.body.parameters[input]].type;
    const int form = graph::is_plain(type) ? graph::kAsItIs : call[layout++].rank();
    if (form == graph::kTable) {
      open(input, 0);
      open(layout - 1, 0);
    }
    if (form != graph::kAsItIs || type.sequence) continue;
    for (int axis = 0; axis < call[input].rank(); ++axis) {
      if (!declared_size(type, axis)) open(input, axis);
    }
  }
  return options;
}

Case case_of_call(const graph::Graph& graph, lower::Options options) {
  return deciding_if_needed(find_case, graph, std::move(options));
}

std::vector<Case> all_cases(const graph::Graph& graph, const lower::Options& options) {
  return deciding_if_needed(find_cases, graph, options);
}

std::vector<Case> all_declared_cases(const graph::Graph& graph, const lower::Options& options) {
  const auto packed = std::ranges::count_if(
      graph.body.parameters, [&](graph::ValueId id) { return !graph::is_plain(graph.values[id].type); });
  if (packed == 0) return all_cases(graph, for_declared_inputs(graph, options));
  // Each such input doubles the forms, so beyond this many only the form with none empty is compiled.
  constexpr int kMostVaried = 3;
  const std::size_t forms = packed <= kMostVaried ? std::size_t{1} << packed : 1;
  std::vector<Case> cases;
  std::optional<Error> first_failure;
  for (std::size_t empties = 0; empties < forms; ++empties) {
    lower::Options form = for_inputs_like(graph, declared_call(graph, empties), options);
    form.sizes.examples.reset();
    try {
      std::ranges::move(all_cases(graph, form), std::back_inserter(cases));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Invalid && error.kind() != ErrorKind::RunFailed) throw;
      first_failure = first_failure.value_or(error);
    }
  }
  if (cases.empty()) throw Error(first_failure.value());
  return cases;
}

}  // namespace cleave::compile
