#include "passes/loop_version.h"

#include <algorithm>
#include <set>
#include <utility>

#include "ir/sizes.h"

namespace cleave::passes {
namespace {

using ir::Instruction;
using ir::ValueId;

template <typename... Ops>
bool is_one_of(const ir::Op& op) {
  return (std::holds_alternative<Ops>(op) || ...);
}

/// These ops define no symbols and have no blocks.
bool can_be_copied(const ir::Op& op) {
  return is_one_of<ir::Constant, ir::Iota, ir::Dims, ir::Check, ir::Map, ir::View, ir::Reshape, ir::Pad,
                   ir::Concat, ir::Gather, ir::Scatter, ir::Reduce, ir::Contract>(op);
}

/// Returns the size whose broadcast has this step, which is 0 for a size of 1 and otherwise 1.
std::optional<Dim> stretched_size(const Dim& step, Shape candidates) {
  for (const Symbol symbol : step.symbols()) candidates.emplace_back(symbol);
  const auto found = std::ranges::find_if(
      candidates, [&](const Dim& size) { return !step.is_constant() && step == min(max(size - 1, 0), 1); });
  return found == candidates.end() ? std::nullopt : std::optional(*found);
}

/// Lists the operands of the maxima among the factors of `size`.
void list_maxima(const Dim& size, Shape& found) {
  if (size.offset() != 0 || size.terms().size() != 1) return;
  for (const Dim::Atom& atom : size.terms()[0].factors) {
    if (atom.kind != Dim::Atom::Kind::Max) continue;
    for (const Dim& side : {atom.lhs, atom.rhs}) {
      const std::size_t before = found.size();
      list_maxima(side, found);
      if (found.size() == before) found.push_back(side);
    }
  }
}

/// An assumption may contradict a Check before the loop. The copy would never run, but it must be well
/// formed.
bool is_well_formed(const ir::Function& function, const Instruction& instruction) {
  const auto is_negative = [](const Dim& size) { return size.constant().value_or(0) < 0; };
  const Shape& shape = function.type(instruction.results[0]).shape;
  if (std::ranges::any_of(shape, is_negative)) return false;
  if (instruction.operands.empty()) return true;
  const Shape& source = function.type(instruction.operands[0]).shape;
  if (instruction.is<ir::Reshape>()) return (product(source) - product(shape)).constant().value_or(0) == 0;
  const auto* view = instruction.as<ir::View>();
  return view == nullptr || std::ranges::none_of(margins_of(*view, source, shape), is_negative);
}

class Versioner {
 public:
  Versioner(ir::Function& function, const Instruction& loop, const KnownDims& dims)
      : function_(function), loop_(loop), body_(loop.blocks[0]), dims_(dims) {}

  std::optional<LoopVersion> finish(bool one_item) && {
    known_[loop_.as<ir::Loop>()->iteration] = iteration_;
    if (!assume_steady_sizes()) return std::nullopt;
    if (one_item && !unify(shape_of(loop_.results[0]).at(0), 1)) return std::nullopt;
    if (!copy_loop()) return std::nullopt;
    return std::move(version_);
  }

 private:
  Shape shape_of(ValueId value) const { return function_.type(value).shape; }

  Dim resolved(const Dim& size) const {
    return size.substitute(
        [&](Symbol symbol) { return known_.contains(symbol) ? known_.at(symbol) : symbol; });
  }

  /// Assumes that the sizes are equal, by solving for one of their symbols. Returns false if it cannot.
  bool unify(const Dim& a, const Dim& b) {
    const Dim difference = resolved(a) - resolved(b);
    if (difference == 0) return true;
    if (difference.mentions(iteration_)) return false;
    for (const Symbol symbol : difference.symbols()) {
      const Dim sign = difference.coefficient(symbol).value_or(0);
      const Dim solution = symbol - (sign * difference);
      if (sign * sign != 1 || !is_nonnegative(solution)) continue;
      version_.conditions.push_back({difference});
      for (auto& [other, value] : known_) value = value.substitute(symbol, solution);
      known_[symbol] = solution;
      return true;
    }
    return false;
  }

  /// Replaces the size of a broadcast by that of its members. See ir::Builder::broadcast.
  Dim without_broadcast(const Dim& size) {
    Shape members;
    list_maxima(size, members);
    if (members.empty()) return resolved(size);
    std::ranges::sort(members, [](const Dim& a, const Dim& b) { return compare(a, b) < 0; });
    Dim largest = members[0];
    Dim smallest = members[0];
    for (const Dim& member : members) {
      largest = max(largest, member);
      smallest = min(smallest, member);
    }
    const auto equals_first = [&](const Dim& member) { return unify(member, members[0]); };
    return resolved(
        size == largest * min(smallest, 1) && std::ranges::all_of(members, equals_first) ? members[0] : size);
  }

  /// Gives each symbol that the loop defines a value in the symbols outside it. By induction, the state keeps
  /// its first sizes if one iteration gives them back.
  bool assume_steady_sizes() {
    const std::size_t carried = body_.parameters.size();
    for (std::size_t i = 0; i < carried; ++i) {
      const Shape state = shape_of(body_.parameters[i]);
      for (std::size_t axis = 0; axis < state.size(); ++axis) {
        const std::optional<Symbol> symbol = state[axis].symbol();
        if (symbol && std::ranges::count(loop_.symbols, *symbol) != 0)
          known_.try_emplace(*symbol, shape_of(loop_.operands[i + 1])[axis]);
      }
    }
    if (known_.size() != loop_.symbols.size()) return false;
    if (!std::ranges::all_of(body_.instructions, [&](const Instruction& each) { return follow(each); }))
      return false;
    for (std::size_t i = 0; i < carried; ++i) {
      for (const ValueId given : {loop_.operands[i + 1], body_.results[i + 1]}) {
        if (!std::ranges::equal(shape_of(given), shape_of(body_.parameters[i]),
                                [&](const Dim& a, const Dim& b) { return unify(a, b); }))
          return false;
      }
    }
    return true;
  }

  bool follow(const Instruction& instruction) {
    if (instruction.is<ir::Bind>()) {
      const auto values = dims_.find(instruction.operands[0]);
      if (values == dims_.end()) return false;
      for (std::size_t i = 0; i < instruction.symbols.size(); ++i) {
        const Dim value = without_broadcast(values->second[i]);
        known_[instruction.symbols[i]] = value;
      }
      return true;
    }
    if (const auto* view = instruction.as<ir::View>()) {
      const Shape shape = shape_of(instruction.results[0]);
      for (const ir::Coordinate& coordinate : view->coordinates) {
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
          if (const auto size = stretched_size(coordinate.steps[axis], shape_of(instruction.operands[0])))
            unify(*size, shape[axis]);
        }
      }
    }
    return can_be_copied(instruction.op) && instruction.device == ir::kHost;
  }

  /// Returns the value in the copy. One from outside the loop is viewed in the sizes that the copy uses.
  ValueId copy_of(ValueId value) {
    if (const auto found = copies_.find(value); found != copies_.end()) return found->second;
    const auto is_resolved = [&](const Dim& size) { return resolved(size) == size; };
    if (std::ranges::all_of(shape_of(value), is_resolved)) return value;
    version_.instructions.push_back({identity_view(function_.type(value).rank()), {value}, {define(value)}});
    return copies_.at(value);
  }

  ValueId define(ValueId value) {
    Shape shape = shape_of(value);
    for (Dim& size : shape) size = resolved(size);
    return copies_[value] = add_value(function_, value, std::move(shape));
  }

  /// The copy has the instruction's operands, op and results.
  Instruction copy_of(const Instruction& original) {
    Instruction copy{.op = original.op, .origin = original.origin, .device = original.device};
    if (auto* view = std::get_if<ir::View>(&copy.op)) {
      const Shape shape = shape_of(original.results[0]);
      for (ir::Coordinate& coordinate : view->coordinates) {
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
          const auto size = stretched_size(coordinate.steps[axis], shape_of(original.operands[0]));
          if (size && resolved(*size) == resolved(shape[axis])) coordinate.steps[axis] = 1;
        }
      }
    }
    for_each_dim(copy.op, [&](Dim& size) { size = resolved(size); });
    for (const ValueId operand : original.operands) copy.operands.push_back(copy_of(operand));
    for (const ValueId result : original.results) copy.results.push_back(define(result));
    return copy;
  }

  bool copy_loop() {
    Instruction loop = copy_of(loop_);
    std::get<ir::Loop>(loop.op).iteration = iteration_;
    loop.symbols = {iteration_};
    ir::Block& body = loop.blocks.emplace_back();
    for (const ValueId parameter : body_.parameters) body.parameters.push_back(define(parameter));
    for (const Instruction& original : body_.instructions) {
      if (original.is<ir::Bind>()) continue;
      Instruction copy = copy_of(original);
      const auto* check = copy.as<ir::Check>();
      if (check == nullptr && !is_well_formed(function_, copy)) return false;
      if (check == nullptr || check->condition.value.mentions(iteration_)) {
        body.instructions.push_back(std::move(copy));
      } else if (check->condition.known() == false || is_huge(check->condition.value)) {
        return false;
      } else if (!check->condition.known() &&
                 std::ranges::count(version_.conditions, check->condition) == 0) {
        // If it fails, the loop as it was reports that.
        version_.conditions.push_back(check->condition);
      }
    }
    for (const ValueId result : body_.results) body.results.push_back(copy_of(result));
    version_.results = loop.results;
    const auto is_sound = [&](const Instruction& view) { return is_well_formed(function_, view); };
    if (!std::ranges::all_of(version_.instructions, is_sound)) return false;
    version_.instructions.push_back(std::move(loop));
    return true;
  }

  ir::Function& function_;
  const Instruction& loop_;
  const ir::Block& body_;
  const KnownDims& dims_;
  Symbol iteration_{function_.symbol_count++};
  /// No value here mentions a symbol that is a key.
  std::map<Symbol, Dim> known_;
  std::map<ValueId, ValueId> copies_;
  LoopVersion version_;
};

/// Appends a Bool that says whether all the conditions hold.
ValueId append_test(ir::Function& function, Instructions& into, std::span<const Condition> conditions) {
  Dim margin = 0;
  for (const auto& [value, relation] : conditions) {
    margin = min(margin, relation == Condition::Relation::NonNegative ? value
                         : relation == Condition::Relation::Zero      ? min(value, -value)
                                                                      : max(value, -value) - 1);
  }
  const auto number = [&](const Dim& size) {
    return append_instruction(function, into, ir::Dims{{size}}, {}, {DType::I64, {}});
  };
  return append_instruction(function, into, ir::Map{ir::ScalarOp::Equal}, {number(margin), number(0)},
                            {DType::Bool, {}});
}

/// Gives the loop new symbols and results, so that a branch around it can define the old ones.
void rename_results(ir::Function& function, Instruction& loop) {
  std::map<Symbol, Symbol> names;
  for (Symbol& symbol : loop.symbols) symbol = names[symbol] = {function.symbol_count++, symbol.nonnegative};
  const auto rename = [&](Dim& size) {
    size = size.substitute([&](Symbol symbol) { return names.contains(symbol) ? names.at(symbol) : symbol; });
  };
  const auto rename_in = [&](const std::vector<ValueId>& values) {
    for (const ValueId value : values) std::ranges::for_each(function.values[value].type.shape, rename);
  };
  Symbol& iteration = std::get<ir::Loop>(loop.op).iteration;
  iteration = names.at(iteration);
  for (ValueId& result : loop.results) result = add_value(function, result, function.type(result).shape);
  rename_in(loop.results);
  rename_in(loop.blocks[0].parameters);
  for (Instruction& instruction : loop.blocks[0].instructions) {
    for_each_dim(instruction.op, rename);
    rename_in(instruction.results);
  }
}

}  // namespace

std::optional<LoopVersion> version_loop(ir::Function& function, const Instruction& loop,
                                        const KnownDims& dims, bool one_item) {
  return Versioner(function, loop, dims).finish(one_item);
}

void append_versions(ir::Function& function, Instructions& into, LoopVersion version, Instruction loop) {
  const ir::Loop counter = *loop.as<ir::Loop>();
  const ValueId trips =
      append_instruction(function, into, ir::Dims{{max(counter.trips.value(), 0)}}, {}, {DType::I64, {}});
  into.push_back({ir::Bind{}, {trips}, {}, {counter.iteration}});

  Instruction branch{ir::If{},     {append_test(function, into, version.conditions)},
                     loop.results, loop.symbols,
                     {},           loop.origin};
  std::erase(branch.symbols, counter.iteration);
  rename_results(function, loop);
  std::vector<ValueId> results = loop.results;
  branch.blocks = {{.instructions = std::move(version.instructions), .results = std::move(version.results)},
                   {.instructions = {std::move(loop)}, .results = std::move(results)}};
  // Each side spells some sizes in its own way.
  for (ir::Block& side : branch.blocks) {
    for (std::size_t i = 0; i < side.results.size(); ++i) {
      ir::Type type = function.type(side.results[i]);
      for (int axis = 0; axis < type.rank(); ++axis) {
        const Dim& size = function.type(branch.results[i]).shape[axis];
        if (!size.symbol() || std::ranges::count(branch.symbols, *size.symbol()) == 0)
          type.shape[axis] = size;
      }
      if (type == function.type(side.results[i])) continue;
      side.results[i] = append_instruction(function, side.instructions, identity_view(type.rank()),
                                           {side.results[i]}, type);
    }
  }
  into.push_back(std::move(branch));
}

}  // namespace cleave::passes
