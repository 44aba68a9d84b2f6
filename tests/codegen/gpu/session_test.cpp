#include "session/session.h"

#include <algorithm>

#include "codegen/gpu/fixture.h"
#include "codegen/gpu/with_stand_in.h"
#include "driver/model.h"
#include "driver/open_session.h"
#include "testing/scratch.h"

namespace cleave {
namespace {

/// Squares the matrix `x`. Then, if its sum is positive, negates that.
constexpr std::string_view kModel = R"({"format": "cleave", "version": 1, "dialect": "onnx", "opset": 18,
  "functions": {"main": {
    "inputs": [{"name": "x", "dtype": "float32", "shape": ["n", "n"]}],
    "constants": [{"name": "zero", "dtype": "float32", "shape": [], "data": [0]}],
    "nodes": [{"op": "MatMul", "inputs": ["x", "x"], "outputs": ["square"]},
              {"op": "ReduceSum", "inputs": ["x"], "outputs": ["total"], "attributes": {"keepdims": 0}},
              {"op": "Greater", "inputs": ["total", "zero"], "outputs": ["positive"]},
              {"op": "if", "inputs": ["positive"], "outputs": ["y"],
               "then": {"nodes": [{"op": "Neg", "inputs": ["square"], "outputs": ["negated"]}], "outputs": ["negated"]},
               "else": {"nodes": [], "outputs": ["square"]}}],
    "outputs": ["y"]}}})";

class StandInSessions : public WithStandIn<testing::Test> {
 protected:
  /// Whether a matrix of twos gives what it should.
  static testing::AssertionResult works(session::Session& session, std::int64_t side) {
    const std::vector<Tensor> inputs = {Tensor::from_doubles(DType::F32, {side, side}, {2})};
    return are_close(session.run(inputs)[0],
                     std::vector<double>(side * side, -4.0 * static_cast<double>(side)));
  }

  Scratch folder;
  Variable cache{"CLEAVE_CACHE_DIR", folder.path().c_str()};
  driver::Model model = driver::load_model(folder.write("model.json", kModel));
  session::SessionOptions options{.plan = {.device = "cuda:0"}, .threads = 1};
};

TEST_F(StandInSessions, AValueGoesFromOneGpuToAnother) {
  options.plan.places = {"main.if0.then=cuda:1"};
  options.stats = true;
  session::Session session = driver::open_session(model, options);
  EXPECT_TRUE(works(session, 5));
  EXPECT_EQ(counts().open_contexts, 2);
  std::vector<std::string> routes;
  for (const session::Stats::Transfer& transfer : session.stats().transfers) {
    if (transfer.value == "square")
      routes.push_back(fmt::format("{} {} {}", transfer.from, transfer.to, transfer.count));
  }
  std::ranges::sort(routes);
  EXPECT_EQ(routes, (std::vector<std::string>{"cpu cuda:1 1", "cuda:0 cpu 1"}));
}

/// Multiplies `x` by `w` four times over, in each of `trips` iterations.
constexpr std::string_view kPowers = R"({"format": "cleave", "version": 1, "dialect": "onnx", "opset": 18,
  "functions": {"main": {
    "inputs": [{"name": "trips", "dtype": "int64", "shape": []}, {"name": "x", "dtype": "float32", "shape": [256, 64]},
               {"name": "w", "dtype": "float32", "shape": [64, 64]}],
    "nodes": [{"op": "loop", "inputs": ["trips", "", "x"], "state": ["i", "again", "s"], "outputs": ["y"],
               "body": {"nodes": [{"op": "MatMul", "inputs": ["s", "w"], "outputs": ["a"]},
                                  {"op": "MatMul", "inputs": ["a", "w"], "outputs": ["b"]},
                                  {"op": "MatMul", "inputs": ["b", "w"], "outputs": ["c"]},
                                  {"op": "MatMul", "inputs": ["c", "w"], "outputs": ["d"]}],
                        "outputs": ["again", "d"]}}],
    "outputs": ["y"]}}})";

TEST_F(StandInSessions, ASteadyCallAllocatesNothingAndReplaysItsLoop) {
  session::Session session =
      driver::open_session(driver::load_model(folder.write("powers.json", kPowers)), options);
  const auto call = [&](double start) {
    // Each product adds 64 terms, and so doubles the elements.
    const std::vector<Tensor> inputs = {Tensor::from_integers(DType::I64, {}, {8}),
                                        Tensor::from_doubles(DType::F32, {256, 64}, {start}),
                                        Tensor::from_doubles(DType::F32, {64, 64}, {1.0 / 32})};
    EXPECT_TRUE(
        are_close(session.run(inputs)[0], std::vector<double>(std::size_t{256} * 64, start * 0x1p32)));
  };
  for (const double start : {1, 2, 3, 4}) call(start);
  const stand_in::Counts before = counts();
  call(5);
  EXPECT_EQ(counts().allocations, before.allocations);
  EXPECT_EQ(counts().instantiated_graphs, before.instantiated_graphs);
  EXPECT_EQ(counts().launches, before.launches);
  // The 32 launches make two runs.
  EXPECT_EQ(counts().graph_launches, before.graph_launches + 2);
  // There is at most one after the uploads of each input, one before the download, and one after it.
  EXPECT_LE(counts().recorded_events, before.recorded_events + 4);
}

TEST_F(StandInSessions, OnlyOneIterationsLibraryProductsFollowALoopsEnd) {
  constexpr std::string_view kSquares = R"({"format": "cleave", "version": 1, "dialect": "onnx", "opset": 18,
    "functions": {"main": {
      "inputs": [{"name": "trips", "dtype": "int64", "shape": []}, {"name": "limit", "dtype": "float32", "shape": []},
                 {"name": "x", "dtype": "float32", "shape": [256, 256]}, {"name": "enter", "dtype": "bool", "shape": []}],
      "nodes": [{"op": "loop", "inputs": ["trips", "enter", "x"], "state": ["i", "again", "s"], "outputs": ["y"],
                 "body": {"nodes": [{"op": "MatMul", "inputs": ["s", "s"], "outputs": ["square"]},
                                    {"op": "ReduceMax", "inputs": ["square"], "outputs": ["top"], "attributes": {"keepdims": 0}},
                                    {"op": "Less", "inputs": ["top", "limit"], "outputs": ["more"]}],
                          "outputs": ["more", "square"]}}],
      "outputs": ["y"]}}})";
  options.stats = true;
  session::Session session =
      driver::open_session(driver::load_model(folder.write("squares.json", kSquares)), options);
  const auto launches_within = [&](std::int64_t trips) {
    const std::int64_t before = session.stats().launches.back().count;
    const std::vector inputs{
        Tensor::from_integers(DType::I64, {}, {trips}), Tensor::from_doubles(DType::F32, {}, {2}),
        Tensor::from_doubles(DType::F32, {256, 256}, {1}), Tensor::from_integers(DType::Bool, {}, {1})};
    EXPECT_TRUE(are_close(session.run(inputs)[0], std::vector<double>(std::size_t{256} * 256, 256)));
    return session.stats().launches.back().count - before;
  };
  EXPECT_EQ(launches_within(100), 2 * launches_within(1));
}

TEST_F(StandInSessions, WhicheverCallIsRefusedNothingLeaksAndTheNextRunWorks) {
  int failures = 0;
  for (int spared = 0;; ++spared) {
    SCOPED_TRACE(spared);
    // The stand-in ends the process if a context is closed with anything left in it.
    ASSERT_EQ(counts().open_contexts, 0);
    std::optional<session::Session> session;
    refuse_call(spared);
    const std::string failure =
        failure_of([&] { EXPECT_TRUE(works(session.emplace(driver::open_session(model, options)), 256)); });
    if (refuse_call(-1)) break;
    if (failure == "no failure") continue;
    ++failures;
    EXPECT_TRUE(failure.starts_with("3: ") && mentions(failure, {"cuda:0: "})) << failure;
    if (session) {
      EXPECT_TRUE(works(*session, 256));
    }
  }
  EXPECT_GT(failures, 15);
}

TEST_F(StandInSessions, RunningOutOfMemoryOftenHoldsNoMoreThanOnce) {
  session::Session session = driver::open_session(model, options);
  for (const int side : {3, 4}) EXPECT_TRUE(works(session, side));
  set_memory(400'000);
  std::vector<std::size_t> used;
  for (int round = 0; round < 4; ++round) {
    EXPECT_TRUE(mentions(failure_of([&] { works(session, 256); }), {"3: ", "cuda:0: out of memory"}));
    EXPECT_TRUE(works(session, 100));
    used.push_back(counts().used_bytes);
  }
  EXPECT_EQ(used[3], used[1]);
}

TEST_F(StandInSessions, AKernelThatCrashesFailsEveryLaterRunOfItsSession) {
  {
    session::Session session = driver::open_session(model, options);
    fail_next_kernel();
    for (int run = 0; run < 2; ++run) {
      EXPECT_TRUE(mentions(failure_of([&] { works(session, 5); }), {"3: ", "CUDA_ERROR_LAUNCH_FAILED"}));
    }
  }
  EXPECT_EQ(counts().open_contexts, 0);
}

}  // namespace
}  // namespace cleave
