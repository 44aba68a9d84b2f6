#include "lower/probe_call.h"

namespace cleave::lower {

std::optional<Item> call_probe(Builder& builder, const graph::Probe& probe, const Items& items) {
  Exprs operands;
  std::vector<std::size_t> part_counts;
  for (const Item& item : items) {
    const bool is_shown = item.form.is_tensor() && !item.form.optional;
    part_counts.push_back(is_shown ? item.parts.size() : 0);
    if (is_shown) operands = chain(std::move(operands), item.parts);
  }
  const bool replaces = probe.replace && part_counts[0] == 1;
  std::vector<ir::Type> types;
  if (replaces) types.push_back({operands[0].dtype(), operands[0].shape()});
  const Exprs results = ir::call(builder, routine_of(probe, part_counts, replaces), operands, types);
  return replaces ? std::optional<Item>(results[0]) : std::nullopt;
}

}  // namespace cleave::lower
