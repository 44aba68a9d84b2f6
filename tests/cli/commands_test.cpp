#include <algorithm>

#include "cli/program.h"
#include "formats/formats.h"
#include "tensor/files/npz.h"
#include "tensor/literal.h"
#include "testing/failure.h"
#include "testing/tensors.h"

namespace cleave {
namespace {

/// The gate gives relu(x) * [[1, 2], [3, 4]] + x if x sums to more than 0, and otherwise relu(x) + x.
const std::string kTakesThen = "x=[[1,2]]";
const std::string kTakesElse = "x=[[1,-2]]";
const Numbers kFromThen{8, 12};
const Numbers kFromElse{2, -2};

Numbers first_output(const Words& words) {
  return read_literal(call_json(words).at("outputs").items().at(0).at("data"), DType::F64).to_doubles();
}

std::string gate_inputs(const Scratch& scratch, const std::string& name, const Numbers& x) {
  const Tensor tensor = floats({std::ssize(x) / 2, 2}, x);
  return scratch.write(name, serialize_npz(std::vector<NamedTensor>{{"x", tensor}}));
}

Json stats_of(Words words) {
  const Scratch scratch;
  words.insert(words.end(), {"--stats", scratch / "stats.json"});
  call_json(words);
  return Json::parse(read_file(scratch / "stats.json"));
}

std::int64_t runs(const Json& stats, std::string_view region) {
  return stats.at("regions").at(region).at("runs").integer();
}

TEST(Run, PrintsEachOutput) {
  EXPECT_EQ(call({"run", kGate, "--input", kTakesThen}).out, "y: float32[1, 2] [8.0, 12.0]\n");
  EXPECT_EQ(call({"run", kGate, "--input", kTakesThen, "-q"}).out, "");
  EXPECT_EQ(first_output({"run", kGate, "--input", kTakesElse, "--reference"}), kFromElse);
}

TEST(Run, SummarizesALargeOutput) {
  const Scratch scratch;
  Numbers x(20, -1);
  x[0] = 3;
  EXPECT_EQ(call({"run", kGate, "--inputs", gate_inputs(scratch, "x", x)}).out,
            "y: float32[10, 2] min -1, max 6, mean -0.65\n");
}

TEST(Run, SavesTheLastCallAndCountsAll) {
  const Scratch scratch;
  const Json stats = stats_of({"run", kGate, "--inputs", gate_inputs(scratch, "a", {1, 2, 3, 4}), "--inputs",
                               gate_inputs(scratch, "b", {1, -2}), "-o", scratch / "out.npz"});
  const NamedTensor output = formats::load_tensors(scratch / "out.npz").at(0);
  EXPECT_EQ(output.name, "y");
  EXPECT_EQ(output.tensor.to_doubles(), kFromElse);
  EXPECT_EQ(runs(stats, "main.entry"), 2);
  EXPECT_EQ(runs(stats, "main.if0.then"), 1);
}

TEST(Run, PinnedInputsNeedNotBeGiven) {
  const Scratch scratch;
  const std::string file = gate_inputs(scratch, "x.npz", {1, 2});
  EXPECT_EQ(first_output({"run", kGate, "--weights", file}), kFromThen);
  EXPECT_EQ(first_output({"run", kGate, "--fix", kTakesThen, "--inputs", file}), kFromThen);
}

TEST(Run, RandomInputsRepeat) {
  const Words words{"run", kGate, "--random-inputs", "--shape", "x=3x?"};
  const Numbers output = first_output(words);
  ASSERT_EQ(output.size(), 6U);
  EXPECT_NE(output[0], output[2]);
  EXPECT_EQ(first_output(words), output);
}

TEST(Stats, UntakenBranchHasNoRuns) {
  const Json stats = stats_of({"run", kGate, "--input", kTakesElse});
  EXPECT_EQ(runs(stats, "main.if0.then"), 0);
  EXPECT_EQ(runs(stats, "main.if0.else"), 1);
  EXPECT_TRUE(stats.at("transfers").items().empty());
}

TEST(Stats, ConditionRunsOnceMoreThanTheBody) {
  // From 4: 2.5, 2.05, 2.0006, 2.00000009, and then within 1e-9.
  const Json stats = stats_of({"run", kNewton, "--input", "a=4"});
  EXPECT_EQ(runs(stats, "main.loop0.body"), 5);
  EXPECT_EQ(runs(stats, "main.loop0.cond"), 6);
}

TEST(Stats, SecondDeviceWorksOnlyWhenItsBranchIsTaken) {
  const Json taken = stats_of({"run", kGate, "--input", kTakesThen, "--place", "main.if0.then=opencl"});
  EXPECT_EQ(taken.at("regions").at("main.if0.then").at("device").string(), "opencl:0");
  EXPECT_GT(taken.at("launches").at("opencl:0").integer(), 0);
  EXPECT_EQ(taken.at("waits").at("opencl:0").integer(), 1);
  const auto copies_to = [&](std::string_view device) {
    return std::ranges::any_of(taken.at("transfers").items(), [&](const Json& copy) {
      return copy.at("to").string() == device && copy.at("count").integer() == 1 &&
             copy.at("bytes").integer() == 8;
    });
  };
  EXPECT_TRUE(copies_to("opencl:0"));
  EXPECT_TRUE(copies_to("cpu"));

  const Json untaken = stats_of({"run", kGate, "--input", kTakesElse, "--place", "main.if0.then=opencl"});
  EXPECT_EQ(runs(untaken, "main.if0.then"), 0);
  EXPECT_EQ(untaken.at("launches").at("opencl:0").integer(), 0);
  EXPECT_EQ(untaken.at("waits").at("opencl:0").integer(), 0);
  EXPECT_TRUE(untaken.at("transfers").items().empty());
}

TEST(Partition, ListsRegionsWithPinnedShapes) {
  Words names;
  const std::vector<Json> regions = call_json({"partition", kGate, "--shape", "x=5x2"}).at("regions").items();
  for (const Json& region : regions) names.push_back(region.at("name").string());
  EXPECT_EQ(names,
            (Words{"main.entry", "main.if0.cond", "main.if0.then", "main.if0.else", "main.after_if0"}));
  EXPECT_EQ(read_literal(regions.back().at("outputs").items().at(0).at("shape")).to_integers(),
            (Extents{5, 2}));
}

TEST(Partition, PlanRunsLikeTheModelAndARegionRunsAlone) {
  for (const char* format : {"json", "onnx"}) {
    const Scratch scratch;
    const Json plan = call_json({"partition", kGate, "-o", scratch / "out", "--format", format});
    EXPECT_EQ(first_output({"run", scratch / "out/plan.json", "--input", kTakesThen}), kFromThen);
    EXPECT_EQ(first_output({"run", scratch / "out/plan.json", "--input", kTakesElse}), kFromElse);
    const std::string branch = plan.at("regions").items().at(2).at("file").string();
    EXPECT_TRUE(branch.ends_with(format));
    EXPECT_EQ(first_output({"run", scratch / ("out/" + branch), "--input", "h=[[1,2]]"}), (Numbers{7, 10}));
  }
}

TEST(Viz, WritesThePicture) {
  const Scratch scratch;
  call_json({"viz", kGate, "--level", "nodes", "-o", scratch / "gate.svg"});
  EXPECT_TRUE(mentions(read_file(scratch / "gate.svg"), {"<svg", "expert"}));
}

TEST(Convert, KeepsTheResult) {
  const Scratch scratch;
  call_json({"convert", kNewton, "--fix", "a=9", "-o", scratch / "a.onnx"});
  call_json({"convert", scratch / "a.onnx", "-o", scratch / "b.json"});
  EXPECT_EQ(formats::load_model(scratch / "a.onnx").format, formats::Format::Onnx);
  EXPECT_NEAR(first_output({"run", scratch / "b.json"}).at(0), 3, 1e-9);
}

TEST(Bench, ReportsItsFigures) {
  const Json report = call_json({"bench", kGate, "--input", kTakesThen, "--seconds", "0.01"});
  EXPECT_LE(report.at("min_us").number(), report.at("median_us").number());
  EXPECT_LE(report.at("median_us").number(), report.at("p99_us").number());
  for (const char* key : {"min_us", "runs", "first_result_ms", "peak_rss_mb"})
    EXPECT_GT(report.at(key).number(), 0) << key;
}

TEST(Devices, CpuComesFirst) {
  const Json cpu = call_json({"devices"}).at("devices").items().at(0);
  EXPECT_EQ(cpu.at("name").string(), "cpu");
  EXPECT_TRUE(cpu.at("available").boolean());
}

}  // namespace
}  // namespace cleave
