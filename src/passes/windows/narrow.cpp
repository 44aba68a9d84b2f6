#include "passes/windows/narrow.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "passes/uses.h"
#include "passes/windows/part_writer.h"

namespace cleave::passes {
namespace {

using ir::Instruction;
using ir::ValueId;

class Narrower {
 public:
  explicit Narrower(ir::Function& function) : function_(function) { count_uses(function.body); }

  void visit(ir::Block& block) {
    Done done;
    for (Instruction& instruction : block.instructions) {
      for (ir::Block& inner : instruction.blocks) visit(inner);
      if (instruction.is<ir::View>()) narrow(instruction, done);
      if (instruction.results.size() == 1) done.places[instruction.results[0]] = done.instructions.size();
      done.instructions.push_back(std::move(instruction));
    }
    block.instructions = std::move(done.instructions);
  }

 private:
  /// The instructions of a block so far, and the place among them of the one that makes each value.
  struct Done {
    Instructions instructions;
    std::map<ValueId, std::size_t> places;
  };

  /// One window of a value, and how many of the value's uses read only that.
  struct Need {
    Window window;
    int uses = 0;
  };

  void count_uses(const ir::Block& block) {
    for (const ValueId result : block.results) ++uses_[result];
    for (const Instruction& instruction : block.instructions) {
      for (const ValueId operand : instruction.operands) ++uses_[operand];
      for (const ir::Block& inner : instruction.blocks) count_uses(inner);
    }
  }

  /// The part is computed where the View stands, since its position may be known and checked only there. The
  /// whole is left to become dead code.
  void narrow(Instruction& instruction, Done& done) {
    auto& view = std::get<ir::View>(instruction.op);
    ValueId& operand = instruction.operands[0];
    Window picked(view.coordinates.size());
    for (std::size_t axis = 0; axis < picked.size(); ++axis) {
      const auto& [start, steps] = view.coordinates[axis];
      if (function_.type(operand).shape[axis] != 1 && steps == Shape(steps.size()))
        picked[axis] = Span{start, 1};
    }
    const Recipes recipes = needed_only_for(operand, picked, done);
    if (std::ranges::none_of(recipes,
                             [](const auto& recipe) { return recipe.second.template is<ir::Contract>(); }))
      return;
    operand = PartWriter(function_, recipes, done.instructions).part_of(operand, picked, instruction);
    start_at(picked, view);
  }

  /// Gives the instructions of which nothing is read but what leads to this window of `value`.
  Recipes needed_only_for(ValueId value, const Window& window, const Done& done) const {
    std::map<std::size_t, Need, std::greater<>> latest_first;
    const auto need = [&](ValueId wanted, const Window& part) {
      const auto place = done.places.find(wanted);
      if (place == done.places.end() || is_whole(part)) return;
      Need& known = latest_first.try_emplace(place->second, Need{part}).first->second;
      if (known.window == part) ++known.uses;
    };
    need(value, window);
    Recipes recipes;
    // An operand is made before its reader, so what is added to the map is still to be visited.
    for (const auto& [place, needed] : latest_first) {
      const Instruction& maker = done.instructions[place];
      if (maker.operands.empty() || needed.uses != uses_.at(maker.results[0]) || can_fault(function_, maker))
        continue;
      const std::optional<std::vector<Window>> reads = windows_of_operands(function_, maker, needed.window);
      if (!reads) continue;
      recipes[maker.results[0]] = maker;
      for (std::size_t i = 0; i < reads->size(); ++i) need(maker.operands[i], (*reads)[i]);
    }
    return recipes;
  }

  ir::Function& function_;
  std::map<ValueId, int> uses_;
};

}  // namespace

void narrow_products(ir::Function& function) { Narrower(function).visit(function.body); }

}  // namespace cleave::passes
