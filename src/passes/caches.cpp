#include "passes/caches.h"

#include <algorithm>
#include <optional>
#include <vector>

namespace cleave::passes {
namespace {

using ir::Instruction;
using ir::ValueId;

/// Knows which symbols the Checks so far have shown to be equal. Each cache of a stream has a symbol of its
/// own for the batch, and is read through a View that names the common one.
class EqualSizes {
 public:
  void add(const Condition& condition) {
    if (condition.relation != Condition::Relation::Zero) return;
    const Dim difference = canonical(condition.value);
    const std::vector<Symbol> symbols = difference.symbols();
    if (symbols.empty()) return;
    for (const Dim& other : {symbols.back() - difference, symbols.back() + difference}) {
      if (other.is_constant() || other.symbol()) same_.emplace(symbols.back(), other);
    }
  }

  bool are_equal(const Dim& a, const Dim& b) const { return a == b || canonical(a) == canonical(b); }

 private:
  Dim canonical(const Dim& size) const {
    return size.substitute([&](Symbol symbol) {
      const auto found = same_.find(symbol);
      return found == same_.end() ? Dim(symbol) : canonical(found->second);
    });
  }

  /// Each symbol leads to a constant, or to a symbol with a lower id.
  std::map<Symbol, Dim> same_;
};

class CacheFinder {
 public:
  explicit CacheFinder(const ir::Function& function) : function_(function), makers_(function.values.size()) {}

  Caches finish() && {
    EqualSizes sizes;
    for (const Condition& guard : function_.guards) sizes.add(guard);
    survey(function_.body, sizes);
    for (const auto& [parameter, result] : function_.carried)
      add_if_cache(function_.body.parameters[parameter], function_.body.results[result]);
    return std::move(caches_);
  }

 private:
  /// The search from one state's next value back to the state.
  struct Search {
    ValueId state = 0;
    std::optional<int> axis;
    std::map<ValueId, bool> leads_back;
    std::map<ValueId, ValueId> extended;
  };

  const Shape& shape(ValueId value) const { return function_.type(value).shape; }

  void survey(const ir::Block& block, EqualSizes sizes) {
    for (const Instruction& instruction : block.instructions) {
      for (const ir::Block& inner : instruction.blocks) survey(inner, sizes);
      for (const ValueId result : instruction.results) makers_[result] = &instruction;
      if (const auto* check = instruction.as<ir::Check>()) sizes.add(check->condition);
      if (const auto* concat = instruction.as<ir::Concat>())
        heads_[instruction.results[0]] = whole_of(instruction.operands[0], concat->axis, sizes);
      if (!instruction.is<ir::Loop>()) continue;
      const ir::Block& body = instruction.blocks[0];
      for (std::size_t i = 0; i < body.parameters.size(); ++i) {
        if (add_if_cache(body.parameters[i], body.results[i + 1]))
          caches_.axes[instruction.results[i]] = caches_.axes.at(body.parameters[i]);
      }
    }
  }

  /// If the value is a View of the start of another along `axis`, returns that other, and else the value.
  ValueId whole_of(ValueId value, int axis, const EqualSizes& sizes) const {
    const auto* view = makers_[value] != nullptr ? makers_[value]->as<ir::View>() : nullptr;
    if (view == nullptr || view->coordinates.size() != shape(value).size()) return value;
    const ValueId whole = makers_[value]->operands[0];
    for (int a = 0; a < std::ssize(shape(value)); ++a) {
      ir::Coordinate straight{0, Shape(shape(value).size())};
      straight.steps[a] = shape(value)[a] == 1 ? view->coordinates[a].steps[a] : 1;
      if (view->coordinates[a] != straight ||
          (a != axis && !sizes.are_equal(shape(value)[a], shape(whole)[a])))
        return value;
    }
    return whole;
  }

  bool add_if_cache(ValueId state, ValueId next) {
    Search search{.state = state};
    if (!leads_back(next, search) || !search.axis) return false;
    for (const auto& [value, is_on_the_way] : search.leads_back) {
      if (is_on_the_way) caches_.axes[value] = *search.axis;
    }
    caches_.extended.merge(search.extended);
    return true;
  }

  bool leads_back(ValueId value, Search& search) const {
    if (const auto known = search.leads_back.find(value); known != search.leads_back.end())
      return known->second;
    const Instruction* maker = makers_[value];
    bool found = value == search.state;
    if (maker != nullptr && maker->is<ir::If>()) {
      const auto position = std::ranges::find(maker->results, value) - maker->results.begin();
      for (const ir::Block& side : maker->blocks) found = leads_back(side.results[position], search) || found;
    } else if (const auto* concat = maker != nullptr ? maker->as<ir::Concat>() : nullptr) {
      found = !shape(value)[concat->axis].is_constant() && leads_back(heads_.at(value), search) &&
              search.axis.value_or(concat->axis) == concat->axis;
      if (found) {
        search.axis = concat->axis;
        search.extended[value] = heads_.at(value);
      }
    }
    return search.leads_back[value] = found;
  }

  const ir::Function& function_;
  std::vector<const Instruction*> makers_;
  /// For the result of each Concat, this holds the value whose start is its first operand.
  std::map<ValueId, ValueId> heads_;
  Caches caches_;
};

}  // namespace

Caches find_caches(const ir::Function& function) { return CacheFinder(function).finish(); }

}  // namespace cleave::passes
