#include "draw/draw.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <regex>

#include "formats/formats.h"
#include "support/error.h"
#include "testing/graph_text.h"
#include "testing/planning.h"
#include "testing/random_graph.h"

namespace cleave::draw {
namespace {

using namespace fixtures;
using plan::plan_of;

plan::Plan gate() {
  return plan_of(
      model("x",
            {op("h = Relu x"), op("p = Greater x k"),
             if_node("z = p", branch({op("a = MatMul h w")}, "a"), branch({}, "h")), op("y = Add z x")},
            "y"),
      R"({"regions": {"*.then": "cuda"}})", {});
}

std::string bytes_of(const plan::Plan& plan, Level level, Format format) {
  return draw(plan, level, format).bytes;
}

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// The rest of the line that has `start`.
std::string line_of(const std::string& dot, std::string_view start) {
  const std::size_t at = dot.find(start);
  return at == std::string::npos ? "" : dot.substr(at, dot.find('\n', at) - at);
}

TEST(Draw, ShowsBranchesDevicesAndTransfers) {
  const std::string dot = bytes_of(gate(), Level::Regions, Format::Dot);
  EXPECT_TRUE(has(line_of(dot, R"("main.if0.cond" -> "main.if0.then")"), ">true<"));
  EXPECT_TRUE(has(line_of(dot, R"("main.if0.cond" -> "main.if0.then")"), "h: 8 B"));
  EXPECT_TRUE(has(line_of(dot, R"("main.if0.cond" -> "main.if0.else")"), ">false<"));
  EXPECT_TRUE(has(line_of(dot, R"("main.if0 end" -> "main.after_if0")"), "z: 8 B"));
  EXPECT_TRUE(has(line_of(dot, R"("main.if0.then" [)"), "cuda:0"));
  EXPECT_TRUE(has(line_of(dot, R"("main.entry" [)"), "cpu"));
}

TEST(Draw, ATransferBetweenNodesComesFromItsSource) {
  EXPECT_TRUE(
      has(line_of(bytes_of(gate(), Level::Nodes, Format::Dot), R"("node 0 h" -> "node 3 a")"), "h: 8 B"));
}

TEST(Draw, LoopsLeadBack) {
  const auto graph =
      model("x c",
            {while_node("y = x", block("s", {op("p = Test s")}, "p"), block("t", {op("n = F t")}, "n")),
             loop_node("z = - c y", block("i go u", {op("v = F u"), op("q = Test v")}, "q v"))},
            "z");
  const std::string dot = bytes_of(plan_of(graph), Level::Regions, Format::Dot);
  EXPECT_TRUE(has(line_of(dot, R"("main.loop0.body" -> "main.loop0 start")"), "dashed"));
  EXPECT_TRUE(has(line_of(dot, R"("main.loop1.cond" -> "main.loop1 start")"), "dashed"));
}

TEST(Draw, ALongChainFoldsIntoColumns) {
  Texts nodes;
  for (int i = 1; i <= 12; ++i) {
    const std::string before = fmt::format("v{}", i - 1);
    nodes.push_back(
        if_node(fmt::format("v{} = c", i), branch({op("t = F " + before)}, "t"), branch({}, before)));
  }
  const std::string dot = bytes_of(plan_of(model("v0 c", nodes, "v12")), Level::Regions, Format::Dot);
  EXPECT_TRUE(has(dot, R"("main.if3 end" -> "to A")"));
  EXPECT_TRUE(has(dot, R"("column 2 from A" -> "main.if4.cond")"));
}

/// `count` nodes in a row, from the value `before` to the value `after`.
Texts chain(const std::string& before, int count, const std::string& after) {
  Texts nodes;
  const auto name = [&](int i) {
    return i == 0 ? before : i == count ? after : fmt::format("{}{}", after, i);
  };
  for (int i = 0; i < count; ++i) nodes.push_back(op(name(i + 1) + " = F " + name(i)));
  return nodes;
}

TEST(Draw, TooManyNodesFallBackToRegionsAndSaySo) {
  const auto graph = model(
      "x c", {if_node("y = c", branch(chain("x", 400, "a"), "a"), branch(chain("x", 400, "b"), "b"))}, "y");
  const Picture picture = draw(plan_of(graph), Level::Nodes, Format::Svg);
  ASSERT_EQ(picture.omissions.size(), 1U);
  EXPECT_TRUE(has(picture.omissions[0], "801 nodes are too many"));
  EXPECT_TRUE(has(picture.bytes, picture.omissions[0]));
  EXPECT_TRUE(has(picture.bytes, "F ×400"));
  EXPECT_TRUE(draw(plan_of(graph), Level::Regions, Format::Dot).omissions.empty());
}

TEST(Draw, ALargeRegionStaysOneBoxAndSaysSo) {
  const Picture picture = draw(plan_of(model("x", chain("x", 501, "y"), "y")), Level::Nodes, Format::Svg);
  EXPECT_TRUE(has(picture.bytes, "regions of more than 500 nodes are drawn as one box"));
  EXPECT_TRUE(has(picture.bytes, "F ×501"));
}

/// An encoder of two nodes, and a decoder of 40 layers, each with a MatMul and two cheap Relus.
plan::Plan layered() {
  Texts nodes{op("/enc/a = F x"), op("/enc/b = F /enc/a")};
  std::string last = "/enc/b";
  for (int i = 0; i < 40; ++i) {
    for (const char* name : {"up/MatMul", "up/Relu", "out/Relu"}) {
      const std::string before = std::exchange(last, fmt::format("/dec/layers.{}/{}", i, name));
      nodes.push_back(op(fmt::format("{} = {} {}", last, last.substr(last.rfind('/') + 1), before)));
    }
  }
  plan::Plan plan = plan_of(model("x", nodes, last));
  for (const graph::Node& node : plan.graph->body.nodes)
    plan.node_flops.emplace_back(plan.node_estimates.emplace_back(node.op == "MatMul" ? 1e6 : 0));
  return plan;
}

TEST(Draw, ALargeRegionOpensIntoItsModulesWithRepeatsFolded) {
  const std::string dot = bytes_of(layered(), Level::Overview, Format::Dot);
  EXPECT_TRUE(has(dot, ">/enc/*<"));
  EXPECT_TRUE(has(dot, "/dec/layers.{0..39}/* ×40"));
  EXPECT_TRUE(has(line_of(dot, "/up/_\" ["), "40 MFLOP · <b>100%"));
  EXPECT_FALSE(has(dot, "layers.7"));
  EXPECT_TRUE(has(bytes_of(layered(), Level::Modules, Format::Svg), "/enc/*"));
}

TEST(Draw, ABoxNamesItsCostliestOpsFirst) {
  const std::string dot = bytes_of(layered(), Level::Regions, Format::Dot);
  EXPECT_TRUE(has(line_of(dot, R"("main.entry" [)"), ">MatMul ×40, Relu ×80"));
  EXPECT_FALSE(has(dot, "/enc/*"));
}

/// Gives every MatMul a million FLOPs, and every other node one.
plan::Plan with_costs(plan::Plan plan) {
  plan.node_estimates.resize(plan.graph->node_count);
  graph::for_each_node(plan.graph->body, [&](const graph::Node& node) {
    plan.node_estimates[node.id] = node.op == "MatMul" ? 1e6 : 1;
  });
  plan.node_flops.assign(plan.node_estimates.begin(), plan.node_estimates.end());
  return plan;
}

/// Lists the arrows between modules and ports as "FROM>TO", by the last step of each module's path.
Texts arrows_of(const std::string& dot) {
  const std::regex arrow(R"re((\w+)(?:/_)?" -> "[^"]*?(\w+)(?:/_)?")re");
  Texts arrows;
  for (auto match = std::sregex_iterator(dot.begin(), dot.end(), arrow); match != std::sregex_iterator();
       ++match)
    arrows.push_back(match->str(1) + ">" + match->str(2));
  std::ranges::sort(arrows);
  return arrows;
}

TEST(Draw, AnArrowJoinsOnlyModulesBetweenWhichDataFlows) {
  const auto graph = model("x",
                           {op("/text/a = F x"), op("/text/b = F /text/a"), op("/pitch/a = F x"),
                            op("/gen/noise/a = MatMul /pitch/a"), op("/gen/noise/b = F /gen/noise/a"),
                            op("/gen/res/a = MatMul /gen/noise/b /text/b"), op("/gen/res/b = F /gen/res/a"),
                            op("/gen/res/c = F /gen/res/b"), op("/gen/pad/a = F /gen/res/c"),
                            op("/gen/res/d = F /gen/pad/a"), op("/gen/post/a = F /gen/res/d")},
                           "/gen/post/a");
  EXPECT_EQ(arrows_of(bytes_of(with_costs(plan_of(graph)), Level::Modules, Format::Dot)),
            (Texts{"inputs>pitch", "inputs>text", "noise>res", "pitch>noise", "post>outputs", "res>pad",
                   "res>post", "text>res"}));
}

/// A loop runs one of two branches with the same 40 layers, and then an If that costs next to nothing.
plan::Plan merged_decoder() {
  const auto layers = [](const std::string& side) {
    Texts nodes;
    std::string last = "t";
    for (int i = 0; i < 40; ++i) {
      const std::string before = std::exchange(last, fmt::format("decoder//layers.{}/{}", i, side));
      nodes.push_back(op(fmt::format("{} = MatMul {} w", last, before)));
    }
    nodes.push_back(op(fmt::format("decoder//head/{} = F {}", side, last)));
    return branch(nodes, "decoder//head/" + side);
  };
  const std::string body = block("t",
                                 {if_node("u = c", layers("later"), layers("first")),
                                  if_node("v = c", branch({op("a = Sample u")}, "a"), branch({}, "u"))},
                                 "v");
  return with_costs(
      plan_of(model("x c", {while_node("y = x", block("s", {op("p = Test s")}, "p"), body)}, "y")));
}

TEST(Draw, TheOverviewShowsAMergedDecoderOnceAndFoldsAMinorIf) {
  const std::string dot = bytes_of(merged_decoder(), Level::Overview, Format::Dot);
  EXPECT_TRUE(has(dot, ">decoder/*<"));
  EXPECT_EQ(dot.find("layers.{0..39} ×40"), dot.rfind("layers.{0..39} ×40"));
  EXPECT_TRUE(has(dot, "layers.{0..39} ×40"));
  EXPECT_TRUE(has(line_of(dot, R"("main.loop0.body.if0.else" [)"), "<b>decoder</b>"));
  EXPECT_TRUE(has(line_of(dot, R"("main.loop0.body.if1" [)"), "Sample"));
  EXPECT_FALSE(has(dot, "if1.then"));
  EXPECT_TRUE(has(dot, "costs are for one iteration"));
  EXPECT_TRUE(has(bytes_of(merged_decoder(), Level::Regions, Format::Dot), "if1.then"));
}

TEST(Draw, ARegionNamesItsModulesAndALongOpKeepsItsStart) {
  const auto graph =
      model("x",
            {op("f__Inline_0__/stft/a = F x"),
             op("f__Inline_0__/encoder/b = SkipSimplifiedLayerNormalizationAndMore f__Inline_0__/stft/a")},
            "f__Inline_0__/encoder/b");
  EXPECT_TRUE(has(bytes_of(plan_of(graph), Level::Overview, Format::Dot), "<b>stft, encoder</b>"));
  EXPECT_TRUE(
      has(bytes_of(plan_of(graph), Level::Nodes, Format::Dot), ">SkipSimplifiedLayerNormalization…<"));
}

TEST(Draw, AFamilyIsOneLineAndALongTypeKeepsItsStart) {
  plan::Plan plan = plan_of(model("past.0 past.1 past.2 past.3", {op("y = F past.0")}, "y"));
  plan.types[plan.graph->body.results[0]].shape = {std::string(70, 'n')};
  const std::string dot = bytes_of(plan, Level::Regions, Format::Dot);
  EXPECT_TRUE(has(line_of(dot, "past.*"), "4 tensors, 32 B"));
  EXPECT_TRUE(has(dot, ">float32[nnn"));
}

TEST(Draw, ShowsAConditionAndDimsTheBranchThatIsNeverTaken) {
  plan::Plan plan = gate();
  EXPECT_TRUE(has(line_of(bytes_of(plan, Level::Regions, Format::Dot), R"("main.if0.cond" [)"), "x &#62; "));
  plan.decided[plan.graph->body.nodes[2].id] = false;
  const std::string dot = bytes_of(plan, Level::Regions, Format::Dot);
  EXPECT_TRUE(has(line_of(dot, R"("main.if0.cond" [)"), "always false"));
  EXPECT_TRUE(has(line_of(dot, R"("main.if0.then" [)"), "never runs"));
  EXPECT_FALSE(has(line_of(dot, R"("main.if0.else" [)"), "never runs"));
}

TEST(Draw, WritesEachFormat) {
  EXPECT_TRUE(has(bytes_of(gate(), Level::Regions, format_of("a.svg")), "<title>main.if0.then</title>"));
  EXPECT_TRUE(bytes_of(gate(), Level::Regions, format_of("a.PNG")).starts_with("\x89PNG"));
  EXPECT_TRUE(bytes_of(gate(), Level::Nodes, format_of("a.pdf")).starts_with("%PDF"));
  EXPECT_THROW(format_of("a.jpg"), Error);
}

TEST(Draw, NamesStayText) {
  auto graph = std::make_shared<graph::Graph>(*model("x", {op("a = F x"), op("y = G a")}, "y"));
  graph->name = "m\"];<";
  graph->body.nodes[0].op = "<script>&lt;\\N]]>";
  graph->body.nodes[0].name = "\"\n\x01\xff\\";
  graph->body.nodes[1].op = "";
  graph->body.nodes[1].name = "größe";
  const std::string svg = bytes_of(plan_of(graph), Level::Nodes, Format::Svg);
  EXPECT_TRUE(has(svg, R"(&lt;script&gt;&amp;lt;\N]]&gt;)")) << svg;
  EXPECT_TRUE(has(svg, "größe"));
  EXPECT_FALSE(has(svg, "<script"));
}

TEST(Draw, EveryRegionAndTransferOfARandomPlanIsInItsPicture) {
  for (std::uint32_t seed = 0; seed < 24; ++seed) {
    const auto graph = std::make_shared<graph::Graph>(formats::parse_json_graph(random_model(seed)));
    const plan::Plan plan = plan_of(graph, R"({"ops": {"*": "cpu", "*e*": "cuda"}})", {});
    const std::string regions = bytes_of(plan, Level::Regions, Format::Dot);
    for (const partition::Region& region : plan.partition.regions) {
      EXPECT_TRUE(has(regions, '"' + region.name + '"')) << region.name << ", seed " << seed;
    }
    const std::string nodes = bytes_of(plan, Level::Nodes, Format::Dot);
    for (const plan::Transfer& transfer : plan.transfers) {
      const std::string& name = graph->values[transfer.value].name;
      EXPECT_TRUE(has(nodes, ">" + name + ": 8 B")) << name << ", seed " << seed;
    }
    EXPECT_TRUE(has(bytes_of(plan, seed % 2 == 0 ? Level::Regions : Level::Nodes, Format::Svg), "</svg>"));
  }
}

}  // namespace
}  // namespace cleave::draw
