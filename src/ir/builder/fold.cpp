#include "ir/builder/fold.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "ir/print.h"
#include "ir/reference/evaluate.h"
#include "support/error.h"
#include "tensor/weight.h"

namespace cleave::ir {
namespace {

std::optional<std::int64_t> static_size(const Type& type) {
  const auto extents = constant_extents(type.shape);
  return extents ? std::optional(element_count(*extents)) : std::nullopt;
}

/// What a value that is known at compile time is made from.
struct Sources {
  /// The elements that are stored.
  std::int64_t elements = 0;
  int instructions = 0;
  bool decodes = false;

  /// Returns false if the value is not known.
  bool add(Expr value) {
    // Each node of a longer chain of views would walk all of it. The longest decodings come close to this.
    constexpr int kMostInstructions = 1024;
    const std::optional<Instruction>& definition = value.builder().known(value.id()).definition;
    if (++instructions > kMostInstructions || !definition || !constant_extents(value.shape()) ||
        !has_constant_fields(definition->op))
      return false;
    if (const auto* constant = definition->as<Constant>()) elements += constant->value.size();
    decodes = decodes || definition->is<Map>();
    return std::ranges::all_of(definition->operands, [&](ValueId id) { return add({value.builder(), id}); });
  }
};

std::optional<Sources> sources_of(const Exprs& values) {
  Sources all;
  for (const Expr value : values) {
    Sources own;
    if (!own.add(value)) return std::nullopt;
    // A byte holds up to four codes, which then count as stored.
    all.elements += own.decodes ? 4 * own.elements : own.elements;
  }
  return all;
}

Tensor materialize(Expr value) {
  const Instruction& definition = *value.builder().known(value.id()).definition;
  if (const auto* constant = definition.as<Constant>()) return plain_form(constant->value);
  std::vector<Tensor> operands;
  operands.reserve(definition.operands.size());
  for (const ValueId operand : definition.operands)
    operands.push_back(materialize({value.builder(), operand}));
  return reference::evaluate(definition.op, operands, value.type(), {});
}

/// This describes a calculation on constants in full, so that it is done once for all the code of a model.
struct Recipe {
  std::string text;
  /// The weights that it reads.
  std::vector<Tensor> weights;

  void add(const Op& op, const Exprs& operands, const Type& type) {
    text += to_string(type);
    if (const auto* constant = std::get_if<Constant>(&op)) return add(constant->value);
    text += to_string(op) + "(";
    for (const Expr operand : operands) {
      const Instruction& definition = *operand.builder().known(operand.id()).definition;
      Exprs inner;
      for (const ValueId id : definition.operands) inner.emplace_back(operand.builder(), id);
      add(definition.op, inner, operand.type());
    }
    text += ")";
  }

  void add(const Tensor& constant) {
    if (constant.weight()) weights.push_back(constant);
    text += constant.weight()
                ? fmt::format("weight {};", constant.weight()->number())
                : "=" + std::string(reinterpret_cast<const char*>(constant.data()), constant.byte_size());
  }

  Tensor follow(FunctionRef<Tensor()> compute) const {
    return weights.empty() ? compute() : derive(weights[0], text, compute, std::span(weights).subspan(1));
  }
};

std::optional<Tensor> unless_it_fails(FunctionRef<Tensor()> compute) {
  try {
    return compute();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::RunFailed) throw;
    return std::nullopt;
  }
}

std::optional<Expr> fold_constants(Builder& builder, const Op& op, const Exprs& operands, const Type& type) {
  if (operands.empty()) return std::nullopt;
  if (const auto* constant = builder.defined_by<Constant>(operands[0]);
      constant != nullptr && std::holds_alternative<Reshape>(op))
    return builder.constant(constant->value.reshaped(*constant_extents(type.shape)));
  if (derivation_of(op, operands, type).is_decoding) return std::nullopt;
  const std::optional<Sources> sources = sources_of(operands);
  if (!sources) return std::nullopt;
  const bool is_view = std::holds_alternative<View>(op);
  std::int64_t largest = *static_size(type);
  for (const Expr operand : operands) largest = std::max(largest, *static_size(operand.type()));
  const std::int64_t limit = is_view ? sources->elements : (2 * sources->elements) + builder.table_limit;
  if (largest > std::min(limit, builder.fold_limit)) return std::nullopt;

  Recipe recipe;
  recipe.add(op, operands, type);
  // A kernel reads a view of a weight in any order, so a copy would only be a second one.
  if (!recipe.weights.empty() && is_view && *static_size(type) * size_of(type.dtype) >= Weight::kLeastBytes)
    return std::nullopt;
  const auto compute = [&] {
    std::vector<Tensor> tensors;
    for (const Expr operand : operands) tensors.push_back(materialize(operand));
    return reference::evaluate(op, tensors, type, {});
  };
  const auto result = unless_it_fails([&] { return recipe.follow(compute); });
  return result ? std::optional(builder.constant(*result)) : std::nullopt;
}

/// Whether a Dim is small enough to behave as an int64 would, which wraps.
bool cannot_wrap(const Dim& dim) {
  constexpr std::int64_t kMaxFactor = 1 << 20;
  constexpr std::size_t kMaxDegree = 4;
  return std::abs(dim.offset() / 2) < INT32_MAX / 4 &&
         std::ranges::all_of(
             dim.terms(),
             [](const Dim::Term& term) {
               return std::abs(term.coefficient) <= kMaxFactor && term.factors.size() <= kMaxDegree;
             });
}

std::optional<Dim> truth(Builder& builder, const Condition& condition) {
  const auto answer = builder.compare_sizes(condition);
  return answer ? std::optional<Dim>(*answer ? 1 : 0) : std::nullopt;
}

std::optional<Dim> divide(Builder& builder, ScalarOp op, const Dim& a, const Dim& b) {
  if (builder.prove(less(0, b)) != true && !(is_nonnegative(b) && builder.expect(less(0, b))))
    return std::nullopt;
  if (const auto quotient = exact_div(a, b)) return op == ScalarOp::Div ? *quotient : 0;
  if (builder.prove(less_equal(0, a)) != true) return std::nullopt;
  Dim result = op == ScalarOp::Div ? floor_div(a, b) : floor_mod(a, b);
  if (!is_nonnegative(result)) builder.assume(less_equal(0, result));
  return result;
}

/// A Dim does not wrap, so it stands for an int32 only in calls where it is known to lie in that range. A
/// mere sum of sizes is expected to, but a product is left to the run.
bool fits(Builder& builder, const Dim& dim, DType dtype) {
  if (dtype != DType::I32) return true;
  const bool is_sum = std::ranges::all_of(dim.terms(), [](const Dim::Term& term) {
    return std::abs(term.coefficient) == 1 && term.factors.size() == 1;
  });
  return std::ranges::all_of(
      std::array{less_equal(dim, INT32_MAX), less_equal(INT32_MIN, dim)},
      [&](const Condition& bound) { return is_sum ? builder.expect(bound) : builder.prove(bound) == true; });
}

/// A product of different sizes counts elements, so it fits an int64. A power of one size may overflow.
std::optional<Dim> multiply(Builder& builder, const Dim& a, const Dim& b) {
  Dim product = a * b;
  if (!cannot_wrap(product)) return std::nullopt;
  const bool has_power = std::ranges::any_of(product.terms(), [](const Dim::Term& term) {
    const auto is_same = [](const Dim::Atom& x, const Dim::Atom& y) { return Dim(x) == Dim(y); };
    return std::ranges::adjacent_find(term.factors, is_same) != term.factors.end();
  });
  if (has_power && !(fits(builder, a, DType::I32) && fits(builder, b, DType::I32))) return std::nullopt;
  return product;
}

std::optional<Dim> apply(Builder& builder, ScalarOp op, const Dim& a, const Dim& b, DType result) {
  using enum ScalarOp;
  if (op == Cast && result == DType::I64) return a;
  // Min, max and abs hold their operands whole, so a chain of them could double at each step.
  if (count_atoms(a) + count_atoms(b) > kMostAtoms) return std::nullopt;
  if (op == Min || op == Max) return op == Min ? min(a, b) : max(a, b);
  if (!cannot_wrap(a) || !cannot_wrap(b)) return std::nullopt;
  // Unlike a size, a loop's iteration is often multiplied so that it overflows on purpose, as in a hash.
  if (op == Mul && !builder.is_of_inputs(a * b) && (a * b).terms().size() > 2) return std::nullopt;
  switch (op) {
    case Cast: return result == DType::Bool ? truth(builder, equal(a, 0).negated()) : a;
    case Neg: return -a;
    case Abs: return max(a, -a);
    case Add: return a + b;
    case Sub: return a - b;
    case Mul: return multiply(builder, a, b);
    case Div:
    case Rem: return divide(builder, op, a, b);
    case Equal: return truth(builder, equal(a, b));
    case Less: return truth(builder, less(a, b));
    case LessEqual: return truth(builder, less_equal(a, b));
    default: return std::nullopt;
  }
}

std::optional<Shape> map_contents(Builder& builder, ScalarOp op, const std::vector<Shape>& in, DType result) {
  Shape out;
  for (std::size_t i = 0; i < in[0].size(); ++i) {
    const auto element = op == ScalarOp::Select ? in[in[0][i] == 1 ? 1 : 2][i]
                                                : apply(builder, op, in.front()[i], in.back()[i], result);
    const bool can_grow = op != ScalarOp::Select && op != ScalarOp::Min && op != ScalarOp::Max &&
                          op != ScalarOp::Div && op != ScalarOp::Rem;
    if (!element || (can_grow && !fits(builder, *element, result))) return std::nullopt;
    out.push_back(*element);
  }
  return out;
}

std::optional<Shape> reduce_contents(ReduceOp op, const Shape& in) {
  if (in.empty() || finds_position(op) || !std::ranges::all_of(in, cannot_wrap)) return std::nullopt;
  if (op == ReduceOp::Product) return Shape{product(in)};
  return Shape{std::accumulate(in.begin() + 1, in.end(), in[0], [&](const Dim& a, const Dim& b) {
    return op == ReduceOp::Sum ? a + b : op == ReduceOp::Min ? min(a, b) : max(a, b);
  })};
}

/// Folds a primitive that only moves elements. It runs the primitive on the elements' positions in one list
/// of all the operands' elements.
std::optional<Shape> move_contents(const Op& op, const Exprs& operands, const std::vector<Shape>& in,
                                   const Type& type) {
  const auto* scatter = std::get_if<Scatter>(&op);
  if (scatter != nullptr && scatter->combine) return std::nullopt;
  const std::size_t first_index = scatter != nullptr ? 2 : std::holds_alternative<Gather>(op) ? 1 : in.size();
  Shape all;
  std::vector<Tensor> positions;
  for (std::size_t k = 0; k < in.size(); ++k) {
    std::optional<Extents> elements = k < first_index ? Extents(in[k].size()) : constant_extents(in[k]);
    if (!elements) return std::nullopt;
    if (k < first_index) {
      std::iota(elements->begin(), elements->end(), std::ssize(all));
      all.insert(all.end(), in[k].begin(), in[k].end());
    }
    positions.push_back(Tensor::from_integers(DType::I64, *constant_extents(operands[k].shape()), *elements));
  }
  const auto moved =
      unless_it_fails([&] { return reference::evaluate(op, positions, {DType::I64, type.shape}, {}); });
  if (!moved) return std::nullopt;
  Shape out;
  for (const std::int64_t position : moved->elements<std::int64_t>()) out.push_back(all[position]);
  return out;
}

bool can_hold_contents(const Type& type) {
  return (type.dtype == DType::I64 || type.dtype == DType::I32 || type.dtype == DType::Bool) &&
         static_size(type).value_or(INT64_MAX) <= Builder::kMaxContents;
}

std::optional<Expr> fold_contents(Builder& builder, const Op& op, const Exprs& operands, const Type& type) {
  if (!can_hold_contents(type) || std::holds_alternative<Contract>(op)) return std::nullopt;
  std::vector<Shape> in;
  for (const Expr operand : operands) {
    auto contents = contents_of(operand);
    if (!contents) return std::nullopt;
    in.push_back(*std::move(contents));
  }
  if (std::ranges::all_of(in, [](const Shape& each) { return constant_extents(each).has_value(); })) {
    return std::nullopt;
  }
  std::optional<Shape> out;
  if (const auto* map = std::get_if<Map>(&op)) {
    out = map_contents(builder, map->op, in, type.dtype);
  } else if (const auto* reduce = std::get_if<Reduce>(&op)) {
    if (static_size(type) == 1) out = reduce_contents(reduce->op, in[0]);
    if (out && !fits(builder, out->front(), type.dtype)) return std::nullopt;
  } else {
    out = move_contents(op, operands, in, type);
  }
  return out ? std::optional(builder.dims(*std::move(out), *constant_extents(type.shape), type.dtype))
             : std::nullopt;
}

}  // namespace

std::optional<Tensor> constant_of(Expr value) {
  const std::optional<Sources> sources = sources_of({value});
  if (!sources || *static_size(value.type()) > sources->elements + value.builder().table_limit)
    return std::nullopt;
  return materialize(value);
}

std::optional<double> fill_of(Expr value) {
  Builder& builder = value.builder();
  if (builder.defined_by<View>(value) != nullptr) {
    return fill_of({builder, builder.known(value.id()).definition->operands[0]});
  }
  const auto* constant = builder.defined_by<Constant>(value);
  return constant != nullptr && constant->value.size() == 1 ? std::optional(constant->value.double_at(0))
                                                            : std::nullopt;
}

std::optional<Shape> contents_of(Expr value) {
  if (!can_hold_contents(value.type())) return std::nullopt;
  if (const auto tensor = constant_of(value)) return to_shape(tensor->to_integers());
  return value.builder().known(value.id()).contents;
}

std::optional<Condition> condition_of(const Op& op, const Exprs& operands) {
  const auto* map = std::get_if<Map>(&op);
  if (map == nullptr || !is_comparison(map->op) || operands.size() != 2 ||
      static_size(operands[0].type()) != 1)
    return std::nullopt;
  const std::optional<Shape> a = contents_of(operands[0]);
  const std::optional<Shape> b = contents_of(operands[1]);
  if (!a || !b || !cannot_wrap(a->front()) || !cannot_wrap(b->front())) return std::nullopt;
  switch (map->op) {
    case ScalarOp::Equal: return equal(a->front(), b->front());
    case ScalarOp::Less: return less(a->front(), b->front());
    case ScalarOp::LessEqual: return less_equal(a->front(), b->front());
    default: return std::nullopt;
  }
}

Expr precomputed(Expr value) {
  Builder& builder = value.builder();
  const Knowledge& known = builder.known(value.id());
  if (!known.derivation.is_decoding || !known.derivation.is_static || known.derivation.steps == 0 ||
      *static_size(value.type()) > builder.fold_limit)
    return value;
  Recipe recipe;
  recipe.add(Reshape{}, {value}, value.type());
  return builder.constant(recipe.follow([&] { return materialize(value); }));
}

std::optional<Expr> fold(Builder& builder, const Op& op, const Exprs& operands, const Type& type) {
  const auto size = static_size(type);
  if (size == 0) return builder.constant(Tensor(type.dtype, *constant_extents(type.shape)));
  if (!size || !has_constant_fields(op) || std::holds_alternative<Call>(op)) return std::nullopt;
  if (const auto folded = fold_constants(builder, op, operands, type)) return folded;
  return fold_contents(builder, op, operands, type);
}

}  // namespace cleave::ir
