#include "lower/lower.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compile/jit.h"
#include "ir/interpret.h"
#include "session/engine.h"
#include "testing/failure.h"
#include "testing/graph_text.h"
#include "testing/lowering.h"

namespace cleave::lower {
namespace {

using fixtures::graph_of;

/// A graph from x, of unknown sizes, to y.
graph::Graph graph_on_x(const std::string& shape, const std::string& nodes,
                        const std::string& constants = "") {
  return graph_of(fmt::format(
      R"("inputs": [{{"name": "x", "dtype": "float32", "shape": {}}}], "constants": [{}], "nodes": [{}], "outputs": ["y"])",
      shape, constants, nodes));
}

std::string type_named(const graph::Graph& graph, const std::string& name) {
  return to_string(
      infer_types(graph)[std::ranges::find(graph.values, name, &graph::Value::name) - graph.values.begin()]);
}

TEST(Costs, AGuessedSizeOutlivesABroadcast) {
  const graph::Graph graph = graph_of(R"("inputs": [{"name": "x", "dtype": "float32", "shape": ["n"]},
                                                    {"name": "z", "dtype": "float32", "shape": ["m"]}],
      "constants": [{"name": "times", "dtype": "int64", "shape": [1], "data": [300]}],
      "nodes": [{"op": "Abs", "inputs": ["x"], "outputs": ["short"]},
                {"op": "Tile", "inputs": ["short", "times"], "outputs": ["long"]},
                {"op": "Add", "inputs": ["long", "z"], "outputs": ["sum"]},
                {"op": "Abs", "inputs": ["sum"], "outputs": ["y"]}], "outputs": ["y"])");
  const Findings findings = survey(graph);
  EXPECT_EQ(findings.estimates[3], 300 * findings.estimates[0].value());
}

TEST(Types, ASymbolOutlivesAReshapeToComputedSizes) {
  const graph::Graph graph =
      graph_on_x(R"(["batch", "time"])", R"({"op": "Shape", "inputs": ["x"], "outputs": ["s"]},
      {"op": "Gather", "inputs": ["s", "swap"], "outputs": ["t"]},
      {"op": "Reshape", "inputs": ["x", "t"], "outputs": ["y"]})",
                 R"({"name": "swap", "dtype": "int64", "shape": [2], "data": [1, 0]})");
  EXPECT_EQ(type_named(graph, "y"), "float32[time, batch]");
}

TEST(Refusal, NamesEveryUnknownOpAndAttributeAtOnce) {
  const graph::Graph graph = graph_on_x("[1]", R"({"op": "Frobnicate", "inputs": ["x"], "outputs": ["a"]},
      {"op": "Gelu", "domain": "com.example", "inputs": ["a"], "outputs": ["b"]},
      {"op": "Add", "inputs": ["b", "b"], "outputs": ["y"], "attributes": {"broadcast": 1}})");
  EXPECT_TRUE(
      rejects([&] { run(graph, {floats({1}, {0})}, Mode::Static); },
              {"Frobnicate (node 'a')", "com.example.Gelu (node 'b')", "Add with attribute 'broadcast'"}));
}

TEST(Refusal, IsNotSwallowedByABranch) {
  const graph::Graph graph = graph_on_x("[1]", R"({"op": "IsNaN", "inputs": ["x"], "outputs": ["c"]},
      {"op": "if", "inputs": ["c"], "outputs": ["y"], "else": {"outputs": ["x"]}, "then": {"outputs": ["g"],
       "nodes": [{"op": "Gelu", "inputs": ["x"], "outputs": ["g"], "attributes": {"approximate": "quick"}}]}})");
  EXPECT_TRUE(rejects([&] { run(graph, {floats({1}, {0})}, Mode::Static); },
                      {"node 'g' (Gelu)", "'quick'", "none, tanh"}));
}

TEST(Refusal, NamesAnAbsurdRank) {
  const graph::Graph graph =
      graph_on_x("[1]", R"({"op": "Reshape", "inputs": ["x", "ones"], "outputs": ["y"]})",
                 R"({"name": "ones", "dtype": "int64", "shape": [1000], "data": 1})");
  EXPECT_TRUE(rejects([&] { run(graph, {floats({1}, {0})}, Mode::Static); }, {"rank 1000", "128"}));
}

TEST(Refusal, NamesAnAbsurdListOfSizes) {
  const graph::Graph graph = graph_on_x(
      "[1]", R"({"op": "Range", "inputs": ["one", "far", "one"], "outputs": ["sizes"]},
      {"op": "Reshape", "inputs": ["x", "sizes"], "outputs": ["y"]})",
      R"({"name": "one", "dtype": "int64", "data": 1}, {"name": "far", "dtype": "int64", "data": 4294967297})");
  EXPECT_TRUE(rejects([&] { run(graph, {floats({1}, {0})}, Mode::Static); }, {"4294967296 values"}));
}

TEST(Refusal, NamesAColumnThatOverflows) {
  const graph::Graph graph =
      graph_of(R"("inputs": ["x"], "outputs": ["y"], "nodes": [{"op": "TfIdfVectorizer", "inputs": ["x"],
      "outputs": ["y"], "attributes": {"max_gram_length": 1, "max_skip_count": 0, "min_gram_length": 1, "mode": "TF",
      "ngram_counts": [0], "ngram_indexes": [9223372036854775807], "pool_int64s": [2]}}])");
  EXPECT_TRUE(rejects([&] { run(graph, {Tensor(DType::I64, {1})}, Mode::Static); }, {"overflow"}));
}

TEST(Edges, IntegerPowersWrapForAnyExponent) {
  const graph::Graph graph = graph_of(R"("inputs": ["a", "b"], "outputs": ["y"],
      "nodes": [{"op": "Pow", "inputs": ["a", "b"], "outputs": ["y"]}])");
  const auto integers = [](const Extents& values) { return Tensor::from_integers(DType::I32, {4}, values); };
  // As an int32, 3 ** 65 is 1820079875.
  EXPECT_EQ(run(graph, {integers({2, 2, 3, -1}), integers({64, 65, 65, -3})}, Mode::Compiled)[0],
            integers({0, 0, 1820079875, -1}));
}

TEST(Edges, ALonePointOfAnAffineGridIsInTheMiddle) {
  const graph::Graph graph = graph_on_x(
      "[1, 2, 3]",
      R"({"op": "AffineGrid", "inputs": ["x", "size"], "outputs": ["y"], "attributes": {"align_corners": 1}})",
      R"({"name": "size", "dtype": "int64", "data": [1, 1, 1, 2]})");
  EXPECT_EQ(run(graph, {floats({1, 2, 3}, {1, 0, 0, 0, 1, 0})}, Mode::Static)[0],
            floats({1, 1, 2, 2}, {-1, 0, 1, 0}));
}

TEST(Edges, BatchNormsRunningValuesKeepTheirType) {
  const graph::Graph graph =
      graph_of(R"("inputs": ["x", "p"], "outputs": ["y", "mean"], "nodes": [{"op": "BatchNormalization",
      "inputs": ["x", "p", "p", "p", "p"], "outputs": ["y", "mean", "variance"], "attributes": {"training_mode": 1, "momentum": 0.5}}])");
  const Tensors outputs =
      run(graph, {Tensor::from_doubles(DType::F16, {2, 1}, {2, 4}), floats({1}, {1})}, Mode::Static);
  EXPECT_EQ(outputs[0].dtype(), DType::F16);
  EXPECT_EQ(outputs[1], floats({1}, {2}));
}

TEST(Edges, SizesDoNotDoubleAlongAChain) {
  std::string nodes =
      R"({"op": "Shape", "inputs": ["x"], "outputs": ["s0"]}, {"op": "Identity", "inputs": ["x"], "outputs": ["p0"]})";
  for (int i = 0; i < 40; ++i) {
    nodes += fmt::format(
        R"(, {{"op": "Sub", "inputs": ["s{0}", "one"], "outputs": ["d{0}"]}}, {{"op": "Abs", "inputs": ["d{0}"], "outputs": ["s{1}"]}},
        {{"op": "MaxPool", "inputs": ["p{0}"], "outputs": ["p{1}"], "attributes": {{"kernel_shape": [3], "strides": [2], "pads": [1, 1], "ceil_mode": 1}}}})",
        i, i + 1);
  }
  const graph::Graph graph =
      graph_on_x("[1, 1, null]", nodes + R"(, {"op": "Identity", "inputs": ["s40"], "outputs": ["y"]})",
                 R"({"name": "one", "dtype": "int64", "data": 1})");
  EXPECT_EQ(run(graph, {floats({1, 1, 50}, {0})}, Mode::Symbolic)[0].to_integers(), (Extents{1, 1, 10}));
}

TEST(Refusal, NamesAnElementType) {
  const graph::Graph graph =
      graph_on_x("[1]", R"({"op": "Cast", "inputs": ["x"], "outputs": ["y"], "attributes": {"to": 8}})");
  EXPECT_TRUE(rejects([&] { run(graph, {floats({1}, {0})}, Mode::Static); }, {"node 'y' (Cast)", "string"}));
}

TEST(Counting, FollowsTheModelWhateverIsFolded) {
  const graph::Graph graph = graph_on_x(
      "[]", R"({"op": "while", "inputs": ["x"], "state": ["s"], "outputs": ["y"],
      "cond": {"nodes": [{"op": "Less", "inputs": ["s", "limit"], "outputs": ["go"]}], "outputs": ["go"]},
      "body": {"nodes": [{"op": "if", "inputs": ["yes"], "outputs": ["t"], "else": {"outputs": ["s"]},
                          "then": {"nodes": [{"op": "Add", "inputs": ["s", "s"], "outputs": ["d"]}], "outputs": ["d"]}}],
               "outputs": ["t"]}})",
      R"({"name": "limit", "dtype": "float32", "data": 8}, {"name": "yes", "dtype": "bool", "data": true})");
  Extents counts(graph.block_count);
  interpret(lower(graph, {.inputs = {{DType::F32, {}}}, .count_blocks = true}), Tensors{floats({}, {1})},
            {counts});
  const std::vector<graph::Block>& loop = graph.body.nodes[0].blocks;
  const std::vector<graph::Block>& branches = loop[1].nodes[0].blocks;
  EXPECT_EQ((Extents{counts[graph.body.id], counts[loop[0].id], counts[loop[1].id], counts[branches[0].id],
                     counts[branches[1].id]}),
            (Extents{1, 4, 3, 3, 0}));
}

TEST(Lowering, KeepsNamesOriginsAndDevices) {
  const graph::Graph graph = graph_on_x("[2]", R"({"op": "Exp", "inputs": ["x"], "outputs": ["e"]},
      {"name": "last", "op": "Neg", "inputs": ["e"], "outputs": ["y"]})");
  const ir::Function function = lower(graph, {.inputs = {{DType::F32, {2}}}, .devices = {0, 1}});
  const ir::Instruction& last = function.body.instructions.back();
  EXPECT_EQ(function.values[last.operands[0]].name, "e");
  EXPECT_EQ(function.origins[last.origin], "node 'last' (Neg)");
  EXPECT_EQ(last.device, 1);
  EXPECT_EQ(function.body.instructions.front().device, 0);
}

TEST(DynamicShapes, TwoHundredLengthsCompileAHandfulOfTimes) {
  const graph::Graph graph = graph_on_x(R"([1, 1, "n"])", R"(
      {"op": "Conv", "inputs": ["x", "w"], "outputs": ["c"], "attributes": {"pads": [1, 1], "strides": [2]}},
      {"op": "Slice", "inputs": ["c", "back", "far", "last"], "outputs": ["tail"]},
      {"op": "Shape", "inputs": ["tail"], "outputs": ["length"], "attributes": {"start": 2}},
      {"op": "Concat", "inputs": ["length", "last"], "outputs": ["shape"], "attributes": {"axis": 0}},
      {"op": "Reshape", "inputs": ["tail", "shape"], "outputs": ["column"]},
      {"op": "Mul", "inputs": ["column", "tail"], "outputs": ["y"]})",
                                        R"(
      {"name": "w", "dtype": "float32", "data": [[[0, 2, 0]]]}, {"name": "back", "dtype": "int64", "data": [-16]},
      {"name": "far", "dtype": "int64", "data": [9223372036854775807]}, {"name": "last", "dtype": "int64", "data": [-1]})");
  session::Engine engine =
      compile::jit_engine(std::make_shared<const graph::Graph>(graph), {.reference = true});
  for (std::int64_t n = 1; n <= 200; ++n) {
    const std::int64_t kept = std::min<std::int64_t>((n + 1) / 2, 16);
    ASSERT_EQ(engine.run(Tensors{floats({1, 1, n}, {1})})[0], floats({1, kept, kept}, {4})) << n;
  }
  EXPECT_LE(engine.counts().compilations, 5);
}

TEST(Random, NormalHasItsMeanAndDeviation) {
  const graph::Graph graph =
      graph_on_x("[null]", R"({"op": "RandomNormalLike", "inputs": ["x"], "outputs": ["y"],
      "attributes": {"mean": 3.0, "scale": 2.0, "seed": 1.0}})");
  const Tensors inputs{floats({10000}, {0})};
  const ir::Function function = lower_for(graph, inputs, Mode::Static);
  const std::vector<double> y = interpret(function, inputs)[0].to_doubles();
  EXPECT_NEAR(std::reduce(y.begin(), y.end()) / 10000, 3, 0.1);
  EXPECT_NEAR(std::inner_product(y.begin(), y.end(), y.begin(), 0.0) / 10000, 13, 0.5);
  EXPECT_NE(interpret(function, inputs)[0].to_doubles(), y);
  EXPECT_EQ(run(graph, inputs, Mode::Static)[0].to_doubles(), y);
}

TEST(Random, DrawsFollowTheirProbabilities) {
  const auto mean_of = [](const std::string& op, const std::string& attributes, const Tensor& x) {
    const std::string node =
        R"({{"op": "{}", "inputs": ["x"], "outputs": ["y"], "attributes": {{{} "seed": 1.0}}}})";
    const graph::Graph graph = graph_on_x("[null, null]", fmt::format(fmt::runtime(node), op, attributes));
    const std::vector<double> y = run(graph, {x}, Mode::Static)[0].to_doubles();
    return std::reduce(y.begin(), y.end()) / static_cast<double>(y.size());
  };
  EXPECT_NEAR(mean_of("Bernoulli", "", floats({1, 10000}, {0.25})), 0.25, 0.02);
  EXPECT_NEAR(mean_of("RandomUniformLike", R"("low": 2.0, "high": 3.0,)", floats({1, 10000}, {0})), 2.5,
              0.02);
  EXPECT_NEAR(mean_of("Multinomial", R"("sample_size": 10000,)", floats({1, 2}, {0, std::log(3)})), 0.75,
              0.02);
}

TEST(Refusal, DeformConvNeedsAnOffsetForEachOfItsPositions) {
  const graph::Graph graph = graph_of(R"("inputs": ["x", "w", "offset"],
      "nodes": [{"op": "DeformConv", "inputs": ["x", "w", "offset"], "outputs": ["y"]}], "outputs": ["y"])");
  const auto running = [&](const Extents& x, const Extents& w, const Extents& offset) {
    return [=] { run(graph, {floats(x, {0}), floats(w, {0}), floats(offset, {0})}, Mode::Static); };
  };
  EXPECT_TRUE(rejects(running({1, 1, 4, 4}, {1, 1, 2, 2}, {1, 8, 5, 5}), {"offset", "[1, 8, 3, 3]"}));
  Extents offset(32, 1);
  offset[1] = 30;
  EXPECT_TRUE(rejects(running(Extents(32, 1), Extents(32, 1), offset), {"30 axes"}));
}

TEST(InferTypes, KeepsTheNamesOfSizesAndDistrustsAnnotations) {
  const graph::Graph graph = graph_on_x(R"(["batch", 2, 3])", R"(
      {"op": "Flatten", "inputs": ["x"], "outputs": [{"name": "y", "dtype": "int8", "shape": [7]}]})");
  EXPECT_EQ(type_named(graph, "y"), "float32[batch, 6]");
}

TEST(InferTypes, GoesOnPastUnknownOps) {
  const graph::Graph graph = graph_on_x("[2]", R"(
      {"op": "Mystery", "inputs": ["x"], "outputs": [{"name": "a", "dtype": "int32", "shape": [5]}, {"name": "b", "dtype": "float16"}, "c"]},
      {"op": "Equal", "inputs": ["a", "a"], "outputs": ["y"]},
      {"op": "Exp", "inputs": ["b"], "outputs": ["e"]},
      {"op": "Exp", "inputs": ["c"], "outputs": ["f"]})");
  EXPECT_EQ(type_named(graph, "y"), "bool[5]");
  EXPECT_EQ(type_named(graph, "e"), "float16");
  EXPECT_EQ(type_named(graph, "f"), "?");
}

TEST(Types, OfATransformWhoseLengthIsAHugePrimeNeedNoSearchForAFactor) {
  const graph::Graph graph =
      graph_on_x("[1, 2305843009213693951, 1]", R"({"op": "DFT", "inputs": ["x"], "outputs": ["y"]})");
  EXPECT_TRUE(type_named(graph, "y").starts_with("float32"));
}

}  // namespace
}  // namespace cleave::lower
