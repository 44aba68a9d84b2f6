#include <numeric>
#include <random>

#include "ir/helpers.h"

namespace cleave::ir {
namespace {

constexpr Symbol kN{0};
constexpr Symbol kM{1};

TEST(Facts, AreFoundOnceAndInOrderByAnyOfTheirSymbols) {
  constexpr Symbol kOther{2};
  const std::vector<Condition> given{less(kM, 9), less(kN, kM), less(kOther, 9), less(kN, 5)};
  Facts facts;
  for (const Condition& fact : given) facts.add(fact);
  facts.add(less(kN, kM));
  facts.add(less(1, 2));
  EXPECT_EQ(facts.all(), given);
  EXPECT_EQ(facts.about({kN, kM}), (std::vector{given[0], given[1], given[3]}));
  EXPECT_EQ(facts.about({kOther}), std::vector{given[2]});
  EXPECT_TRUE(facts.about({Symbol{3}}).empty());
}

TEST(Sizes, AListThatOnlyTheRunKnowsMustBeShorterThanAConstantOne) {
  Builder b;
  EXPECT_EQ(b.read(b.parameter({DType::I64, {4096}})).size(), 4096);
  EXPECT_EQ(b.read(integers(b, Shape(4097, 1))).size(), 4097);
  EXPECT_EQ(failure_of(ErrorKind::Unsupported, [&] { b.read(b.parameter({DType::I64, {4097}})); }),
            "a list of sizes or axes has 4097 values, but the most is 4096");
}

TEST(Folding, ArithmeticOnConstantsIsAConstant) {
  Builder b;
  const Expr y = transpose(b.constant(floats({1, 2}, {1, 2})) * 3, {1, 0});
  ASSERT_NE(b.defined_by<Constant>(y), nullptr);
  EXPECT_EQ(constant_of(y), floats({2, 1}, {3, 6}));
}

TEST(Folding, ArithmeticOnAFillIsAFill) {
  Builder b({.count = 1});
  const Expr y = cast(fill(b, {DType::F32, {kN, 100000}}, 2) + 1, DType::I32);
  EXPECT_NE(b.defined_by<View>(y), nullptr);
  EXPECT_EQ(fill_of(y), 3);
}

TEST(Folding, WhatWouldFailIsLeftForTheRun) {
  Builder b;
  const Function function = finished(b, {integer(b, 1) / integer(b, 0)});
  EXPECT_EQ(failure_of(ErrorKind::RunFailed, [&] { interpret(function, {}); }),
            "the model: an integer is divided by zero");
}

TEST(Folding, ShapeArithmeticKeepsItsSizes) {
  Builder b({.count = 2});
  const Expr shape = integers(b, {kN, kM});
  const Expr rows = take(shape, integers(b, {0}), 0) * 4 / 2;
  EXPECT_EQ(b.read(concat({rows, cast(cast(reverse(shape, 0), DType::I32), DType::I64)}, 0)),
            (Shape{Dim(kN) * 2, kM, kN}));
}

TEST(Sharing, EqualInstructionsOnOneDeviceAreOne) {
  Builder b;
  const Expr x = b.parameter({DType::F32, {2}});
  const Expr on_host = exp(x + 1);
  EXPECT_EQ(exp(x + 1), on_host);
  b.source.device = 1;
  EXPECT_NE(exp(x + 1), on_host);
}

TEST(Sharing, ZerosOfDifferentSignStayApart) {
  Builder b;
  EXPECT_NE(scalar(b, DType::F32, 0.0), scalar(b, DType::F32, -0.0));
}

TEST(Views, ThatUndoEachOtherVanish) {
  Builder b({.count = 1});
  const Expr x = b.parameter({DType::F32, {kN, 1, 6}});
  EXPECT_EQ(transpose(transpose(x, {2, 0, 1}), {1, 2, 0}), x);
  EXPECT_EQ(reverse(reverse(x, 0), 0), x);
  EXPECT_EQ(reshape(flatten(x), x.shape()), x);
}

TEST(Views, OnlyAReshapeThatJoinsAxesIsNoView) {
  Builder b({.count = 1});
  const Expr x = b.parameter({DType::F32, {kN, 1, 6}});
  EXPECT_NE(b.defined_by<View>(reshape(x, {1, kN, 2, 3})), nullptr);
  EXPECT_NE(b.defined_by<Reshape>(reshape(x, {Dim(kN) * 2, 3})), nullptr);
}

TEST(Views, JoiningWhatWasOnlySplitGivesTheValueBack) {
  Builder b({.count = 1});
  const Expr x = b.parameter({DType::F32, {Dim(kN) * 6, 5}});
  EXPECT_EQ(reshape(reshape(x, {kN, 6, 5}), x.shape()).id(), x.id());
  const Expr swapped = transpose(reshape(x, {kN, 6, 5}), {1, 0, 2});
  EXPECT_NE(reshape(swapped, x.shape()).id(), x.id());
}

TEST(Views, AReshapeAfterABroadcastStillCountsTheElements) {
  Builder b({.count = 4});
  const Expr x = b.parameter({DType::F32, {kN, kM}});
  const Expr y = b.parameter({DType::F32, {Symbol{2}, Symbol{3}}});
  const Function function = finished(b, {reshape(x + y, {Dim(kN) * kM})});
  const auto run = [&](const Extents& left, const Extents& right) {
    return interpret(function, Tensors{counting(left), counting(right)})[0];
  };
  EXPECT_EQ(run({2, 3}, {1, 3}), floats({6}, {0, 2, 4, 3, 5, 7}));
  EXPECT_EQ(run({1, 0}, {4, 1}).shape(), Extents{0});
  for (const Extents& right : {Extents{2, 3}, {0, 3}}) {
    EXPECT_EQ(failure_of(ErrorKind::Invalid, [&] { run({1, 3}, right); }),
              "the model: cannot reshape [" + std::to_string(right[0]) + ", 3] to [3]");
  }
}

/// One random rearrangement of a tensor that is not empty.
Expr rearrange(Expr x, std::uint32_t seed) {
  std::mt19937 random(seed);
  if (x.rank() == 0) return unsqueeze(x, 0);
  const int axis = static_cast<int>(random() % x.rank());
  const std::int64_t size = x.size(axis).offset();
  switch (random() % 7) {
    case 0: return move_axis(x, axis, 0);
    case 1: return reverse(x, axis);
    case 2: return slice(x, axis, (size - 1) % 2, (size + 1) / 2, 2);
    case 3: return pick(x, axis, size - 1);
    case 4: return broadcast_to(x, chain(Shape{2}, x.shape()));
    case 5: return size % 2 == 0 ? split_axis(x, axis, {2, size / 2}) : unsqueeze(x, axis);
    default: return merge_axes(x, axis, x.rank() - axis);
  }
}

TEST(Views, ComposedAreTheSameAsOneByOne) {
  Numbers counting(48);
  std::iota(counting.begin(), counting.end(), 0);
  const Tensor start = floats({4, 2, 6}, counting);
  for (std::uint32_t first = 0; first < 500; first += 5) {
    Tensor stepwise = start;
    const Tensor composed = compute({start}, [&](const Exprs& in) {
      Expr x = in[0];
      for (std::uint32_t seed = first; seed < first + 5; ++seed) {
        x = rearrange(x, seed);
        stepwise = compute({stepwise}, [&](const Exprs& one) { return rearrange(one[0], seed); });
      }
      return x;
    });
    ASSERT_EQ(composed, stepwise) << "seed " << first;
  }
}

TEST(Questions, WhatIsProvedNeedsNoGuard) {
  Builder b({.count = 1, .examples = Extents{5}});
  b.parameter({DType::F32, {kN}});
  EXPECT_EQ(b.decide(less(kN, Dim(kN) + 1)), true);
  EXPECT_EQ(b.decide(less_equal(4, kN)), true);
  EXPECT_EQ(b.decide(equal(kN, 1)), false);
  EXPECT_EQ(finished(b, {}).guards, std::vector{less_equal(4, kN)});
}

TEST(Questions, EitherOfTwoInputSizesMayBeBroadcast) {
  Builder b({.count = 2});
  const Expr x = b.parameter({DType::F32, {kN}});
  const Function function = finished(b, {x + b.parameter({DType::F32, {kM}})});
  EXPECT_TRUE(function.guards.empty());
  EXPECT_EQ(interpret(function, std::vector{floats({2}, {1, 2}), floats({2}, {10, 20})})[0],
            floats({2}, {11, 22}));
  EXPECT_EQ(interpret(function, std::vector{floats({1}, {1}), floats({2}, {10, 20})})[0],
            floats({2}, {11, 21}));
  EXPECT_EQ(interpret(function, std::vector{floats({2}, {1, 2}), floats({1}, {10})})[0],
            floats({2}, {11, 12}));
  EXPECT_EQ(interpret(function, std::vector{floats({0}, {}), floats({1}, {10})})[0], floats({0}, {}));
}

TEST(Questions, SizesThatHaveMetOnceGiveNoNewSymbol) {
  Builder b({.count = 2});
  const Expr x = b.parameter({DType::F32, {kN}});
  const Expr mask = b.parameter({DType::F32, {kM}});
  const Expr once = x + mask;
  EXPECT_EQ((((once + mask) * x) + (mask - x)).shape(), once.shape());
}

TEST(Questions, AMaskDoesNotPinItsLength) {
  Builder b({.count = 1});
  b.parameter({DType::F32, {kN}});
  EXPECT_TRUE(finished(b, {iota(b, 32) < integer(b, kN)}).guards.empty());
}

TEST(Questions, WhatDependsOnTheDataIsChecked) {
  Builder b;
  const Expr x = b.parameter({DType::F32, {4}});
  const Function function = finished(b, {reshape(x, read_sizes(b.parameter({DType::I64, {2}})))});
  EXPECT_EQ(interpret(function, std::vector{floats({4}, {1}), longs({2}, {1, 4})})[0].shape(),
            (Extents{1, 4}));
  EXPECT_EQ(failure_of(ErrorKind::RunFailed,
                       [&] { interpret(function, std::vector{floats({4}, {1}), longs({2}, {3, 2})}); }),
            "the model: cannot reshape [4] to [3, 2]");
}

TEST(Questions, AMistakeQuotesTheSizesOfTheCall) {
  Builder b({.count = 1});
  const Expr x = b.parameter({DType::F32, {kN}});
  const Function function = finished(b, {x + b.parameter({DType::F32, {2, 3}})});
  EXPECT_EQ(failure_of(ErrorKind::Invalid,
                       [&] { interpret(function, std::vector{floats({5}, {1}), floats({2, 3}, {1})}); }),
            "the model: shape [5] does not broadcast to [2, 3]");
}

TEST(Loops, ACountedLoopReadsItsRowsWithoutChecksAndHasAStaticStack) {
  Builder b({.count = 1});
  const Expr x = b.parameter({DType::F32, {kN, 2}});
  const Exprs rows = loop(
      b, {kN}, {}, [&](const Dim& i, const Exprs&) { return Step{.stacked = {take(x, integer(b, i), 0)}}; });
  EXPECT_EQ(rows[0].shape(), x.shape());
  const Function function = finished(b, rows);
  for (const Instruction& each : function.body.instructions.back().blocks[0].instructions) {
    EXPECT_FALSE(each.is<Check>() || each.is<Gather>()) << to_string(function);
  }
  EXPECT_TRUE(function.guards.empty());
}

TEST(Loops, AStateThatPassesThroughIsItsInitialValue) {
  Builder b;
  const Expr x = b.parameter({DType::F32, {}});
  const Expr step = scalar(b, DType::F32, 2);
  const Exprs last = loop(b, {3}, {step, x}, [](const Dim&, const Exprs& state) {
    return Step{.state = {state[0], state[1] + state[0]}};
  });
  EXPECT_EQ(last[0], step);
  const Function function = finished(b, last);
  EXPECT_EQ(function.body.instructions.back().blocks[0].parameters.size(), 1U);
  EXPECT_EQ(interpret(function, std::vector{floats({}, {1})})[1], floats({}, {7}));
}

TEST(Loops, SizesThatGrowByAConstantFollowTheIteration) {
  Builder b({.count = 1});
  const Expr x = b.parameter({DType::F32, {kN}});
  const Expr one = fill(b, {DType::F32, {1}}, 7);
  const Exprs last = loop(b, {3}, {x, concat({x, one}, 0), one}, [&](const Dim&, const Exprs& state) {
    // The last also grows by 1 at first, but then by more.
    return Step{
        .state = {concat({state[0], one}, 0), concat({state[1], one}, 0), concat({state[2], state[2]}, 0)}};
  });
  EXPECT_EQ(last[1].size(0) - last[0].size(0), 1);
  const std::vector<Tensor> results = interpret(finished(b, last), std::vector{floats({1}, {1})});
  EXPECT_EQ(results[0], floats({4}, {1, 7, 7, 7}));
  EXPECT_EQ(results[2], floats({8}, {7}));
}

TEST(Loops, SizesThatGrowAlikeShareASymbol) {
  Builder b({.count = 1});
  const Expr x = b.parameter({DType::F32, {kN, 2}});
  const Exprs last = loop(b, {2}, {x, -x}, [&](const Dim&, const Exprs& state) {
    const Expr row = fill(b, {DType::F32, {1, 2}}, 0);
    return Step{.state = {concat({state[0], row}, 0), concat({state[1], row}, 0)}};
  });
  EXPECT_EQ(last[0].shape(), last[1].shape());
  EXPECT_EQ(last[0].size(1), 2);
  const Function function = finished(b, last);
  EXPECT_TRUE(function.guards.empty());
  EXPECT_EQ(std::ranges::count_if(function.body.instructions, &Instruction::is<Loop>), 1);
  EXPECT_EQ(interpret(function, std::vector{floats({1, 2}, {1})})[1], floats({3, 2}, {-1, -1, 0, 0, 0, 0}));
}

}  // namespace
}  // namespace cleave::ir
