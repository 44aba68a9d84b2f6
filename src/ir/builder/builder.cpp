#include "ir/builder/builder.h"

#include <algorithm>
#include <utility>

#include "ir/builder/fold.h"
#include "ir/builder/pieces.h"
#include "ir/print.h"
#include "support/error.h"

namespace cleave::ir {

const Type& Expr::type() const { return builder_->known(id_).value.type; }

const Dim& Expr::size(std::int64_t axis) const { return shape()[normalize_axis(axis, rank())]; }

int normalize_axis(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) reject("axis {} is out of range for a tensor of rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<ValueId> ids_of(const Exprs& values) {
  std::vector<ValueId> ids;
  ids.reserve(values.size());
  for (const Expr value : values) ids.push_back(value.id());
  return ids;
}

Derivation derivation_of(const Op& op, const Exprs& operands, const Type& result) {
  std::vector<Derivation> derivations;
  derivations.reserve(operands.size());
  for (const Expr operand : operands) derivations.push_back(operand.builder().known(operand.id()).derivation);
  return derivation_of(op, derivations, result);
}

Builder::Builder(InputSizes sizes) : sizes_(std::move(sizes)), symbol_count_(sizes_.count) {}

Function Builder::finish(const Exprs& results) {
  Function function{.body = std::move(top_.block), .symbol_count = symbol_count_, .guards = guards_};
  function.body.results = ids_of(results);
  function.values.reserve(values_.size());
  for (const Knowledge& each : values_) function.values.push_back(each.value);
  return function;
}

Expr Builder::add_value(Type type) {
  constexpr int kMaxRank = 128;  // A view takes memory for the square of it.
  if (type.rank() > kMaxRank) unsupported("a tensor has rank {}, but the most is {}", type.rank(), kMaxRank);
  values_.push_back({.value = {std::move(type), {}}});
  return {*this, static_cast<ValueId>(values_.size() - 1)};
}

Expr Builder::parameter(Type type) {
  const Expr value = add_value(std::move(type));
  open_.back()->block.parameters.push_back(value.id());
  return value;
}

void Builder::name(Expr value, const std::string& name) {
  std::string& current = values_[value.id()].value.name;
  if (current.empty()) current = name;
}

Exprs Builder::append(Instruction instruction, const std::vector<Type>& results) {
  Exprs values;
  for (const Type& type : results) values.push_back(add_value(type));
  instruction.results = ids_of(values);
  instruction.origin = source.origin;
  if (results.size() == 1) {
    Exprs operands;
    for (const ValueId operand : instruction.operands) operands.emplace_back(*this, operand);
    Knowledge& result = values_.back();
    result.derivation = derivation_of(instruction.op, operands, results[0]);
    if (result.derivation.is_constant || instruction.is<Iota>() || instruction.is<View>() ||
        instruction.is<Reshape>() || instruction.is<Concat>())
      result.definition = instruction;
  }
  open_.back()->block.instructions.push_back(std::move(instruction));
  return values;
}

const Instruction* Builder::find_shared(const std::string& key) const {
  for (const Scope* scope : open_) {
    if (const auto found = scope->shared.find(key); found != scope->shared.end()) {
      return &scope->block.instructions[found->second];
    }
  }
  return nullptr;
}

Expr Builder::share(std::string key, Instruction instruction, Type type) {
  if (const Instruction* earlier = find_shared(key)) return {*this, earlier->results[0]};
  open_.back()->shared.emplace(std::move(key), open_.back()->block.instructions.size());
  return append(std::move(instruction), {std::move(type)})[0];
}

Expr Builder::share(Op op, const Exprs& operands, Type type, DeviceId device) {
  std::string key = fmt::format("{} {} @{}", to_string(op), to_string(type), device);
  for (const Expr operand : operands) key += fmt::format(" {}", operand.id());
  return share(std::move(key), {.op = std::move(op), .operands = ids_of(operands), .device = device},
               std::move(type));
}

Expr Builder::constant(Tensor value) {
  // Comparing weights would read them all, so large tensors are equal only if they share their storage.
  constexpr std::int64_t kMaxCompared = 1024;
  std::string key = describe(value);
  if (value.byte_size() <= kMaxCompared) {
    key.append(reinterpret_cast<const char*>(value.data()), value.byte_size());
  } else {
    key += fmt::format("{}", value.identity());
  }
  Type type{value.dtype(), to_shape(value.shape())};
  return share(std::move(key), {.op = Constant{std::move(value)}}, std::move(type));
}

Expr Builder::dims(Shape values, const Extents& extents, DType dtype) {
  if (const auto numbers = constant_extents(values)) {
    return constant(Tensor::from_integers(dtype, extents, *numbers));
  }
  const Shape shape = to_shape(extents);
  Expr result =
      share(Dims{values}, {}, {DType::I64, shape.size() <= 1 ? shape : Shape{product(shape)}}, kHost);
  values_[result.id()].contents = values;
  if (shape.size() > 1) result = share(Reshape{}, {result}, {DType::I64, shape}, kHost);
  values_[result.id()].contents = values;
  if (dtype != DType::I64) result = share(Map{ScalarOp::Cast}, {result}, {dtype, shape}, kHost);
  values_[result.id()].contents = std::move(values);
  return result;
}

Expr Builder::emit(Op op, const Exprs& operands, Type type) {
  for (const Dim& size : type.shape) {
    if (size.constant().value_or(0) < 0)
      reject("the result would be {}, with a negative size", to_string(type));
  }
  if (const auto folded = fold(*this, op, operands, type)) return *folded;
  if (derivation_of(op, operands, type).is_decoding) {
    const Expr result = share(std::move(op), operands, std::move(type), source.device);
    return needs_pieces(result) ? in_one_piece(result).value_or(result) : result;
  }
  if (const auto joined = read_in_pieces(op, operands, type)) return *joined;
  const std::optional<Condition> condition = condition_of(op, operands);
  Exprs inputs = operands;
  std::ranges::transform(operands, inputs.begin(), from_pieces);
  const Expr result = share(std::move(op), inputs, std::move(type), source.device);
  values_[result.id()].condition = condition;
  return result;
}

Shape Builder::bind(Expr integers, std::int64_t count, bool nonnegative) {
  std::string key = fmt::format("bind {} {}", integers.id(), nonnegative);
  const Instruction* bind = find_shared(key);
  if (bind == nullptr) {
    std::vector<Symbol> symbols(count);
    for (Symbol& each : symbols) each = symbol(nonnegative);
    Scope& scope = *open_.back();
    scope.shared.emplace(std::move(key), scope.block.instructions.size());
    append({.op = Bind{}, .operands = {integers.id()}, .symbols = std::move(symbols)});
    bind = &scope.block.instructions.back();
  }
  return {bind->symbols.begin(), bind->symbols.end()};
}

Shape Builder::read(Expr integers) {
  if (is_float(integers.dtype()) || is_narrow(integers.dtype()))
    reject("expected integers, but found {}", to_string(integers.type()));
  // This limits how many elements are read as sizes, since each becomes a Dim. An element that only the run
  // will know also gets a symbol, checks and facts.
  constexpr std::int64_t kMostKnown = 1 << 20;
  constexpr std::int64_t kMostUnknown = 1 << 12;
  const auto require_at_most = [](std::int64_t most, std::int64_t count) {
    if (count > most) unsupported("a list of sizes or axes has {} values, but the most is {}", count, most);
  };
  require_at_most(kMostKnown, product(integers.shape()).constant().value_or(0));
  if (const auto tensor = constant_of(integers)) return to_shape(tensor->to_integers());
  if (auto contents = contents_of(integers)) return *std::move(contents);
  const std::int64_t count = pin(product(integers.shape()), "the length of a list of sizes");
  require_at_most(kMostUnknown, count);
  if (count == 0) return {};
  // Some parts of a Concat may be known.
  if (integers.rank() == 1 && defined_by<Concat>(integers) != nullptr) {
    const std::vector<ValueId> parts = known(integers.id()).definition->operands;
    Shape values;
    for (const ValueId part : parts) std::ranges::copy(read({*this, part}), std::back_inserter(values));
    return values;
  }
  if (!constant_extents(integers.shape()))
    integers = emit(Reshape{}, {integers}, {integers.dtype(), {count}});
  const bool nonnegative = integers.dtype() == DType::Bool;
  if (integers.dtype() != DType::I64) {
    integers = emit(Map{ScalarOp::Cast}, {integers}, {DType::I64, integers.shape()});
  }
  return bind(integers, count, nonnegative);
}

Dim Builder::abbreviate(const Dim& dim, bool nonnegative) {
  const bool plain = std::ranges::all_of(dim.terms(), [](const Dim::Term& term) {
    return term.factors.size() == 1 && term.factors[0].kind == Dim::Atom::Kind::Symbol;
  });
  if (plain) return dim;
  Dim symbol = bind(dims({dim}, {}), 1, nonnegative)[0];
  if (follows_from_inputs(dim)) from_inputs_.try_emplace(*symbol.symbol(), dim);
  return symbol;
}

// The result depends only on the set of the sizes that have met. A mask that meets each layer's scores
// therefore gives one new symbol, and not one for each layer.
Shape Builder::members_of(const Dim& size) const {
  const auto found = size.symbol() ? broadcasts_.find(*size.symbol()) : broadcasts_.end();
  return found == broadcasts_.end() ? Shape{size} : found->second;
}

bool Builder::is_broadcast_of(const Dim& result, const Dim& size) const {
  const Shape members = members_of(result);
  return std::ranges::all_of(members_of(size),
                             [&](const Dim& member) { return std::ranges::count(members, member) != 0; });
}

Dim Builder::broadcast(const Dim& a, const Dim& b) {
  const auto is_before = [](const Dim& x, const Dim& y) { return compare(x, y) < 0; };
  Shape members;
  std::ranges::set_union(members_of(a), members_of(b), std::back_inserter(members), is_before);
  if (members == members_of(a)) return a;
  if (members == members_of(b)) return b;
  Dim largest = members[0];
  Dim smallest = members[0];
  for (const Dim& member : members) {
    largest = max(largest, member);
    smallest = min(smallest, member);
  }
  const Dim exact = largest * min(smallest, 1);
  Dim size = abbreviate(exact);
  if (size != exact) broadcasts_.try_emplace(*size.symbol(), std::move(members));
  return size;
}

void Builder::within(Scope& scope, const std::function<void()>& action) {
  const Source outer = source;
  open_.push_back(&scope);
  try {
    action();
  } catch (...) {
    open_.pop_back();
    source = outer;
    throw;
  }
  open_.pop_back();
  source = outer;
}

Block Builder::close(Scope scope, const Exprs& results) {
  scope.block.results = ids_of(results);
  return std::move(scope.block);
}

void Builder::splice(Scope scope) {
  Scope& current = *open_.back();
  std::vector<Instruction>& instructions = current.block.instructions;
  for (const Condition& fact : scope.facts.all()) assume(fact);
  for (const auto& [key, index] : scope.shared) current.shared.emplace(key, instructions.size() + index);
  std::ranges::move(scope.block.instructions, std::back_inserter(instructions));
}

}  // namespace cleave::ir
