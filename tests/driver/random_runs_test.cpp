#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "driver/model.h"
#include "driver/open_session.h"
#include "driver/planning.h"
#include "driver/random_placement.h"
#include "plan/files/plan_file.h"
#include "session/session.h"
#include "testing/models.h"
#include "testing/random_graph.h"
#include "testing/scratch.h"
#include "testing/seeds.h"
#include "testing/tolerance.h"

namespace cleave::driver {
namespace {

constexpr std::uint32_t kCallsPerModel = 3;

/// Calls the session a few times, since the inputs choose the path.
void expect_like_interpreter(session::Session& session, const Model& model, std::uint32_t seed,
                             int rows = fixtures::kUsualRows) {
  session::Session interpreter = open_session(model, {.reference = true});
  for (std::uint32_t call = 0; call < kCallsPerModel; ++call) {
    const std::vector<Tensor> inputs = fixtures::random_inputs((seed * kCallsPerModel) + call, rows);
    const std::vector<Tensor> expected = interpreter.run(inputs);
    EXPECT_EQ(difference(session.run(inputs), expected), "") << "call " << call;
    // `difference` lets two NaNs or two infinities pass, but these models make neither.
    for (const Tensor& output : expected)
      EXPECT_TRUE(std::ranges::all_of(output.to_doubles(), [](double x) { return std::isfinite(x); }));
  }
}

/// "DEVICE RUNS" by region.
std::map<std::string, std::string> runs_of(const session::Session& session) {
  std::map<std::string, std::string> runs;
  for (const auto& region : session.stats().regions)
    runs[region.name] = fmt::format("{} {}", region.device, region.runs);
  return runs;
}

TEST(RandomRuns, CompiledCodeAgreesWithTheInterpreter) {
  for (std::uint32_t seed = 0; seed < seed_count(20); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const Model model = load_text(fixtures::random_model(seed));
    session::Session session = open_session(model, {});
    expect_like_interpreter(session, model, seed);
  }
}

TEST(RandomRuns, AnExportedPlanGivesTheWholeModelsResult) {
  for (std::uint32_t seed = 0; seed < seed_count(40); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const Scratch scratch;
    const Model model = load_text(fixtures::random_model(seed));
    const plan::PlanOptions options{.config =
                                        scratch.write("config.json", random_config(*model.graph, seed))};
    const plan::Plan plan = plan_of(model, seed % 3 == 0 ? plan::PlanOptions{.depth = 1} : options);
    plan::export_plan(plan, scratch / "split", formats::Format::Json);
    session::Session session = open_session(load_model(scratch / "split/plan.json"), {.reference = true});
    expect_like_interpreter(session, model, seed);
  }
}

TEST(RandomRuns, AnyPlacementAgreesWithTheInterpreterAndSurvivesExport) {
  for (std::uint32_t seed = 0; seed < seed_count(8); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const Scratch scratch;
    const Model model = load_text(fixtures::random_model(seed));
    const plan::PlanOptions options{.config =
                                        scratch.write("config.json", random_config(*model.graph, seed))};
    session::Session placed = open_session(model, {.plan = options, .stats = true});
    expect_like_interpreter(placed, model, seed);

    plan::export_plan(placed.plan(), scratch / "split", formats::Format::Json);
    session::Session read_back = open_session(load_model(scratch / "split/plan.json"), {.stats = true});
    expect_like_interpreter(read_back, model, seed);
    EXPECT_EQ(runs_of(read_back), runs_of(placed));
  }
}

/// With few rows most controls become one kernel, and with many they get gates.
TEST(RandomRuns, ControlFlowOnOneDeviceAgreesWithTheInterpreterAndCountsAsTheCpuDoes) {
  const auto counts_of = [](const session::Session& session) {
    std::vector<std::int64_t> counts;
    for (const auto& region : session.stats().regions) counts.push_back(region.runs);
    return counts;
  };
  for (std::uint32_t seed = 0; seed < seed_count(10); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const int rows = seed % 2 == 0 ? fixtures::kUsualRows : 3301;
    const Model model = load_text(fixtures::random_model(seed, rows));
    session::Session on_device = open_session(model, {.plan = {.device = "opencl:0"}, .stats = true});
    session::Session on_cpu = open_session(model, {.stats = true});
    expect_like_interpreter(on_device, model, seed, rows);
    expect_like_interpreter(on_cpu, model, seed, rows);
    EXPECT_EQ(counts_of(on_device), counts_of(on_cpu));
  }
}

}  // namespace
}  // namespace cleave::driver
