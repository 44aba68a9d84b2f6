#include "passes/attention/attention.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <functional>

#include "compile/harness.h"
#include "ir/interpret.h"
#include "ir/verify.h"
#include "lower/formulas/attention.h"
#include "lower/formulas/statistics.h"
#include "passes/dead_code.h"

namespace cleave::fixtures {
namespace {

using namespace ir;

/// Its weights are whole numbers, so that the results are exact. They are no softmax, so a tile has whole
/// rows. The values are [length, heads, 8].
Expr attend_exactly(Sketch& sketch, const Dim& heads, const Dim& queries, const Dim& keys,
                    const std::function<Expr(Expr)>& mask) {
  const auto by_head = [&](const Dim& length) {
    return transpose(sketch.input({length, heads, 8}), {1, 0, 2});
  };
  const Expr query = by_head(queries);
  const Expr scores = mask(contract(query, {0, 1, 3}, by_head(keys), {0, 2, 3}, 3));
  const Expr weights = maximum(scores - reduce(ReduceOp::Max, scores, {2}, true) + 9.0, 0.0);
  return contract(weights, {0, 1, 3}, by_head(keys), {0, 3, 2}, 3);
}

TEST(AttentionTiling, HeadsAndThenQueriesAreDoneApart) {
  for (const auto& [heads, length, tasks] :
       {std::array{8, 128, 16}, {16, 80, 16}, {8, 192, 16}, {3, 251, 9}}) {
    Sketch sketch;
    sketch.finish({attend_exactly(sketch, heads, length, length, [&](Expr scores) {
      return scores + sketch.weights({scores.size(2).offset()});
    })});
    EXPECT_EQ(most_native_tasks(sketch.program()), tasks) << length;
    EXPECT_TRUE(sketch.matches_interpreter()) << length;
  }
}

TEST(AttentionTiling, TheRowsOfTheKeysTakeAnOddNumberOfCacheLines) {
  Sketch sketch;
  sketch.finish({attend_exactly(sketch, 2, 800, 150, [](Expr scores) { return scores; })});
  const auto has_rows_of_176 = [](const runtime::SlotInfo& slot) {
    return std::ranges::count(slot.shape, 176) == 1;
  };
  EXPECT_EQ(std::ranges::count_if(sketch.assembly().program.slots, has_rows_of_176), 1);
  EXPECT_TRUE(sketch.matches_interpreter());
}

TEST(AttentionTiling, AnySizeMayBeOpenAndTheMaskMayBeBroadcast) {
  // The sizes are the heads, the queries and the keys, and then those of the mask.
  for (const Extents& sizes : {Extents{2, 101, 37, 1, 101, 37},
                               {3, 1, 50, 3, 1, 1},
                               {1, 13, 3, 1, 1, 3},
                               {2, 0, 5, 1, 1, 5},
                               {2, 4, 0, 1, 1, 1},
                               {0, 9, 9, 1, 9, 9}}) {
    Sketch sketch(sizes);
    sketch.finish({attend_exactly(sketch, Symbol{0}, Symbol{1}, Symbol{2}, [&](Expr scores) {
      return scores + sketch.input({Symbol{3}, Symbol{4}, Symbol{5}});
    })});
    // A single query has a form of its own, which needs no tiles.
    EXPECT_EQ(count_steps<runtime::Branch>(sketch.program().body), 1);
    EXPECT_EQ(count_steps<runtime::Native>(sketch.program().body), 1);
    EXPECT_TRUE(sketch.matches_interpreter()) << to_string(sizes);
  }
}

TEST(AttentionTiling, ACausalMaskIsComputedInTheLoop) {
  Sketch sketch({2, 20});
  sketch.finish({attend_exactly(sketch, Symbol{0}, Symbol{1}, Symbol{1}, [&](Expr scores) {
    const Shape square{Symbol{1}, Symbol{1}};
    return select(positions(sketch.builder, square, 1) <= positions(sketch.builder, square, 0), scores,
                  -99.0);
  })});
  EXPECT_GT(count_steps<runtime::Native>(sketch.program().body), 0);
  EXPECT_TRUE(sketch.matches_interpreter());
}

TEST(AttentionTiling, ScoresThatAreAlsoReturnedStayWhole) {
  Sketch sketch;
  const Expr x = sketch.input({8, 128, 8});
  const Expr scores = contract(x, {0, 1, 3}, x, {0, 2, 3}, 3);
  const Expr weights = scores - reduce(ReduceOp::Max, scores, {2}, true);
  sketch.finish({contract(weights, {0, 1, 3}, x, {0, 3, 2}, 3), weights});
  EXPECT_EQ(count_steps<runtime::Loop>(sketch.assembly().program.body), 0);
  EXPECT_TRUE(sketch.matches_interpreter());
}

/// Queries and keys of whole numbers, whose scores spread from about -30 to 30.
lower::Attention attention_of(Sketch& sketch, const Dim& heads, const Dim& groups, const Dim& queries,
                              const Dim& keys, DType dtype = DType::F32) {
  return {.queries = sketch.input({heads, queries, 8}, dtype),
          .keys = sketch.input({groups, keys, 8}, dtype),
          .values = sketch.input({groups, keys, 5}, dtype),
          .scale = scalar(sketch.builder, dtype, 0.75)};
}

/// The outer loop goes over the tiles, and the inner one over the pieces of the keys.
bool takes_keys_in_pieces(const Sketch& sketch) {
  return count_steps<runtime::Loop>(sketch.assembly().program.body) == 2 &&
         count_steps<runtime::Loop>(sketch.program().body) == 0;
}

TEST(Attention, ThePrimitiveMeansWhatItWasFormedFrom) {
  Sketch sketch;
  lower::Attention attention = attention_of(sketch, 4, 2, 7, 9);
  attention.keys_after = 0;
  sketch.finish({lower::attend(attention).output});
  Function formed = sketch.function;
  passes::remove_dead_code(formed);
  passes::form_attention(formed);
  verify(formed, "forming attention");
  EXPECT_EQ(std::ranges::count_if(formed.body.instructions, &Instruction::is<Attention>), 1);
  EXPECT_EQ(std::ranges::count_if(formed.body.instructions, &Instruction::is<Contract>), 0);
  EXPECT_EQ(interpret(formed, sketch.inputs), interpret(sketch.function, sketch.inputs));
}

TEST(Attention, ThreeHeadsThatShareACacheAreTooFewForATile) {
  Sketch sketch({100});
  const Expr keys = concat({sketch.input({Symbol{0}, 64}), sketch.input({1, 64})}, 0);
  sketch.finish({keys, contract(sketch.input({3, 64}), {0, 2}, keys, {1, 2}, 2)});
  sketch.function.carried = {{0, 0}};
  const runtime::Program program = sketch.program();
  const auto sums_plainly = [](const auto& kernel) { return kernel.note.loops == "? x 3, sum over 64"; };
  EXPECT_EQ(std::ranges::count_if(program.host_kernels, sums_plainly), 1);
  EXPECT_TRUE(sketch.matches_interpreter());
}

TEST(OnlineSoftmax, HeadsThatShareTheirKeysTakeThemInPieces) {
  for (const DType dtype : {DType::F32, DType::F64}) {
    Sketch sketch;
    sketch.finish({lower::attend(attention_of(sketch, 4, 2, 101, 1000, dtype)).output});
    EXPECT_TRUE(takes_keys_in_pieces(sketch));
    EXPECT_TRUE(sketch.matches_interpreter(dtype == DType::F32 ? 1e-5 : 1e-13));
  }
}

TEST(OnlineSoftmax, EverySizeMayBeOpenAndTheMaskMayBeBroadcast) {
  // The sizes are the heads, the queries and the keys, then those of the mask, and then the values' count.
  for (const Extents& sizes : {Extents{2, 101, 1153, 1, 101, 1153, 1153},
                               {1, 3, 768, 1, 3, 1, 768},
                               {2, 13, 1, 2, 1, 400, 400},
                               {2, 4, 0, 1, 1, 1, 0},
                               {2, 4, 1, 1, 1, 0, 0},
                               {2, 0, 5, 1, 1, 5, 5}}) {
    Sketch sketch(sizes);
    const Expr queries = sketch.input({Symbol{0}, Symbol{1}, 8});
    const Expr products = contract(queries, {0, 1, 3}, sketch.input({Symbol{0}, Symbol{2}, 8}), {0, 2, 3}, 3);
    const Expr weights = lower::softmax(products + sketch.input({Symbol{3}, Symbol{4}, Symbol{5}}), {2});
    sketch.finish({contract(weights, {0, 1, 3}, sketch.input({Symbol{0}, Symbol{6}, 5}), {0, 3, 2}, 3)});
    EXPECT_TRUE(takes_keys_in_pieces(sketch));
    EXPECT_TRUE(sketch.matches_interpreter(1e-5)) << to_string(sizes);
  }
}

TEST(OnlineSoftmax, HeadsMayBeSplitFromTheBatchForTheMaskAndJoinedAgain) {
  // The sizes are the batch and the length, and then those of the mask.
  for (const Extents& sizes : {Extents{2, 401, 2, 401}, {2, 50, 1, 1}, {1, 0, 3, 1}}) {
    Sketch sketch(sizes);
    const Expr x = merge_axes(sketch.input({Symbol{0}, 2, Symbol{1}, 8}), 0, 2);
    const Expr products = contract(x, {0, 1, 3}, x, {0, 2, 3}, 3);
    const Shape by_head{Symbol{0}, 2, Symbol{1}, Symbol{1}};
    const Expr masked = reshape(products, by_head) + sketch.input({Symbol{2}, 1, 1, Symbol{3}});
    const Expr weights = reshape(lower::softmax(reshape(masked, products.shape()), {2}), by_head);
    sketch.finish({contract(reshape(weights, products.shape()), {0, 1, 3}, x, {0, 3, 2}, 3)});
    EXPECT_TRUE(takes_keys_in_pieces(sketch));
    EXPECT_TRUE(sketch.matches_interpreter(1e-5)) << to_string(sizes);
  }
}

/// Each query has its own pattern of extreme scores, among the first, the middle or the last of the keys.
Tensor extreme_biases(std::int64_t keys) {
  const std::vector<double> extremes{-HUGE_VAL, -FLT_MAX, -1e4, 200, FLT_MAX, HUGE_VAL, NAN};
  std::vector<double> biases;
  for (const double extreme : extremes) {
    for (int thirds = 0; thirds < 8; ++thirds) {
      for (std::int64_t key = 0; key < keys; ++key)
        biases.push_back(((thirds >> (3 * key / keys)) & 1) != 0 ? extreme : 0);
    }
  }
  return Tensor::from_doubles(DType::F32, {std::ssize(biases) / keys, keys}, biases);
}

TEST(OnlineSoftmax, ExtremeScoresInAnyPieceGiveWhatWholeRowsDo) {
  enum class Form : std::uint8_t { Plain, Divided, Cleared, Masked, WithSink };
  for (const Form form : {Form::Plain, Form::Divided, Form::Cleared, Form::Masked, Form::WithSink}) {
    Sketch sketch;
    const Expr bias = sketch.input(extreme_biases(1152));
    lower::Attention attention = attention_of(sketch, 8, 8, bias.size(0), bias.size(1));
    attention.bias = bias;
    if (form == Form::WithSink) attention.sinks = sketch.input({8}) * 10.0;
    const lower::Attended attended = lower::attend(attention);
    const Expr powers = exp(attended.masked - reduce(ReduceOp::Max, attended.masked, {2}, true));
    const Expr plain = lower::softmax(attended.masked, {2});
    const Expr weights = form == Form::Plain     ? plain
                         : form == Form::Divided ? powers / sum(powers, {2}, true)
                         : form == Form::Cleared ? select(~is_equal(plain, plain), 0.0, plain)
                                                 : attended.weights;
    sketch.finish({contract(weights, {0, 1, 3}, attention.values, {0, 3, 2}, 3)});
    EXPECT_TRUE(takes_keys_in_pieces(sketch)) << static_cast<int>(form);
    EXPECT_TRUE(sketch.matches_interpreter(1e-5)) << static_cast<int>(form);
  }
}

TEST(OnlineSoftmax, ClearedWeightsDoNotHideAValueThatIsNaN) {
  Sketch sketch;
  const Expr bias = sketch.input(extreme_biases(1152));
  lower::Attention attention = attention_of(sketch, 8, 8, bias.size(0), bias.size(1));
  attention.bias = bias;
  const Expr weights = lower::softmax(lower::attend(attention).masked, {2});
  const Expr values =
      attention.values + sketch.input(Tensor::from_doubles(DType::F32, {5}, {0, NAN, 0, 0, 0}));
  sketch.finish(
      {contract(select(~is_equal(weights, weights), 0.0, weights), {0, 1, 3}, values, {0, 3, 2}, 3)});
  EXPECT_TRUE(takes_keys_in_pieces(sketch));
  EXPECT_TRUE(sketch.matches_interpreter(1e-5));
}

TEST(OnlineSoftmax, AWindowOfKeysMayLieInOnePiece) {
  Sketch sketch({900});
  lower::Attention attention = attention_of(sketch, 1, 1, Symbol{0}, Symbol{0});
  attention.keys_before = 20;
  attention.keys_after = 0;
  sketch.finish({lower::attend(attention).output});
  EXPECT_TRUE(takes_keys_in_pieces(sketch));
  EXPECT_TRUE(sketch.matches_interpreter(1e-5));
}

TEST(OnlineSoftmax, WeightsThatAreCutOrChangedAfterTheSoftmaxKeepWholeRows) {
  for (const bool cuts : {false, true}) {
    Sketch sketch;
    const lower::Attention attention = attention_of(sketch, 2, 2, 50, 1000);
    const Expr weights = lower::attend(attention).weights;
    sketch.finish({cuts ? contract(slice(weights, 2, 0, 900), {0, 1, 3}, slice(attention.values, 1, 0, 900),
                                   {0, 3, 2}, 3)
                        : contract(weights * weights, {0, 1, 3}, attention.values, {0, 3, 2}, 3)});
    EXPECT_EQ(count_steps<runtime::Loop>(sketch.assembly().program.body), 1);
    EXPECT_TRUE(sketch.matches_interpreter(1e-5));
  }
}

}  // namespace
}  // namespace cleave::fixtures
