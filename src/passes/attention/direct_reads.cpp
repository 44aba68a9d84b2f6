#include <algorithm>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "passes/attention/attention.h"
#include "passes/rewrite.h"

namespace cleave::passes {
namespace {

using ir::Instruction;
using ir::ValueId;

/// Gives the View that reads through `outer`, which has this rank, and then through `inner`.
ir::View composed(const ir::View& inner, const ir::View& outer, std::size_t rank) {
  ir::View view;
  for (const ir::Coordinate& coordinate : inner.coordinates) {
    ir::Coordinate& sum = view.coordinates.emplace_back(ir::Coordinate{coordinate.start, Shape(rank)});
    for (std::size_t middle = 0; middle < outer.coordinates.size(); ++middle) {
      sum.start = sum.start + (coordinate.steps[middle] * outer.coordinates[middle].start);
      for (std::size_t axis = 0; axis < rank; ++axis)
        sum.steps[axis] =
            sum.steps[axis] + (coordinate.steps[middle] * outer.coordinates[middle].steps[axis]);
    }
  }
  return view;
}

template <typename T>
std::vector<T> with_inserted(std::vector<T> items, std::ptrdiff_t position, T item) {
  items.insert(items.begin() + position, std::move(item));
  return items;
}

class DirectReader {
 public:
  explicit DirectReader(ir::Function& function) : function_(function) {}

  void visit(ir::Block& block) {
    Instructions done;
    for (Instruction& instruction : block.instructions) {
      for (ir::Block& inner : instruction.blocks) visit(inner);
      if (instruction.blocks.empty() && instruction.results.size() == 1)
        makers_[instruction.results[0]] = instruction;
      const std::optional<Source> source =
          instruction.is<ir::Contract>() ? source_of(instruction) : std::nullopt;
      source ? rewrite(std::move(instruction), *source, done) : done.push_back(std::move(instruction));
    }
    block.instructions = std::move(done);
  }

 private:
  /// The second factor of a product, as a View of a Concat's result.
  struct Source {
    ValueId value = 0;
    ir::View view;
    Shape shape;
    std::optional<ValueId> scale;
    /// Along `head_axis`, the factor has each element of the View this many times.
    std::int64_t repeats = 1;
    int head_axis = 0;
  };

  const Shape& shape(ValueId value) const { return function_.type(value).shape; }

  template <typename T>
  const Instruction* made_by(ValueId value) const {
    const auto found = makers_.find(value);
    return found != makers_.end() && found->second.template is<T>() ? &found->second : nullptr;
  }

  /// Gives nothing unless there is a scale or a repetition to take out.
  std::optional<Source> source_of(const Instruction& product) const {
    const ValueId factor = product.operands[1];
    Source source{factor, identity_view(function_.type(factor).rank()), shape(factor)};
    while (made_by<ir::Concat>(source.value) == nullptr) {
      if (!makers_.contains(source.value) || makers_.at(source.value).device != product.device)
        return std::nullopt;
      const Instruction& maker = makers_.at(source.value);
      if (const auto* view = maker.as<ir::View>()) {
        source.view = composed(*view, source.view, source.shape.size());
      } else if (!take_scale(maker, source) && !take_repeats(maker, product, source)) {
        return std::nullopt;
      }
      source.value = maker.operands[0];
    }
    return source.scale || source.repeats != 1 ? std::optional(source) : std::nullopt;
  }

  /// A moderate float32 factor below 1 can scale the queries instead, with no other effect than rounding.
  bool take_scale(const Instruction& maker, Source& source) const {
    constexpr double kLeastScale = 1e-3;
    const auto* map = maker.as<ir::Map>();
    if (map == nullptr || map->op != ir::ScalarOp::Mul || source.scale) return false;
    const Instruction* spread = made_by<ir::View>(maker.operands[1]);
    const Instruction* scalar = spread != nullptr ? made_by<ir::Constant>(spread->operands[0]) : nullptr;
    if (scalar == nullptr) return false;
    const Tensor& scale = scalar->as<ir::Constant>()->value;
    if (scale.dtype() == DType::F32 && scale.size() == 1 && scale.double_at(0) >= kLeastScale &&
        scale.double_at(0) <= 1)
      source.scale = scalar->results[0];
    return source.scale.has_value();
  }

  /// Exporters repeat heads by a broadcast along a new axis, and a Reshape that joins it to the one before.
  bool take_repeats(const Instruction& maker, const Instruction& product, Source& source) const {
    const Instruction* broadcast = maker.is<ir::Reshape>() ? made_by<ir::View>(maker.operands[0]) : nullptr;
    if (broadcast == nullptr || source.repeats != 1) return false;
    const Shape& from = shape(maker.operands[0]);
    const Shape& to = shape(maker.results[0]);
    const std::ptrdiff_t joined = std::ranges::mismatch(to, from).in1 - to.begin();
    if (from.size() != to.size() + 1 || joined == std::ssize(to) || !from[joined + 1].is_constant() ||
        to[joined] != from[joined] * from[joined + 1] ||
        !std::equal(to.begin() + joined + 1, to.end(), from.begin() + joined + 2) ||
        std::ranges::any_of(broadcast->as<ir::View>()->coordinates,
                            [&](const ir::Coordinate& along) { return along.steps[joined + 1] != 0; }))
      return false;
    const std::optional<int> head_axis = batch_axis_along(joined, product, source);
    if (!head_axis || source.shape[*head_axis] != to[joined] || from[joined + 1].offset() < 2) return false;
    source.head_axis = *head_axis;
    source.repeats = from[joined + 1].offset();
    source.shape[*head_axis] = from[joined];
    source.view.coordinates =
        with_inserted(source.view.coordinates, joined + 1, {0, Shape(source.shape.size())});
    return true;
  }

  /// Gives the factor's axis that alone walks along axis `along` of the source, and along no other, if the
  /// other factor and the result have that axis too.
  std::optional<int> batch_axis_along(std::ptrdiff_t along, const Instruction& product,
                                      const Source& source) const {
    const ir::Contract& contract = *product.as<ir::Contract>();
    const int rank = static_cast<int>(source.shape.size());
    for (int axis = 0; axis < rank; ++axis) {
      const auto moves = [&](const ir::Coordinate& coordinate) { return coordinate.steps[axis] != 0; };
      if (source.view.coordinates[along] == identity_view(rank).coordinates[axis] &&
          std::ranges::count_if(source.view.coordinates, moves) == 1 &&
          contract.rhs[axis] < function_.type(product.results[0]).rank() &&
          std::ranges::count(contract.lhs, contract.rhs[axis]) == 1)
        return axis;
    }
    return std::nullopt;
  }

  void rewrite(Instruction product, const Source& source, Instructions& into) {
    const ValueId result = product.results[0];
    const auto append = [&](ir::Op op, std::vector<ValueId> operands, Shape sizes) {
      return append_like(function_, into, product, std::move(op), std::move(operands),
                         {function_.type(result).dtype, std::move(sizes)});
    };
    ValueId& queries = product.operands[0];
    if (source.scale) {
      const ir::View spread{
          std::vector<ir::Coordinate>(shape(*source.scale).size(), {0, Shape(shape(queries).size())})};
      const ValueId scale = append(spread, {*source.scale}, shape(queries));
      queries = append(ir::Map{ir::ScalarOp::Mul}, {queries, scale}, shape(queries));
    }
    product.operands[1] = append(source.view, {source.value}, source.shape);
    if (source.repeats == 1) return into.push_back(std::move(product));

    ir::Contract contract = *product.as<ir::Contract>();
    const int heads = contract.rhs[source.head_axis];
    const std::ptrdiff_t axis = std::ranges::find(contract.lhs, heads) - contract.lhs.begin();
    const auto split = [&](Shape sizes, std::ptrdiff_t at) {
      sizes[at] = source.shape[source.head_axis];
      return with_inserted<Dim>(std::move(sizes), at + 1, source.repeats);
    };
    ir::View by_group = identity_view(function_.type(queries).rank() + 1);
    by_group.coordinates.erase(by_group.coordinates.begin() + axis);
    by_group.coordinates[axis].steps[axis] = source.repeats;
    for (std::vector<int>* labels : {&contract.lhs, &contract.rhs}) {
      for (int& label : *labels) label += label > heads ? 1 : 0;
    }
    contract.lhs = with_inserted(contract.lhs, axis + 1, heads + 1);
    queries = append(std::move(by_group), {queries}, split(shape(queries), axis));
    const ValueId grouped = append(std::move(contract), product.operands, split(shape(result), heads));
    into.push_back({ir::Reshape{}, {grouped}, {result}, {}, {}, product.origin, product.device});
  }

  ir::Function& function_;
  std::map<ValueId, Instruction> makers_;
};

}  // namespace

void read_caches_directly(ir::Function& function) { DirectReader(function).visit(function.body); }

}  // namespace cleave::passes
