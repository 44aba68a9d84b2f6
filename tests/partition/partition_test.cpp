#include "partition/partition.h"

#include <gtest/gtest.h>

#include "graph/verify.h"
#include "partition/extract.h"
#include "support/error.h"
#include "support/text.h"
#include "testing/graph_text.h"

namespace cleave::partition {
namespace {

using namespace fixtures;

/// "NAME: NODE NODE" for each region.
Texts outline(const Partition& partition) {
  Texts lines;
  for (const Region& region : partition.regions) {
    lines.push_back(region.name + ":" + join(operations_of(region), "", [](const graph::Node* node) {
                      return " " + node->name;
                    }));
  }
  return lines;
}

/// Only the regions that have nodes.
Texts filled(const graph::Graph& graph, std::optional<int> depth = std::nullopt) {
  Texts lines = outline(partition(graph, depth));
  std::erase_if(lines, [](const std::string& line) { return line.ends_with(':'); });
  return lines;
}

std::string names(const graph::Graph& graph, const std::vector<graph::ValueId>& values) {
  return join(values, " ", [&](graph::ValueId value) { return graph.values[value].name; });
}

std::string choose(const std::string& output, const std::string& input = "x") {
  return if_node(output + " = c", branch({}, input), branch({}, "x"));
}

auto gate() {
  return model("x",
               {op("h = Relu x"), op("s = Sum x"), op("p = Greater s k"),
                if_node("z = p", branch({op("a = NoSuchOp h w")}, "a"), branch({}, "h")), op("y = Add z x")},
               "y");
}

auto nest() {
  const std::string inner = if_node("b = q", branch({op("t = Neg a")}, "t"), branch({}, "a"));
  const std::string body =
      block("i go s", {op("a = Relu s"), op("q = Test a"), inner, op("more = Test b")}, "more b");
  return model("x c", {if_node("y = c", branch({loop_node("r = - c x", body)}, "r"), branch({}, "x"))}, "y");
}

TEST(Partition, CutsAtAnIfAndListsItsEmptyBranch) {
  const auto graph = gate();
  const Partition split = partition(*graph);
  EXPECT_EQ(outline(split), (Texts{"main.entry: h", "main.if0.cond: s p", "main.if0.then: a",
                                   "main.if0.else:", "main.after_if0: y"}));
  EXPECT_EQ(join(split.regions, " ", [](const Region& region) { return name_of(region.kind); }),
            "entry condition branch branch continuation");
  EXPECT_EQ(names(*graph, split.regions[1].inputs), "x");
  EXPECT_EQ(names(*graph, split.regions[1].outputs), "p");
  EXPECT_EQ(names(*graph, split.regions[4].inputs), "z x");
}

TEST(Partition, SharedAndUnreadNodesAreNoPartOfACondition) {
  const auto graph =
      model("x",
            {op("shared = A x"), op("peeked = B x"), op("unread = C peeked"), op("p = D shared peeked"),
             if_node("y = p", branch({}, "shared"), branch({}, "x"))},
            "y");
  EXPECT_EQ(filled(*graph), (Texts{"main.entry: shared peeked unread", "main.if0.cond: p"}));
}

TEST(Partition, APredicateThatIsAlsoReadElsewhereStaysOutside) {
  const std::string first = if_node("y = p", branch({}, "x"), branch({}, "x"));
  const std::string second = if_node("z = p", branch({}, "x"), branch({}, "x"));
  const std::string capturing = if_node("y = p", branch({}, "p"), branch({}, "x"));
  EXPECT_EQ(filled(*model("x", {op("p = A x"), first, second}, "y z")), Texts{"main.entry: p"});
  EXPECT_EQ(filled(*model("x", {op("p = A x"), first}, "y p")), Texts{"main.entry: p"});
  EXPECT_EQ(filled(*model("x", {op("p = A x"), capturing}, "y")), Texts{"main.entry: p"});
}

TEST(Partition, AConditionStopsAtControlNodes) {
  const auto graph = model(
      "x c",
      {op("h = A x"), choose("z", "h"), op("p = B z"), if_node("y = p", branch({}, "x"), branch({}, "w"))},
      "y");
  EXPECT_EQ(filled(*graph), (Texts{"main.entry: h", "main.if1.cond: p"}));
}

TEST(Partition, NamesOnlyTheLatestDependencies) {
  const auto graph =
      model("x c", {choose("a"), choose("b", "a"), choose("d"), op("u = F a b"), op("v = F d b a")}, "u v");
  EXPECT_EQ(filled(*graph), (Texts{"main.after_if1: u", "main.after_if1_if2: v"}));
}

TEST(Partition, NumbersJoinsOfMoreThanThree) {
  const auto graph = model("x c",
                           {choose("a"), choose("b"), choose("d"), choose("e"), choose("f"),
                            op("u = F a b d"), op("v = F u e"), op("y = F v f"), op("v2 = F e d b a")},
                           "y v2");
  EXPECT_EQ(filled(*graph), (Texts{"main.after_if0_if1_if2: u", "main.join0: v v2", "main.join1: y"}));
}

TEST(Partition, NumbersControlNodesInFileOrderEvenIfTheyRunInAnother) {
  const auto graph =
      model("x c", {choose("late", "early"), choose("early"), op("u = F early"), op("v = F late")}, "u v");
  EXPECT_EQ(filled(*graph), (Texts{"main.after_if1: u", "main.after_if0: v"}));
}

TEST(Partition, AWhileHasItsConditionBeforeItsBody) {
  const auto graph = model(
      "x", {while_node("y = x", block("s", {op("p = Test s")}, "p"), block("t", {op("n = Step t")}, "n"))},
      "y");
  const Partition split = partition(*graph);
  EXPECT_EQ(outline(split), (Texts{"main.loop0.cond: p", "main.loop0.body: n"}));
  EXPECT_EQ(split.regions[0].block, graph->body.nodes[0].blocks[0].id);
  EXPECT_EQ(split.regions[1].block, graph->body.nodes[0].blocks[1].id);
}

TEST(Partition, AnOnnxLoopTestsAfterItsBodyAndLeavesItsFirstPredicateOutside) {
  const std::string body =
      block("i go s", {op("n = Step s"), op("gap = Sub n s"), op("more = Test gap")}, "more n");
  const auto graph =
      model("x", {op("trips = A x"), op("first = B x"), loop_node("y = trips first x", body)}, "y");
  const Partition split = partition(*graph);
  EXPECT_EQ(outline(split),
            (Texts{"main.entry: trips first", "main.loop0.body: n", "main.loop0.cond: gap more"}));
  EXPECT_EQ(split.regions[2].block, split.regions[1].block);
}

TEST(Partition, AScanHasAnEmptyCondition) {
  const auto graph = model(
      "x", {scan_node("y = w x", block("s e", {op("n = Add s e")}, "n"), R"({"num_scan_inputs": 1})")}, "y");
  EXPECT_EQ(outline(partition(*graph)), (Texts{"main.loop0.body: n", "main.loop0.cond:"}));
}

TEST(Partition, ListsAScopeWithNoNodesBeforeItsRegions) {
  const auto graph = nest();
  EXPECT_EQ(outline(partition(*graph)),
            (Texts{"main.if0.cond:", "main.if0.then:", "main.if0.then.loop0.body:",
                   "main.if0.then.loop0.body.entry: a", "main.if0.then.loop0.body.if0.cond: q",
                   "main.if0.then.loop0.body.if0.then: t", "main.if0.then.loop0.body.if0.else:",
                   "main.if0.then.loop0.cond: more", "main.if0.else:"}));
}

TEST(Partition, KeepsBlocksWholeAtTheDepthLimit) {
  EXPECT_EQ(filled(*nest(), 1), Texts{"main.if0.then: a q t more"});
  EXPECT_EQ(filled(*nest(), 2), (Texts{"main.if0.then.loop0.body: a q t", "main.if0.then.loop0.cond: more"}));
  EXPECT_THROW(partition(*nest(), 0), Error);
}

TEST(Partition, HandlesThousandsOfIndependentIfsThatJoinOneByOne) {
  constexpr int kIfs = 3000;
  Texts nodes{op("s0 = Relu x")};
  for (int i = 1; i <= kIfs; ++i) {
    nodes.push_back(choose(fmt::format("v{}", i)));
    nodes.push_back(op(fmt::format("s{0} = Add s{1} v{0}", i, i - 1)));
  }
  const Texts lines = filled(*model("x c", nodes, "s3000"));
  ASSERT_EQ(lines.size(), kIfs + 1);
  EXPECT_EQ(lines[3], "main.after_if0_if1_if2: s3");
  EXPECT_EQ(lines.back(), "main.join2996: s3000");
}

TEST(Partition, NamesAJoinOfIfsThatLieFarApart) {
  Texts nodes{choose("other"), choose("v0")};
  for (int i = 1; i < 300; ++i) nodes.push_back(choose(fmt::format("v{}", i), fmt::format("v{}", i - 1)));
  nodes.push_back(op("y = F v70 other v299"));
  EXPECT_EQ(filled(*model("x c", nodes, "y")), Texts{"main.after_if0_if300: y"});
}

TEST(Cut, MakesPartsThatReadOnlyEarlierOnes) {
  const auto graph =
      model("x", {op("a = F x"), op("b = G a"), op("c = F a b"), op("d = F x"), op("e = G x")}, "c d e");
  Partition split = partition(*graph);
  EXPECT_EQ(cut(*graph, split, {0, 1, 0, 0, 1}), (std::vector<RegionId>{0, 0, 0}));
  EXPECT_EQ(outline(split), (Texts{"main.entry.part0: a d", "main.entry.part1: b e", "main.entry.part2: c"}));
  EXPECT_EQ(names(*graph, split.regions[2].inputs), "a b");
}

TEST(Extract, CarriesOnlyTheRegionsOwnConstants) {
  const auto graph = gate();
  const graph::Graph alone = extract(*graph, uniform_types(*graph), partition(*graph).regions[2]);
  graph::verify(alone);
  EXPECT_EQ(join(alone.values, " ", [](const graph::Value& value) { return value.name; }), "h w a");
  EXPECT_EQ(to_string(alone.values[alone.body.parameters.at(0)].type), "float32[2]");
  EXPECT_EQ(alone.output_names, Texts{"a"});
}

TEST(Extract, ARegionThatNothingReadsStillHasOutputs) {
  const auto graph = model("x", {op("a = F x"), op("b = F a")}, "x");
  EXPECT_EQ(extract(*graph, uniform_types(*graph), partition(*graph).regions[0]).output_names, Texts{"b"});
}

}  // namespace
}  // namespace cleave::partition
