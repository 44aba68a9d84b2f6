#include <gtest/gtest.h>

#include <stdexcept>

#include "driver/model.h"
#include "driver/open_session.h"
#include "session/session.h"
#include "testing/failure.h"
#include "testing/scratch.h"
#include "testing/tensors.h"

namespace cleave::driver {
namespace {

/// It gives relu(x) * [[1, 2], [3, 4]] + x if x sums to more than 0, and otherwise relu(x) + x.
Model gate() { return load_model("tests/cases/json/gate/model.json"); }

Numbers call(session::Session& session, const Numbers& x) {
  return session.run(std::vector{floats({std::ssize(x) / 2, 2}, x)})[0].to_doubles();
}

session::SessionOptions then_on(const runtime::DelegateFactory& factory) {
  return {.plan = {.places = {"main.if0.then=other"}}, .stats = true, .delegates = {{"other", factory}}};
}

/// Runs the file that it is given with the interpreter.
runtime::Delegate interpret(const runtime::DelegatedRegion& region) {
  const auto engine =
      std::make_shared<session::Session>(open_session(load_model(region.file), {.reference = true}));
  return [engine](std::span<const Tensor> inputs) { return engine->run(inputs); };
}

TEST(Delegate, TakesARegionThatReadsOnlyWeights) {
  const Scratch scratch;
  session::Session session =
      open_session(load_model(scratch.write("model.json", R"({"format": "cleave", "functions": {"main": {
      "inputs": [{"name": "p", "dtype": "bool", "shape": []}], "constants": [{"name": "w", "dtype": "float32", "data": [1, 2]}],
      "nodes": [{"op": "if", "inputs": ["p"], "outputs": ["y"], "else": {"outputs": ["w"]},
                 "then": {"nodes": [{"op": "Neg", "inputs": ["w"], "outputs": ["n"]}], "outputs": ["n"]}}], "outputs": ["y"]}}})")),
                   then_on(interpret));
  EXPECT_EQ(session.run(std::vector{Tensor::from_integers(DType::Bool, {}, {1})})[0].to_doubles(),
            (Numbers{-1, -2}));
}

TEST(Delegate, GetsItsRegionOnceAndRunsOnlyWhenTheBranchIsTaken) {
  std::vector<runtime::DelegatedRegion> given;
  int runs = 0;
  {
    session::Session session =
        open_session(gate(), then_on([&](const runtime::DelegatedRegion& region) -> runtime::Delegate {
                       given.push_back(region);
                       return [&, inner = interpret(region)](std::span<const Tensor> inputs) {
                         ++runs;
                         return inner(inputs);
                       };
                     }));
    EXPECT_EQ(call(session, {1, 2}), (Numbers{8, 12}));
    EXPECT_EQ(call(session, {1, -2}), (Numbers{2, -2}));
    EXPECT_EQ(call(session, {1, 0, 0, 1}), (Numbers{2, 2, 3, 5}));
    EXPECT_EQ(session.stats().regions.at(2).device, "other:0");
  }
  EXPECT_EQ(runs, 2);
  ASSERT_EQ(given.size(), 1);
  EXPECT_EQ(given[0].name, "main.if0.then");
  EXPECT_EQ(given[0].inputs, std::vector<std::string>{"h"});
  EXPECT_EQ(given[0].outputs, std::vector<std::string>{"a"});
  EXPECT_FALSE(exists(given[0].file.parent_path()));
}

TEST(Delegate, CanBeALoopsBody) {
  session::Session session =
      open_session(load_model("tests/cases/json/newton/model.json"),
                   {.plan = {.places = {"main.loop0.body=other"}}, .delegates = {{"other", interpret}}});
  EXPECT_NEAR(session.run(std::vector{Tensor::from_doubles(DType::F64, {}, {9})})[0].double_at(0), 3, 1e-9);
}

TEST(Delegate, RunsAnOpThatCleaveLacks) {
  const Scratch scratch;
  const Model model = load_model(scratch.write("model.json", R"({"format": "cleave", "functions": {"main": {
      "inputs": [{"name": "x", "dtype": "float32", "shape": ["n", 2]}],
      "nodes": [{"op": "Mystery", "inputs": ["x"], "outputs": [{"name": "m", "dtype": "float32", "shape": [null, 2]}]},
                {"op": "Add", "inputs": ["m", "m"], "outputs": ["y"]}], "outputs": ["y"]}}})"));
  session::Session session = open_session(
      model, {.plan = {.config = scratch.write("config.json", R"({"ops": {"Mystery": "negator"}})")},
              .plugins = {NEGATOR_PLUGIN}});
  EXPECT_EQ(call(session, {1, 2}), (Numbers{-2, -4}));
}

TEST(Delegate, AsTheFallbackGetsOnlyTheOpsThatCleaveLacks) {
  const Scratch scratch;
  const Model model = load_model(scratch.write("model.json", R"({"format": "cleave", "functions": {"main": {
      "inputs": [{"name": "x", "dtype": "float32", "shape": ["n", 2]}],
      "nodes": [{"op": "Relu", "inputs": ["x"], "outputs": ["r"]},
                {"op": "Mystery", "inputs": ["r"], "outputs": [{"name": "y", "dtype": "float32"}]}], "outputs": ["y"]}}})"));
  session::Session session =
      open_session(model, {.plan = {.fallback = "negator"}, .plugins = {NEGATOR_PLUGIN}});
  EXPECT_EQ(session.plan().placements.at(1).reason, "fallback: cleave lacks Mystery");
  EXPECT_EQ(session.run(std::vector{floats({1, 2}, {3, -2})})[0].shape(), (Extents{1, 2}));
  EXPECT_EQ(call(session, {3, -2}), (Numbers{-3, 0}));
}

TEST(Delegate, InAPluginFailsWithItsRegionsNameAndCanBeCalledAgain) {
  session::Session session =
      open_session(gate(), {.plan = {.places = {"main.if0.then=negator"}}, .plugins = {NEGATOR_PLUGIN}});
  EXPECT_TRUE(failure_of(ErrorKind::RunFailed, [&] {
                call(session, {1, 2, 3, 4, 5, 6});
              }).ends_with("node 'main.if0.then' (negator:0): it has more than 4 elements"));
  EXPECT_EQ(call(session, {3, -1}), (Numbers{0, -1}));
}

TEST(Delegate, ExceptionsAndWrongOutputsFailTheRun) {
  const auto failure_with = [](const runtime::Delegate& delegate) {
    session::Session session =
        open_session(gate(), then_on([&](const runtime::DelegatedRegion&) { return delegate; }));
    return failure_of(ErrorKind::RunFailed, [&] { call(session, {1, 2}); });
  };
  EXPECT_TRUE(failure_with([](auto) -> std::vector<Tensor> {
                throw std::range_error("no");
              }).ends_with("(other:0): no"));
  EXPECT_TRUE(failure_with([](auto) { return std::vector<Tensor>(); }).ends_with("gave 0 results, not 1"));
  EXPECT_NE(
      failure_with([](auto) { return std::vector{Tensor(DType::I32, {1, 2})}; }).find("gave int32[1, 2]"),
      std::string::npos);
}

TEST(Delegate, NeedsANameOfItsOwn) {
  for (const char* name : {"cpu", "cuda", "a:1", ""})
    EXPECT_TRUE(
        rejects([&] { open_session(gate(), {.delegates = {{name, interpret}}}); }, {"cannot be called"}));
}

}  // namespace
}  // namespace cleave::driver
