#include <algorithm>
#include <cmath>
#include <set>

#include "compile/harness.h"
#include "passes/share_pads.h"
#include "runtime/footprint.h"

namespace cleave::fixtures {
namespace {

using namespace ir;
using runtime::Launch;

/// After checking that the function's results are right.
std::size_t kernel_count(const Sketch& sketch) {
  EXPECT_TRUE(sketch.matches_interpreter(1e-6));
  return sketch.assembly().kernels.size();
}

TEST(Fusion, AChainWithSeveralOutputsIsOneKernel) {
  Sketch sketch;
  const Expr weight = sketch.input({40, 30});
  const Expr gradient = sketch.input({40, 30});
  const Expr mean = gradient * 0.5 + 1.0;
  const Expr square = gradient * gradient + 1.0;
  sketch.finish({weight - mean / sqrt(square), mean, square});
  EXPECT_EQ(kernel_count(sketch), 1);
}

TEST(Fusion, NormalisationIsOneKernel) {
  Sketch sketch;
  const Expr x = sketch.input({12, 40});
  const Expr centred = x - sum(x, {1}, true) / 40.0;
  sketch.finish({centred / sqrt(sum(centred * centred, {1}, true) + 1.0)});
  EXPECT_EQ(kernel_count(sketch), 1);
}

TEST(Fusion, ArithmeticThatRoundsTo16BitsIsNotDoneThreeTimes) {
  for (const DType dtype : {DType::F32, DType::F16}) {
    Sketch sketch;
    const Expr x = sketch.input({12, 40}, dtype) + sketch.input({12, 40}, dtype);
    sketch.finish({(x - reduce(ReduceOp::Min, x, {1}, true)) * reduce(ReduceOp::Max, x, {1}, true)});
    EXPECT_EQ(kernel_count(sketch), dtype == DType::F16 ? 2 : 1);
  }
}

TEST(Fusion, AProductTakesItsTailButNotItsHead) {
  Sketch sketch;
  const Expr x = sketch.input({9, 20});
  sketch.finish({tanh(matmul(x * 0.125, sketch.weights({20, 20})) + x)});
  EXPECT_EQ(kernel_count(sketch), 2);
}

TEST(Fusion, ACodeThatIsDecodedAtOnceIsStillSaturated) {
  Sketch sketch;
  const Expr x =
      sketch.input(Tensor::from_doubles(DType::F32, {7}, {NAN, -INFINITY, -3.4, 0.5, 1.5, 254, INFINITY}));
  sketch.finish(
      {cast(cast(round(x) + 2.0, DType::U8), DType::F32), cast(cast(round(x) + 0.5, DType::U8), DType::F32)});
  const std::vector<Tensor> got = sketch.run();
  EXPECT_EQ(got[0].to_doubles(), (std::vector<double>{0, 0, 0, 2, 4, 255, 255}));
  EXPECT_EQ(got[1].to_doubles(), (std::vector<double>{0, 0, 0, 0, 2, 254, 255}));
}

TEST(Fusion, AProductThatItsReaderIgnoresIsLeftOut) {
  Sketch sketch;
  const Expr x = sketch.input({9, 20});
  sketch.finish({reduce(ReduceOp::ArgMax, matmul(x, sketch.weights({20, 1})), {1})});
  EXPECT_EQ(sketch.run()[0].to_integers(), std::vector<std::int64_t>(9, 0));
}

TEST(Fusion, WorkIsNotRepeatedForEachRowOfABroadcast) {
  Sketch sketch;
  const Expr x = sketch.input({50, 20});
  sketch.finish({x + exp(sketch.input({20}))});
  EXPECT_EQ(kernel_count(sketch), 2);
}

TEST(Fusion, CheapWorkJoinsAReaderThatMayBroadcastIt) {
  for (const Extents& sizes : {Extents{30, 30, 30}, {1, 1, 30}, {30, 1, 1}, {1, 1, 0}}) {
    Sketch sketch(sizes);
    const Expr first = sketch.input({4, Symbol{0}}) + sketch.input({4, Symbol{1}});
    sketch.finish({first * sketch.input({4, Symbol{2}})});
    // Two kernels work out the sizes to which the inputs broadcast.
    EXPECT_EQ(kernel_count(sketch), 3) << to_string(sizes);
  }
}

TEST(Fusion, ALongChainIsCutIntoKernelsOfBoundedSize) {
  Sketch sketch;
  Expr x = sketch.input({8});
  for (int i = 0; i < 1000; ++i) x = 1.0 - x;
  sketch.finish({x});
  for (const kernel::Kernel& kernel : sketch.assembly().kernels) EXPECT_LT(kernel.exprs.size(), 400);
  EXPECT_EQ(sketch.run()[0].to_doubles(), sketch.inputs[0].to_doubles());
}

TEST(Layout, ChannelsStayLastAcrossABranch) {
  Sketch sketch;
  const Expr flag = sketch.input(Tensor::from_integers(DType::Bool, {}, {1}));
  const auto layer = [&](Expr x) {
    return transpose(convolve(transpose(x, {0, 2, 3, 1}), sketch.weights({8, 8, 1, 1})), {0, 3, 1, 2}) + 1.0;
  };
  const Expr first = layer(sketch.input({1, 8, 6, 6}));
  const Expr second = if_else(flag, [&] { return Exprs{layer(first)}; }, [&] { return Exprs{first}; })[0];
  sketch.finish({sum(second, {2, 3})});
  EXPECT_EQ(kernel_count(sketch), 3);
}

TEST(Layout, AReshapeKeepsTheOrderOfAxesThatLieSideBySide) {
  const Dim height = Symbol{0};
  const Dim width = Symbol{1};
  // The channels are innermost. Only the last shape merges them with an axis from which they lie apart.
  for (const auto& [shape, copies] : {std::pair(Shape{2, 6, height * width}, 0),
                                      {{2, 3, 2, width, height}, 0},
                                      {{2, 6, 1, width * height}, 0},
                                      {{12, height * width}, 1}}) {
    Sketch sketch({5, 3});
    const Expr x = transpose(sketch.input({2, height, width, 6}), {0, 3, 1, 2});
    const Expr y = sketch.builder.emit(Reshape{}, {x}, {x.dtype(), shape});
    sketch.finish({sum(y * cast(positions(sketch.builder, shape, y.rank() - 1), y.dtype()), {y.rank() - 1})});
    EXPECT_EQ(kernel_count(sketch), 1 + copies) << to_string(shape);
  }
}

TEST(Layout, ACacheThatTheCallerPassesIsCopiedOnce) {
  for (const int taken : {0, 1}) {
    Sketch sketch({5, 2});
    const Expr flag = sketch.input(Tensor::from_integers(DType::Bool, {}, {taken}));
    const Expr past = sketch.input({3, Symbol{0}, 8});
    const Expr fresh = transpose(sketch.input({Symbol{1}, 3, 8}), {1, 0, 2});
    sketch.finish(
        if_else(flag, [&] { return Exprs{concat({past, fresh}, 1)}; }, [&] { return Exprs{-fresh}; }));
    // Two write the parts of the Concat, and one is the other side's.
    EXPECT_EQ(kernel_count(sketch), 3);
  }
}

TEST(Layout, AConvolutionWithOneFilterReadsItsChannelsWhereTheyLie) {
  Sketch sketch;
  sketch.finish({convolve(sketch.input({1, 11, 29, 24}), sketch.weights({1, 24, 3, 3}))});
  EXPECT_EQ(kernel_count(sketch), 1);
}

TEST(SharedPads, OneCopyServesEveryMarginOfOneFill) {
  Sketch sketch({9});
  const Expr x = sketch.input({3, Symbol{0}});
  const auto padded = [&](const Shape& before, const Shape& after, double fill) {
    return -pad(x, before, after, scalar(sketch.builder, DType::F32, fill));
  };
  // The last three differ in their fill, pad another axis, and cut.
  sketch.finish({padded({0, 1}, {0, 4}, 7), padded({0, 3}, {0, 0}, 7), padded({0, 2}, {0, 2}, 7),
                 padded({0, 1}, {0, 4}, 5), padded({1, 0}, {1, 0}, 7), padded({0, -1}, {0, 2}, 7)});
  EXPECT_TRUE(sketch.matches_interpreter());
  passes::share_pads(sketch.function);
  EXPECT_EQ(std::ranges::count_if(sketch.function.body.instructions, &Instruction::is<Pad>), 4);
}

TEST(Layout, TransposesCoverRaggedSquares) {
  for (const Extents& shape : {Extents{1, 8, 8}, {3, 21, 9}, {2, 10, 70}}) {
    Sketch sketch;
    const Expr x = sketch.input(to_shape(shape));
    const Expr turned = transpose(x, {0, 2, 1});
    sketch.finish({turned, transpose(x, {2, 0, 1}) + sketch.weights({shape[2], shape[0], shape[1]}),
                   cast(turned, DType::F16)});
    EXPECT_TRUE(sketch.matches_interpreter()) << to_string(shape);
  }
}

TEST(Memory, AWeightThatBothBranchesReadExistsOnce) {
  Sketch s;
  const Expr x = s.input({1, 34, 34, 64});
  const Tensor taps = Tensor::from_doubles(DType::F32, {64, 64, 3, 3}, {1});
  s.finish(if_else(
      s.input(Tensor(DType::Bool, {})), [&] { return Exprs{convolve(x, s.builder.constant(taps))}; },
      [&] { return Exprs{convolve(-x, s.builder.constant(taps))}; }));
  // Winograd has a form of its own, beside the one for the outputs that it computes directly.
  std::multiset<std::int64_t> sizes;
  for (const runtime::SlotInfo& slot : s.program().slots) {
    if (slot.constant && slot.constant->size() > 1000) sizes.insert(slot.constant->size());
  }
  EXPECT_EQ(sizes, (std::multiset{taps.size(), 4 * taps.size()}));
  EXPECT_TRUE(s.matches_interpreter(1e-5));
}

TEST(DeadCode, WhatNoResultNeedsIsNotComputed) {
  Sketch sketch;
  const Expr flag = sketch.input(Tensor::from_integers(DType::Bool, {}, {1}));
  const Expr x = sketch.input({4});
  sketch.finish({if_else(flag, [&] { return Exprs{-x, exp(x)}; }, [&] { return Exprs{x, sin(x)}; })[0]});
  EXPECT_EQ(kernel_count(sketch), 1);
}

TEST(Hoisting, InvariantsLeaveTheLoopUnlessTheyCanFail) {
  Sketch sketch;
  const Expr zeros = sketch.input(Tensor(DType::I32, {4}));
  const Expr trips = sketch.input(Tensor(DType::I64, {}));
  const Expr x = sketch.input({4}, DType::I32);
  sketch.finish(
      loop(sketch.builder, {.trips = sketch.builder.read(trips)[0]}, {x},
           [&](const Dim&, const Exprs& state) { return Step{.state = {state[0] + x * x + x / zeros}}; }));
  const runtime::Block body = sketch.assembly().program.body;
  EXPECT_EQ(std::ranges::count_if(body.steps,
                                  [](const runtime::Step& step) { return step.as<Launch>() != nullptr; }),
            1);
  EXPECT_EQ(sketch.run()[0], sketch.inputs[2]);
}

TEST(Hoisting, WhatIsInBoundsOnlyOnceTheLoopStartsStaysInside) {
  Sketch sketch({0});
  const Expr rows = sketch.input({Symbol{0}, 4});
  sketch.finish(loop(
      sketch.builder, {.trips = rows.size(0)}, {sketch.input({4})},
      [&](const Dim&, const Exprs& state) { return Step{.state = {state[0] + abs(pick(rows, 0, 0))}}; }));
  EXPECT_EQ(sketch.assembly().kernels.size(), 1);
  EXPECT_EQ(sketch.run()[0], sketch.inputs[1]);
}

/// The launches that every call makes, whichever way its branches go.
std::ptrdiff_t unconditional_launches(const Sketch& sketch) {
  EXPECT_TRUE(sketch.matches_interpreter(1e-6));
  return std::ranges::count_if(sketch.assembly().program.body.steps,
                               [](const runtime::Step& step) { return step.as<Launch>() != nullptr; });
}

TEST(Sinking, WorkMovesToTheOnlySideThatReadsIt) {
  for (const int taken : {0, 1}) {
    for (const bool is_shared : {false, true}) {
      Sketch sketch;
      const Expr flag = sketch.input(Tensor::from_integers(DType::Bool, {}, {taken}));
      const Expr x = sketch.input({6, 6});
      const Expr square = matmul(x, x);
      const Expr scaled = square / reduce(ReduceOp::Max, abs(square), {0, 1}, true);
      sketch.finish(
          if_else(flag, [&] { return Exprs{scaled + 1.0}; }, [&] { return Exprs{is_shared ? -square : x}; }));
      EXPECT_EQ(unconditional_launches(sketch), is_shared ? 1 : 0);
    }
  }
}

TEST(Sinking, WhatCanFailStillFailsOnTheOtherSide) {
  Sketch sketch;
  const Expr flag = sketch.input(Tensor(DType::Bool, {}));
  const Expr x = sketch.input({4}, DType::I32);
  const Expr ratio = x / sketch.input(Tensor(DType::I32, {4}));
  sketch.finish(if_else(flag, [&] { return Exprs{-ratio}; }, [&] { return Exprs{x}; }));
  EXPECT_NE(sketch.failure().find("zero"), std::string::npos);
}

Exprs relax_rows(Sketch& sketch, int reduced_axis) {
  const Expr table = sketch.input({256, 48, 48});
  return loop(sketch.builder, {.trips = 3}, {sketch.input({256, 48})}, [&](const Dim&, const Exprs& state) {
    const Expr best = reduce(ReduceOp::Max, table + unsqueeze(state[0], 1), {reduced_axis});
    return Step{.state = {reduced_axis == 0 ? state[0] - sum(best, {0}) : best}};
  });
}

TEST(LoopTiling, IndependentRowsIterateApart) {
  Sketch sketch;
  sketch.finish(relax_rows(sketch, 2));
  EXPECT_GT(most_native_tasks(sketch.program()), 1);
  EXPECT_TRUE(sketch.matches_interpreter());
}

TEST(LoopTiling, TheBatchMayBeOpen) {
  for (const std::int64_t batch : {0, 1, 7}) {
    Sketch sketch({batch});
    const Expr table = sketch.input({Symbol{0}, 48, 48});
    sketch.finish(loop(sketch.builder, {.trips = 3}, {sketch.input({Symbol{0}, 48})},
                       [&](const Dim&, const Exprs& state) {
                         return Step{.state = {reduce(ReduceOp::Max, table + unsqueeze(state[0], 1), {2})}};
                       }));
    EXPECT_EQ(most_native_tasks(sketch.program(), {100}), 100);
    EXPECT_TRUE(sketch.matches_interpreter()) << batch;
  }
}

/// The tasks of the first native function that the program has only for some sizes, at the top of a branch.
std::optional<Dim> tasks_of_version(const runtime::Program& program) {
  for (const runtime::Step& step : program.body.steps) {
    const auto* branch = step.as<runtime::Branch>();
    for (std::size_t i = 0; branch != nullptr && i < branch->on_true.steps.size(); ++i) {
      if (const auto* native = branch->on_true.steps[i].as<runtime::Native>()) return native->tasks;
    }
  }
  return std::nullopt;
}

TEST(LoopTiling, EverySizeMayBeOpenAndMayBeBroadcast) {
  // The sizes are the table's three, the state's two, and the trips.
  for (const Extents& sizes : {Extents{251, 48, 48, 251, 48, 3},
                               {523, 32, 32, 523, 32, 2},
                               {523, 32, 32, 523, 32, 0},
                               {251, 48, 48, 1, 48, 3},
                               {251, 48, 48, 251, 1, 2},
                               {1, 48, 48, 7, 48, 2},
                               {3, 5, 5, 3, 5, 3},
                               {0, 5, 5, 0, 5, 3}}) {
    Sketch sketch(sizes);
    const Expr table = sketch.input({Symbol{0}, Symbol{1}, Symbol{2}});
    sketch.input({Symbol{5}});
    const Exprs results =
        loop(sketch.builder, {.trips = Symbol{5}}, {sketch.input({Symbol{3}, Symbol{4}})},
             [&](const Dim&, const Exprs& state) {
               return Step{.state = {reduce(ReduceOp::Max, table + unsqueeze(state[0], 1), {2})}};
             });
    sketch.finish({results[0], -results[0]});
    EXPECT_NE(tasks_of_version(sketch.program()).value_or(1), 1);
    EXPECT_TRUE(sketch.matches_interpreter()) << to_string(sizes);
  }
}

TEST(LoopTiling, SizesThatDoNotBroadcastStillFail) {
  Sketch sketch({251, 48, 250});
  const Expr table = sketch.input({Symbol{0}, Symbol{1}, Symbol{1}});
  sketch.finish(loop(sketch.builder, {.trips = 3}, {sketch.input({Symbol{2}, Symbol{1}})},
                     [&](const Dim&, const Exprs& state) {
                       return Step{.state = {reduce(ReduceOp::Max, table + unsqueeze(state[0], 1), {2})}};
                     }));
  EXPECT_NE(sketch.failure().find("does not broadcast"), std::string::npos);
}

TEST(LoopVersions, ASmallRecurrenceIsNativeForABatchOfOne) {
  for (const Extents& sizes : {Extents{5, 1}, {0, 1}, {5, 3}, {5, 0}}) {
    Sketch sketch(sizes);
    const Expr sequence = sketch.input({Symbol{0}, Symbol{1}, 16});
    const Expr weights = sketch.weights({16, 16});
    sketch.finish(loop(sketch.builder, {.trips = Symbol{0}}, {sketch.input({Symbol{1}, 16})},
                       [&](const Dim& step, const Exprs& state) {
                         const Expr x = reshape(slice(sequence, 0, step, 1), {Symbol{1}, 16});
                         const Expr next = minimum(abs(matmul(state[0], weights) + x), 9.0);
                         return Step{.state = {next}, .stacked = {next}};
                       }));
    EXPECT_EQ(tasks_of_version(sketch.program()), Dim(1));
    EXPECT_TRUE(sketch.matches_interpreter()) << to_string(sizes);
  }
}

TEST(LoopVersions, AStateThatNeedsTwoRowsGetsNoneForOne) {
  Sketch sketch({3});
  const Expr start = sketch.input({Symbol{0}, 4});
  sketch.builder.require(less_equal(2, Symbol{0}), {"too few rows"});
  sketch.finish(loop(sketch.builder, {.trips = 3}, {start}, [&](const Dim&, const Exprs& state) {
    return Step{.state = {state[0] + slice(state[0], 0, 1, 1)}};
  }));
  EXPECT_EQ(count_steps<runtime::Branch>(sketch.program().body), 0);
  EXPECT_TRUE(sketch.matches_interpreter());
}

TEST(LoopTiling, RowsThatMeetIterateTogether) {
  Sketch sketch;
  sketch.finish(relax_rows(sketch, 0));
  EXPECT_EQ(most_native_tasks(sketch.program()), 0);
  EXPECT_TRUE(sketch.matches_interpreter());
}

TEST(Tasks, APaddedValueTakesNoMemoryBeforeItsDataIsReady) {
  Sketch sketch({5});
  const auto long_loop = [&](Expr start) {
    return loop(sketch.builder, {.trips = 300}, {start},
                [](const Dim&, const Exprs& state) { return Step{.state = {-state[0]}}; })[0];
  };
  const Expr both = long_loop(sketch.input({Symbol{0}})) + long_loop(sketch.input({Symbol{0}}));
  sketch.finish({pad(both, {2}, {2}, scalar(sketch.builder, DType::F32, 7))});
  const runtime::Program program = sketch.program();
  const std::vector<int> task_of_step = task_of_each_step(program.body);
  const auto allocation = std::ranges::find_if(program.body.steps, [&](const runtime::Step& step) {
    return step.as<runtime::Allocate>() != nullptr &&
           step.as<runtime::Allocate>()->slot == program.body.results[0];
  });
  ASSERT_GT(program.body.tasks.size(), 2);
  EXPECT_EQ(task_of_step.at(allocation - program.body.steps.begin()), task_of_step.back());
  EXPECT_TRUE(sketch.matches_interpreter());
}

TEST(Batching, ASequenceIsMultipliedBeforeItsLoop) {
  Sketch sketch;
  const Expr sequence = sketch.input({20, 1, 12});
  const Expr weights = sketch.weights({28, 16});
  sketch.finish(loop(
      sketch.builder, {.trips = 20}, {sketch.input({1, 16})}, [&](const Dim& iteration, const Exprs& state) {
        return Step{
            .state = {matmul(concat({state[0], pick(sequence, 0, 19 - iteration)}, 1), weights) % 5.0}};
      }));
  EXPECT_EQ(describe_loops(sketch.assembly().kernels.at(0)), "20 x 16, sum over 12");
  EXPECT_TRUE(sketch.matches_interpreter());
}

TEST(NativeCode, AScalarLoopWithABranchIsOneFunction) {
  Sketch sketch;
  const Expr start = sketch.input(Tensor::from_integers(DType::I64, {}, {27}));
  const Exprs results =
      loop(sketch.builder, {}, {start, integer(sketch.builder, 0)}, [&](const Dim&, const Exprs& state) {
        const Expr n = state[0];
        const Expr next = if_else(
            is_equal(n % 2.0, 0.0), [&] { return Exprs{n / 2.0}; }, [&] { return Exprs{n * 3.0 + 1.0}; })[0];
        return Step{.again = next > 1.0, .state = {next, state[1] + 1.0}};
      });
  sketch.finish({results[1]});
  const runtime::Program program = sketch.program();
  EXPECT_EQ(count_steps<runtime::Native>(program.body), 1);
  EXPECT_EQ(count_steps<Launch>(program.body), 0);
  EXPECT_EQ(sketch.run()[0].integer_at(0), 111);  // The length of Collatz's sequence from 27.
}

TEST(Tasks, IndependentLoopsRunAtOnceAndDependentOnesDoNot) {
  for (const bool independent : {true, false}) {
    Sketch sketch;
    const auto tower = [&](Expr start) {
      const Expr weights = sketch.weights({64, 64});
      return loop(sketch.builder, {.trips = 300}, {start}, [&](const Dim&, const Exprs& state) {
        return Step{.state = {matmul(state[0], weights) % 3.0}};
      })[0];
    };
    const Expr x = sketch.input({1, 64});
    const Expr first = tower(x);
    sketch.finish({first + tower(independent ? x : first)});
    EXPECT_EQ(sketch.program().body.tasks.empty(), !independent);
    EXPECT_TRUE(sketch.matches_interpreter());
  }
}

TEST(Narrowing, AProductIsComputedOnlyAtThePositionThatIsRead) {
  for (const bool is_read_whole : {false, true}) {
    Sketch sketch({7});
    const Expr x = sketch.input({2, Symbol{0}, 12});
    const Expr centred = x - sum(x, {2}, true);
    const Expr logits =
        contract(centred, {0, 1, 3}, sketch.weights({12, 30}), {3, 2}, 3) + sketch.input({30});
    const Expr last = take(logits, integer(sketch.builder, -1), 1);
    sketch.finish(is_read_whole ? Exprs{last, logits} : Exprs{last});
    EXPECT_TRUE(sketch.matches_interpreter());
    for (const kernel::Kernel& kernel : sketch.assembly().kernels) {
      if (kernel.product == kernel::kNoExpr) continue;
      EXPECT_EQ(kernel::extent_of(kernel.axes) == 60, !is_read_whole);
    }
  }
}

TEST(Narrowing, WorkThatMixesPositionsStaysWhole) {
  Sketch sketch;
  const Expr x = matmul(sketch.input({7, 12}), sketch.weights({12, 12}));
  const Expr mixed = matmul(contract(x, {0, 2}, x, {1, 2}, 2), x) - sum(x, {0}, true);
  sketch.finish({pick(matmul(mixed, sketch.weights({12, 5})), 0, 3)});
  EXPECT_TRUE(sketch.matches_interpreter());
}

}  // namespace
}  // namespace cleave::fixtures
