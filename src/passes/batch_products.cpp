#include "passes/batch_products.h"

#include <algorithm>
#include <map>
#include <utility>

#include "passes/rewrite.h"

namespace cleave::passes {
namespace {

using ir::Instruction;
using ir::ValueId;

/// A product with more rows than this is limited by arithmetic already.
constexpr std::int64_t kMostRows = 4;
constexpr std::int64_t kFewestTrips = 8;

class Batcher {
 public:
  Batcher(ir::Function& function, Instruction& loop, Instructions& before)
      : function_(function),
        loop_(loop),
        iteration_(loop.as<ir::Loop>()->iteration),
        trips_(max(*loop.as<ir::Loop>()->trips, 0)),
        before_(before) {}

  void batch() {
    ir::Block& body = loop_.blocks[0];
    varying_.insert(body.parameters.begin(), body.parameters.end());
    bool checked = false;
    for (Instruction& instruction : body.instructions) {
      varying_.insert(instruction.results.begin(), instruction.results.end());
      // After a Check, a slice may be in bounds only because that has passed.
      checked = checked || instruction.is<ir::Check>() || !instruction.symbols.empty();
      if (!checked && is_slice_of_sequence(instruction)) slices_.emplace(instruction.results[0], instruction);
      if (instruction.is<ir::Concat>()) joins_.emplace(instruction.results[0], instruction);
      if (!instruction.is<ir::Contract>() || !rewrite(instruction)) steps_.push_back(std::move(instruction));
    }
    body.instructions = std::move(steps_);
  }

 private:
  Shape shape(ValueId value) const { return function_.type(value).shape; }

  bool is_invariant(const Dim& dim) const {
    return std::ranges::none_of(loop_.symbols, [&](Symbol symbol) { return dim.mentions(symbol); });
  }

  bool is_slice_of_sequence(const Instruction& instruction) const {
    const auto* view = instruction.as<ir::View>();
    return view != nullptr && !varying_.contains(instruction.operands[0]) &&
           constant_extents(shape(instruction.results[0])) &&
           std::ranges::all_of(view->coordinates, [&](const ir::Coordinate& coordinate) {
             const std::optional<Dim> step = coordinate.start.coefficient(iteration_);
             return step && step->is_constant() && is_invariant(coordinate.start.substitute(iteration_, 0)) &&
                    constant_extents(coordinate.steps);
           });
  }

  bool rewrite(const Instruction& product) {
    const ValueId input = product.operands[0];
    const ValueId weights = product.operands[1];
    const ValueId result = product.results[0];
    const ir::Contract& labels = *product.as<ir::Contract>();
    const ir::Type type = function_.type(result);
    if (varying_.contains(weights) || compute_type(type.dtype) != type.dtype || !bytes_of(type) ||
        type.rank() == 0 || !is_nonnegative(type.shape.back() * kMostRows - cleave::product(type.shape))) {
      return false;
    }
    const auto join = joins_.find(input);
    const std::vector<ValueId> pieces = join == joins_.end() ? std::vector{input} : join->second.operands;
    const int axis = join == joins_.end() ? 0 : join->second.as<ir::Concat>()->axis;
    const auto is_static = [&](ValueId piece) { return constant_extents(shape(piece)).has_value(); };
    if (std::ranges::none_of(pieces, [&](ValueId piece) { return slices_.contains(piece); }) ||
        !std::ranges::all_of(pieces, is_static) || (pieces.size() > 1 && labels.lhs[axis] < type.rank())) {
      return false;
    }

    std::optional<ValueId> sum;
    Dim first = 0;
    for (const ValueId piece : pieces) {
      ValueId part = weights;
      if (pieces.size() > 1) {
        const auto along =
            static_cast<int>(std::ranges::find(labels.rhs, labels.lhs[axis]) - labels.rhs.begin());
        part = append_slice(function_, before_, weights, along, first, shape(piece)[axis]);
        before_.back().device = product.device;
        first = first + shape(piece)[axis];
      }
      const ValueId term = slices_.contains(piece)
                               ? batched(product, slices_.at(piece), part)
                               : append(steps_, product, labels, {piece, part}, type.shape);
      sum = sum ? append(steps_, product, ir::Map{ir::ScalarOp::Add}, {*sum, term}, type.shape) : term;
    }
    steps_.back().results = {result};
    return true;
  }

  /// This iteration's row of the product of the whole sequence.
  ValueId batched(const Instruction& product, const Instruction& slice, ValueId weights) {
    const auto with_trips = [&](Shape sizes) {
      sizes.insert(sizes.begin(), trips_);
      return sizes;
    };
    ir::View all = *slice.as<ir::View>();
    for (ir::Coordinate& coordinate : all.coordinates) {
      coordinate.steps.insert(coordinate.steps.begin(), *coordinate.start.coefficient(iteration_));
      coordinate.start = coordinate.start.substitute(iteration_, 0);
    }
    const ValueId sequence = append(before_, slice, all, slice.operands, with_trips(shape(slice.results[0])));

    ir::Contract labels = *product.as<ir::Contract>();
    for (int& label : labels.lhs) ++label;
    for (int& label : labels.rhs) ++label;
    labels.lhs.insert(labels.lhs.begin(), 0);
    const Shape row = shape(product.results[0]);
    const ValueId products = append(before_, product, labels, {sequence, weights}, with_trips(row));

    ir::View pick = identity_view(static_cast<int>(row.size()));
    pick.coordinates.insert(pick.coordinates.begin(), {iteration_, Shape(row.size())});
    return append(steps_, product, pick, {products}, row);
  }

  /// An instruction with the origin and device of `like`.
  ValueId append(Instructions& into, const Instruction& like, ir::Op op, std::vector<ValueId> operands,
                 Shape result) {
    const ValueId value = add_value(function_, like.results[0], std::move(result));
    into.push_back({std::move(op), std::move(operands), {value}, {}, {}, like.origin, like.device});
    return value;
  }

  ir::Function& function_;
  Instruction& loop_;
  Symbol iteration_;
  Dim trips_;
  Instructions& before_;
  Instructions steps_;
  std::set<ValueId> varying_;
  std::map<ValueId, Instruction> slices_;
  std::map<ValueId, Instruction> joins_;
};

void batch_in(ir::Function& function, ir::Block& block, const std::set<ValueId>& true_constants) {
  Instructions done;
  for (Instruction& instruction : block.instructions) {
    for (ir::Block& inner : instruction.blocks) batch_in(function, inner, true_constants);
    if (is_counted(instruction, true_constants) &&
        instruction.as<ir::Loop>()->trips->constant().value_or(kFewestTrips) >= kFewestTrips) {
      Batcher(function, instruction, done).batch();
    }
    done.push_back(std::move(instruction));
  }
  block.instructions = std::move(done);
}

}  // namespace

void batch_products(ir::Function& function) {
  batch_in(function, function.body, find_true_constants(function.body));
}

}  // namespace cleave::passes
