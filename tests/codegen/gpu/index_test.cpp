#include <algorithm>
#include <cmath>
#include <limits>

#include "codegen/gpu/fixture.h"
#include "codegen/gpu/generate.h"

namespace cleave {
namespace {

using enum ir::ScalarOp;
using enum DType;

CLEAVE_ON_EVERY_DEVICE(Indices);

TEST_P(Indices, TransposeWithSizesKnownAtRunTime) {
  Sketch s;
  const Dim rows = s.parameter(19);
  const Dim columns = s.parameter(31);
  const Symbol j = s.axis(columns);
  const Symbol i = s.axis(rows);
  const auto x = s.load(s.input(small_numbers(I16, 19 * 31)), i * columns + j);
  s.store(s.output(F16, 19 * 31), j * rows + i, x);
  run(s);
  std::vector<double> expected(19 * 31);
  for (int at = 0; at < 19 * 31; ++at) expected[at] = s.tensors[0].double_at(at % 19 * 31 + at / 19);
  EXPECT_TRUE(are_close(s.tensors[1], expected));
}

TEST_P(Indices, DivisionRoundsDownAndWideValuesDoNotWrap) {
  Sketch s;
  const Dim negative = s.parameter(-3);
  const Dim zero = s.parameter(0);
  const Symbol i = s.axis(10);
  const std::vector<Dim> dims = {floor_div(3 - i, 2),          floor_div(i, negative),
                                 floor_div(i, zero),           floor_mod(i, 4),
                                 max(min(i - 2, 5), negative), i * (std::int64_t{1} << 40)};
  for (const Dim& dim : dims) s.store(s.output(I64, 10), i, s.index(dim));
  run(s);
  for (std::size_t n = 0; n < dims.size(); ++n) {
    for (std::int64_t at = 0; at < 10; ++at) {
      EXPECT_EQ(s.tensors[n].integer_at(at), dims[n].evaluate({{-3, 0, at}})) << to_string(dims[n]);
    }
  }
}

TEST(IndexWidth, Is32BitsOnlyWhereNothingCanOverflow) {
  const auto source_of = [](const Dim& rows, const Dim& stride) {
    Sketch s;
    s.parameter(1);
    const Symbol i = s.axis(rows);
    const auto x = s.load(s.input({}), i * stride);
    s.store(s.output(F32, 0), i, x);
    return codegen::gpu::generate(s.kernel, runtime::Language::Cuda, "f").text;
  };
  EXPECT_TRUE(mentions(source_of(1000, 1000), {"i32 row"}));
  EXPECT_TRUE(mentions(source_of(1000, 3'000'000), {"i64 row"}));
  EXPECT_TRUE(mentions(source_of(3'000'000'000, 0), {"i64 row"}));
  EXPECT_TRUE(mentions(source_of(1000, Symbol{0}), {"i64 row"}));
}

TEST(IndexWidth, FollowsTheSizesOfEachLaunch) {
  Sketch s;
  const Dim rows = s.parameter(0);
  const Dim stride = s.parameter(-1);
  const Symbol i = s.axis(rows);
  const auto x = s.load(s.input({}), i * stride);
  s.store(s.output(F32, 0), i, x);
  const std::vector<codegen::gpu::Recipe> recipes =
      codegen::gpu::recipes_for(s.kernel, [](DType) { return false; });
  const auto is_narrow = [&](const Extents& arguments) {
    const auto chosen = std::ranges::find_if(recipes, [&](const codegen::gpu::Recipe& recipe) {
      return recipe.method.applies.evaluate(arguments) > 0;
    });
    const std::string source =
        codegen::gpu::generate(chosen->stages.at(0).kernel, runtime::Language::Cuda, "f").text;
    return source.find("i32 row") != std::string::npos;
  };
  EXPECT_TRUE(is_narrow({1000, 1000}));
  EXPECT_TRUE(is_narrow({1000, -1'000'000}));
  EXPECT_FALSE(is_narrow({1000, -3'000'000}));
  EXPECT_FALSE(is_narrow({3'000'000'000, 0}));
  EXPECT_FALSE(
      is_narrow({std::numeric_limits<std::int64_t>::max(), std::numeric_limits<std::int64_t>::min()}));
}

TEST_P(Indices, AreExactOnBothSidesOfTheLimitOf32Bits) {
  for (const std::int64_t step : {100'000'000L, -100'000'000L, 1'000'000'000L, -(1L << 40)}) {
    Sketch s;
    const Dim stride = s.parameter(step);
    const Symbol i = s.axis(4);
    s.store(s.output(I64, 4), i, s.index(i * stride));
    run_best(s);
    EXPECT_EQ(s.tensors[0].to_integers(), (Extents{0, step, 2 * step, 3 * step}));
  }
}

/// `table[indices[i]]` and `12 / divisors[i]`.
Sketch gather_and_divide(const std::vector<std::int64_t>& indices,
                         const std::vector<std::int64_t>& divisors) {
  Sketch s;
  const Symbol i = s.axis(4);
  const Symbol row = s.lookup(s.load(s.input(longs(indices)), i), 3);
  const auto found = s.load(s.input(longs({10, 20, 30})), row);
  const auto divisor = s.load(s.input(longs(divisors)), i);
  const auto quotient = s.add(I64, kernel::Apply{Div, {s.index(12), divisor}, s.kernel.fault_count++});
  s.store(s.output(I64, 4), i, found);
  s.store(s.output(I64, 4), i, quotient);
  return s;
}

TEST_P(Indices, NegativeOnesCountFromTheEnd) {
  Sketch s = gather_and_divide({2, -3, -1, 0}, {1, -5, 4, 13});
  EXPECT_EQ(run(s), 0);
  EXPECT_TRUE(are_close(s.tensors[3], {30, 10, 30, 10}));
  EXPECT_TRUE(are_close(s.tensors[4], {12, -2, 3, 0}));
}

TEST_P(Indices, TheFirstFaultIsReported) {
  Sketch outside = gather_and_divide({1, -4, std::numeric_limits<std::int64_t>::min(), 0}, {1, 1, 1, 1});
  EXPECT_EQ(run(outside), kFirstFault + 1);
  EXPECT_TRUE(are_close(outside.tensors[3], {20, 10, 10, 10}));
  Sketch wrapping = gather_and_divide({std::int64_t{1} << 32, 0, 0, 0}, {1, 1, 1, 1});
  EXPECT_EQ(run(wrapping), kFirstFault + 1);
  Sketch by_zero = gather_and_divide({0, 0, 0, 0}, {1, 0, 1, 1});
  EXPECT_EQ(run(by_zero), kFirstFault + 2);
  EXPECT_EQ(run(by_zero, 7), 7);
}

TEST_P(Indices, CollidingStoresHappenInOrder) {
  const std::vector<std::int64_t> rows = {2, 0, 2, -1, 0};
  // Rows of the result that do not overlap let columns run in parallel. Rows that do overlap must not.
  for (const int pitch : {300, 7}) {
    Sketch s;
    s.kernel.serial = true;
    const Symbol i = s.axis(5);
    const Symbol j = s.axis(300);
    const Symbol row = s.lookup(s.load(s.input(longs(rows)), i), 3);
    const auto update = s.load(s.input(small_numbers(F16, 1500)), i * 300 + j);
    s.kernel.stores = {{s.output(F16, 900, 1), row * pitch + j, update, Add},
                       {s.output(F16, 900, 1), row * pitch + j, update}};
    EXPECT_EQ(codegen::gpu::generate(s.kernel, device->language(), "f").group_size > 1, pitch == 300);
    run(s);

    std::vector<double> sums(900, 1);
    std::vector<double> latest(900, 1);
    for (int at = 0; at < 1500; ++at) {
      const std::int64_t to = (rows[at / 300] + 3) % 3 * pitch + at % 300;
      sums[to] += latest[to] = s.tensors[1].double_at(at);
    }
    EXPECT_TRUE(are_close(s.tensors[2], sums));
    EXPECT_TRUE(are_close(s.tensors[3], latest));
  }
}

TEST_P(Indices, AScatterWithinEachRowHasAThreadForEachRow) {
  Sketch s;
  s.kernel.serial = true;
  const Symbol i = s.axis(40);
  const Symbol j = s.axis(30);
  const Symbol column = s.lookup(s.load(s.input(small_numbers(I64, 1200, 5)), i * 30 + j), 6);
  const auto update = s.load(s.input(small_numbers(F32, 1200)), i * 30 + j);
  s.store(s.output(F32, 240), i * 6 + column, update);
  EXPECT_GE(codegen::gpu::generate(s.kernel, device->language(), "f").group_size, 40);
  run(s);

  std::vector<double> latest(240, 77);
  for (int at = 0; at < 1200; ++at)
    latest[at / 30 * 6 + (s.tensors[0].integer_at(at) + 6) % 6] = s.tensors[1].double_at(at);
  EXPECT_TRUE(are_close(s.tensors[2], latest));
}

TEST_P(Indices, ManyCollidingSumsRunInParallelAndRoundAsInOrder) {
  constexpr int kUpdates = 260;
  for (const bool is_known : {true, false}) {
    Sketch s;
    s.kernel.serial = true;
    const Dim count = is_known ? Dim(kUpdates) : s.parameter(kUpdates);
    const Symbol row = s.axis(2);
    const Symbol i = s.axis(count);
    const Symbol place = s.lookup(s.load(s.input(small_numbers(I64, 2 * kUpdates, 5)), row * count + i), 5);
    // Their sizes differ so much that another order would round differently.
    std::vector<double> updates(2 * kUpdates);
    for (int at = 0; at < 2 * kUpdates; ++at) updates[at] = std::sin(at) * std::exp2(at * 7 % 24);
    const auto update = s.load(s.input(floats(updates)), row * count + i);
    s.kernel.stores = {{s.output(F32, 10), row * 5 + place, update, Add}};
    EXPECT_GT(run_best(s).passes.size(), 1);

    std::vector<float> sums(10, 77);
    for (int at = 0; at < 2 * kUpdates; ++at)
      sums[at / kUpdates * 5 + (s.tensors[0].integer_at(at) + 5) % 5] += static_cast<float>(updates[at]);
    EXPECT_TRUE(are_close(s.tensors[2], {sums.begin(), sums.end()}));
  }
}

TEST_P(Indices, AnEmptyAxisLeavesNothingToLaunch) {
  for (const bool is_known : {true, false}) {
    Sketch s;
    const Dim columns = is_known ? Dim(0) : s.parameter(0);
    const Symbol i = s.axis(5);
    const Symbol j = s.axis(columns);
    const kernel::Axis k = s.inner(100);
    const auto sum = s.reduction(ir::ReduceOp::Sum, {k}, s.index(i + k.index));
    s.store(s.output(I64, 0), i * columns + j, sum);
    EXPECT_EQ(codegen::gpu::generate(s.kernel, device->language(), "f").groups.evaluate(s.parameters), 0);
    EXPECT_EQ(run(s), 0);
  }
}

}  // namespace
}  // namespace cleave
