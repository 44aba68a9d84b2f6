#include "passes/layout.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>
#include <utility>

#include "passes/caches.h"
#include "passes/decodings.h"
#include "support/error.h"
#include "support/match.h"

namespace cleave::passes {
namespace {

using ir::Instruction;
using ir::ValueId;

/// A product that uses each element of a cache at most this often is for one token. It reads the cache where
/// it lies, since a pass over it costs more than the arithmetic.
constexpr std::int64_t kMostHeadsOfAGroup = 16;

/// Gives how often a product with this result uses each element of the factor that has these labels.
Dim uses_of(const std::vector<int>& labels, const Shape& result) {
  Dim uses = 1;
  for (int axis = 0; axis < std::ssize(result); ++axis)
    uses = uses * (std::ranges::count(labels, axis) == 0 ? result[axis] : 1);
  return uses;
}

/// Gives the order that has `axis` outermost, and is otherwise row-major.
Order with_outermost(int rank, int axis) {
  Order order = row_major(rank);
  std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  return order;
}

/// Follows orders forward from the inputs and the contractions.
class Inference {
 public:
  /// It adds to `caches` the Reshapes of them that keep their order.
  Inference(const ir::Function& function, const ChosenOrders& chosen, Caches& caches)
      : function_(function), chosen_(chosen), cache_axes_(caches.axes), weights_(function.values.size()) {
    for (ValueId value = 0; value < std::ssize(function.values); ++value) {
      orders_.push_back(row_major(function.type(value).rank()));
      weights_[value] = static_cast<int>(significant(value).size());
      pin_if_cache(value);
    }
  }

  Layouts finish() && {
    infer(function_.body);
    return std::move(orders_);
  }

 private:
  Order significant(ValueId value) const {
    return significant_axes(function_.type(value).shape, orders_[value]);
  }

  void pin_if_cache(ValueId value) {
    if (const auto axis = cache_axes_.find(value); axis != cache_axes_.end())
      orders_[value] = with_outermost(function_.type(value).rank(), axis->second);
  }

  /// The order of the candidate that is least broadcast. Row-major loses a tie: it is only the default.
  Order preferred(std::span<const ValueId> candidates) const {
    return orders_[std::ranges::max(candidates, {}, [&](ValueId value) {
      return std::pair(weights_[value], !std::ranges::is_sorted(significant(value)));
    })];
  }

  void infer(const ir::Block& block) {
    for (const Instruction& instruction : block.instructions) {
      const auto& operands = instruction.operands;
      const auto set = [&](Order order) { orders_[instruction.results[0]] = std::move(order); };
      match(
          instruction.op, [&](const ir::Map&) { set(preferred(operands)); },
          [&](const ir::Concat& concat) {
            set(extends_an_input(concat, operands[0]) ? orders_[operands[0]] : preferred(operands));
          },
          [&](const ir::Pad&) {
            const auto chosen = chosen_.find(instruction.results[0]);
            set(chosen != chosen_.end() ? chosen->second : orders_[operands[0]]);
          },
          [&](const ir::Scatter&) { set(orders_[operands[0]]); },
          [&](const ir::Gather&) {
            if (orders_[operands[0]].size() == orders_[instruction.results[0]].size())
              set(orders_[operands[0]]);
          },
          [&](const ir::View& view) { infer_view(view, operands[0], instruction.results[0]); },
          [&](const ir::Reduce& reduce) { set(without_axes(orders_[operands[0]], reduce.axes)); },
          [&](const ir::If&) { infer_if(instruction); }, [&](const ir::Loop&) { infer_loop(instruction); },
          [&](const ir::Contract& contract) { infer_scores(contract, operands[1], instruction.results[0]); },
          [&](const ir::Reshape&) { infer_reshape(operands[0], instruction.results[0]); },
          [](const auto&) {});
      for (const ValueId result : instruction.results) pin_if_cache(result);
    }
  }

  /// An input of open length that is extended, such as a cache that the caller passes, is most of the result.
  bool extends_an_input(const ir::Concat& concat, ValueId first) const {
    return std::ranges::count(function_.body.parameters, first) != 0 &&
           !function_.type(first).shape[concat.axis].is_constant();
  }

  /// The scores of one token are computed in the order of its cache, which is then read once, from start to
  /// end. The work that follows takes its order from elsewhere.
  void infer_scores(const ir::Contract& contract, ValueId keys, ValueId scores) {
    const auto view = cache_views_.find(keys);
    if (view == cache_views_.end() && !cache_axes_.contains(keys)) return;
    const Shape& shape = function_.type(scores).shape;
    const int time = contract.rhs[view != cache_views_.end() ? view->second : cache_axes_.at(keys)];
    if (time >= std::ssize(shape) || !is_nonnegative(kMostHeadsOfAGroup - uses_of(contract.rhs, shape)))
      return;
    orders_[scores] = with_outermost(static_cast<int>(shape.size()), time);
    weights_[scores] = -1;
  }

  /// A Reshape of a cache that leaves its growing axis alone, as one that merges batch and heads does, is a
  /// cache too.
  void infer_reshape(ValueId operand, ValueId result) {
    const std::span<const Dim> from = function_.type(operand).shape;
    const std::span<const Dim> to = function_.type(result).shape;
    const std::optional<Order> kept =
        order_after_reshape(function_.type(operand).shape, orders_[operand], function_.type(result).shape);
    orders_[result] = kept.value_or(row_major(function_.type(result).rank()));
    const auto grown = cache_axes_.find(operand);
    if (!kept || grown == cache_axes_.end()) return;
    for (int axis = 0; axis < std::ssize(to); ++axis) {
      if (to[axis] == from[grown->second] && product(to.first(axis)) == product(from.first(grown->second)))
        cache_axes_.emplace(result, axis);
    }
  }

  static Order without_axes(const Order& order, const std::vector<int>& dropped) {
    Order result;
    for (const int axis : order) {
      const auto place = std::ranges::lower_bound(dropped, axis);
      if (place == dropped.end() || *place != axis)
        result.push_back(axis - static_cast<int>(place - dropped.begin()));
    }
    return result;
  }

  /// Sorts the result's axes by their strides in the operand. Broadcast axes have none, and keep their
  /// places.
  void infer_view(const ir::View& view, ValueId operand, ValueId result) {
    const Order operand_axes = significant(operand);
    std::vector<std::tuple<int, std::int64_t, int>> strided;
    for (const int axis :
         significant_axes(function_.type(result).shape, row_major(function_.type(result).rank()))) {
      const auto moved = std::ranges::find_if(
          operand_axes, [&](int along) { return view.coordinates[along].steps[axis] != 0; });
      if (moved == operand_axes.end()) continue;
      const std::int64_t step = view.coordinates[*moved].steps[axis].constant().value_or(INT32_MAX);
      strided.emplace_back(moved - operand_axes.begin(), step < 0 ? step : -step, axis);
    }
    auto sorted = strided;
    orders_[result] = row_major(function_.type(result).rank());
    std::ranges::sort(sorted);
    for (std::size_t i = 0; i < strided.size(); ++i)
      orders_[result][std::get<2>(strided[i])] = std::get<2>(sorted[i]);
    weights_[result] = static_cast<int>(strided.size());
    if (!cache_axes_.contains(operand)) return;
    const Shape& steps = view.coordinates[cache_axes_.at(operand)].steps;
    if (const auto time = std::ranges::find(steps, 1); time != steps.end())
      cache_views_[result] = static_cast<int>(time - steps.begin());
  }

  void infer_if(const Instruction& branch) {
    for (const ir::Block& block : branch.blocks) infer(block);
    for (std::size_t i = 0; i < branch.results.size(); ++i) {
      // A result of the function is row-major in the end, and each side can best make it so itself.
      if (std::ranges::count(function_.body.results, branch.results[i]) != 0) continue;
      orders_[branch.results[i]] =
          preferred(std::array{branch.blocks[0].results[i], branch.blocks[1].results[i]});
    }
  }

  /// The state takes the order that the body gives it, so that any copy is made once, before the loop.
  void infer_loop(const Instruction& loop) {
    const ir::Block& body = loop.blocks[0];
    for (std::size_t i = 0; i < body.parameters.size(); ++i) {
      orders_[body.parameters[i]] = orders_[loop.operands[i + 1]];
      pin_if_cache(body.parameters[i]);
    }
    infer(body);
    bool changed = false;
    for (std::size_t i = 0; i < body.parameters.size(); ++i) {
      const Order before = significant(body.parameters[i]);
      orders_[loop.results[i]] = orders_[body.parameters[i]] = orders_[body.results[i + 1]];
      changed = changed || significant(body.parameters[i]) != before;
    }
    if (changed) infer(body);
  }

  const ir::Function& function_;
  const ChosenOrders& chosen_;
  std::map<ValueId, int>& cache_axes_;
  /// For each View of a cache, this holds its axis that walks along the one that grows.
  std::map<ValueId, int> cache_views_;
  Layouts orders_;
  /// How many axes of each value are neither broadcast nor of size 1.
  std::vector<int> weights_;
};

/// Adds the copies.
class Conformer {
 public:
  Conformer(ir::Function& function, const Caches& caches, Layouts& orders)
      : function_(function),
        cache_axes_(caches.axes),
        orders_(orders),
        makers_(function.values.size()),
        is_weight_(find_weights(function)) {}

  void conform_body() {
    Layouts wanted;
    for (const ValueId result : function_.body.results)
      wanted.push_back(row_major(function_.type(result).rank()));
    for (const auto& [parameter, result] : function_.carried) {
      const ValueId next = function_.body.results[result];
      if (cache_axes_.contains(function_.body.parameters[parameter])) wanted[result] = orders_[next];
    }
    conform(function_.body, wanted);
  }

 private:
  struct Maker {
    ir::DeviceId device = ir::kHost;
    std::int32_t origin = -1;
    std::optional<ir::View> view;
    ValueId viewed = -1;
    /// This many blocks lie around it.
    int depth = 0;
  };

  void conform(ir::Block& block, const Layouts& wanted, bool is_loop_body = false) {
    std::vector<Instruction> done;
    auto outer_copies = std::exchange(copies_, {});
    for (const ValueId parameter : block.parameters) makers_[parameter].depth = depth_;
    for (Instruction& instruction : block.instructions) {
      if (is_loop_body && instruction.is<ir::Contract>()) gather_fixed_batches(instruction, done);
      conform_operands(instruction, done);
      if (!instruction.blocks.empty()) conform_blocks(instruction);
      for (const ValueId result : instruction.results) remember(result, instruction);
      done.push_back(std::move(instruction));
    }
    for (std::size_t i = 0; i < wanted.size(); ++i)
      block.results[i] = in_order(block.results[i], wanted[i], done);
    block.instructions = std::move(done);
    copies_ = std::move(outer_copies);
  }

  void remember(ValueId result, const Instruction& instruction) {
    makers_[result] = {instruction.device, instruction.origin};
    makers_[result].depth = depth_;
    if (const auto* view = instruction.as<ir::View>()) {
      makers_[result].view = *view;
      makers_[result].viewed = instruction.operands[0];
    }
  }

  void conform_operands(Instruction& instruction, std::vector<Instruction>& done) {
    std::vector<ValueId>& operands = instruction.operands;
    if (instruction.is<ir::Reshape>() && keeps_bytes(operands[0], instruction.results[0])) return;
    if (instruction.is<ir::Reshape>() || instruction.is<ir::Call>() || instruction.is<ir::Bind>()) {
      for (ValueId& operand : operands) {
        // No instruction makes a block's parameter, so it is copied on the device that reads it.
        const bool is_parameter = makers_[operand].origin < 0 && instruction.is<ir::Reshape>();
        operand = shared_copy(operand, row_major(function_.type(operand).rank()), done,
                              is_parameter ? std::optional(instruction.device) : std::nullopt);
      }
    } else if (instruction.is<ir::Loop>()) {
      for (std::size_t i = 1; i < operands.size(); ++i) {
        operands[i] = in_order(operands[i], Order(orders_[instruction.results[i - 1]]), done);
      }
    } else if (instruction.is<ir::Contract>()) {
      conform_factors(instruction, done);
    }
  }

  /// If this does not hold for a Reshape, its result is row-major.
  bool keeps_bytes(ValueId operand, ValueId result) const {
    const Shape& shape = function_.type(result).shape;
    const std::optional<Order> kept =
        order_after_reshape(function_.type(operand).shape, orders_[operand], shape);
    if (kept && significant_axes(shape, *kept) == significant_axes(shape, orders_[result])) return true;
    if (!std::ranges::is_sorted(significant_axes(shape, orders_[result])))
      bug("%{} has lost its order", result);
    return false;
  }

  /// A contraction loads vectors along its result's last axis. Where it multiplies bytes with packed weights,
  /// it also loads four neighbouring terms at once.
  void conform_factors(Instruction& instruction, std::vector<Instruction>& done) {
    const auto& [lhs, rhs] = *instruction.as<ir::Contract>();
    std::vector<ValueId>& operands = instruction.operands;
    const ValueId result = instruction.results[0];
    const Order axes = significant_axes(function_.type(result).shape, orders_[result]);
    // Only `infer_scores` gives a result another order. It sums along the last axis of both factors.
    if (axes.empty() || !std::ranges::is_sorted(orders_[result])) return;
    const int column = axes.back();
    const bool loads_terms = ir::is_byte(function_.type(operands[0]).dtype) && is_weight_[operands[1]] &&
                             !lhs.empty() && std::ranges::count(lhs, column) == 0 &&
                             std::ranges::count(rhs, column) != 0;
    operands[0] =
        contiguous_along(instruction, operands[0], lhs, loads_terms ? std::ranges::max(lhs) : column, done);
    operands[1] = contiguous_along(instruction, operands[1], rhs, column, done);
  }

  void conform_blocks(Instruction& instruction) {
    const bool loops = instruction.is<ir::Loop>();
    Layouts wanted(loops ? 1 : 0);
    for (std::size_t i = 0; i < instruction.results.size(); ++i) {
      const ValueId result = instruction.results[i];
      const bool stacked = loops && i >= instruction.blocks[0].parameters.size();
      wanted.push_back(stacked ? row_major(function_.type(result).rank() - 1) : orders_[result]);
    }
    ++depth_;
    for (ir::Block& block : instruction.blocks) conform(block, wanted, loops);
    --depth_;
  }

  /// A batched product in a loop may have a factor that is the same in every iteration, such as the keys of
  /// an encoder. This copies it so that each batch's matrix is in one piece. Hoisting then makes the copy
  /// once.
  void gather_fixed_batches(Instruction& instruction, std::vector<Instruction>& done) {
    const ir::Contract& contract = *instruction.as<ir::Contract>();
    const int rank = function_.type(instruction.results[0]).rank();
    for (const std::size_t side : {0, 1}) {
      ValueId& operand = instruction.operands[side];
      const Maker& maker = makers_[operand];
      const Dim size = product(function_.type(operand).shape);
      if (maker.depth == depth_ || is_weight_[operand] || !is_nonnegative(size) ||
          (maker.view && size != product(function_.type(maker.viewed).shape)))
        continue;
      const auto is_batch = [&](int axis) {
        const int label = (side == 0 ? contract.lhs : contract.rhs)[axis];
        return label < rank - 1 && std::ranges::count(side == 0 ? contract.rhs : contract.lhs, label) != 0;
      };
      Order order = orders_[operand];
      std::ranges::stable_partition(order, is_batch);
      operand = in_order(operand, order, done, instruction.device);
    }
  }

  /// Transposing a factor pays once each of its elements is used a few times. Weights are left to the
  /// backend, which packs them.
  ValueId contiguous_along(const Instruction& contract, ValueId operand, const std::vector<int>& labels,
                           int innermost, std::vector<Instruction>& done) {
    constexpr std::int64_t kUsesThatRepayACopy = 4;
    const Shape shape = function_.type(contract.results[0]).shape;
    const Order result_axes = significant_axes(shape, orders_[contract.results[0]]);
    if (is_weight_[operand] || std::ranges::count(labels, innermost) == 0) return operand;
    int axis = static_cast<int>(std::ranges::find(labels, innermost) - labels.begin());

    // Of a View and what it shows, the smaller is copied.
    Maker maker = makers_[operand];
    const bool shows_cache = cache_axes_.contains(maker.view ? maker.viewed : operand);
    if (maker.view && is_nonnegative(product(function_.type(maker.viewed).shape) -
                                     product(function_.type(operand).shape) - 1))
      maker.view.reset();
    if (maker.view) {
      const auto& coordinates = maker.view->coordinates;
      const auto moved =
          std::ranges::find_if(coordinates, [&](const ir::Coordinate& c) { return c.steps[axis] == 1; });
      if (moved != coordinates.end()) {
        axis = static_cast<int>(moved - coordinates.begin());
      } else if (product(function_.type(maker.viewed).shape) == product(function_.type(operand).shape)) {
        maker.view.reset();
      } else {
        return operand;
      }
    }
    const ValueId base = maker.view ? maker.viewed : operand;
    const Dim uses = uses_of(labels, shape);
    if (shows_cache && is_nonnegative(kMostHeadsOfAGroup - uses)) return operand;
    const Dim reads = product(function_.type(operand).shape) * uses;
    const Dim size = product(function_.type(base).shape);
    if (is_nonnegative(size * (kUsesThatRepayACopy - 1) - reads)) return operand;

    // A convolution with one filter can as well take its vectors along the channels, which it sums.
    if (uses == 1 && sums_whole_vectors(operand, labels, std::ssize(shape))) return operand;

    Order order = orders_[base];
    std::erase(order, axis);
    order.push_back(axis);
    const ValueId copy = shared_copy(base, order, done, contract.device);
    if (copy == base) return operand;
    if (!maker.view) return copy;
    return append({*maker.view, {copy}, {}, {}, {}, maker.origin, contract.device}, operand,
                  Order(orders_[operand]), done);
  }

  /// Whether the factor's innermost axis is long, and is the innermost of the sum.
  bool sums_whole_vectors(ValueId factor, const std::vector<int>& labels, std::ptrdiff_t rank) const {
    constexpr std::int64_t kLongAxis = 16;
    const Shape& shape = function_.type(factor).shape;
    const Order axes = significant_axes(shape, orders_[factor]);
    return !axes.empty() && labels[axes.back()] >= rank && labels[axes.back()] == std::ranges::max(labels) &&
           is_nonnegative(shape[axes.back()] - kLongAxis);
  }

  /// Does what `in_order` does, but only once for all the readers in a block.
  ValueId shared_copy(ValueId value, const Order& order, std::vector<Instruction>& done,
                      std::optional<ir::DeviceId> device) {
    const auto [copy, is_new] = copies_.try_emplace({value, order, device});
    if (is_new) copy->second = in_order(value, order, done, device);
    return copy->second;
  }

  ValueId in_order(ValueId value, const Order& order, std::vector<Instruction>& done,
                   std::optional<ir::DeviceId> device = std::nullopt) {
    const Shape& shape = function_.type(value).shape;
    if (significant_axes(shape, order) == significant_axes(shape, orders_[value])) return value;
    const Maker& maker = makers_[value];
    return append(
        {ir::Map{ir::ScalarOp::Cast}, {value}, {}, {}, {}, maker.origin, device.value_or(maker.device)},
        value, order, done);
  }

  /// Gives the instruction a result with the type and name of `like`.
  ValueId append(Instruction instruction, ValueId like, const Order& order, std::vector<Instruction>& done) {
    const auto result = static_cast<ValueId>(function_.values.size());
    function_.values.push_back(ir::Value(function_.values[like]));
    orders_.push_back(order);
    makers_.emplace_back();
    is_weight_.push_back(false);
    instruction.results = {result};
    remember(result, instruction);
    done.push_back(std::move(instruction));
    return result;
  }

  ir::Function& function_;
  const std::map<ValueId, int>& cache_axes_;
  Layouts& orders_;
  std::vector<Maker> makers_;
  std::vector<bool> is_weight_;
  std::map<std::tuple<ValueId, Order, std::optional<ir::DeviceId>>, ValueId> copies_;
  int depth_ = 0;
};

}  // namespace

Layouts choose_layouts(ir::Function& function, const ChosenOrders& chosen) {
  Caches caches = find_caches(function);
  Layouts orders = Inference(function, chosen, caches).finish();
  Conformer(function, caches, orders).conform_body();
  return orders;
}

std::map<int, int> outermost_axes(const ir::Function& function, const Layouts& layouts,
                                  std::span<const ValueId> values) {
  std::map<int, int> outermost;
  for (int position = 0; position < std::ssize(values); ++position) {
    const Order axes = significant_axes(function.type(values[position]).shape, layouts[values[position]]);
    if (!std::ranges::is_sorted(axes)) outermost[position] = axes.front();
  }
  return outermost;
}

}  // namespace cleave::passes
