#include <fmt/core.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "plan/report/conditions.h"
#include "plan/report/figures.h"
#include "plan/report/modules.h"
#include "support/text.h"
#include "testing/planning.h"

namespace cleave::plan {
namespace {

using namespace fixtures;

/// Makes a chain of nodes with these names.
std::shared_ptr<const graph::Graph> named_chain(const Texts& names,
                                                graph::Dialect dialect = graph::Dialect::Onnx) {
  Texts nodes;
  for (std::size_t i = 0; i < names.size(); ++i) nodes.push_back(op(fmt::format("v{} = F v{}", i + 1, i)));
  auto graph = std::make_shared<graph::Graph>(*model("v0", nodes, fmt::format("v{}", names.size())));
  for (std::size_t i = 0; i < names.size(); ++i) graph->body.nodes[i].name = names[i];
  graph->dialect = dialect;
  return graph;
}

/// Lists "PATTERN NODES" for each module, and checks that the pattern places exactly those nodes.
void list_and_try(const std::shared_ptr<const graph::Graph>& graph, const Module& parent, Texts& lines) {
  for (const Module& module : parent.children) {
    lines.push_back(fmt::format("{} {}", module.pattern, module.nodes.size()));
    const Plan plan = plan_of(graph, JsonValue{{"nodes", {{module.pattern, "opencl"}}}}.dump());
    for (const graph::Node& node : graph->body.nodes)
      EXPECT_EQ(plan.node_devices[node.id], std::ranges::count(module.nodes, &node))
          << module.pattern << " " << node.name;
    list_and_try(graph, module, lines);
  }
}

Texts module_lines(const std::shared_ptr<const graph::Graph>& graph, Repeats repeats = Repeats::Merged) {
  Texts lines;
  list_and_try(graph, find_modules(plan_of(graph).partition.regions[0].nodes, graph->dialect, repeats),
               lines);
  return lines;
}

TEST(Modules, ComeFromThePathsOfNamesAndGatherTheirRepeats) {
  const auto graph = named_chain({"/Mul", "/dec/pre/Conv", "/dec/ups.1/a/Conv", "/dec/Add", "/dec/ups.1/Relu",
                                  "/dec/ups.10/a/Conv", "/decoder/fc1/Gemm", "/decoder/fc2/Gemm", "Tanh_7"});
  EXPECT_EQ(module_lines(graph),
            (Texts{"/dec/* 5", "/dec/pre/* 1", "/dec/ups.{1..10}/* 3", "/dec/ups.{1..10}/a/* 2",
                   "/decoder/* 2", "/decoder/fc1/* 1", "/decoder/fc2/* 1"}));
  EXPECT_EQ(module_lines(graph, Repeats::Apart),
            (Texts{"/dec/* 5", "/dec/pre/* 1", "/dec/ups.{1..10}/* 3", "/dec/ups.1/* 2", "/dec/ups.1/a/* 1",
                   "/dec/ups.10/a/* 1", "/decoder/* 2", "/decoder/fc1/* 1", "/decoder/fc2/* 1"}));
}

TEST(Modules, ALastNumberThatHoldsSomethingElseIsNoLayer) {
  EXPECT_EQ(module_lines(
                named_chain({"/layers.0/mlp/MatMul", "/layers.1/mlp/MatMul", "/layers.2/final_norm/Norm"})),
            (Texts{"/layers.{0..1}/mlp/* 2", "/layers.2/final_norm/* 1"}));
}

TEST(Modules, ACallHoldsTheModulesOfTheModelThatItCalls) {
  EXPECT_EQ(module_lines(named_chain({"encoder//conv/Conv", "encoder/Add_3", "decoder//model/layers.0/MatMul",
                                      "decoder//model/layers.1/MatMul", "decoder//head/MatMul"})),
            (Texts{"encoder/* 2", "encoder//conv/* 1", "decoder/* 3", "decoder//model/* 2",
                   "decoder//model/layers.{0..1}/* 2", "decoder//head/* 1"}));
}

TEST(Modules, PyTorchSeparatesThemWithDots) {
  EXPECT_EQ(module_lines(named_chain({"body.layers.1.attn/linear", "body.layers.1/add",
                                      "body.layers.10.attn/linear_1", "body.norm/layer_norm", "relu"},
                                     graph::Dialect::Aten),
                         Repeats::Apart),
            (Texts{"body 4", "body.layers.{1..10} 3", "body.layers.1 2", "body.layers.1.attn/* 1",
                   "body.layers.10.attn/* 1", "body.norm/* 1"}));
}

TEST(Modules, APathThatNoPatternCanSpellIsNotOne) {
  EXPECT_EQ(module_lines(named_chain(
                {"/a*/Mul", "/ab/Mul", "/ab/{0..1}/Mul", "//", "/", "/ab/99999999999999999999999/Mul"})),
            (Texts{"/ab/* 3", "/ab/99999999999999999999999/* 1"}));
}

TEST(Modules, APyTorchModuleLeavesAnOpWithNoKernelOnTheCpu) {
  auto graph = std::make_shared<graph::Graph>(*named_chain({"a.b/mm", "a.c/sort"}, graph::Dialect::Aten));
  graph->body.nodes[1].op = "HostOnly";
  EXPECT_EQ(plan_of(graph, R"({"nodes": {"a": "opencl"}})").node_devices, (std::vector<DeviceId>{1, kCpu}));
  expect_error(ErrorKind::Invalid, {"no kernel"},
               [&] { plan_of(graph, R"({"nodes": {"sort": "opencl"}})"); });
}

TEST(Shares, AreOfTheCostliestPathThroughTheirBlock) {
  Plan plan = plan_of(model(
      "x c", {op("h = F x"), if_node("y = c", branch({op("a = F h")}, "a"), branch({op("b = F h")}, "b"))},
      "y"));
  plan.node_estimates = {1, 0, 20, 300};
  plan.node_flops = {1, std::nullopt, 20, 300};
  EXPECT_EQ(flops_by_path(plan), (std::vector<double>{301, 21, 301}));
  plan.decided[1] = true;
  EXPECT_EQ(flops_by_path(plan), (std::vector<double>{21, 21, 301}));
  plan.node_flops[3].reset();
  EXPECT_TRUE(flops_by_path(plan).empty());
}

TEST(Families, AreFourOrMoreNamesThatAgreeUpToANumber) {
  const Texts names{"logits", "present.0.key", "in_1",           "present.0.value",
                    "in_2",   "present.1.key", "present.1.value"};
  Texts found;
  for (const Family& family : find_families(names))
    found.push_back(fmt::format("{} {}", family.name, family.members.size()));
  EXPECT_EQ(found, (Texts{"logits 1", "present.* 4", "in_1 1", "in_2 1"}));
}

TEST(Families, HaveOneRowAmongTheTransfers) {
  const auto graph = model("past.0 past.1 past.2 past.3", {op("y = F past.0 past.1 past.2 past.3")}, "y");
  const std::string text = to_text(plan_of(graph, R"({"default": "opencl"})"));
  EXPECT_TRUE(mentions(text, {"past.*", "4 tensors, 32 B", "5 transfers"}));
  EXPECT_EQ(text.find("past.1"), std::string::npos);
}

TEST(Families, WithOpenSizesShowTheirFormula) {
  Plan plan = plan_of(model("past.0 past.1 past.2 past.3", {op("y = F past.0 past.1 past.2 past.3")}, "y"),
                      R"({"default": "opencl"})");
  plan.shown_types.assign(plan.types.size(), {DType::F32, {{"past + 1", 64}}});
  EXPECT_TRUE(mentions(to_text(plan), {"4 tensors of float32[past + 1, 64]"}));
  plan.shown_types[plan.graph->body.parameters[3]].shape = {1500, 64};
  EXPECT_TRUE(mentions(to_text(plan), {"4 tensors, such as float32[past + 1, 64]"}));
}

TEST(Costs, OfALoopAreSaidToBeForOneIteration) {
  Plan plan = plan_of(model(
      "x", {while_node("y = x", block("s", {op("p = F s")}, "p"), block("t", {op("/m/n = F t")}, "/m/n"))},
      "y"));
  plan.node_estimates = {0, 1, 5000};
  plan.node_flops = {std::nullopt, 1, 5000};
  EXPECT_TRUE(mentions(to_text(plan), {"for one iteration"}));
  EXPECT_TRUE(mentions(modules_to_text(plan), {"for one iteration"}));
}

/// The nodes may read `x`, `n`, `done`, and the constants `one`, `half` and `forever`.
std::string condition_after(const Texts& nodes) {
  const graph::Graph graph = graph_of(fmt::format(
      R"("inputs": [{{"name": "x"}}, {{"name": "n"}}, {{"name": "done"}}], "outputs": ["y"], "nodes": [{}],
         "constants": [{{"name": "one", "dtype": "int64", "shape": [], "data": 1}},
                       {{"name": "half", "dtype": "float32", "shape": [], "data": 0.5}},
                       {{"name": "forever", "dtype": "int64", "shape": [], "data": 9223372036854775807}}])",
      join(nodes, ", ")));
  return describe_conditions(graph).at(graph.body.nodes.back().id);
}

std::string if_condition(const Texts& lines) {
  Texts nodes;
  for (const std::string& line : lines) nodes.push_back(op(line));
  nodes.push_back(if_node("y = p", branch({}, "x"), branch({}, "x")));
  return condition_after(nodes);
}

TEST(Conditions, AreExpressionsOverTheModelsNames) {
  EXPECT_EQ(if_condition({"e = Equal n one", "p = Cast e"}), "n == 1");
  EXPECT_EQ(if_condition({"e = Equal n one", "p = Not e"}), "n != 1");
  EXPECT_EQ(if_condition({"s = Shape x", "d = Gather s one", "p = Greater d n"}), "x.shape[1] > n");
  EXPECT_EQ(if_condition({"a = Sub x n", "b = Mul a half", "m = ReduceMax b one", "p = Less m half"}),
            "max((x - n) * 0.5) < 0.5");
  EXPECT_EQ(if_condition({"a = Sub n one", "b = Sub x a", "c = Less b x", "o = Or c done", "p = Not o"}),
            "not (x - (n - 1) < x or done)");
  EXPECT_EQ(if_condition({"/head/score = MatMul x x", "p = aten.gt.Tensor /head/score half"}), "score > 0.5");
}

TEST(Conditions, NameAValueWhereTheExpressionWouldBeLong) {
  EXPECT_EQ(
      if_condition({"a = Add x x", "b = Mul a a", "c = Add b b", "total = Mul c c", "p = Less total n"}),
      "(a * a + a * a) * (a * a + a * a) < n");
}

TEST(Conditions, SpellOutOneOperandThoughAnotherIsTooLong) {
  EXPECT_EQ(if_condition({"has_room = Less n one", "the_first_of_two_long_names = F x", "the_other_one = F x",
                          "is_alive = Greater the_first_of_two_long_names the_other_one",
                          "p = And is_alive has_room"}),
            "is_alive and n < 1");
}

TEST(Conditions, OfALoopHaveItsCounterAndItsPredicate) {
  const std::string counted = block("i go s", {op("same = Identity go")}, "same s");
  const std::string tested = block("i go s", {op("again = Not done")}, "again s");
  EXPECT_EQ(condition_after({loop_node("y = n - x", counted)}), "i < n");
  EXPECT_EQ(condition_after({loop_node("y = n done x", tested)}), "i < n and not done");
  EXPECT_EQ(condition_after({loop_node("y = forever done x", tested)}), "not done");
  EXPECT_EQ(
      condition_after({while_node("y = x", block("s", {op("p = Less s n")}, "p"), block("s", {}, "s"))}),
      "s < n");
}

}  // namespace
}  // namespace cleave::plan
