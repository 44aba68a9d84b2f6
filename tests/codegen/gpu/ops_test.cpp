// Small models on a device, against the interpreter. A session's first call gets code for its own sizes, and
// the later calls get general code.

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "codegen/gpu/fixture.h"
#include "testing/devices.h"
#include "testing/graph_text.h"
#include "testing/models.h"

namespace cleave {
namespace {

using fixtures::op;
using fixtures::Texts;

std::string input(std::string_view name, std::string_view dtype, std::string_view shape) {
  return fmt::format(R"({{"name": "{}", "dtype": "{}", "shape": {}}})", name, dtype, shape);
}

std::string constant(std::string_view name, std::string_view dtype, std::string_view data) {
  return fmt::format(R"({{"name": "{}", "dtype": "{}", "data": {}}})", name, dtype, data);
}

/// Whole numbers from `-most` to `most`.
Tensor whole_numbers(DType type, const Extents& shape, int most, unsigned seed = 1) {
  std::minstd_rand random(seed);
  Extents values(element_count(shape));
  for (std::int64_t& value : values) value = static_cast<std::int64_t>(random() % ((2 * most) + 1)) - most;
  return Tensor::from_integers(type, shape, values);
}

Tensor fractions(const Extents& shape, unsigned seed = 1, DType type = DType::F32) {
  std::minstd_rand random(seed);
  Numbers values(element_count(shape));
  for (double& value : values) value = std::uniform_real_distribution<double>(-1, 1)(random);
  return Tensor::from_doubles(type, shape, values);
}

/// Has many ties, both zeros, both infinities and NaNs.
Tensor awkward_keys(const Extents& shape) {
  Numbers values = whole_numbers(DType::F32, shape, 40).to_doubles();
  const Numbers special{std::nan(""), kInfinity, -kInfinity, -0.0};
  for (std::size_t i = 3; i < values.size(); i += 37) values[i] = special[i % special.size()];
  return floats(shape, values);
}

class DeviceOps : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (is_absent_gpu(GetParam())) GTEST_SKIP() << "there is no " << GetParam();
  }

  void open(const Texts& inputs, const Texts& constants, const Texts& nodes, std::string_view outputs) {
    const driver::Model model = load_text(fixtures::model_text(inputs, constants, nodes, outputs));
    const session::SessionOptions options{.plan = {.device = GetParam() + ":0"}, .stats = true};
    EXPECT_EQ(plan_of(model, options.plan).warnings, Texts());
    session.emplace(driver::open_session(model, options));
    reference.emplace(driver::open_session(model, {.reference = true}));
  }

  /// Compares one call, and gives the launches that it took on the device.
  std::int64_t check(const Tensors& inputs) {
    const std::int64_t before = launches();
    outputs = session->run(inputs);
    EXPECT_EQ(difference(outputs, reference->run(inputs)), "") << describe(inputs[0]);
    return launches() - before;
  }

  std::int64_t launches() const {
    for (const auto& each : session->stats().launches) {
      if (each.device != "cpu") return each.count;
    }
    return 0;
  }

  /// Whether only the named values have come back from the device.
  bool downloads_only(const Texts& names) const {
    return std::ranges::all_of(session->stats().transfers, [&](const session::Stats::Transfer& each) {
      return each.to != "cpu" || std::ranges::count(names, each.value) != 0;
    });
  }

  void open_top_k(std::string_view dtype) {
    open({input("x", dtype, R"(["rows", "n"])"), input("k", "int64", "[1]")}, {},
         {op("high high_at = TopK x k"), op("low low_at = TopK x k", R"({"largest": 0})")},
         "high high_at low low_at");
  }

  void open_scatters() {
    open({input("x", "float32", R"(["n", "columns"])"), input("at", "int64", R"(["m", 1])"),
          input("updates", "float32", R"(["m", "columns"])")},
         {},
         {op("last = ScatterND x at updates"),
          op("largest = ScatterND x at updates", R"({"reduction": "max"})")},
         "last largest");
  }

  void open_attention(std::string_view dtype = "float32") {
    open({input("q", dtype, R"(["heads", "queries", 8])"), input("k", dtype, R"(["heads", 8, "keys"])"),
          input("v", dtype, R"(["heads", "keys", "features"])"),
          input("mask", dtype, R"(["queries", "keys"])")},
         {},
         {op("s = MatMul q k"), op("masked = Add s mask"), op("p = Softmax masked"), op("y = MatMul p v"),
          op("z = Neg y")},
         "z");
  }

  static Tensors attention_inputs(std::int64_t queries, std::int64_t keys, std::int64_t features,
                                  DType type = DType::F32) {
    Numbers mask = fractions({queries, keys}, 4).to_doubles();
    for (std::size_t i = 1; i < mask.size(); i += 3) mask[i] = -kInfinity;
    return {fractions({2, queries, 8}, 1, type), fractions({2, 8, keys}, 2, type),
            fractions({2, keys, features}, 3, type), Tensor::from_doubles(type, {queries, keys}, mask)};
  }

  std::optional<session::Session> session;
  std::optional<session::Session> reference;
  Tensors outputs;
};

INSTANTIATE_TEST_SUITE_P(Gpu, DeviceOps, testing::Values("opencl", "cuda"),
                         [](const auto& named) { return named.param; });

TEST_P(DeviceOps, CumSumGoesBothWaysAcrossBlocks) {
  open({input("x", "float32", R"(["rows", "n", "columns"])")}, {constant("axis", "int64", "1")},
       {op("y = CumSum x axis"), op("z = CumSum x axis", R"({"exclusive": 1, "reverse": 1})")}, "y z");
  EXPECT_EQ(check({whole_numbers(DType::F32, {2, 64, 3}, 4)}), 2);
  for (const Extents& shape : {Extents{2, 65, 3}, {1, 129, 1}, {3, 1, 2}, {2, 0, 3}, {0, 70, 3}})
    check({whole_numbers(DType::F32, shape, 4)});
  check({floats({1, 4, 1}, {1, kInfinity, -kInfinity, 2})});
  EXPECT_TRUE(downloads_only({"y", "z"}));
}

TEST_P(DeviceOps, CumSumTakesItsAxisFromTheCall) {
  open({input("x", "int32", "[3, 70]"), input("axis", "int64", "[]")}, {}, {op("y = CumSum x axis")}, "y");
  const Tensor x = whole_numbers(DType::I32, {3, 70}, 1'000'000'000);
  for (const std::int64_t axis : {0, 1, -1, -2}) check({x, longs({}, {axis})});
  EXPECT_TRUE(mentions(failure_of([&] { check({x, longs({}, {2})}); }), {"axis 2 is out of range"}));
}

TEST_P(DeviceOps, CumSumOfSizesStaysOnTheHost) {
  open({input("x", "float32", R"(["m", "n"])")}, {constant("axis", "int64", "0")},
       {op("sizes = Shape x"), op("y = CumSum sizes axis")}, "y");
  for (const Extents& shape : {Extents{2, 3}, {4, 5}}) EXPECT_EQ(check({fractions(shape)}), 0);
}

TEST_P(DeviceOps, ALongCumSumOfHalvesIsRoundedOnce) {
  open({input("x", "float16", R"(["n"])")}, {constant("axis", "int64", "0")}, {op("y = CumSum x axis")}, "y");
  for (const std::int64_t n : {4097, 4161, 300'000})
    EXPECT_LE(check({Tensor::from_doubles(DType::F16, {n}, {0.125})}), 5);
}

TEST_P(DeviceOps, TopKKeepsTiesInOrderAndNaNIsLargest) {
  open_top_k("float32");
  for (const auto& [rows, n, k] :
       {std::array<std::int64_t, 3>{2, 20, 20}, {1, 270, 3}, {2, 1, 1}, {2, 9, 0}, {0, 9, 2}, {2, 0, 0}})
    check({awkward_keys({rows, n}), longs({k})});
  EXPECT_TRUE(downloads_only({"high", "high_at", "low", "low_at"}));
}

TEST_P(DeviceOps, ALongTopKMergesRaggedRuns) {
  open_top_k("float32");
  for (const auto& [rows, n, k] :
       {std::array<std::int64_t, 3>{2, 8200, 50}, {3, 513, 513}, {1, 9000, 300}, {1, 17'000, 9000}})
    check({awkward_keys({rows, n}), longs({k})});
}

TEST_P(DeviceOps, ALargeTopKTakesEveryStage) {
  if (GetParam() == "cuda") GTEST_SKIP() << "the stand-in would take minutes";
  open_top_k("int64");
  check({whole_numbers(DType::I64, {1, 270'000}, 100'000), longs({40})});
}

TEST_P(DeviceOps, TopKComparesUnsignedKeysAlongAnyAxis) {
  open({input("x", "uint64", "[12, 3]")}, {constant("k", "int64", "[12]")},
       {op("y at = TopK x k", R"({"axis": 0})")}, "y at");
  check({whole_numbers(DType::U64, {12, 3}, 4)});
}

TEST_P(DeviceOps, NonZeroListsPositionsInOrder) {
  open({input("x", "float32", R"(["rows", 3, "n"])")}, {}, {op("y = NonZero x")}, "y");
  for (const Extents& shape : {Extents{2, 3, 5}, {2, 3, 30}, {1, 3, 1}, {0, 3, 4}})
    check({whole_numbers(DType::F32, shape, 1)});
  for (const double fill : {0.0, -0.0, 1.0, std::nan("")}) check({floats({2, 3, 11}, {fill})});
}

TEST_P(DeviceOps, ASeedGivesTheSameNumbersOnEveryDevice) {
  open({input("x", "float32", R"(["n", 5])")}, {},
       {op("a = RandomNormalLike x", R"({"seed": 1.0})"),
        op("b = RandomUniformLike x", R"({"seed": 2.0, "dtype": 11})"),
        op("c = Bernoulli x", R"({"seed": 3.0})")},
       "a b c");
  Numbers last;
  for (const std::int64_t n : {30, 30, 7, 0}) {
    check({floats({n, 5}, {0.5})});
    EXPECT_NE(outputs[0].to_doubles(), std::exchange(last, outputs[0].to_doubles()));
  }
}

TEST_P(DeviceOps, AConcatIsOneLaunchWhateverItsParts) {
  open({input("a", "float16", R"(["n", "p", 3])"), input("b", "float16", R"(["n", "q", 3])"),
        input("at", "int64", "[2]")},
       {},
       {op("c = Neg a"), op("d = Gather a at", R"({"axis": 1})"),
        op("y = Concat a b c d b", R"({"axis": 1})")},
       "y");
  const auto inputs = [](std::int64_t n, std::int64_t p, std::int64_t q, std::int64_t at = -1) {
    return Tensors{whole_numbers(DType::F16, {n, p, 3}, 9), whole_numbers(DType::F16, {n, q, 3}, 9, 2),
                   longs({0, at})};
  };
  for (const Tensors& each : {inputs(2, 3, 4), inputs(3, 40, 1), inputs(2, 5, 0)}) EXPECT_EQ(check(each), 1);
  check(inputs(0, 2, 2));
  EXPECT_TRUE(mentions(failure_of([&] { check(inputs(2, 5, 3, 5)); }), {"Gather", "axis of size 5"}));
}

TEST_P(DeviceOps, AConcatOfManyPartsStaysWithinTheLimitOnArguments) {
  Texts inputs;
  Tensors values;
  std::string line = "y = Concat";
  for (int i = 0; i < 150; ++i) {
    inputs.push_back(input(fmt::format("x{}", i), "int32", "[2]"));
    values.push_back(integers(DType::I32, {i, -i}));
    line += fmt::format(" x{}", i);
  }
  open(inputs, {}, {op(line, R"({"axis": 0})")}, "y");
  EXPECT_EQ(check(values), 2);
}

TEST_P(DeviceOps, APadIsOneLaunch) {
  open({input("x", "float32", R"(["m", "n"])")}, {constant("pads", "int64", "[1, -1, 2, 3]")},
       {op("y = Pad x pads")}, "y");
  for (const Extents& shape : {Extents{3, 4}, {5, 2}, {0, 3}}) EXPECT_EQ(check({fractions(shape)}), 1);
}

TEST_P(DeviceOps, TheLastOfCollidingUpdatesWins) {
  open_scatters();
  for (const auto& [n, m, columns] :
       {std::array<std::int64_t, 3>{20, 260, 2}, {3, 257, 1}, {20, 9, 2}, {20, 0, 2}})
    check({fractions({n, columns}), whole_numbers(DType::I64, {m, 1}, static_cast<int>(n) - 1),
           fractions({m, columns}, 2)});
}

TEST_P(DeviceOps, ALargeScatterIsSortedAndStillChecksItsIndices) {
  open_scatters();
  for (const std::int64_t m : {9000, 8500})
    check({fractions({500, 3}), whole_numbers(DType::I64, {m, 1}, 499), fractions({m, 3}, 2)});
  const Tensors outside{fractions({500, 3}), whole_numbers(DType::I64, {9000, 1}, 500), fractions({9000, 3})};
  EXPECT_TRUE(mentions(failure_of([&] { session->run(outside); }), {"out of range for an axis of size 500"}));
}

TEST_P(DeviceOps, AttentionIsOneLaunch) {
  open_attention();
  EXPECT_EQ(check(attention_inputs(2, 19, 12)), 1);
  // General code leaves the work after the attention to another launch.
  EXPECT_LE(check(attention_inputs(1, 260, 5)), 2);
  check(attention_inputs(2, 1, 3));
  check(attention_inputs(0, 4, 3));
  // The scores of one query and one key are broadcast against the mask.
  check({fractions({1, 1, 8}), fractions({1, 8, 1}), fractions({2, 5, 3}), fractions({2, 5})});
}

TEST_P(DeviceOps, AttentionOnHalvesWithLongRowsOfFeatures) {
  open_attention("float16");
  EXPECT_EQ(check(attention_inputs(3, 40, 300, DType::F16)), 1);
}

TEST_P(DeviceOps, AttentionOverALongCacheLeavesSharedMemory) {
  open_attention();
  EXPECT_EQ(check(attention_inputs(1, 2048, 64)), 1);
  EXPECT_GE(check(attention_inputs(1, 2049, 64)), 3);
  EXPECT_LE(check(attention_inputs(2, 2048, 64)), 2);
}

}  // namespace
}  // namespace cleave
