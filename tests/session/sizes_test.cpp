// One compilation serves all sizes, with one copy of the weights, for the outputs that are asked for.

#include <gtest/gtest.h>

#include <algorithm>

#include "driver/compile_bundle.h"
#include "lower/lower.h"
#include "session/load_bundle.h"
#include "tensor/weight.h"
#include "testing/failure.h"
#include "testing/graph_text.h"
#include "testing/models.h"
#include "testing/tensors.h"

namespace cleave::driver {
namespace {

using fixtures::branch;
using fixtures::if_node;
using fixtures::model_text;
using fixtures::op;
using fixtures::Texts;

std::string open_input(std::string_view name, std::string_view shape, std::string_view dtype = "float32") {
  return fmt::format(R"({{"name": "{}", "dtype": "{}", "shape": {}}})", name, dtype, shape);
}

std::string int64_vector(std::string_view name, std::int64_t value) {
  return fmt::format(R"({{"name": "{}", "dtype": "int64", "shape": [1], "data": [{}]}})", name, value);
}

/// `y` is `x` padded to a multiple of 7, and negated if its length was even.
Model padding_model() {
  return load_text(
      model_text({open_input("x", R"(["n"])")},
                 {int64_vector("zero", 0), int64_vector("two", 2), int64_vector("seven", 7)},
                 {op("n = Shape x"), op("over = Mod n seven"), op("under = Sub seven over"),
                  op("more = Mod under seven"), op("pads = Concat zero more", R"({"axis": 0})"),
                  op("padded = Pad x pads"), op("odd = Mod n two"), op("even = Equal odd zero"),
                  if_node("y = even", branch({op("minus = Neg padded")}, "minus"), branch({}, "padded"))},
                 "y"));
}

void expect_padding_at_all_lengths(session::Session& session) {
  for (std::int64_t length = 30; length >= 0; --length) {
    Numbers expected((length + 6) / 7 * 7);
    for (std::int64_t i = 0; i < length; ++i) expected[i] = static_cast<double>(length % 2 == 0 ? -i : i);
    ASSERT_EQ(session.run(Tensors{counting({length})})[0].to_doubles(), expected) << length;
  }
}

TEST(AnySize, AQuestionAboutSizesIsABranch) {
  session::Session session = open_session(padding_model(), {.stats = true});
  expect_padding_at_all_lengths(session);
  EXPECT_EQ(session.stats().compilations, 2);
}

TEST(AnySize, ArithmeticOnSizesKeepsTheOtherSizesKnown) {
  const Model model = padding_model();
  const ir::Function function =
      lower::lower(*model.graph, {.inputs = {{DType::F32, {Symbol{0}}}}, .sizes = {1}});
  EXPECT_EQ(function.type(function.body.results[0]).shape, Shape{floor_div(-Dim(Symbol{0}), 7) * -7});
}

TEST(AnySize, ABroadcastSizeOutlivesAReshape) {
  const Model model = load_text(
      model_text({open_input("a", R"(["n", 1])"), open_input("b", R"(["m", 1])")}, {int64_vector("one", 1)},
                 {op("sum = Add a b"), op("rows = Shape sum", R"({"end": 1})"),
                  op("sizes = Concat one rows", R"({"axis": 0})"), op("y = Reshape sum sizes")},
                 "sum y"));
  const ir::Function function = lower::lower(
      *model.graph, {.inputs = {{DType::F32, {Symbol{0}, 1}}, {DType::F32, {Symbol{1}, 1}}}, .sizes = {2}});
  EXPECT_EQ(function.type(function.body.results[1]).shape[1],
            function.type(function.body.results[0]).shape[0]);
}

TEST(AnySize, NoCallCompilesAfterPrepare) {
  session::Session session = open_session(padding_model(), {.stats = true});
  session.prepare();
  session.prepare();
  EXPECT_EQ(session.stats().compilations, 1);
  expect_padding_at_all_lengths(session);
  EXPECT_EQ(session.stats().compilations, 1);
}

TEST(AnySize, TheOptionMakesTheFirstCallCompileForAll) {
  session::Session session = open_session(padding_model(), {.any_size = true, .stats = true});
  expect_padding_at_all_lengths(session);
  EXPECT_EQ(session.stats().compilations, 1);
}

TEST(AnySize, ABundleHasOneVariantForThemAll) {
  const Scratch scratch;
  const std::string bytes = compile_bundle(padding_model(), {}).bytes;
  session::Session session(session::load_bundle(scratch.write("model.cleave", bytes), {.stats = true}));
  expect_padding_at_all_lengths(session);
  EXPECT_EQ(session.stats().compilations, 1);
}

TEST(AnySize, InputsMaySometimesBroadcastEvenUnderOneName) {
  const std::string shape = R"(["rows", "columns"])";
  session::Session session = open_session(
      load_text(model_text({open_input("a", shape), open_input("b", shape)}, {}, {op("y = Sub a b")}, "y")),
      {.stats = true});
  for (int ones = 0; ones < 16; ++ones) {
    const auto size = [&](int bit, std::int64_t full) { return (ones >> bit) % 2 == 1 ? 1 : full; };
    const Extents a{size(0, 3), size(1, 37)};
    const Extents b{size(2, 3), size(3, 37)};
    Numbers expected;
    for (std::int64_t row = 0; row < std::max(a[0], b[0]); ++row) {
      for (std::int64_t column = 0; column < std::max(a[1], b[1]); ++column) {
        const auto at = [&](const Extents& own) { return (row % own[0] * own[1]) + (column % own[1]); };
        expected.push_back(static_cast<double>(at(a) - at(b)));
      }
    }
    ASSERT_EQ(session.run(Tensors{counting(a), counting(b)})[0].to_doubles(), expected) << ones;
  }
  EXPECT_EQ(session.stats().compilations, 2);
  EXPECT_TRUE(failure_of(ErrorKind::Invalid, [&] {
                session.run(Tensors{counting({2, 5}), counting({3, 5})});
              }).ends_with("node 'y' (Sub): shape [2, 5] does not broadcast to [3, 5]"));
}

TEST(AnySize, PrepareNamesEveryOpThatCannotRun) {
  const Model model = load_text(
      model_text({open_input("x", R"(["n"])")}, {}, {op("a = Frobnicate x"), op("y = Twiddle a")}, "y"));
  for (const std::string& message :
       {failure_of(ErrorKind::Unsupported, [&] { open_session(model, {}).prepare(); }),
        failure_of(ErrorKind::Unsupported, [&] { open_session(model, {.any_size = true}); })})
    EXPECT_NE(message.find("Frobnicate (node 'a'), Twiddle (node 'y')"), std::string::npos) << message;
}

/// This node has an op that cleave knows, with an element type that it does not.
std::string cast_to_text(std::string_view line) { return op(line, R"({"to": 8})"); }

TEST(AnySize, PrepareAlsoNamesTheNodesThatTheirRulesRefuse) {
  const Model model = load_text(
      model_text({open_input("x", R"(["n"])"), open_input("c", "[]", "bool")}, {},
                 {cast_to_text("a = Cast x"), op("b = Twiddle x"), op("after = Identity a"),
                  if_node("y = c", branch({cast_to_text("inner = Cast x")}, "inner"), branch({}, "after"))},
                 "y b"));
  const std::string message = failure_of(ErrorKind::Unsupported, [&] { open_session(model, {}).prepare(); });
  EXPECT_TRUE(mentions(message, {"Twiddle (node 'b')", "node 'a' (Cast)", "node 'inner' (Cast)"}));
  EXPECT_EQ(message.find("after"), std::string::npos) << message;
}

TEST(AnySize, PrepareNamesAnOpThatOnlySomeSizesReach) {
  const Model model = load_text(
      model_text({open_input("x", R"(["n"])")}, {int64_vector("four", 4)},
                 {op("n = Shape x"), op("few = Less n four"),
                  if_node("y = few", branch({cast_to_text("text = Cast x")}, "text"), branch({}, "x"))},
                 "y"));
  EXPECT_TRUE(mentions(failure_of(ErrorKind::Unsupported, [&] { open_session(model, {}).prepare(); }),
                       {"node 'text' (Cast)"}));
  EXPECT_EQ(open_session(model, {}).run(Tensors{counting({5})})[0], counting({5}));
}

TEST(AnySize, PrepareCompilesForASequenceOfAnyLength) {
  const std::string sequence = R"({"name": "q", "dtype": "float32", "shape": ["n"], "sequence": true})";
  const Model model = load_text(model_text({sequence}, {}, {op("y = SequenceLength q")}, "y"));
  session::Session session = open_session(model, {.stats = true});
  session.prepare();
  for (const Tensors& tensors : {Tensors{counting({2})}, Tensors{}, Tensors{counting({1}), counting({5})}}) {
    const graph::PackedInput input =
        graph::pack_input(model.graph->values[model.graph->body.parameters[0]], tensors);
    EXPECT_EQ(session.run(Tensors{input.elements, input.layout})[0].integer_at(0), tensors.size());
    EXPECT_EQ(session.stats().compilations, 1);
  }
  const Model refused =
      load_text(model_text({sequence}, {}, {op("n = SequenceLength q"), cast_to_text("y = Cast n")}, "y"));
  EXPECT_TRUE(mentions(failure_of(ErrorKind::Unsupported, [&] { open_session(refused, {}).prepare(); }),
                       {"node 'y' (Cast)"}));
}

TEST(AnySize, PreparedCodeOutlastsAnyNumberOfOtherVariants) {
  constexpr int kOutputs = 7;
  Texts nodes;
  for (int i = 0; i < kOutputs; ++i) nodes.push_back(op(fmt::format("y{} = Neg x", i)));
  session::Session session =
      open_session(load_text(model_text({open_input("x", R"(["n"])")}, {}, nodes, "y0 y1 y2 y3 y4 y5 y6")),
                   {.reference = true, .stats = true});
  const auto compilations_for = [&](int omitted_bits) {
    graph::OutputSet outputs;
    for (int i = 0; i < kOutputs; ++i) {
      if ((omitted_bits >> i) % 2 == 1) outputs.omitted.push_back(i);
    }
    const std::int64_t before = session.stats().compilations;
    session.run(Tensors{counting({3})}, {.outputs = outputs});
    return session.stats().compilations - before;
  };
  session.prepare();
  for (int bits = 1; bits <= 70; ++bits) ASSERT_EQ(compilations_for(bits), 1);
  EXPECT_EQ(compilations_for(0), 0);
  EXPECT_EQ(compilations_for(70), 0);
  EXPECT_EQ(compilations_for(1), 1) << "the oldest of the others has gone";
}

TEST(AnySize, AnOpenRankWaitsForTheFirstCallOfEach) {
  session::Session session = open_session(
      load_text(model_text({R"({"name": "x", "dtype": "float32"})"}, {}, {op("y = Abs x")}, "y")),
      {.stats = true});
  session.prepare();
  for (const Extents& shape : {Extents{2}, {3}, {4, 5}, {1, 2}, {9}})
    EXPECT_EQ(session.run(Tensors{counting(shape)})[0], counting(shape));
  EXPECT_EQ(session.stats().compilations, 2);
}

TEST(AnySize, AComputedSizeMayDecideARank) {
  const Model model =
      load_text(model_text({open_input("x", R"(["n"])"), open_input("sizes", R"(["k"])", "int64")},
                           {int64_vector("one", 1), int64_vector("end", 99)},
                           {op("rest = Slice sizes one end"), op("y = Reshape x rest")}, "y"));
  for (const bool any_size : {false, true}) {
    session::Session session = open_session(model, {.any_size = any_size});
    EXPECT_EQ(session.run(Tensors{counting({6}), longs({9, 2, 3})})[0], counting({2, 3}));
    EXPECT_EQ(session.run(Tensors{counting({8}), longs({9, 4, 2})})[0], counting({4, 2}));
    EXPECT_EQ(session.run(Tensors{counting({8}), longs({9, 2, 2, 2})})[0], counting({2, 2, 2}));
  }
}

TEST(AnySize, ABranchOnSizesMayChooseTheLengthOfAShape) {
  const Model model = load_text(model_text(
      {open_input("x", R"(["n"])")}, {int64_vector("four", 4)},
      {op("n = Shape x"), op("few = Less n four"),
       if_node("shape = few", branch({}, "n"), branch({op("twice = Concat n n", R"({"axis": 0})")}, "twice")),
       op("y = ConstantOfShape shape")},
      "y"));
  for (const bool prepares : {false, true}) {
    session::Session session = open_session(model, {});
    if (prepares) session.prepare();
    for (const std::int64_t n : {2, 3, 5, 6, 1})
      EXPECT_EQ(session.run(Tensors{counting({n})})[0].shape(), Extents(n < 4 ? 1 : 2, n));
  }
}

TEST(Outputs, OnlyThoseAskedForAreComputed) {
  session::Session session =
      open_session(load_text(model_text({open_input("x", R"(["n"])"), open_input("i", "[2]", "int64")}, {},
                                        {op("picked = Gather x i"), op("y = Neg x")}, "picked y")),
                   {});
  const Tensors inputs{floats({1, 2}), longs({0, 9})};
  const graph::OutputSet only_y = session.select_outputs(Texts{"y"});
  const std::vector<NamedTensor> outputs =
      session.name_outputs(session.run(inputs, {.outputs = only_y}), only_y);
  ASSERT_EQ(outputs.size(), 1);
  EXPECT_EQ(outputs[0].tensor, floats({-1, -2}));
  EXPECT_THROW(session.run(inputs), Error);
  EXPECT_TRUE(failure_of(ErrorKind::Invalid, [&] {
                session.select_outputs(Texts{"pickd"});
              }).ends_with("the model has no output 'pickd'. Did you mean 'picked'?"));
}

/// Runs the model on x = [1, 2], w = [1, 2, 3] and c = true for its first output alone, as `--only-output`
/// does. `x` and `w` do not broadcast.
Numbers first_output_of(const Texts& nodes, std::string_view outputs) {
  session::Session session = open_session(
      load_text(model_text(
          {open_input("x", R"(["n"])"), open_input("w", R"(["m"])"), open_input("c", "[]", "bool")},
          {R"({"name": "three", "dtype": "int64", "shape": [], "data": 3})"}, nodes, outputs)),
      {});
  const graph::OutputSet first = session.select_outputs(Texts{"y"});
  session.prepare(first);
  const Tensors inputs{floats({1, 2}), floats({1, 2, 3}), Tensor::from_integers(DType::Bool, {}, {1})};
  return session.run(inputs, {.outputs = first})[0].to_doubles();
}

TEST(Outputs, NodesThatServeOnlyOthersAreNeitherCheckedNorRefused) {
  EXPECT_EQ(first_output_of({op("y = Neg x"), op("sum = Add x w"), op("odd = Twiddle y")}, "y sum odd"),
            (Numbers{-1, -2}));
  EXPECT_EQ(first_output_of({if_node("y z = c", branch({op("a = Neg x"), op("b = Twiddle a")}, "a b"),
                                     branch({}, "x w"))},
                            "y z"),
            (Numbers{-1, -2}));
}

TEST(Outputs, ASessionThatChecksWhenItOpensChecksThemAll) {
  for (const std::string& odd : {op("odd = Twiddle x"), cast_to_text("odd = Cast x")}) {
    const Model model =
        load_text(model_text({open_input("x", R"(["n"])")}, {}, {op("y = Neg x"), odd}, "y odd"));
    EXPECT_TRUE(
        mentions(failure_of(ErrorKind::Unsupported, [&] { open_session(model, {.checks_ops = true}); }),
                 {"node 'odd'"}));
  }
}

TEST(Outputs, ALoopKeepsTheStateThatAWantedOutputNeeds) {
  // `p` is wanted. It reads `q`, which reads `r`. Nothing wanted reads `s` or the stack.
  const std::string body = fixtures::block(
      "i go p q r s",
      {op("p2 = Add p q"), op("q2 = Add q r"), op("r2 = Add r r"), op("s2 = Twiddle s"), op("row = Add p w")},
      "go p2 q2 r2 s2 row");
  EXPECT_EQ(first_output_of(
                {op("start = Twiddle w"), fixtures::loop_node("y y2 y3 y4 y5 = three c x x x start", body)},
                "y y2 y3 y4 y5"),
            (Numbers{8, 16}));
  const std::string test = fixtures::block("a more b", {}, "more");
  const std::string step = fixtures::block(
      "d again e", {op("d2 = Neg d"), op("stop = Not again"), op("e2 = Twiddle e")}, "d2 stop e2");
  EXPECT_EQ(first_output_of({fixtures::while_node("y y2 y3 = x c w", test, step)}, "y y2 y3"),
            (Numbers{-1, -2}));
}

TEST(Outputs, AnAssertionRunsWhicheverAreAskedFor) {
  const std::string require =
      R"({"op": "Require", "domain": "cleave", "inputs": ["no"], "outputs": [], "attributes": {"message": "c is set"}})";
  const Texts nodes{op("y = Neg x"),
                    if_node("z = c", branch({op("no = Not c"), require}, "w"), branch({}, "w"))};
  EXPECT_TRUE(
      mentions(failure_of(ErrorKind::RunFailed, [&] { first_output_of(nodes, "y z"); }), {"c is set"}));
}

/// Its table of 101 by 32 is looked up, and then multiplied with, as a tied embedding is.
class Tied : public testing::Test {
 protected:
  static constexpr std::int64_t kWords = 101;
  static constexpr std::int64_t kWidth = 32;

  static double entry(std::int64_t word, std::int64_t feature) {
    return static_cast<double>(((word * 7) + (feature * feature)) % 11);
  }

  Tied() {
    Numbers table;
    for (std::int64_t at = 0; at < kWords * kWidth; ++at) table.push_back(entry(at / kWidth, at % kWidth));
    model_ =
        load_text(model_text({open_input("ids", R"(["n"])", "int64"), open_input("table", "[101, 32]")}, {},
                             {op("rows = Gather table ids"), op("turned = Transpose table"),
                              op("scores = MatMul rows turned")},
                             "rows scores"),
                  {.values = {{"table", floats({kWords, kWidth}, table)}}});
  }

  /// Makes calls of several lengths, and for two sets of outputs.
  static void expect_scores(session::Session& session) {
    for (const Extents& ids : {Extents{100}, {3, 96, 0, 88, 50, 17, 99}, {87, 15}, {100}}) {
      Numbers expected(ids.size() * kWords);
      for (std::int64_t at = 0; at < std::ssize(expected); ++at) {
        for (std::int64_t k = 0; k < kWidth; ++k)
          expected[at] += entry(ids[at / kWords], k) * entry(at % kWords, k);
      }
      EXPECT_EQ(session.run(Tensors{longs(ids)})[1].to_doubles(), expected);
      EXPECT_EQ(session.run(Tensors{longs(ids)}, {.outputs = session.select_outputs(Texts{"scores"})})[1]
                    .to_doubles(),
                expected);
    }
  }

  Model model_;
};

TEST_F(Tied, ThePackedFormServesEverySizeAndTheLookupToo) {
  session::Session session = open_session(model_, {});
  expect_scores(session);
  const auto table = std::ranges::find(model_.graph->values, "table", &graph::Value::name);
  const std::shared_ptr<Weight>& weight = table->constant->weight();
  EXPECT_LT(weight->bytes_held(), kWords * kWidth * 4 * 3 / 2);
}

TEST_F(Tied, ADeviceGetsItOnce) {
  session::Session session = open_session(model_, {.plan = {.device = "opencl:0"}, .stats = true});
  expect_scores(session);
  const session::Stats stats = session.stats();
  EXPECT_GT(stats.compilations, 2);
  const auto is_table = [](const auto& transfer) { return transfer.value == "table"; };
  ASSERT_EQ(std::ranges::count_if(stats.transfers, is_table), 1);
  EXPECT_EQ(std::ranges::find_if(stats.transfers, is_table)->count, 1);
}

TEST(MemoryCap, HoldsWhereTheDataDecidesASize) {
  const Model model = load_text(model_text({open_input("x", "[1]"), open_input("n", "[1]", "int64")}, {},
                                           {op("wide = Expand x n"), op("y = Exp wide")}, "y"));
  EXPECT_NE(plan::to_text(plan_of(model), false).find("Peak memory: at least "), std::string::npos);
  EXPECT_NE(plan::to_text(
                plan_of(load_text(model_text({open_input("x", "[4]")}, {}, {op("y = Exp x")}, "y"))), false)
                .find("Peak memory: 32 B"),
            std::string::npos);
  for (const std::string device : {"cpu", "opencl:0"}) {
    session::Session session =
        open_session(model, {.plan = {.device = device, .memory = {device + "=1MiB"}}});
    EXPECT_NE(failure_of(ErrorKind::RunFailed, [&] { session.run(Tensors{floats({0}), longs({300'000})}); })
                  .find("out of memory: --memory allows 1 MiB on " + device),
              std::string::npos);
    EXPECT_EQ(session.run(Tensors{floats({0}), longs({200'000})})[0], floats({200'000}, {1}));
  }
}

TEST(MemoryCap, CausalAttentionNeverHoldsAllItsScores) {
  // With equal scores, each position gets the mean of the values up to it. All scores would take 72 MB,
  // and their softmax as much again.
  constexpr std::int64_t kLength = 3001;
  const Model model = load_text(R"({"format": "cleave", "version": 1, "opset": 23, "functions": {"main": {
      "inputs": [{"name": "q", "dtype": "float32", "shape": [1, 2, "n", 1]},
                 {"name": "v", "dtype": "float32", "shape": [1, 2, "n", 1]}],
      "nodes": [{"op": "Attention", "inputs": ["q", "q", "v"], "outputs": ["y"], "attributes": {"is_causal": 1}}],
      "outputs": ["y"]}}})");
  for (const auto& [device, cap] : {std::pair("cpu", "cpu=4MiB"), {"opencl:0", "opencl:0=112MiB"}}) {
    session::Session session = open_session(model, {.plan = {.device = device, .memory = {cap}}});
    session.prepare();
    const Tensor y = session.run(Tensors{floats({1, 2, kLength, 1}, {0}), counting({1, 2, kLength, 1})})[0];
    for (const std::int64_t i : {0, 1, 777, 1500, 1501, 3000}) {
      EXPECT_NEAR(y.double_at(i), static_cast<double>(i) / 2, 0.01) << device;
      EXPECT_NEAR(y.double_at(kLength + i), kLength + (static_cast<double>(i) / 2), 0.03) << device;
    }
  }
}

TEST(MemoryCap, CountsManySmallOutputs) {
  session::Session session =
      open_session(load_text(model_text({open_input("x", "[8192]")}, {}, {op("y = Neg x")}, "y")),
                   {.plan = {.memory = {"cpu=4MiB"}}});
  const Tensors inputs{counting({8192})};
  Tensors held;
  const std::string message = failure_of(ErrorKind::RunFailed, [&] {
    while (held.size() < 512) held.push_back(session.run(inputs)[0]);
  });
  EXPECT_NE(message.find("--memory allows 4 MiB"), std::string::npos) << message;
  held.clear();
  EXPECT_EQ(session.run(inputs)[0].double_at(5), -5);
}

}  // namespace
}  // namespace cleave::driver
