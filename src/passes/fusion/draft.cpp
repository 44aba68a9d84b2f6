#include "passes/fusion/draft.h"

#include <algorithm>
#include <set>
#include <utility>

#include "kernel/merge_axes.h"
#include "kernel/product.h"

namespace cleave::passes {
namespace {

/// A draft's own symbols start here, above any of the function's.
constexpr int kFirstSymbol = 1 << 30;

int index_in(std::vector<ir::ValueId>& values, ir::ValueId value) {
  const auto found = std::ranges::find(values, value);
  if (found != values.end()) return static_cast<int>(found - values.begin());
  values.push_back(value);
  return static_cast<int>(values.size() - 1);
}

}  // namespace

Symbol Draft::add_symbol() { return {kFirstSymbol + symbol_count_++}; }

kernel::Axis Draft::add_loop(const Dim& extent, Nesting& outer) {
  const Symbol index = add_symbol();
  loops_[index] = outer = {outer.depth + 1, outer.visits * extent, extent};
  return {index, extent};
}

Dim Draft::add_axis(const Dim& extent) {
  if (extent == 1) return 0;
  return axes_.emplace_back(add_loop(extent, innermost_)).index;
}

Position Draft::add_reduction_axes(const Shape& extents, const Position& position,
                                   std::vector<kernel::Axis>& axes) {
  Nesting nesting = nesting_of(position);
  Position indices;
  for (const Dim& extent : extents) {
    indices.push_back(extent == 1 ? Dim(0) : axes.emplace_back(add_loop(extent, nesting)).index);
  }
  return indices;
}

Dim Draft::add_argument(const Dim& value) {
  const Symbol symbol = add_symbol();
  arguments_[symbol] = value;
  return symbol;
}

Draft::ExprId Draft::reserve() {
  nodes_.emplace_back();
  return size() - 1;
}

void Draft::define(ExprId id, kernel::Expr expr) { nodes_[id].expr = std::move(expr); }
void Draft::forward(ExprId id, ExprId same) { nodes_[id].same = same; }

Draft::ExprId Draft::add(kernel::Expr expr) {
  nodes_.push_back({std::move(expr)});
  return size() - 1;
}

Dim Draft::add_lookup(ExprId index, const Dim& extent, const Position& position, const std::string& origin) {
  const Message message{origin + ": an index is out of range for an axis of size {}", {extent}};
  // A bad index is replaced by 0, and an empty axis lacks even that.
  const Condition readable = less_equal(min(visits(position), 1), extent);
  if (!readable.known().value_or(false)) checks_.push_back({readable, message});
  const Symbol symbol = add_symbol();
  lookups_[symbol] =
      add({DType::I64,
           kernel::Lookup{.symbol = symbol, .index = index, .extent = extent, .fault = add_fault(message)}});
  return symbol;
}

int Draft::add_fault(Message message) {
  faults_.push_back(std::move(message));
  return static_cast<int>(faults_.size() - 1);
}

Draft::Nesting Draft::nesting_of(const Position& position) const {
  Nesting deepest;
  for (const Dim& dim : position) {
    for (const Symbol symbol : dim.symbols()) {
      const auto loop = loops_.find(symbol);
      if (loop != loops_.end() && loop->second.depth > deepest.depth) deepest = loop->second;
    }
  }
  return deepest;
}

Dim Draft::visits(const Position& position) const { return nesting_of(position).visits; }
Dim Draft::points() const { return innermost_.visits; }

Dim Draft::size_unless_broadcast(const Position& position, Shape shape) const {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    for (const auto& [index, loop] : loops_) {
      const Dim step = position[axis].coefficient(index).value_or(0);
      if (!step.is_constant() && is_nonnegative(step) && position[axis] == step * index)
        shape[axis] = loop.extent;
    }
  }
  return cleave::product(shape);
}

Dim Draft::places(const Position& position) const {
  Dim count = 1;
  for (const auto& [index, loop] : loops_) {
    if (std::ranges::any_of(position, [&](const Dim& dim) { return dim.mentions(index); }))
      count = count * loop.extent;
  }
  return count;
}

bool Draft::covers(const Position& position, const Shape& shape, int innermost) const {
  std::set<Symbol> paired;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    const bool pairs = std::ranges::any_of(axes_, [&](const kernel::Axis& axis) {
      return position[i] == axis.index && shape[i] == axis.extent && paired.insert(axis.index).second;
    });
    if (!pairs) return false;
  }
  return paired.size() == axes_.size() && (axes_.empty() || position[innermost] == axes_.back().index);
}

/// Orders the expressions, and numbers the buffers and symbols.
class Draft::Finisher {
 public:
  explicit Finisher(const Draft& draft) : draft_(draft), ids_(draft.nodes_.size(), kernel::kNoExpr) {}

  FusedKernel finish() && {
    kernel::Kernel& kernel = result_.kernel;
    kernel.axes = draft_.axes_;
    kernel.serial = draft_.serial;
    kernel.stores = draft_.stores_;
    for (kernel::Store& store : kernel.stores) {
      copy_lookups(store.offset);
      store.value = copy(store.value);
    }
    kernel.input_count = static_cast<int>(result_.inputs.size());
    for (kernel::Store& store : kernel.stores)
      store.buffer = kernel.input_count + index_in(result_.outputs, store.buffer);
    kernel.fault_count = static_cast<int>(draft_.faults_.size());
    result_.origin = draft_.origin;
    result_.faults = draft_.faults_;
    result_.checks = draft_.checks_;

    number_symbols();
    if (draft_.product != kernel::kNoExpr && !has_table(kernel)) kernel.product = ids_[draft_.product];
    // It may have turned out to be unread, or a factor to be a literal or a broadcast.
    if (!kernel::product_of(kernel) || kernel::free_axes(kernel)[kernel.product].size() != kernel.axes.size())
      kernel.product = kernel::kNoExpr;
    kernel::merge_axes(kernel);
    return std::move(result_);
  }

 private:
  ExprId copy(ExprId id) {
    while (draft_.nodes_[id].same != kernel::kNoExpr) id = draft_.nodes_[id].same;
    if (ids_[id] != kernel::kNoExpr) return ids_[id];
    kernel::Expr expr = draft_.nodes_[id].expr;
    for_each_input(
        expr, [&](ExprId& input) { input = copy(input); }, [&](const Dim& dim) { copy_lookups(dim); });
    if (auto* load = std::get_if<kernel::Load>(&expr.node))
      load->buffer = index_in(result_.inputs, load->buffer);
    result_.kernel.exprs.push_back(std::move(expr));
    return ids_[id] = static_cast<ExprId>(result_.kernel.exprs.size() - 1);
  }

  void copy_lookups(const Dim& dim) {
    for (const Symbol symbol : dim.symbols()) {
      if (const auto lookup = draft_.lookups_.find(symbol); lookup != draft_.lookups_.end())
        copy(lookup->second);
    }
  }

  /// Gives a parameter that stands for `value`, which mentions only the function's symbols.
  Dim parameter_for(const Dim& value) {
    if (value.is_constant() || value.symbol()) return value;
    const auto known = std::ranges::find(arguments_, value, &std::pair<const Symbol, Dim>::second);
    if (known != arguments_.end()) return known->first;
    const Symbol symbol{kFirstSymbol + draft_.symbol_count_ + static_cast<int>(arguments_.size()),
                        is_nonnegative(value)};
    arguments_[symbol] = value;
    return symbol;
  }

  /// Leaves quotients, minima and maxima of sizes to the launch. Layers that differ only in how their sizes
  /// came about then share their code. A step that is 0 or 1 stays recognisable.
  Dim with_parameters(const Dim& dim) {
    Dim sum = dim.offset();
    for (const Dim::Term& term : dim.terms()) {
      Dim product = term.coefficient;
      for (const Dim::Atom& atom : term.factors) {
        const Dim factor(atom);
        const bool is_flag = atom.kind == Dim::Atom::Kind::Min && atom.rhs == 1;
        product = product * (factor.symbols().back().id >= kFirstSymbol ? factor
                             : is_flag                                  ? min(parameter_for(atom.lhs), 1)
                                                                        : parameter_for(factor));
      }
      sum = sum + product;
    }
    return sum;
  }

  void number_symbols() {
    kernel::Kernel& kernel = result_.kernel;
    kernel::for_each_dim(kernel, [&](Dim& dim) { dim = with_parameters(dim); });
    std::map<Symbol, Symbol> numbered;
    const auto number = [&](Symbol symbol) {
      return numbered.try_emplace(symbol, Symbol{static_cast<int>(numbered.size()), symbol.nonnegative})
          .first->second;
    };
    kernel::for_each_dim(kernel, [&](const Dim& dim) {
      for (const Symbol symbol : dim.symbols()) {
        const bool is_parameter = symbol.id < kFirstSymbol || arguments_.contains(symbol);
        if (!is_parameter || numbered.contains(symbol)) continue;
        number(symbol);
        result_.arguments.push_back(symbol.id < kFirstSymbol ? symbol : arguments_.at(symbol));
      }
    });
    kernel.parameter_count = static_cast<int>(numbered.size());
    for (kernel::Axis& axis : kernel.axes) axis.index = number(axis.index);
    for (kernel::Expr& expr : kernel.exprs) {
      if (auto* lookup = std::get_if<kernel::Lookup>(&expr.node)) lookup->symbol = number(lookup->symbol);
      if (auto* reduction = std::get_if<kernel::Reduction>(&expr.node)) {
        for (kernel::Axis& axis : reduction->axes) axis.index = number(axis.index);
      }
    }
    kernel.symbol_count = static_cast<int>(numbered.size());
    kernel::for_each_dim(kernel, [&](Dim& dim) {
      dim = dim.substitute([&](Symbol symbol) { return Dim(numbered.at(symbol)); });
    });
  }

  const Draft& draft_;
  std::vector<ExprId> ids_;
  std::map<Symbol, Dim> arguments_ = draft_.arguments_;
  FusedKernel result_;
};

FusedKernel Draft::finish() const { return Finisher(*this).finish(); }

}  // namespace cleave::passes
