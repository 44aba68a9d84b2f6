#include "lower/deviation.h"

#include <algorithm>
#include <array>
#include <string_view>

namespace cleave::lower {

std::optional<Item> step_towards_deviation(const Rule& rule, const Site& site) {
  constexpr std::array<std::string_view, 4> kOps{"Pow", "ReduceMean", "Add", "Sqrt"};
  const auto step = rule.op == "Mul" ? 0 : static_cast<int>(std::ranges::find(kOps, rule.op) - kOps.begin());
  if (step == std::ssize(kOps) || !site.has(0)) return std::nullopt;
  const auto is_square = [&] { return rule.op == "Mul" ? site[0] == site[1] : fill_of(site[1]) == 2; };
  const DType dtype = site.inputs[0].form.dtype;
  const auto is_step_before = [&](const Item& input) {
    return input.unrounded && input.unrounded->steps == step;
  };
  if (compute_type(dtype) == dtype ||
      !(step == 0 ? is_square() : std::ranges::any_of(site.inputs, is_step_before)) ||
      (rule.op == "Add" && site[1].dtype() != dtype))
    return std::nullopt;

  Site wide = site;
  for (Item& input : wide.inputs) {
    if (input.form.kind == Form::Kind::Tensor && input.form.dtype == dtype)
      input = is_step_before(input) ? input.unrounded->value : cast(input.tensor(), compute_type(dtype));
  }
  const Expr result = rule.lower(wide).items[0].tensor();
  Item item = cast(result, dtype);
  item.unrounded = {result, step + 1};
  return item;
}

}  // namespace cleave::lower
