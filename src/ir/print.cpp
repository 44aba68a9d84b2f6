#include "ir/print.h"

#include "support/error.h"
#include "support/match.h"
#include "support/text.h"

namespace cleave::ir {
namespace {

std::string spell(const std::vector<int>& numbers) {
  return "[" + join(numbers, ", ", [](int number) { return std::to_string(number); }) + "]";
}

std::string spell(const Tensor& tensor) {
  constexpr std::int64_t kMaxShown = 8;
  if (tensor.size() > kMaxShown) return "...";
  const auto number = [](auto value) { return fmt::format("{}", value); };
  return is_float(tensor.dtype()) || is_narrow(tensor.dtype()) ? join(tensor.to_doubles(), ", ", number)
                                                               : join(tensor.to_integers(), ", ", number);
}

std::string spell(const Coordinate& coordinate) {
  std::vector<std::string> terms;
  for (std::size_t axis = 0; axis < coordinate.steps.size(); ++axis) {
    const Dim& step = coordinate.steps[axis];
    if (step == 0) continue;
    const std::string factor = step.is_constant() ? to_string(step) : "(" + to_string(step) + ")";
    terms.push_back(step == 1 ? fmt::format("i{}", axis) : fmt::format("{}*i{}", factor, axis));
  }
  if (terms.empty() || coordinate.start != 0) terms.push_back(to_string(coordinate.start));
  return join(terms, " + ");
}

class Printer {
 public:
  explicit Printer(const Function& function) : function_(function) {}

  std::string print() {
    text_ = "function";
    for (const Condition& guard : function_.guards) text_ += " if " + to_string(guard);
    print(function_.body, "");
    return text_ + "\n";
  }

 private:
  static std::string uses(const std::vector<ValueId>& values) {
    return join(values, ", ", [](ValueId value) { return fmt::format("%{}", value); });
  }

  std::string definitions(const std::vector<ValueId>& values) const {
    return join(values, ", ", [&](ValueId id) {
      const Value& value = function_.values[id];
      return fmt::format("%{}{}: {}", id, value.name.empty() ? "" : " '" + value.name + "'",
                         to_string(value.type));
    });
  }

  void print(const Block& block, const std::string& indent) {
    if (!block.parameters.empty()) text_ += " (" + definitions(block.parameters) + ")";
    text_ += " {\n";
    for (const Instruction& instruction : block.instructions) print(instruction, indent + "  ");
    text_ += fmt::format("{0}  yield {1}\n{0}}}", indent, uses(block.results));
  }

  void print(const Instruction& instruction, const std::string& indent) {
    text_ += indent;
    if (!instruction.results.empty()) text_ += definitions(instruction.results) + " = ";
    text_ += to_string(instruction.op);
    if (!instruction.operands.empty()) text_ += " " + uses(instruction.operands);
    if (!instruction.symbols.empty()) {
      text_ +=
          " defines " + join(instruction.symbols, ", ", [](Symbol each) { return to_string(Dim(each)); });
    }
    if (instruction.device != kHost) text_ += fmt::format(" @{}", instruction.device);
    for (const Block& block : instruction.blocks) print(block, indent);
    text_ += "\n";
  }

  const Function& function_;
  std::string text_;
};

}  // namespace

std::string to_string(const Op& op) {
  using Text = std::string;
  return match(
      op, [](const Constant& each) { return "constant {" + spell(each.value) + "}"; },
      [](const Iota&) { return Text("iota"); },
      [](const Dims& each) { return "dims " + cleave::to_string(each.values); },
      [](const Bind&) { return Text("bind"); },
      [](const Check& each) { return "check " + cleave::to_string(each.condition); },
      [](const Count& each) { return fmt::format("count {}", each.counter); },
      [](const Map& each) { return Text(name_of(each.op)); },
      [](const View& each) {
        return "view [" + join(each.coordinates, ", ", [](const Coordinate& at) { return spell(at); }) + "]";
      },
      [](const Reshape&) { return Text("reshape"); },
      [](const Pad& each) { return "pad " + cleave::to_string(each.before); },
      [](const Concat& each) { return fmt::format("concat axis={}", each.axis); },
      [](const Gather& each) { return "gather " + spell(each.axes); },
      [](const Scatter& each) {
        return fmt::format("scatter.{} {}", each.combine ? name_of(*each.combine) : "set", spell(each.axes));
      },
      [](const Reduce& each) { return fmt::format("reduce.{} {}", name_of(each.op), spell(each.axes)); },
      [](const Contract& each) { return fmt::format("contract {} {}", spell(each.lhs), spell(each.rhs)); },
      [](const Attention& each) {
        return fmt::format("attention ({}) ({})", to_string(each.with_keys), to_string(each.with_values));
      },
      [](const Call& each) { return "call " + each.routine->name; }, [](const If&) { return Text("if"); },
      [](const Loop& each) {
        return "loop " + cleave::to_string(Dim(each.iteration)) +
               (each.trips ? " < " + cleave::to_string(*each.trips) : "");
      });
}

std::string to_string(const Function& function) { return Printer(function).print(); }

}  // namespace cleave::ir
