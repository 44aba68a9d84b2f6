#include <cmath>

#include "ir/helpers.h"

namespace cleave::ir {
namespace {

Extents on_integers(ScalarOp op, DType dtype, const Extents& a, const Extents& b) {
  const Extents shape{std::ssize(a)};
  return compute({Tensor::from_integers(dtype, shape, a), Tensor::from_integers(dtype, shape, b)},
                 [&](const Exprs& in) { return map(op, in); })
      .to_integers();
}

TEST(Interpret, IntegersWrap) {
  EXPECT_EQ(on_integers(ScalarOp::Add, DType::I8, {127, -128}, {1, -1}), (Extents{-128, 127}));
  EXPECT_EQ(on_integers(ScalarOp::Mul, DType::U8, {16, 255}, {16, 255}), (Extents{0, 1}));
  EXPECT_EQ(on_integers(ScalarOp::Div, DType::I64, {INT64_MIN, -7}, {-1, 2}), (Extents{INT64_MIN, -3}));
  EXPECT_EQ(on_integers(ScalarOp::Rem, DType::I64, {INT64_MIN, -7}, {-1, 2}), (Extents{0, -1}));
}

TEST(Interpret, LongShiftsLoseEveryBit) {
  EXPECT_EQ(on_integers(ScalarOp::ShiftLeft, DType::I8, {1, 1, 1}, {7, 8, -1}), (Extents{-128, 0, 0}));
  EXPECT_EQ(on_integers(ScalarOp::ShiftRight, DType::I8, {-8, -8, 8}, {1, 100, 100}), (Extents{-4, -1, 0}));
}

TEST(Interpret, DividingAnIntegerByZeroFailsTheRun) {
  EXPECT_EQ(failure_of(ErrorKind::RunFailed, [] { on_integers(ScalarOp::Div, DType::I32, {1}, {0}); }),
            "the model: an integer is divided by zero");
}

TEST(Interpret, CastsSaturate) {
  const Tensor y =
      compute({floats({4}, {300, -300, NAN, -1.9})}, [](const Exprs& in) { return cast(in[0], DType::I8); });
  EXPECT_EQ(y.to_integers(), (Extents{127, -128, 0, -1}));
}

TEST(Interpret, NanIsTheExtreme) {
  const Tensor x = floats({2, 3}, {1, NAN, 5, 4, 9, 9});
  const Tensor largest = compute({x}, [](const Exprs& in) { return reduce(ReduceOp::Max, in[0], {1}); });
  EXPECT_TRUE(std::isnan(largest.double_at(0)));
  EXPECT_EQ(largest.double_at(1), 9);
  EXPECT_EQ(compute({x}, [](const Exprs& in) { return reduce(ReduceOp::ArgMax, in[0], {1}); }),
            longs({2}, {1, 1}));
}

TEST(Interpret, ReducingNothingGivesTheIdentity) {
  const auto over_nothing = [](ReduceOp op, DType dtype) {
    return compute({Tensor(dtype, {0})}, [&](const Exprs& in) { return reduce(op, in[0], {0}); })
        .double_at(0);
  };
  EXPECT_EQ(over_nothing(ReduceOp::Product, DType::F32), 1);
  EXPECT_EQ(over_nothing(ReduceOp::Max, DType::F16), -HUGE_VAL);
  EXPECT_EQ(over_nothing(ReduceOp::Min, DType::I8), 127);
  EXPECT_EQ(over_nothing(ReduceOp::Min, DType::Bool), 1);
}

TEST(Interpret, SumsAccumulateInDouble) {
  const Tensor x = floats({3}, {1 << 24, 1, 1});
  EXPECT_EQ(compute({x}, [](const Exprs& in) { return sum(in[0], {0}); }).double_at(0), (1 << 24) + 2);
  const auto dot = [](const Exprs& in) { return contract(in[0], {0}, in[1], {0}, 0); };
  EXPECT_EQ(compute({x, floats({3}, {1})}, dot).double_at(0), (1 << 24) + 2);
}

TEST(Interpret, ContractOrdersTheResultByLabel) {
  const auto transposed_product = [](const Exprs& in) { return contract(in[0], {1, 2}, in[1], {2, 0}, 2); };
  EXPECT_EQ(compute({floats({2, 2}, {1, 2, 3, 4}), floats({2, 3}, {1, 0, 1, 0, 1, 1})}, transposed_product),
            floats({3, 2}, {1, 3, 2, 4, 3, 7}));
}

TEST(Interpret, PadAddsAndRemoves) {
  const auto shifted = [](const Exprs& in) { return pad(in[0], {1, -1}, {0, 1}, in[1]); };
  EXPECT_EQ(compute({floats({1, 3}, {1, 2, 3}), floats({}, {9})}, shifted),
            floats({2, 3}, {9, 9, 9, 2, 3, 9}));
}

TEST(Interpret, GatherCountsNegativeIndicesFromTheEnd) {
  const auto taken = [](const Exprs& in) { return take(in[0], in[1], 1); };
  const Tensor x = floats({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_EQ(compute({x, longs({2}, {-1, 0})}, taken), floats({2, 2}, {3, 1, 6, 4}));
  EXPECT_EQ(failure_of(ErrorKind::RunFailed, [&] { compute({x, longs({1}, {-4})}, taken); }),
            "the model: index -4 is out of range for a size of 3");
}

TEST(Interpret, ScatterWritesInOrder) {
  const std::vector inputs{floats({2}, {1, 2}), longs({3}, {0, 0, -1}), floats({3}, {10, 20, 30})};
  const auto written = [&](std::optional<ScalarOp> combine) {
    return compute(inputs,
                   [&](const Exprs& in) { return scatter(in[0], {kIndexed}, {in[1]}, in[2], combine); });
  };
  EXPECT_EQ(written(std::nullopt), floats({2}, {20, 30}));
  EXPECT_EQ(written(ScalarOp::Add), floats({2}, {31, 32}));
  EXPECT_EQ(inputs[0], floats({2}, {1, 2}));
}

TEST(Interpret, OutputsShareNoMemoryWithInputs) {
  const Tensor x = floats({1}, {1});
  EXPECT_NE(compute({x}, [](const Exprs& in) { return in[0]; }).data(), x.data());
}

TEST(Interpret, CountsAndPollsEachIteration) {
  Builder b;
  loop(b, {3}, {}, [&](const Dim&, const Exprs&) {
    b.append({.op = Count{1}});
    return Step{};
  });
  Extents counters(2);
  int polls = 0;
  interpret(finished(b, {}), {}, {counters, [&] { ++polls; }});
  EXPECT_EQ(counters, (Extents{0, 3}));
  EXPECT_EQ(polls, 3);
}

}  // namespace
}  // namespace cleave::ir
