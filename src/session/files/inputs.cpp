// The part of inputs.h that reads files, which libcleave-runtime does not link.

#include "session/files/inputs.h"

#include <algorithm>
#include <random>
#include <set>

#include "formats/formats.h"
#include "graph/defaults.h"
#include "session/state.h"
#include "support/error.h"
#include "tensor/literal.h"

namespace cleave::session {
namespace {

namespace fs = std::filesystem;
using graph::Graph;
using graph::Value;
using graph::ValueId;

std::optional<Extents> known_extents(const graph::Type& type) {
  if (!type.shape) return std::nullopt;
  Extents extents;
  for (const graph::Size& size : *type.shape) {
    if (!std::holds_alternative<std::int64_t>(size)) return std::nullopt;
    extents.push_back(std::get<std::int64_t>(size));
  }
  return extents;
}

bool has_name(std::span<const NamedTensor> tensors, std::string_view name) {
  return std::ranges::count(tensors, name, &NamedTensor::name) > 0;
}

/// Returns whether the input is given, either whole or as the members of a sequence.
bool is_given(const Graph& graph, const Value& input, std::span<const NamedTensor> tensors) {
  return std::ranges::any_of(tensors, [&](const NamedTensor& tensor) {
    const std::string& name = tensor.name;
    return name == input.name || (name.substr(0, name.rfind('.')) == input.name && find_member(graph, name));
  });
}

/// Floats lie in [-1, 1). Integers are 0 or 1, which are safe as indices and as counts.
Tensor random_tensor(const Value& input, std::uint64_t seed) {
  const std::optional<Extents> shape = known_extents(input.type);
  if (input.type.sequence)
    reject("--random-inputs: input '{0}' is a sequence, so its length is unknown; give {0}.0 and so on",
           input.name);
  if (!input.type.dtype)
    reject("--random-inputs: input '{}' has no known element type; give its value", input.name);
  if (!shape) {
    reject(
        "--random-inputs: input '{}' is {}, so its size is unknown; give it with --input, or "
        "before the model is compiled, add --shape {}=SIZExSIZE...",
        input.name, to_string(input.type), input.name);
  }
  // The standard fixes this engine's output, but not that of its distributions.
  std::mt19937_64 engine(seed);
  std::vector<double> values(element_count(*shape));
  for (double& value : values) {
    value = is_float(*input.type.dtype) ? static_cast<double>(engine() >> 40U) * 0x1p-23 - 1
                                        : static_cast<double>(engine() >> 63U);
  }
  return Tensor::from_doubles(*input.type.dtype, *shape, values);
}

/// An input that is carried or has a default may be left out.
bool needs_value(const Graph& graph, const Value& input) {
  return find_carried(graph, input.name) == nullptr &&
         graph::find_default(graph, input.name) == graph::kNoValue;
}

std::vector<Tensor> complete_call(const Graph& graph, std::vector<NamedTensor> given,
                                  std::span<const NamedTensor> overrides, const InputOptions& options) {
  // The tensor in a .npy file has no name, but if the model has only one input, it must be that one.
  if (given.size() == 1 && given[0].name.empty()) {
    std::vector<ValueId> inputs = graph.body.parameters;
    if (inputs.size() > 1)
      std::erase_if(inputs, [&](ValueId id) { return !needs_value(graph, graph.values[id]); });
    if (inputs.size() != 1) reject("its array has no name; use --input NAME=FILE");
    given[0].name = graph.values[inputs[0]].name;
  }
  std::erase_if(given, [&](const NamedTensor& tensor) { return has_name(overrides, tensor.name); });
  given.insert(given.end(), overrides.begin(), overrides.end());
  for (const ValueId id : graph.body.parameters) {
    const Value& input = graph.values[id];
    if (options.random && !is_given(graph, input, given) && needs_value(graph, input))
      given.push_back({input.name, random_tensor(input, id)});
  }
  return arrange_inputs(graph, given, options.note,
                        "; use --inputs FILE.npz, --input NAME=VALUE or --random-inputs");
}

}  // namespace

bool names_file(const std::string& text) {
  const fs::path extension = fs::path(text).extension();
  std::error_code ignored;
  return extension == ".npy" || extension == ".npz" || extension == ".pb" || extension == ".safetensors" ||
         (text.find('/') != std::string::npos && fs::exists(text, ignored));
}

Tensor parse_value(const std::string& text, const graph::Type& declared) {
  if (names_file(text)) {
    const std::vector<NamedTensor> tensors = formats::load_tensors(text);
    if (tensors.size() != 1) reject("{} holds {} tensors, but one is needed", text, tensors.size());
    return tensors[0].tensor;
  }
  const Json json = Json::parse(text);
  // A single number is also accepted for shapes like [1], which exporters give to flags.
  const std::optional<Extents> shape = known_extents(declared);
  const bool is_single = !json.is(Json::Kind::Array) && shape && element_count(*shape) == 1;
  return read_literal(json, declared.dtype, is_single ? shape : std::nullopt);
}

std::vector<std::vector<Tensor>> gather_calls(const Graph& graph, const InputOptions& given_options) {
  std::set<std::string> noted;
  InputOptions options = given_options;
  options.note = [&](const std::string& text) {
    if (given_options.note && noted.insert(text).second) given_options.note(text);
  };
  std::vector<NamedTensor> overrides;
  for (const NamedText& value : options.values) {
    located("--input " + value.name, [&] {
      if (has_name(overrides, value.name)) reject("it is given twice");
      const std::optional<Value> member = find_member(graph, value.name);
      const Value& input = member ? *member : graph.values[input_named(graph, value.name)];
      const Tensor tensor = parse_value(value.text, input.type);
      overrides.push_back(
          {value.name, input.type.sequence ? tensor : fit_tensor(input, tensor, options.note)});
    });
  }
  if (options.files.empty()) return {complete_call(graph, {}, overrides, options)};
  std::vector<std::vector<Tensor>> calls;
  for (const fs::path& file : options.files) {
    const std::vector<NamedTensor> given = formats::load_tensors(file);
    calls.push_back(located(file.string(), [&] { return complete_call(graph, given, overrides, options); }));
  }
  return calls;
}

}  // namespace cleave::session
