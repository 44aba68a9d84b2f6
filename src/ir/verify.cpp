#include "ir/verify.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "ir/print.h"
#include "ir/sizes.h"
#include "support/error.h"
#include "support/text.h"

namespace cleave::ir {
namespace {

using Types = std::vector<Type>;

void expect(bool holds, std::string_view rule) {
  if (!holds) bug("{}", rule);
}

/// The rules of the primitives that have one result and no block.
struct Signature {
  const Types& in;
  const Type& out;

  void takes(std::size_t count) const { expect(in.size() == count, "wrong number of operands"); }
  void keeps_dtype() const { expect(!in.empty() && in[0].dtype == out.dtype, "the element type changes"); }

  void operator()(const Constant& op) const {
    takes(0);
    expect(out == Type{op.value.dtype(), to_shape(op.value.shape())}, "the type is not the tensor's");
  }

  void operator()(const Iota& /*op*/) const {
    takes(0);
    expect(out.dtype == DType::I64 && out.rank() == 1, "the result is no int64 vector");
  }

  void operator()(const Dims& op) const {
    takes(0);
    expect(out.dtype == DType::I64 && out.rank() <= 1 && product(out.shape) == std::ssize(op.values),
           "the result is no int64 scalar or vector of that length");
  }

  void operator()(const Map& op) const {
    takes(arity(op.op));
    const DType dtype = in.back().dtype;
    for (std::size_t i = 0; i < in.size(); ++i) {
      const bool mask = op.op == ScalarOp::Select && i == 0;
      expect(in[i] == Type{mask ? DType::Bool : dtype, out.shape}, "an operand has another type or shape");
    }
    expect(accepts(op.op, dtype), "the op is not defined on this element type");
    expect(op.op == ScalarOp::Cast || out.dtype == (is_comparison(op.op) ? DType::Bool : dtype),
           "wrong element type of the result");
  }

  void operator()(const View& op) const {
    takes(1);
    keeps_dtype();
    expect(op.coordinates.size() == in[0].shape.size(), "not one coordinate for each axis of the operand");
    for (const Coordinate& coordinate : op.coordinates)
      expect(coordinate.steps.size() == out.shape.size(), "not one step for each axis of the result");
    const auto extents = constant_extents(out.shape);
    if (!extents || element_count(*extents) == 0) return;
    for (const Dim& margin : margins_of(op, in[0].shape, out.shape))
      expect(margin.constant().value_or(0) >= 0, "it reads out of bounds");
  }

  void operator()(const Reshape& /*op*/) const {
    takes(1);
    keeps_dtype();
    expect((product(in[0].shape) - product(out.shape)).constant().value_or(0) == 0, "the size changes");
  }

  void operator()(const Pad& op) const {
    takes(2);
    keeps_dtype();
    expect(in[1] == Type{out.dtype, {}}, "the fill is no scalar of the data's type");
    expect(in[0].rank() == out.rank() && op.before.size() == out.shape.size(), "the ranks differ");
  }

  void operator()(const Concat& op) const {
    expect(!in.empty() && op.axis >= 0 && op.axis < out.rank(), "no operands, or no such axis");
    Dim total = 0;
    for (Type part : in) {
      expect(part.rank() == out.rank(), "the ranks differ");
      total = total + std::exchange(part.shape[op.axis], out.shape[op.axis]);
      expect(part == out, "an operand differs off the axis");
    }
    expect(total == out.shape[op.axis], "the sizes do not add up");
  }

  void addresses(const std::vector<int>& axes, std::size_t first_index, const Shape& box) const {
    takes(first_index + std::ranges::count(axes, kIndexed));
    expect(axes.size() == in[0].shape.size(), "not one entry for each axis of the data");
    for (const int axis : axes) expect(axis >= kIndexed && axis < std::ssize(box), "no such axis");
    for (std::size_t i = first_index; i < in.size(); ++i) {
      expect(in[i] == Type{DType::I64, box}, "an index is not int64 of the right shape");
    }
  }

  void operator()(const Gather& op) const {
    keeps_dtype();
    addresses(op.axes, 1, out.shape);
  }

  void operator()(const Scatter& op) const {
    expect(in.size() >= 2 && in[0] == out && in[1].dtype == out.dtype, "data, updates and result differ");
    expect(!op.combine || (arity(*op.combine) == 2 && accepts(*op.combine, out.dtype)), "wrong combining op");
    addresses(op.axes, 2, in[1].shape);
  }

  void operator()(const Reduce& op) const {
    takes(1);
    Type kept{finds_position(op.op) ? DType::I64 : in[0].dtype, {}};
    for (int axis = 0; axis < in[0].rank(); ++axis) {
      if (std::ranges::count(op.axes, axis) == 0) kept.shape.push_back(in[0].shape[axis]);
    }
    expect(std::ranges::is_sorted(op.axes) && kept.rank() + std::ssize(op.axes) == in[0].rank(),
           "wrong axes");
    expect(!finds_position(op.op) || op.axes.size() == 1, "a position is found over one axis");
    expect(kept == out, "wrong result type");
  }

  void operator()(const Contract& op) const {
    takes(2);
    const bool sums_bytes = out.dtype == DType::I32 && is_byte(in[0].dtype) && is_byte(in[1].dtype);
    expect(sums_bytes || (in[0].dtype == out.dtype && in[1].dtype == out.dtype), "the element types differ");
    std::map<int, Dim> sizes;
    for (int axis = 0; axis < out.rank(); ++axis) sizes[axis] = out.shape[axis];
    for (const auto& [labels, type] : {std::tie(op.lhs, in[0]), std::tie(op.rhs, in[1])}) {
      expect(labels.size() == type.shape.size(), "not one label for each axis");
      for (int axis = 0; axis < type.rank(); ++axis) {
        expect(labels[axis] >= 0 && std::ranges::count(labels, labels[axis]) == 1, "a label repeats");
        expect(sizes.emplace(labels[axis], type.shape[axis]).first->second == type.shape[axis],
               "a label has two sizes");
      }
    }
    for (const auto& entry : sizes) {
      const auto uses = std::ranges::count(op.lhs, entry.first) + std::ranges::count(op.rhs, entry.first);
      expect(uses >= (entry.first < out.rank() ? 1 : 2), "a label is on too few operands");
    }
  }

  void operator()(const auto& /*op*/) const { bug("this primitive has no single result"); }
};

/// Whether a value of type `given` may stand in the place of one of type `wanted`.
bool fits(const Type& given, const Type& wanted, const std::vector<Symbol>& open) {
  return given.dtype == wanted.dtype &&
         std::ranges::equal(given.shape, wanted.shape, [&](const Dim& size, const Dim& place) {
           const auto symbol = place.symbol();
           return size == place || (symbol && std::ranges::count(open, *symbol) > 0);
         });
}

Type substituted(Type type, Symbol symbol, const Dim& value) {
  for (Dim& size : type.shape) size = size.substitute(symbol, value);
  return type;
}

class Verifier {
 public:
  explicit Verifier(const Function& function)
      : function_(function), values_(function.values.size()), symbols_(function.symbol_count) {}

  void check() {
    for (const ValueId parameter : function_.body.parameters) {
      for (const Dim& size : type_of(parameter).shape) {
        const auto symbol = size.symbol();
        expect(symbol || size.is_constant(), "a parameter's size is neither a constant nor one symbol");
        if (symbol) state_of(*symbol) = State::Visible;
      }
    }
    for (const Condition& guard : function_.guards) use({guard.value});
    check(function_.body);
  }

 private:
  enum class State : std::uint8_t { Undefined, Visible, Ended };

  const Type& type_of(ValueId value) const {
    expect(value >= 0 && value < std::ssize(values_), "a value's id is out of range");
    return function_.type(value);
  }

  State& state_of(Symbol symbol) {
    expect(symbol.id >= 0 && symbol.id < std::ssize(symbols_), "a symbol's id is out of range");
    return symbols_[symbol.id];
  }

  void use(const std::vector<Dim>& dims) {
    for (const Dim& dim : dims) {
      for (const Symbol symbol : dim.symbols()) {
        if (state_of(symbol) != State::Visible) bug("s{} is not in scope", symbol.id);
      }
    }
  }

  Types use(const std::vector<ValueId>& values) const {
    Types types;
    for (const ValueId value : values) {
      types.push_back(type_of(value));
      if (values_[value] != State::Visible) bug("%{} is not in scope", value);
    }
    return types;
  }

  Types define(const std::vector<ValueId>& values) {
    for (const ValueId value : values) {
      use(type_of(value).shape);
      for (const Dim& size : type_of(value).shape)
        expect(size.constant().value_or(0) >= 0, "a size is negative");
      if (std::exchange(values_[value], State::Visible) != State::Undefined)
        bug("%{} is defined twice", value);
    }
    return use(values);
  }

  void define(const std::vector<Symbol>& symbols) {
    for (const Symbol symbol : symbols) {
      if (std::exchange(state_of(symbol), State::Visible) != State::Undefined)
        bug("s{} is defined twice", symbol.id);
    }
  }

  /// Returns the types of the block's results.
  Types check(const Block& block) {
    define(block.parameters);
    for (const Instruction& instruction : block.instructions) {
      try {
        check(instruction);
      } catch (const Error& error) {
        const auto spell = [](ValueId value) { return fmt::format("%{}", value); };
        throw error.at(fmt::format("({} = {} {})", join(instruction.results, ", ", spell),
                                   to_string(instruction.op), join(instruction.operands, ", ", spell)));
      }
    }
    Types results = use(block.results);
    for (const ValueId value : block.parameters) values_[value] = State::Ended;
    for (const Instruction& instruction : block.instructions) {
      for (const ValueId value : instruction.results) values_[value] = State::Ended;
      for (const Symbol symbol : instruction.symbols) state_of(symbol) = State::Ended;
    }
    return results;
  }

  void check(const Instruction& instruction) {
    const Types in = use(instruction.operands);
    use(dims_in(instruction.op));
    const bool is_if = instruction.is<If>();
    const bool is_loop = instruction.is<Loop>();
    const bool is_attention = instruction.is<Attention>();
    expect(instruction.blocks.size() == (is_if                     ? 2U
                                         : is_loop || is_attention ? 1U
                                                                   : 0U),
           "wrong number of blocks");
    if (is_if || is_loop)
      expect(!in.empty() && in[0] == Type{DType::Bool, {}}, "the predicate is no Bool scalar");
    if (is_if) return check_if(instruction);
    if (is_loop) return check_loop(instruction, in);
    if (is_attention) return check_attention(instruction, in);

    define(instruction.symbols);
    const Types out = define(instruction.results);
    if (instruction.is<Call>()) return;
    if (instruction.is<Bind>()) {
      return expect(out.empty() && in.size() == 1 && in[0].dtype == DType::I64 &&
                        product(in[0].shape) == std::ssize(instruction.symbols),
                    "not one symbol for each element of an int64 operand");
    }
    expect(instruction.symbols.empty(), "this primitive defines no symbols");
    if (instruction.is<Check>() || instruction.is<Count>()) {
      return expect(in.empty() && out.empty(), "it has no operands and no results");
    }
    expect(out.size() == 1, "not one result");
    std::visit(Signature{in, out[0]}, instruction.op);
  }

  void check_attention(const Instruction& instruction, const Types& in) {
    const Block& weighing = instruction.blocks[0];
    const Types weights = check(weighing);
    const Types out = define(instruction.results);
    expect(in.size() == 3 && weighing.parameters.size() == 1 && weights.size() == 1 && out.size() == 1 &&
               instruction.symbols.empty(),
           "wrong number of operands, parameters, results or symbols");
    expect(out[0].rank() >= 2, "the result has no axes for queries and features");
    for (const Instruction& each : weighing.instructions) {
      expect(each.is<Map>() || each.is<View>() || each.is<Reshape>() || each.is<Reduce>(),
             "the weighing has a primitive that cannot be computed in parts");
    }
    Signature{{in[0], in[1]}, type_of(weighing.parameters[0])}(instruction.as<Attention>()->with_keys);
    Signature{{weights[0], in[2]}, out[0]}(instruction.as<Attention>()->with_values);
  }

  void check_if(const Instruction& instruction) {
    const std::vector<Types> branches{check(instruction.blocks[0]), check(instruction.blocks[1])};
    define(instruction.symbols);
    const Types out = define(instruction.results);
    expect(instruction.operands.size() == 1, "wrong number of operands");
    for (const Block& block : instruction.blocks) expect(block.parameters.empty(), "a branch has parameters");
    for (const Types& given : branches) {
      expect(
          std::ranges::equal(given, out, [&](auto& a, auto& b) { return fits(a, b, instruction.symbols); }),
          "a branch's results do not fit");
    }
  }

  void check_loop(const Instruction& instruction, const Types& in) {
    const Block& body = instruction.blocks[0];
    const Symbol iteration = instruction.as<Loop>()->iteration;
    std::vector<Symbol> open = instruction.symbols;
    expect(std::erase(open, iteration) == 1, "the iteration is not among the symbols");
    define(instruction.symbols);
    const Types next = check(body);
    const Types out = define(instruction.results);
    const std::size_t carried = body.parameters.size();
    expect(in.size() == carried + 1 && next.size() == out.size() + 1 && out.size() >= carried,
           "the numbers of operands, parameters and results disagree");
    expect(next[0] == in[0], "the body's predicate is no Bool scalar");
    for (std::size_t i = 0; i < carried; ++i) {
      expect(type_of(body.parameters[i]) == out[i], "a parameter's type is not its result's");
      expect(fits(in[i + 1], substituted(out[i], iteration, 0), open) &&
                 fits(next[i + 1], substituted(out[i], iteration, iteration + 1), open),
             "a state does not fit");
    }
    for (std::size_t i = carried; i < out.size(); ++i) {
      expect(out[i].rank() > 0 &&
                 fits(next[i + 1], {out[i].dtype, {out[i].shape.begin() + 1, out[i].shape.end()}}, open),
             "a stacked value does not fit");
    }
  }

  const Function& function_;
  std::vector<State> values_;
  std::vector<State> symbols_;
};

}  // namespace

void verify(const Function& function, std::string_view after_pass) {
  located(fmt::format("after {}", after_pass), [&] { Verifier(function).check(); });
}

}  // namespace cleave::ir
