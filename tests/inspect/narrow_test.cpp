#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>

#include "formats/formats.h"
#include "inspect/verify/verify.h"
#include "testing/failure.h"
#include "testing/graph_text.h"

namespace cleave::inspect {
namespace {

using fixtures::op;

constexpr std::int64_t kWidth = 256;

/// The nodes may read `x`, the matrix `w`, and the scalars `big` and `factor`.
driver::Model wide_model(const fixtures::Texts& lines, std::string_view factor = "1") {
  fixtures::Texts nodes;
  for (const std::string& line : lines) nodes.push_back(op(line));
  const std::string text = fixtures::model_text(
      {R"({"name": "x", "dtype": "float32", "shape": [256, 256]})",
       R"({"name": "w", "dtype": "float32", "shape": [256, 256]})"},
      {R"({"name": "big", "dtype": "float32", "shape": [], "data": 10000})",
       fmt::format(R"({{"name": "factor", "dtype": "float32", "shape": [], "data": {}}})", factor)},
      nodes, "y");
  return {.path = "other.json", .graph = std::make_shared<graph::Graph>(formats::parse_json_graph(text))};
}

const auto kWaves = [](const graph::Graph&) {
  const auto wave = [](double frequency) {
    std::vector<double> values(kWidth * kWidth);
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = std::sin(frequency * static_cast<double>(i * i % 9973));
    return Tensor::from_doubles(DType::F32, {kWidth, kWidth}, values);
  };
  return Calls{{wave(0.37), wave(1.91)}};
};

const VerifyOptions kOnFaulty{.session = {.plan = {.device = "faulty:0"}, .plugins = {FAULTY_PLUGIN}}};

TEST(Narrow, NamesTheFaultyNodeInTheMiddleOfARegion) {
  const driver::Model model = wide_model({"a = Abs x", "t = Tanh a", "b = Add t x", "y = Neg b"});
  const Verdict verdict = verify_with_interpreter(model, kWaves, kOnFaulty);
  EXPECT_EQ(verdict.first.value().node, "t");
  EXPECT_NEAR(verdict.first->mismatch.worst.value().distance, std::sinh(1) - std::tanh(1), 1e-3);
}

// The interpreter sums in float64 and compiled code does not, so a few products round to another step.
TEST(Narrow, RoundingThatAThresholdAmplifiesIsAMatch) {
  const driver::Model model = wide_model({"m = MatMul x w", "s = Mul m big", "q = Round s", "y = Sin q"});
  const Verdict verdict = verify_with_interpreter(model, kWaves, {});
  EXPECT_FALSE(verdict.first) << to_text(verdict);
  EXPECT_EQ(verdict.rounding.value().effect.value, "y");
  EXPECT_TRUE(mentions(to_text(verdict), {"matches the interpreter", "rounding"}));
  EXPECT_TRUE(verify_with_interpreter(model, kWaves, {.tolerance = {0, 0}}).first)
      << "the user asked for equal bits";
}

TEST(Narrow, AFaultAfterAmplifiedRoundingIsStillFound) {
  const driver::Model model =
      wide_model({"m = MatMul x w", "s = Mul m big", "q = Round s", "u = Sin q", "t = Tanh u", "y = Neg t"});
  EXPECT_EQ(verify_with_interpreter(model, kWaves, kOnFaulty).first.value().node, "t");
}

TEST(Narrow, AFaultThatNeedsTheAmplifierToBeFusedIsNoMatch) {
  const auto verdict_of = [](const fixtures::Texts& lines) {
    return verify_with_interpreter(wide_model(lines), kWaves, kOnFaulty);
  };
  const Verdict after = verdict_of({"m = MatMul x w", "s = Mul m big", "q = Round s", "y = Cos q"});
  EXPECT_EQ(after.first.value().value, "y");
  EXPECT_TRUE(mentions(after.notes.at(0), {"'q' is fused"}));
  const Verdict before = verdict_of({"m = MatMul x w", "c = Cos m", "s = Mul c big", "y = Round s"});
  EXPECT_EQ(before.first.value().value, "y");
  EXPECT_TRUE(mentions(before.notes.at(0), {"is fused into what reads it"}));
}

TEST(Narrow, AnErrorWithinTheToleranceIsNotTakenForRounding) {
  const fixtures::Texts lines{"a = Mul x factor", "s = Mul a big", "y = Sin s"};
  const Verdict verdict = verify_with_model(wide_model(lines), wide_model(lines, "1.0002"), kWaves, {});
  EXPECT_EQ(verdict.first.value().value, "y");
  EXPECT_TRUE(mentions(verdict.notes.at(0), {"'a' (Mul)", "more than rounding"}));
}

TEST(Narrow, ALargeInputOrElementExcusesNoFault) {
  const auto first_fault = [](const fixtures::Texts& lines, std::string_view factor) {
    const Verdict verdict = verify_with_model(wide_model(lines), wide_model(lines, factor), kWaves, {});
    return verdict.first ? verdict.first->node : "none";
  };
  // The largest element of `e` is far above its mean.
  EXPECT_EQ(first_fault({"a = Abs x", "r = Reciprocal a", "e = Min r big", "y = Add e factor"}, "1.05"), "y");
  const driver::Model largest =
      wide_model({"s = Mul x big", "t = Mul s big", "m = Min t factor", "y = ReduceMax m"});
  const driver::Model smooth =
      wide_model({"s = Mul x big", "t = Mul s big", "m = Min t factor", "y = ReduceLogSumExp m"});
  EXPECT_EQ(verify_with_model(largest, smooth, kWaves, {}).first.value().node, "y");
}

TEST(Narrow, PairsTheNodesOfAnotherModelByNameOrElseInOrder) {
  const driver::Model model = wide_model({"a = Abs x", "b = Mul a factor", "c = Sqrt b", "y = Neg c"});
  const driver::Model longer =
      wide_model({"same = Identity x", "a = Abs same", "b = Add a factor", "c = Sqrt b", "y = Neg c"});
  const driver::Model renamed = wide_model({"p = Abs x", "q = Mul p factor", "r = Sqrt q", "y = Neg r"}, "2");
  EXPECT_EQ(verify_with_model(model, longer, kWaves, {}).first.value().node, "b");
  EXPECT_EQ(verify_with_model(model, renamed, kWaves, {}).first.value().node, "b");
}

TEST(Narrow, BothRunsGetTheSameRandomNumbers) {
  const fixtures::Texts lines{"a = RandomNormalLike x", "b = RandomNormalLike x", "y = Sub a b"};
  const Verdict verdict = verify_with_interpreter(wide_model(lines), kWaves, {});
  EXPECT_FALSE(verdict.first || verdict.rounding);
  EXPECT_FALSE(verify_with_model(wide_model(lines), wide_model(lines), kWaves, {}).first);
  const driver::Model swapped = wide_model({lines[0], lines[1], "y = Sub b a"});
  EXPECT_TRUE(verify_with_model(wide_model(lines), swapped, kWaves, {}).first)
      << "each node has numbers of its own";
}

}  // namespace
}  // namespace cleave::inspect
