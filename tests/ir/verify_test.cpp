#include <functional>

#include "ir/helpers.h"

namespace cleave::ir {
namespace {

Function sample() {
  Builder b;
  const Expr x = b.parameter({DType::F32, {4}});
  const Expr tail = slice(x, 0, 1, 3);
  return finished(b, loop(b, {2}, {tail}, [&](const Dim&, const Exprs& state) {
                    return Step{.state = {concat({state[0], state[0]}, 0)}};
                  }));
}

Instruction& loop_of(Function& function) { return function.body.instructions.back(); }

void expect_breach(const std::function<void(Function&)>& damage, std::string_view rule) {
  Function function = sample();
  damage(function);
  const std::string message = failure_of(ErrorKind::Bug, [&] { verify(function, "damage"); });
  EXPECT_TRUE(message.starts_with("after damage: ") && message.ends_with(rule)) << message;
}

TEST(Verify, FindsAViewOutOfBounds) {
  expect_breach([](Function& f) { std::get<View>(f.body.instructions[0].op).coordinates[0].start = 2; },
                "it reads out of bounds");
}

TEST(Verify, FindsAValueReadOutsideItsBlock) {
  expect_breach([](Function& f) { f.body.results = loop_of(f).blocks[0].parameters; }, "is not in scope");
}

TEST(Verify, FindsASymbolThatNothingDefines) {
  expect_breach([](Function& f) { loop_of(f).symbols.pop_back(); }, "is not in scope");
}

TEST(Verify, FindsAValueDefinedTwice) {
  expect_breach([](Function& f) { f.body.instructions.push_back(f.body.instructions[0]); },
                "is defined twice");
}

TEST(Verify, FindsAStateThatDoesNotFit) {
  expect_breach([](Function& f) { loop_of(f).operands[1] = loop_of(f).operands[0]; }, "a state does not fit");
}

TEST(Verify, FindsAnOpOnTheWrongElementType) {
  expect_breach(
      [](Function& f) {
        f.body.instructions[0].op = Map{ScalarOp::Not};
        f.values[f.body.instructions[0].results[0]].type.shape = {4};
      },
      "the op is not defined on this element type");
}

TEST(Print, ShowsOneInstructionALine) {
  Builder b({.count = 1});
  const Dim n = Symbol{0};
  const Expr x = b.parameter({DType::F32, {n}});
  b.name(x, "x");
  b.expect(less(0, n));
  b.source.device = 1;
  EXPECT_EQ(to_string(finished(b, {exp(reverse(x, 0))})),
            "function if s0 - 1 >= 0 (%0 'x': float32[s0]) {\n"
            "  %1: float32[s0] = view [-1*i0 + s0 - 1] %0 @1\n"
            "  %2: float32[s0] = exp %1 @1\n"
            "  yield %2\n"
            "}\n");
}

}  // namespace
}  // namespace cleave::ir
