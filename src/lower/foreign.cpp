#include "lower/foreign.h"

#include <utility>

#include "support/error.h"

namespace cleave::lower {
namespace {

/// An output of unknown rank may have up to this many axes. What reads it is compiled once for each rank.
constexpr int kMostForeignAxes = 6;

/// Wraps a routine so that each output of unknown rank comes as its flat elements, followed by its shape.
Routine with_flat_outputs(Routine routine, std::vector<bool> is_flat) {
  routine.run = [run = std::move(routine.run), is_flat = std::move(is_flat)](std::span<const Tensor> inputs) {
    std::vector<Tensor> parts;
    const std::vector<Tensor> outputs = run(inputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Tensor& output = outputs[i];
      if (i >= is_flat.size() || !is_flat[i]) {
        parts.push_back(output);
        continue;
      }
      if (output.rank() > kMostForeignAxes) {
        fail_run("gave {}, but an output may have only {} axes unless the model's file states its rank",
                 describe(output), kMostForeignAxes);
      }
      parts.push_back(output.reshaped({output.size()}));
      parts.push_back(Tensor::from_integers(DType::I64, {output.rank()}, output.shape()));
    }
    return parts;
  };
  return routine;
}

}  // namespace

Items lower_foreign(const Site& site, const Routine& routine, std::span<const graph::Value> values) {
  std::vector<Form> forms;
  std::vector<bool> is_flat;
  std::vector<ir::Type> types;
  std::vector<Symbol> symbols;
  const auto open_size = [&] { return Dim(symbols.emplace_back(site.builder.symbol())); };
  for (const graph::ValueId output : site.node.outputs) {
    const graph::Type& type = values[output].type;
    const DType dtype = type.dtype.value();
    is_flat.push_back(!type.shape);
    if (!type.shape) {
      forms.push_back({Form::Kind::AnyRank, dtype, axis_range(0, kMostForeignAxes + 1)});
      types.push_back({dtype, {open_size()}});
      types.push_back({DType::I64, {open_size()}});
      continue;
    }
    forms.push_back({Form::Kind::Tensor, dtype, {static_cast<int>(type.shape->size())}});
    Shape& shape = types.emplace_back(ir::Type{dtype}).shape;
    for (const graph::Size& size : *type.shape) {
      const auto* number = std::get_if<std::int64_t>(&size);
      shape.push_back(number != nullptr ? Dim(*number) : open_size());
    }
  }
  return assemble(forms, call(site.builder, with_flat_outputs(routine, std::move(is_flat)),
                              site.inputs.empty() ? Exprs{} : site.tensors(), types, std::move(symbols)));
}

}  // namespace cleave::lower
