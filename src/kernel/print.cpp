#include <fmt/core.h>

#include "kernel/kernel.h"
#include "support/match.h"
#include "support/text.h"

namespace cleave::kernel {
namespace {

/// A symbol that may be negative is divided in another way.
std::string spell(const Dim& dim) {
  return to_string(
      dim, [](Symbol symbol) { return fmt::format("{}{}", symbol.nonnegative ? 's' : 'z', symbol.id); });
}

std::string spell(const std::vector<Axis>& axes) {
  return join(axes, ", ",
              [](const Axis& axis) { return fmt::format("s{} < {}", axis.index.id, spell(axis.extent)); });
}

std::string_view name_of(const Reduction& reduction) {
  if (reduction.form == Reduction::Form::Plain) return name_of(reduction.op);
  return reduction.form == Reduction::Form::Sorted ? "sorted sum" : "table";
}

std::string spell_fault(int fault) { return fault < 0 ? "" : fmt::format(" fault {}", fault); }

std::string spell(const Expr& expr) {
  return match(
      expr.node,
      [&](const Literal& literal) {
        return is_float(expr.type) ? fmt::format("{}", literal.real) : fmt::format("{}", literal.integer);
      },
      [](const Index& index) { return "index " + spell(index.value); },
      [](const Load& load) { return fmt::format("b{}[{}]", load.buffer, spell(load.offset)); },
      [](const Apply& apply) {
        const std::string operands =
            join(apply.operands, ", ", [](ExprId id) { return fmt::format("e{}", id); });
        return fmt::format("{}({}){}", name_of(apply.op), operands, spell_fault(apply.fault));
      },
      [](const Narrow& narrow) { return fmt::format("{}(e{})", name_of(narrow.storage), narrow.operand); },
      [](const Lookup& lookup) {
        return fmt::format("s{} = e{} below {}{}", lookup.symbol.id, lookup.index, spell(lookup.extent),
                           spell_fault(lookup.fault));
      },
      [](const Translate& translate) {
        return fmt::format("b{}[e{}] of {}", translate.buffer, translate.code, translate.size);
      },
      [](const Reduction& reduction) {
        return fmt::format("{} of e{} for {}", name_of(reduction), reduction.operand, spell(reduction.axes));
      },
      [](const Entry& entry) { return fmt::format("e{}[{}]", entry.table, spell(entry.position)); });
}

}  // namespace

std::string describe_loops(const Kernel& kernel) {
  const auto sizes = [](const std::vector<Axis>& axes) {
    return axes.empty() ? "1" : join(axes, " x ", [](const Axis& axis) {
      return axis.extent.is_constant() ? to_string(axis.extent) : "?";
    });
  };
  std::string text = sizes(kernel.axes);
  for (const Expr& expr : kernel.exprs) {
    if (const auto* reduction = expr.as<Reduction>())
      text += fmt::format(", {} over {}", name_of(*reduction), sizes(reduction->axes));
  }
  return kernel.needed == kNoExpr ? text : text + ", where needed";
}

std::string to_string(const Kernel& kernel) {
  std::string text = fmt::format(
      "kernel({}; {} inputs, {} parameters) {} {}\n",
      join(kernel.buffers, ", ", [](DType dtype) { return std::string(name_of(dtype)); }), kernel.input_count,
      kernel.parameter_count, kernel.serial ? "in order for" : "for", spell(kernel.axes));
  for (ExprId id = 0; id < std::ssize(kernel.exprs); ++id) {
    const Expr& expr = kernel.exprs[id];
    text += fmt::format("  e{}: {} = {}{}\n", id, name_of(expr.type), id == kernel.product ? "tiled " : "",
                        spell(expr));
  }
  if (kernel.needed != kNoExpr) text += fmt::format("  needed where e{}\n", kernel.needed);
  if (kernel.segments)
    text += fmt::format("  in segments of e{} along s{}\n", kernel.segments->key, kernel.segments->axis.id);
  if (kernel.has_narrow_indices) text += "  with narrow indices\n";
  for (const Store& store : kernel.stores) {
    text += fmt::format("  b{}[{}] {}= e{}{}\n", store.buffer, spell(store.offset),
                        store.combine ? name_of(*store.combine) : "", store.value,
                        store.when == kNoExpr ? "" : fmt::format(" when e{}", store.when));
  }
  return text;
}

}  // namespace cleave::kernel
