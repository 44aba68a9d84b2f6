#include "lower/boundary_items.h"

#include "graph/boundary.h"
#include "graph/boundary_layout.h"
#include "lower/sequence.h"
#include "lower/strings.h"

namespace cleave::lower {
namespace {

using Kind = Form::Kind;

Item unpack_input(const graph::Type& type, Expr elements, Expr layout) {
  if (layout.rank() == graph::kAbsent) return {};
  if (layout.rank() == graph::kAsItIs) return type.sequence ? list_of(elements.dtype(), {}) : Item(elements);
  Form form{.kind = Kind::Packed, .dtype = elements.dtype()};
  form.shared_sizes.resize(elements.rank() - 1);
  for (std::size_t axis = 0; type.shape && axis < form.shared_sizes.size(); ++axis) {
    if (const auto* size = std::get_if<std::int64_t>(&type.shape->at(axis))) form.shared_sizes[axis] = *size;
  }
  return {form,
          {reshape(elements, {elements.size(0)}),
           conform(layout, {layout.size(0), elements.rank()}, "a sequence's table")}};
}

/// The elements of all the item's tensors as a vector, and the rank and the sizes of each.
std::pair<Expr, Expr> flatten_item(Builder& builder, const Item& item) {
  const Exprs& parts = item.parts;
  if (item.form.kind == Kind::AnyRank)
    return {parts[0], ir::concat({integers(builder, parts[1].shape()), parts[1]}, 0)};
  if (item.form.kind == Kind::Packed) {
    const std::int64_t rank = std::ssize(item.form.shared_sizes);
    const Expr ranks = fill(builder, {DType::I64, {length_of(item), 1}}, static_cast<double>(rank));
    return {parts[0], flatten(ir::concat({ranks, slice(parts[1], 1, 1, rank)}, 1))};
  }
  Exprs elements{fill(builder, {item.form.dtype, {0}}, 0)};
  Shape shapes;
  for (const Expr tensor : parts) {
    elements.push_back(flatten(tensor));
    shapes = chain(std::move(shapes), Shape{tensor.rank()}, tensor.shape());
  }
  return {ir::concat(elements, 0), integers(builder, shapes)};
}

}  // namespace

Items inputs_from(const graph::Graph& graph, const Exprs& parameters) {
  Items inputs;
  std::size_t next_layout = graph.body.parameters.size();
  for (const graph::ValueId id : graph.body.parameters) {
    const graph::Type& type = graph.values[id].type;
    const Expr elements = parameters.at(inputs.size());
    inputs.push_back(graph::is_plain(type) ? elements
                                           : unpack_input(type, elements, parameters.at(next_layout++)));
  }
  return inputs;
}

Exprs results_for(Builder& builder, const Items& outputs) {
  Exprs results;
  Exprs layouts;
  for (const Item& output : outputs) {
    const Form& form = output.form;
    if (form.kind == Kind::Tensor && !form.optional) {
      results.push_back(output.tensor());
      continue;
    }
    if (form.kind == Kind::Strings) {
      results.push_back(bytes_of_strings(output));
      continue;
    }
    const auto [elements, shapes] = flatten_item(builder, without_flag(output));
    const Expr is_present = form.optional ? reshape(cast(output.parts.back(), DType::I64), {1})
                                          : integers(builder, {form.kind == Kind::Absent ? 0 : 1});
    const Expr header = integers(builder, {std::ssize(results), form.is_sequence() ? 1 : 0});
    layouts.push_back(ir::concat({header, is_present, shapes}, 0));
    results.push_back(elements);
  }
  return chain(results, layouts);
}

}  // namespace cleave::lower
