#include "codegen/gpu/body.h"

#include <algorithm>

#include "codegen/gpu/reduction.h"
#include "codegen/gpu/scalar.h"
#include "support/error.h"
#include "support/match.h"

namespace cleave::codegen::gpu {

using fmt::format;
using ir::ScalarOp;

Body::Body(const kernel::Kernel& kernel, Language language, Source& source)
    : kernel_(kernel),
      spelling_(spelling_of(language)),
      source_(source),
      index_(kernel),
      free_axes_(free_axes(kernel)),
      scope_{std::vector<bool>(kernel.symbol_count), std::vector<bool>(kernel.exprs.size())} {
  for (ExprId id = 0; id < std::ssize(kernel.exprs); ++id) inputs_.push_back(inputs_of(kernel, id));
  for (const kernel::Store& store : kernel.stores)
    store.when == kernel::kNoExpr ? add_needs(store, results_) : results_.push_back(store.when);
}

bool Body::varies_with(ExprId id, Symbol axis) const {
  return std::ranges::binary_search(free_axes_[id], axis);
}

std::size_t Body::parallel_prefix(Axes axes, Exprs roots) const {
  const auto is_in_reach = [&](Symbol symbol) {
    return scope_.is_bound[symbol.id] || std::ranges::count(axes, symbol, &kernel::Axis::index) != 0;
  };
  std::size_t prefix = axes.size();
  for (const ExprId id : missing(roots)) {
    if (kernel_.exprs[id].as<kernel::Reduction>() == nullptr) continue;
    if (!std::ranges::all_of(free_axes_[id], is_in_reach)) continue;
    std::size_t depth = axes.size();
    while (depth > 0 && !varies_with(id, axes[depth - 1].index)) --depth;
    prefix = std::min(prefix, depth);
  }
  return prefix;
}

void Body::let(std::string_view variable, std::string_view value) {
  line("const {} {} = {};", index_.type(), variable, value);
}

void Body::share(DType type, const std::string& declarator) {
  source_.declare(format("{} {} {};", spelling_.shared, type_name(type), declarator));
}

void Body::block(std::string_view header, const Inside& inside) {
  const Scope outside = scope_;
  source_.block(header, inside);
  scope_ = outside;
}

void Body::loop(std::string_view variable, std::string_view first, const Dim& end, int step,
                const Inside& inside) {
  if (end == 0) return;
  block(
      format("for ({0} {1} = {2}; {1} < {3}; {1} += {4})", index_.type(), variable, first, index_(end), step),
      inside);
}

void Body::unrolled(std::string_view variable, int count, const Inside& inside) {
  line("#pragma unroll");
  block(format("for (int {0} = 0; {0} < {1}; ++{0})", variable, count), inside);
}

void Body::bind(Axes axes, const std::string& flat) {
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Dim stride = extent_of(axes.subspan(i + 1));
    const std::string steps = stride == 1 ? flat : index_.quotient(flat, index_(stride));
    let(index_(axes[i].index), i == 0 ? steps : index_.remainder(steps, index_(axes[i].extent)));
    mark_bound(axes[i].index);
  }
}

void Body::define(ExprId id, std::string_view value) {
  line("const {} {} = {};", type_name(kernel_.exprs[id].type), name(id), value);
  scope_.is_known[id] = true;
}

void Body::compute(Exprs roots, Team team) {
  const auto is_bound = [&](Symbol axis) -> bool { return scope_.is_bound[axis.id]; };
  for (const ExprId id : missing(roots)) {
    if (std::ranges::all_of(free_axes_[id], is_bound)) emit(id, team);
  }
}

void Body::visit(Axes axes, Exprs roots, const Inside& inside) {
  compute(roots);
  if (axes.empty()) {
    inside();
    return;
  }
  loop(index_(axes[0].index), "0", axes[0].extent, 1, [&] {
    mark_bound(axes[0].index);
    visit(axes.subspan(1), roots, inside);
  });
}

void Body::spread(Axes axes, Exprs roots, Team team, const Inside& inside) {
  compute(roots, team);
  if (team.lanes == 1) {
    visit(axes, roots, inside);
    return;
  }
  const std::size_t shared = parallel_prefix(axes, roots);
  // Every lane makes the same number of trips. If they differ, PoCL 3 miscompiles the loops nested in this
  // one.
  const Dim points = extent_of(axes.first(shared));
  loop("first_point", "0", points, team.lanes, [&] {
    let("point", "first_point + lane");
    block(format("if (point < {})", index_(points)), [&] {
      bind(axes.first(shared), "point");
      visit(axes.subspan(shared), roots, inside);
    });
  });
}

void Body::store() {
  for (auto next = kernel_.stores.begin(); next != kernel_.stores.end();) {
    const ExprId when = next->when;
    const auto write_all = [&] {
      for (; next != kernel_.stores.end() && next->when == when; ++next) write(*next);
    };
    when == kernel::kNoExpr ? write_all() : block(format("if ({})", name(when)), write_all);
  }
}

/// Appends the store's value, and the Lookups that its offset mentions.
void Body::add_needs(const kernel::Store& store, std::vector<ExprId>& needs) const {
  needs.push_back(store.value);
  for (ExprId id = 0; id < std::ssize(kernel_.exprs); ++id) {
    const auto* lookup = kernel_.exprs[id].as<kernel::Lookup>();
    if (lookup != nullptr && store.offset.mentions(lookup->symbol)) needs.push_back(id);
  }
}

void Body::write(const kernel::Store& store) {
  std::vector<ExprId> needs;
  add_needs(store, needs);
  compute(needs);
  const DType storage = kernel_.buffers[store.buffer];
  const DType type = compute_type(storage);
  const std::string element = format("b{}[{}]", store.buffer, index_(store.offset));
  std::string value = cast(type, kernel_.exprs[store.value].type, name(store.value));
  if (store.combine) value = arithmetic(spelling_, *store.combine, type, {{unpack(storage, element), value}});
  line("{} = {};", element, pack(storage, value));
}

/// In order, the expressions that `roots` need and that have no value yet.
std::vector<ExprId> Body::missing(Exprs roots) const {
  std::vector<bool> is_needed(kernel_.exprs.size());
  for (const ExprId root : roots) is_needed[root] = true;
  std::vector<ExprId> ids;
  for (auto id = static_cast<ExprId>(kernel_.exprs.size()); id-- > 0;) {
    if (!is_needed[id] || scope_.is_known[id]) continue;
    ids.push_back(id);
    for (const ExprId input : inputs_[id]) is_needed[input] = true;
  }
  std::ranges::reverse(ids);
  return ids;
}

void Body::mark_bound(Symbol axis) {
  // A Reduction inside another may use the same symbol, and must not see values from the outer loop.
  if (scope_.is_bound[axis.id]) {
    for (ExprId id = 0; id < std::ssize(kernel_.exprs); ++id) {
      if (varies_with(id, axis)) scope_.is_known[id] = false;
    }
  }
  scope_.is_bound[axis.id] = true;
}

void Body::emit(ExprId id, Team team) {
  const DType type = kernel_.exprs[id].type;
  match(
      kernel_.exprs[id].node, [&](const kernel::Literal& value) { define(id, literal(type, value)); },
      [&](const kernel::Index& position) { define(id, index_(position.value)); },
      [&](const kernel::Load& load) {
        define(id, unpack(kernel_.buffers[load.buffer], format("b{}[{}]", load.buffer, index_(load.offset))));
      },
      [&](const kernel::Apply& apply) { emit_apply(id, apply); },
      [&](const kernel::Narrow& narrow) {
        const bool is_wide = kernel_.exprs[narrow.operand].type == DType::F64;
        const std::string value =
            is_wide ? format("rounded_to_odd({})", name(narrow.operand)) : name(narrow.operand);
        define(id, unpack(narrow.storage, pack(narrow.storage, value)));
      },
      [&](const kernel::Lookup& lookup) { emit_lookup(id, lookup); },
      [](const kernel::Translate&) { bug("only the CPU translates codes"); },
      [&](const kernel::Reduction& reduction) {
        if (reduction.form != kernel::Reduction::Form::Table)
          return define(id, emit_reduction(*this, id, team));
        emit_table(*this, id, team);
        scope_.is_known[id] = true;
      },
      [&](const kernel::Entry& entry) {
        define(id, format("{}[{}]", table_name(entry.table), index_(entry.position)));
      });
}

void Body::emit_apply(ExprId id, const kernel::Apply& apply) {
  const DType type = kernel_.exprs[apply.operands.back()].type;
  std::vector<std::string> operands(apply.operands.size());
  std::ranges::transform(apply.operands, operands.begin(), name);
  if (is_integer(type) && (apply.op == ScalarOp::Div || apply.op == ScalarOp::Rem)) {
    report(apply.fault, operands[1] + " == 0");
  }
  define(id, apply.op == ScalarOp::Cast ? cast(kernel_.exprs[id].type, type, operands[0])
                                        : arithmetic(spelling_, apply.op, type, operands));
}

void Body::emit_lookup(ExprId id, const kernel::Lookup& lookup) {
  const std::string given = name(lookup.index);
  const std::string extent = index_(lookup.extent);
  const std::string is_outside = format("({0} < -{1} || {0} >= {1})", given, extent);
  report(lookup.fault, is_outside);
  define(id, format("{0} ? 0 : {1} < 0 ? {1} + {2} : {1}", is_outside, given, extent));
  let(index_(lookup.symbol), format("({}){}", index_.type(), name(id)));
}

void Body::report(int fault, std::string_view condition) {
  if (fault < 0) return;
  line("if ({}) report(status, first_fault + {});", condition, fault + 1);
}

}  // namespace cleave::codegen::gpu
