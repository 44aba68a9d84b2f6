#include "lower/deviation.h"

#include <algorithm>
#include <cmath>

namespace cleave::lower {
namespace {

using Stage = Item::Unrounded::Stage;

/// The op reads an unrounded input of a stage from `first` to `last`, and its result has the stage `next`.
struct Transition {
  Stage first;
  Stage last;
  Stage next;
};

/// Gives the stage of the result, if the op squares its input.
std::optional<Stage> start_of(const Rule& rule, const Site& site) {
  if ((rule.op == "Mul" && site[0] == site[1]) || (rule.op == "Pow" && fill_of(site[1]) == 2))
    return Stage::Square;
  return rule.op == "ReduceSumSquare" ? std::optional(Stage::Sum) : std::nullopt;
}

std::optional<Transition> transition_of(const Rule& rule, const Site& site) {
  if (rule.op == "ReduceMean" || rule.op == "ReduceSum") return {{Stage::Square, Stage::Square, Stage::Sum}};
  if (rule.op == "Div" && site[1].dtype() == site[0].dtype() && !site.inputs[1].unrounded)
    return {{Stage::Sum, Stage::Sum, Stage::Sum}};
  if ((rule.op == "Add" && site[1].dtype() == site[0].dtype()) || rule.op == "Max" || rule.op == "Clip")
    return {{Stage::Sum, Stage::Sum, Stage::Offset}};
  if (rule.op == "Sqrt" || (rule.op == "Pow" && std::abs(fill_of(site[1]).value_or(0)) == 0.5))
    return {{Stage::Sum, Stage::Offset, Stage::Root}};
  return std::nullopt;
}

}  // namespace

std::optional<Item> step_towards_deviation(const Rule& rule, const Site& site) {
  if (!site.has(0) || site.inputs[0].form.kind != Form::Kind::Tensor) return std::nullopt;
  const DType dtype = site.inputs[0].form.dtype;
  if (compute_type(dtype) == dtype) return std::nullopt;
  const std::optional<Transition> transition = transition_of(rule, site);
  const auto is_read_unrounded = [&](const Item& input) {
    return transition && input.unrounded && input.unrounded->stage >= transition->first &&
           input.unrounded->stage <= transition->last;
  };
  const std::optional<Stage> start = start_of(rule, site);
  if (!start && std::ranges::none_of(site.inputs, is_read_unrounded)) return std::nullopt;

  Site wide = site;
  for (Item& input : wide.inputs) {
    if (input.form.kind == Form::Kind::Tensor && input.form.dtype == dtype)
      input = is_read_unrounded(input) ? input.unrounded->value : cast(input.tensor(), compute_type(dtype));
  }
  const Expr result = rule.lower(wide).items[0].tensor();
  Item item = cast(result, dtype);
  item.unrounded = {result, start ? *start : transition->next};
  return item;
}

}  // namespace cleave::lower
