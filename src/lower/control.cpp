// The control flow that all dialects share.

#include <algorithm>
#include <array>
#include <utility>

#include "lower/lowering.h"
#include "lower/sequence.h"
#include "support/error.h"

namespace cleave::lower {
namespace {

/// Runs `action` in `scope`. Returns why it is ill-typed, if it is.
std::optional<Error> attempt(Builder& builder, ir::Scope& scope, const std::function<void()>& action) {
  try {
    builder.within(scope, action);
    return std::nullopt;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Invalid) throw;
    return error;
  }
}

std::vector<Form> join_all(const Items& a, const Items& b, std::int32_t first_inner) {
  if (a.size() != b.size()) reject("one path gives {} values, but another gives {}", a.size(), b.size());
  std::vector<Form> forms;
  forms.reserve(a.size());
  for (std::size_t i = 0; i < a.size(); ++i) forms.push_back(join(a[i], b[i], first_inner));
  return forms;
}

Exprs all_parts(Builder& builder, const Items& items, const std::vector<Form>& forms) {
  Exprs parts;
  for (std::size_t i = 0; i < items.size(); ++i)
    parts = chain(std::move(parts), parts_in(builder, items[i], forms[i]));
  return parts;
}

Items after(const Items& items, std::size_t count) {
  if (items.size() < count) reject("there are {} values where at least {} are needed", items.size(), count);
  return {items.begin() + static_cast<std::ptrdiff_t>(count), items.end()};
}

Exprs tensors_of(const Items& items) {
  Exprs tensors;
  for (const Item& item : items) tensors.push_back(item.tensor());
  return tensors;
}

/// Makes the empty stack of a loop that runs no iteration, and whose body is ill-typed. Only the file can
/// then say what type its elements would have.
Expr empty_stack(Builder& builder, const graph::Type& element) {
  Shape shape{0};
  for (const graph::Size& size : element.shape.value_or(std::vector<graph::Size>{})) {
    const auto* number = std::get_if<std::int64_t>(&size);
    shape.emplace_back(number != nullptr ? std::max<std::int64_t>(*number, 0) : 0);
  }
  return fill(builder, {element.dtype.value_or(DType::F32), shape}, 0);
}

/// The first `length` rows of each tensor.
Exprs shorten(Exprs tensors, const Dim& length) {
  for (Expr& tensor : tensors) {
    const Message message =
        say("a sequence's length is {}, but must be from 0 to {}", {length, tensor.size(0)});
    tensor.builder().require(less_equal(0, length), message);
    tensor.builder().require(less_equal(length, tensor.size(0)), message);
    tensor = slice(tensor, 0, 0, length);
  }
  return tensors;
}

/// Adds rows of zeros.
Expr lengthen(Expr stack, const Dim& length) {
  Shape rest = stack.shape();
  rest[0] = length - rest[0];
  return ir::concat({stack, fill(stack.builder(), {stack.dtype(), rest}, 0)}, 0);
}

/// Returns the positions of the Bools in a `while`'s state that have one constant value in the first
/// iteration, and the other in all later ones.
std::vector<std::size_t> first_iteration_flags(const graph::Graph& graph, const Site& site) {
  const std::vector<graph::ValueId>& results = site.node.blocks[1].results;
  std::vector<std::size_t> flags;
  for (std::size_t i = 0; i < std::min(results.size(), site.inputs.size()); ++i) {
    const Form& form = site.inputs[i].form;
    const std::optional<Tensor>& later = graph.values[results[i]].constant;
    if (form.kind == Form::Kind::Tensor && !form.optional && later && later->dtype() == DType::Bool &&
        later->size() == 1 && fill_of(site[i]) == 1 - later->integer_at(0))
      flags.push_back(i);
  }
  return flags;
}

}  // namespace

void Lowering::forbid(Expr predicate, bool value, const std::string& reason) {
  builder_.require(equal(read_scalar(predicate), value ? 0 : 1), {reason});
  failed_inside_block_ = false;
}

Items Lowering::fork(Expr predicate, const Path& if_true, const Path& if_false) {
  if (const auto known = fill_of(predicate)) return *known != 0 ? if_true() : if_false();
  const std::int32_t first_inner = builder_.symbol_count();
  std::array<ir::Branch, 2> branches;
  std::array<Items, 2> results;
  const std::array errors{attempt(builder_, branches[0].scope, [&] { results[0] = if_true(); }),
                          attempt(builder_, branches[1].scope, [&] { results[1] = if_false(); })};
  if (errors[0] && errors[1]) {
    failed_inside_block_ = false;
    throw Error(*errors[0]);
  }
  if (errors[0] || errors[1]) {
    const std::size_t bad = errors[0] ? 0 : 1;
    forbid(predicate, bad == 0, errors[bad]->what());
    builder_.splice(std::move(branches[1 - bad].scope));
    return results[1 - bad];
  }
  const std::vector<Form> forms = join_all(results[0], results[1], first_inner);
  for (const std::size_t side : {0, 1}) {
    builder_.within(branches[side].scope,
                    [&] { branches[side].results = all_parts(builder_, results[side], forms); });
  }
  return assemble(forms, branch(predicate, std::move(branches[0]), std::move(branches[1])));
}

Items Lowering::iterate_in_settled_forms(const ir::LoopBounds& bounds, const Items& initial, const Body& body,
                                         ir::Settlement& last) {
  const std::int32_t first_inner = builder_.symbol_count();
  std::vector<Form> forms = join_all(initial, initial, first_inner);
  // Each attempt that fails makes a form more general. This limit is needed because a rank that grows in
  // every iteration never settles.
  constexpr int kMaxAttempts = 16;
  for (int tries = 0; tries < kMaxAttempts; ++tries) {
    std::vector<Form> wider = forms;
    const ir::LoopBody step = [&](const Dim& iteration, const Exprs& parts) -> ir::Step {
      if (wider != forms) return {.state = parts};
      const Items state = assemble(forms, parts);
      const Turn turn = body(iteration, state);
      wider = join_all(state, turn.state, first_inner);
      if (wider != forms) return {.state = parts};
      return {turn.again, all_parts(builder_, turn.state, forms), turn.stacked};
    };
    ir::Scope scope;
    Exprs start;
    Exprs results;
    builder_.within(scope, [&] {
      start = all_parts(builder_, initial, forms);
      results = loop(builder_, bounds, start, step, &last);
    });
    if (std::exchange(forms, wider) != wider) continue;
    builder_.splice(std::move(scope));
    return chain(assemble(forms, results), std::span(results).subspan(start.size()));
  }
  unsupported("the rank of a carried value keeps changing");
}

Items Lowering::iterate(const Site& site, const ir::LoopBounds& bounds, const Items& initial,
                        const Body& body) {
  ir::Scope scope;
  Items results;
  const auto error = attempt(builder_, scope, [&] {
    results = iterate_in_settled_forms(bounds, initial, body, settlements_[site.node.id]);
  });
  if (!error) {
    builder_.splice(std::move(scope));
    return results;
  }
  Expr entered = as_predicate(bounds.start.value_or(scalar(builder_, DType::Bool, 1)));
  if (bounds.trips) entered = entered & (integer(builder_, *bounds.trips) > 0);
  if (fill_of(entered) == 1) throw Error(*error);
  forbid(entered, true, error->what());
  results = initial;
  const std::vector<graph::ValueId>& yields = site.node.blocks.back().results;
  const std::size_t first_stacked = initial.size() + (site.node.control == graph::Control::Loop ? 1 : 0);
  for (std::size_t i = first_stacked; i < yields.size(); ++i) {
    results.emplace_back(empty_stack(builder_, graph_.values[yields[i]].type));
  }
  return results;
}

Items Lowering::iterate_after_first(const Site& site, Expr start, const Body& body) {
  const std::vector<std::size_t> flags = first_iteration_flags(graph_, site);
  // Peeling doubles a loop's code, which must not multiply from level to level.
  if (!options_.peels_loops || flags.empty() || inside_peeled_.contains(site.node.id))
    return iterate(site, {.start = start}, site.inputs, body);
  for (const graph::Block& block : site.node.blocks)
    graph::for_each_node(block, [&](const graph::Node& node) { inside_peeled_.insert(node.id); });

  const Path run = [&] {
    const Turn first = body(0, site.inputs);
    return iterate(site, {.start = first.again}, first.state, [&](const Dim& iteration, Items state) {
      for (const std::size_t flag : flags) state[flag] = first.state[flag];
      return body(iteration + 1, state);
    });
  };
  return fork(as_predicate(start), run, [&] { return site.inputs; });
}

Lowering::Turn Lowering::split_turn(const Items& results, std::size_t carried) {
  Turn turn{.state = results, .stacked = tensors_of(after(results, carried))};
  turn.state.resize(carried);
  return turn;
}

Items Lowering::lower_if(const Site& site) {
  return fork(
      as_predicate(site[0]), [&] { return enter_inner(site.node.blocks[0], {}); },
      [&] { return enter_inner(site.node.blocks[1], {}); });
}

Items Lowering::lower_while(const Site& site) {
  const auto test = [&](const Items& state) {
    const Items results = enter_inner(site.node.blocks[0], state);
    if (results.size() != 1) reject("the condition gives {} values, but must give one", results.size());
    return results[0].tensor();
  };
  return iterate_after_first(site, test(site.inputs), [&](const Dim&, const Items& state) {
    Items next = enter_inner(site.node.blocks[1], state);
    return Turn{test(next), next};
  });
}

Items Lowering::lower_loop(const Site& site) {
  ir::LoopBounds bounds;
  if (site.has(0)) bounds.trips = read_scalar(site[0]);
  if (site.has(1)) bounds.start = site[1];
  const graph::Block& block = site.node.blocks[0];
  // As in ONNX Runtime, the iteration and the predicate are scalars unless the body declares otherwise.
  const auto as_declared = [&](Expr scalar, std::size_t parameter) -> Item {
    if (parameter >= block.parameters.size()) return scalar;
    const auto& shape = graph_.values[block.parameters[parameter]].type.shape;
    return shape && shape->size() == 1 ? reshape(scalar, {1}) : scalar;
  };
  const Items initial = after(site.inputs, std::min<std::size_t>(site.inputs.size(), 2));
  return iterate(site, bounds, initial, [&](const Dim& iteration, const Items& state) {
    // The body runs only while the predicate is true.
    const Items counters{as_declared(integer(builder_, iteration), 0),
                         as_declared(scalar(builder_, DType::Bool, 1), 1)};
    const Items results = enter_inner(block, chain(counters, state));
    Turn turn = split_turn(after(results, 1), state.size());
    // A predicate's rank does not matter.
    turn.again = results[0].form.kind == Form::Kind::AnyRank ? results[0].parts[0] : results[0].tensor();
    return turn;
  });
}

/// Iterates over the first axis of each scanned tensor.
Items Lowering::scan(const Site& site, const Items& initial, Exprs scanned, const Extents& backwards) {
  Dim length = scanned[0].size(0);
  for (const Expr each : scanned) {
    length = unify(builder_, length, each.size(0),
                   say("the scanned inputs have lengths {} and {}", {length, each.size(0)}));
  }
  return iterate(site, {.trips = length}, initial, [&](const Dim& iteration, Items arguments) {
    for (std::size_t i = 0; i < scanned.size(); ++i) {
      arguments.emplace_back(pick(scanned[i], 0, backwards[i] != 0 ? length - 1 - iteration : iteration));
    }
    return split_turn(enter_inner(site.node.blocks[0], arguments), initial.size());
  });
}

Items Lowering::lower_scan(const Site& site) {
  const std::int64_t count = site.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(site.inputs))
    reject("num_scan_inputs is {} of {} inputs", count, site.inputs.size());
  const Items initial(site.inputs.begin(), site.inputs.end() - count);
  Exprs scanned = tensors_of(after(site.inputs, initial.size()));
  const Extents input_axes = site.integers("scan_input_axes", count, 0);
  for (std::int64_t i = 0; i < count; ++i) {
    scanned[i] = move_axis(scanned[i], ir::normalize_axis(input_axes[i], scanned[i].rank()), 0);
  }
  Items results = scan(site, initial, scanned, site.integers("scan_input_directions", count, 0));

  const std::size_t stacks = results.size() - initial.size();
  const Extents output_axes = site.integers("scan_output_axes", stacks, 0);
  const Extents backwards = site.integers("scan_output_directions", stacks, 0);
  for (std::size_t i = 0; i < stacks; ++i) {
    const Expr stack = results[initial.size() + i].tensor();
    results[initial.size() + i] = move_axis(backwards[i] != 0 ? reverse(stack, 0) : stack, 0,
                                            ir::normalize_axis(output_axes[i], stack.rank()));
  }
  return results;
}

/// Opset 8: every tensor has a batch axis first, and each item of the batch is scanned alone.
Items Lowering::lower_batched_scan(const Site& site) {
  const Exprs batched = tensors_of(after(site.inputs, 1));
  const std::int64_t count = site.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(batched))
    reject("num_scan_inputs is {} of {} inputs", count, batched.size());
  const Dim batch = batched[0].size(0);
  const Exprs results = loop(builder_, {.trips = batch}, {}, [&](const Dim& item, const Exprs&) {
    Exprs rows;
    for (const Expr each : batched) {
      builder_.require(equal(each.size(0), batch),
                       say("the batch sizes are {} and {}", {batch, each.size(0)}));
      rows.push_back(pick(each, 0, item));
    }
    const Items initial(rows.begin(), rows.end() - count);
    Exprs scanned(rows.end() - count, rows.end());
    const Dim longest = scanned[0].size(0);
    if (site.has(0))
      scanned = shorten(scanned, read_scalar(pick(conform(site[0], {batch}, "sequence_lens"), 0, item)));
    Exprs outputs = tensors_of(scan(site, initial, scanned, site.integers("directions", count, 0)));
    for (std::size_t i = initial.size(); site.has(0) && i < outputs.size(); ++i)
      outputs[i] = lengthen(outputs[i], longest);
    return ir::Step{.stacked = outputs};
  });
  return {results.begin(), results.end()};
}

/// The body is given one tensor of each sequence at a time, and the other inputs whole.
Items Lowering::lower_sequence_map(const Site& site) {
  const graph::Block& body = site.node.blocks[0];
  const Dim length = length_of(site.sequence(0));
  for (const Item& input : site.inputs) {
    if (!input.form.is_sequence()) continue;
    builder_.require(equal(length_of(input), length),
                     say("the sequences have lengths {} and {}", {length, length_of(input)}));
  }
  const auto results_at = [&](const Dim& position) {
    Items arguments = site.inputs;
    for (Item& each : arguments) {
      if (each.form.is_sequence()) each = element_at(builder_, each, position);
    }
    return tensors_of(enter_inner(body, arguments));
  };
  const auto append = [&](const Dim& position, Items sequences) {
    const Exprs results = results_at(position);
    for (std::size_t i = 0; i < results.size(); ++i)
      sequences[i] = insert_at(sequences[i], length_of(sequences[i]), results[i]);
    return sequences;
  };
  Items outputs;
  if (length == 0) {
    for (const graph::ValueId result : body.results)
      outputs.push_back(list_of(graph_.values[result].type.dtype.value_or(site.inputs[0].form.dtype), {}));
    return outputs;
  }
  // Even an empty sequence has an element type, so the body is built once just to find the outputs' element
  // types.
  const bool is_list = site.inputs[0].form.kind == Form::Kind::List;
  ir::Scope dropped;
  builder_.within(dropped, [&] {
    for (const Expr result : results_at(is_list ? Dim(0) : Dim(builder_.symbol())))
      outputs.push_back(list_of(result.dtype(), {}));
  });
  if (is_list) {  // Its tensors may differ in rank.
    for (std::int64_t i = 0; i < length.offset(); ++i) outputs = append(i, std::move(outputs));
    return outputs;
  }
  return iterate(site, {.trips = length}, outputs, [&](const Dim& position, const Items& state) {
    return Turn{.state = append(position, state)};
  });
}

}  // namespace cleave::lower
