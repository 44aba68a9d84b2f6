#include "kernel/kernel.h"

#include <algorithm>
#include <utility>

#include "support/match.h"

namespace cleave::kernel {
namespace {

const Dim* dim_of(const Expr& expr) {
  if (const auto* index = expr.as<Index>()) return &index->value;
  if (const auto* load = expr.as<Load>()) return &load->offset;
  if (const auto* entry = expr.as<Entry>()) return &entry->position;
  return nullptr;
}

}  // namespace

Dim extent_of(std::span<const Axis> axes) {
  Dim extent = 1;
  for (const Axis& axis : axes) extent = extent * axis.extent;
  return extent;
}

void for_each_input(Expr& expr, FunctionRef<void(ExprId&)> operand, FunctionRef<void(const Dim&)> position) {
  match(
      expr.node, [](Literal&) {}, [&](Index& index) { position(index.value); },
      [&](Load& load) { position(load.offset); },
      [&](Apply& apply) { std::ranges::for_each(apply.operands, operand); },
      [&](Narrow& narrow) { operand(narrow.operand); }, [&](Lookup& lookup) { operand(lookup.index); },
      [&](Translate& translate) { operand(translate.code); },
      [&](Reduction& reduction) { operand(reduction.operand); },
      [&](Entry& entry) {
        operand(entry.table);
        position(entry.position);
      });
}

std::vector<ExprId> inputs_of(const Kernel& kernel, ExprId expr) {
  using Ids = std::vector<ExprId>;
  Ids inputs = match(
      kernel.exprs[expr].node, [](const Literal&) { return Ids{}; }, [](const Index&) { return Ids{}; },
      [](const Load&) { return Ids{}; }, [](const Apply& apply) { return apply.operands; },
      [](const Narrow& narrow) { return Ids{narrow.operand}; },
      [](const Lookup& lookup) { return Ids{lookup.index}; },
      [](const Translate& translate) { return Ids{translate.code}; },
      [](const Reduction& reduction) { return Ids{reduction.operand}; },
      [](const Entry& entry) { return Ids{entry.table}; });
  if (const Dim* dim = dim_of(kernel.exprs[expr])) {
    for (ExprId earlier = 0; earlier < expr; ++earlier) {
      const auto* lookup = kernel.exprs[earlier].as<Lookup>();
      if (lookup != nullptr && dim->mentions(lookup->symbol)) inputs.push_back(earlier);
    }
  }
  return inputs;
}

std::span<const ExprId> operands_if(const Kernel& kernel, ExprId id, ir::ScalarOp op) {
  const auto* apply = kernel.exprs[id].as<Apply>();
  return apply != nullptr && apply->op == op ? std::span(apply->operands) : std::span<const ExprId>();
}

std::optional<std::int64_t> mask_of(const Kernel& kernel, ExprId id) {
  const auto operands = operands_if(kernel, id, ir::ScalarOp::And);
  const auto* mask = operands.empty() ? nullptr : kernel.exprs[operands[1]].as<Literal>();
  return mask != nullptr ? std::optional(mask->integer) : std::nullopt;
}

bool has_table(const Kernel& kernel) { return std::ranges::any_of(kernel.exprs, &Expr::as<Entry>); }

int* buffer_of(Expr& expr) {
  if (auto* load = std::get_if<Load>(&expr.node)) return &load->buffer;
  auto* translate = std::get_if<Translate>(&expr.node);
  return translate != nullptr ? &translate->buffer : nullptr;
}

void drop_unread_inputs(Kernel& kernel, std::vector<std::int32_t>& inputs) {
  for (int buffer = kernel.input_count - 1; buffer >= 0; --buffer) {
    const auto reads = [&](Expr& expr) { return buffer_of(expr) != nullptr && *buffer_of(expr) == buffer; };
    if (std::ranges::any_of(kernel.exprs, reads)) continue;
    inputs.erase(inputs.begin() + buffer);
    kernel.buffers.erase(kernel.buffers.begin() + buffer);
    --kernel.input_count;
    for (Store& store : kernel.stores) --store.buffer;
    for (Expr& expr : kernel.exprs) {
      if (int* read = buffer_of(expr); read != nullptr && *read > buffer) --*read;
    }
  }
}

void drop_unread_exprs(Kernel& kernel) {
  const auto for_each_root = [&](FunctionRef<void(ExprId&)> action) {
    std::vector<ExprId*> roots{&kernel.product, &kernel.needed};
    for (Store& store : kernel.stores) roots.insert(roots.end(), {&store.value, &store.when});
    if (kernel.segments) roots.push_back(&kernel.segments->key);
    for (ExprId* root : roots) {
      if (*root != kNoExpr) action(*root);
    }
  };
  std::vector<bool> is_read(kernel.exprs.size());
  for_each_root([&](ExprId root) { is_read[root] = true; });
  for (auto id = static_cast<ExprId>(kernel.exprs.size()); id-- > 0;) {
    // A Lookup checks its index, and may define the place of a store.
    if (kernel.exprs[id].as<Lookup>() != nullptr) is_read[id] = true;
    if (!is_read[id]) continue;
    for (const ExprId input : inputs_of(kernel, id)) is_read[input] = true;
  }
  std::vector<ExprId> ids(kernel.exprs.size());
  const auto renumber = [&](ExprId& id) { id = ids[id]; };
  std::vector<Expr> kept;
  for (ExprId id = 0; id < std::ssize(kernel.exprs); ++id) {
    if (!is_read[id]) continue;
    ids[id] = static_cast<ExprId>(kept.size());
    for_each_input(kept.emplace_back(std::move(kernel.exprs[id])), renumber, [](const Dim&) {});
  }
  kernel.exprs = std::move(kept);
  for_each_root(renumber);
}

void for_each_dim(Kernel& kernel, FunctionRef<void(Dim&)> action) {
  for (Axis& axis : kernel.axes) action(axis.extent);
  for (Expr& expr : kernel.exprs) {
    match(
        expr.node, [&](Index& index) { action(index.value); }, [&](Load& load) { action(load.offset); },
        [&](Lookup& lookup) { action(lookup.extent); }, [&](Entry& entry) { action(entry.position); },
        [&](Reduction& reduction) {
          for (Axis& axis : reduction.axes) action(axis.extent);
        },
        [](auto&) {});
  }
  for (Store& store : kernel.stores) action(store.offset);
}

std::vector<std::vector<Symbol>> free_axes(const Kernel& kernel) {
  std::vector<bool> is_axis(kernel.symbol_count);
  for (const Axis& axis : kernel.axes) is_axis[axis.index.id] = true;
  for (const Expr& expr : kernel.exprs) {
    if (const auto* reduction = expr.as<Reduction>()) {
      for (const Axis& axis : reduction->axes) is_axis[axis.index.id] = true;
    }
  }

  std::vector<std::vector<Symbol>> result(kernel.exprs.size());
  for (ExprId id = 0; id < std::ssize(kernel.exprs); ++id) {
    std::vector<Symbol>& axes = result[id];
    if (const Dim* dim = dim_of(kernel.exprs[id])) axes = dim->symbols();
    std::erase_if(axes, [&](Symbol symbol) { return !is_axis[symbol.id]; });
    for (const ExprId input : inputs_of(kernel, id))
      axes.insert(axes.end(), result[input].begin(), result[input].end());
    if (const auto* reduction = kernel.exprs[id].as<Reduction>()) {
      for (const Axis& axis : reduction->axes) std::erase(axes, axis.index);
    }
    std::ranges::sort(axes);
    axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  }
  return result;
}

}  // namespace cleave::kernel
