#include "inspect/verify/comparison.h"

#include <algorithm>

#include "driver/open_session.h"
#include "graph/boundary.h"
#include "session/inputs.h"
#include "session/state.h"
#include "support/error.h"

namespace cleave::inspect {
namespace {

/// Returns the model with the state that the session's config adds.
driver::Model as_planned(driver::Model model, const session::Session& session) {
  model.graph = session.plan().graph;
  return model;
}

/// Returns the other model with the session's state, for the inputs and outputs that it also has.
driver::Model with_state_of(driver::Model other, const session::Session& session) {
  graph::Graph graph = *other.graph;
  for (const graph::Carried& each : session.plan().graph->state) {
    if (session::find_input(graph, each.input) && session::find_carried(graph, each.input) == nullptr &&
        std::ranges::count(graph.output_names, each.output) != 0)
      graph.state.push_back(each);
  }
  other.graph = std::make_shared<const graph::Graph>(std::move(graph));
  return other;
}

/// Gives the reference's elements the type and shape that the run under test goes on with, if they fit.
std::optional<Tensor> in_form_of(const Tensor& found, const Tensor& expected) {
  if (!are_comparable(found, expected, Types::Alike)) return std::nullopt;
  if (found.dtype() == expected.dtype()) return expected.reshaped(found.shape());
  return is_float(found.dtype())
             ? Tensor::from_doubles(found.dtype(), found.shape(), expected.to_doubles())
             : Tensor::from_integers(found.dtype(), found.shape(), expected.to_integers());
}

}  // namespace

Comparison::Comparison(const Contestants& contestants)
    : our_session_(driver::open_session(contestants.model, contestants.options.session)),
      their_session_(driver::open_session(contestants.is_one_model()
                                              ? as_planned(contestants.model, our_session_)
                                              : with_state_of(contestants.other, our_session_),
                                          contestants.other_options)),
      ours_(our_session_.plan()),
      theirs_(their_session_.plan()),
      pairing_(contestants.is_one_model() ? pair_with_itself(ours_, theirs_)
                                          : pair_models(ours_, theirs_, contestants.options.map)),
      verdict_{.other = contestants.is_one_model() ? "the interpreter" : contestants.other.path.string(),
               .notes = our_session_.plan().warnings},
      judge_(ours_, contestants.options, our_watcher_, verdict_) {
  verdict_.notes.insert(verdict_.notes.end(), pairing_.notes.begin(), pairing_.notes.end());
  for (const Pairing::Controls& pair : pairing_.controls) watch_control(pair);
}

Verdict Comparison::finish(const Calls& calls, session::Session* unwatched) {
  our_session_.watch(std::move(our_watcher_).finish());
  their_session_.watch(std::move(their_watcher_).finish());
  for (std::size_t call = 0; call < calls.size() && !verdict_.first; ++call) {
    judge_.start_call(call);
    const std::vector<Tensor> expected = run_both(calls[call]);
    if (verdict_.first || unwatched == nullptr) continue;
    check_outputs(unwatched->run(calls[call], {.returns_state = true}), expected);
    if (verdict_.first) verdict_.notes.emplace_back("the outputs differ only when no value is watched");
  }
  return std::move(verdict_);
}

Calls Comparison::finish_alone(const Calls& calls) {
  our_session_.watch(std::move(our_watcher_).finish());
  Calls outputs;
  for (const std::vector<Tensor>& call : calls)
    outputs.push_back(our_session_.run(call, {.returns_state = true}));
  return outputs;
}

void Comparison::watch(Pairing::Values pair, bool may_steer, const Referee& referee) {
  const std::size_t id = event_count_++;
  their_watcher_.after(pair.theirs, {pair.theirs}, [=, this](const Iteration& when, Watcher::Tensors shown) {
    partner_->post({id, when}, shown[0] != nullptr ? Partner::Value(shown[0]->clone()) : std::nullopt);
  });
  // This gives what the run should go on with, if that is not its own value.
  const auto look = [=, this](const Iteration& when, Watcher::Tensors shown) -> std::optional<Tensor> {
    if (partner_ == nullptr) return std::nullopt;
    const std::optional<Partner::Value> expected = partner_->take({id, when});
    if (!expected && !pair.is_guess)
      judge_.object(pair.ours, when, fmt::format("'{}' is not computed there", theirs_.name_of(pair.theirs)));
    if (!expected || !*expected || shown[0] == nullptr) return std::nullopt;
    if (pair.is_guess && !are_comparable(*shown[0], **expected, Types::Alike)) return std::nullopt;
    const bool steers =
        referee({pair.ours, when, *shown[0], **expected, shown.size() > 1 ? shown[1] : nullptr});
    return steers ? in_form_of(*shown[0], **expected) : std::nullopt;
  };
  if (!may_steer) return our_watcher_.after(pair.ours, {pair.ours}, look);
  std::vector values{pair.ours};
  const graph::Node* node = ours_.origin_of(pair.ours).node;
  if (node != nullptr && !node->inputs.empty()) values.push_back(node->inputs[0]);
  our_watcher_.replace(values, [look](const Iteration& when, Watcher::Tensors shown) {
    if (std::optional<Tensor> steered = look(when, shown)) return *steered;
    return shown[0] != nullptr ? shown[0]->clone() : Tensor();
  });
}

void Comparison::watch_control(const Pairing::Controls& pair) {
  const std::size_t id = event_count_++;
  their_watcher_.on_decision(*pair.theirs, [=, this](const Iteration& when, bool taken) {
    partner_->post({id, when}, Tensor::from_integers(DType::Bool, {}, {taken ? 1 : 0}));
  });
  our_watcher_.on_decision(*pair.ours, [=, this](const Iteration& when, bool taken) {
    if (partner_ == nullptr) return;
    const Partner::Value expected = partner_->take({id, when}).value_or(std::nullopt);
    if (expected && (expected->integer_at(0) != 0) == taken) return;
    judge_.note_turn({pair.name, pair.ours->control != graph::Control::If, when, taken}, *pair.ours);
    throw Ended{};
  });
}

std::vector<Tensor> Comparison::their_inputs(const std::vector<Tensor>& inputs) const {
  const std::vector<graph::ValueId>& parameters = ours_.graph().body.parameters;
  const auto has_layout = [&](graph::ValueId id) { return !graph::is_plain(ours_.graph().values[id].type); };
  std::vector<Tensor> theirs;
  std::vector<Tensor> layouts;
  for (const graph::ValueId source : pairing_.inputs) {
    const std::optional<Tensor>& constant = ours_.graph().values[source].constant;
    const auto place = std::ranges::find(parameters, source);
    theirs.push_back(constant ? *constant : inputs.at(place - parameters.begin()));
    if (has_layout(source))
      layouts.push_back(inputs.at(parameters.size() + std::count_if(parameters.begin(), place, has_layout)));
  }
  theirs.insert(theirs.end(), layouts.begin(), layouts.end());
  return theirs;
}

/// Runs both models, and returns the reference's outputs unless there is a difference. After a difference
/// it goes on, to see whether the two runs take different paths.
std::vector<Tensor> Comparison::run_both(const std::vector<Tensor>& inputs) {
  Partner partner;
  partner_ = &partner;
  partner.start(
      [this, theirs = their_inputs(inputs)] { return their_session_.run(theirs, {.returns_state = true}); });
  try {
    const std::vector<Tensor> found = our_session_.run(inputs, {.returns_state = true});
    std::vector<Tensor> expected = partner.finish();
    check_outputs(found, expected);
    return expected;
  } catch (const Ended&) {
    return {};
  } catch (const Error& error) {
    if (!verdict_.first) throw;
    verdict_.notes.push_back(fmt::format("after the difference, a run failed: {}", error.what()));
    return {};
  }
}

void Comparison::check_outputs(const std::vector<Tensor>& found, const std::vector<Tensor>& expected) {
  for (std::size_t i = 0; i < pairing_.outputs.size(); ++i) {
    if (const auto other = pairing_.outputs[i]) judge_.check_output(i, found[i], expected[*other]);
  }
}

}  // namespace cleave::inspect
