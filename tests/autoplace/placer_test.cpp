#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "autoplace/forecast.h"
#include "driver/open_session.h"
#include "driver/planning.h"
#include "formats/formats.h"
#include "session/session.h"
#include "support/files/file.h"
#include "testing/failure.h"
#include "testing/graph_text.h"
#include "testing/scratch.h"

namespace cleave::driver {
namespace {

using namespace fixtures;

/// Takes inputs as "x 1024x1024" or, for int64, "n". Those whose names start with w become weights.
Model model_of(const Texts& inputs, const Texts& nodes, std::string_view outputs) {
  Texts declared;
  for (const std::string& input : inputs) {
    const std::size_t space = input.find(' ');
    std::string shape = space == std::string::npos ? "" : input.substr(space + 1);
    std::ranges::replace(shape, 'x', ',');
    declared.push_back(fmt::format(R"({{"name": "{}", "dtype": "{}", "shape": [{}]}})",
                                   input.substr(0, space), space == std::string::npos ? "int64" : "float32",
                                   shape));
  }
  graph::Graph graph = formats::parse_json_graph(model_text(
      declared, {R"({"name": "two", "dtype": "int64", "shape": [], "data": [2]})"}, nodes, outputs));
  std::erase_if(graph.body.parameters, [&](graph::ValueId id) {
    graph::Value& value = graph.values[id];
    if (value.name[0] != 'w') return false;
    Extents shape;
    for (const graph::Size& size : *value.type.shape) shape.push_back(std::get<std::int64_t>(size));
    value.constant = Tensor(DType::F32, shape);
    value.constant->elements<float>()[0] = static_cast<float>(id + 1);
    return true;
  });
  return {.path = "model.json", .graph = std::make_shared<const graph::Graph>(std::move(graph))};
}

plan::PlanOptions on_h100(const plan::Calls& calls = {}) {
  return {.profile = "configs/devices/h100.json",
          .sample_calls = [calls](const graph::Graph&) { return plan::Calls(calls); }};
}

Placed place_of(const Model& model, const plan::PlanOptions& options) {
  runtime::Plugins plugins;
  return place_model(model, options, plugins);
}

plan::Plan plan_of(const Model& model, const plan::PlanOptions& options) {
  runtime::Plugins plugins;
  return plan_model(model, options, plugins);
}

/// By region.
std::map<std::string, std::string> devices_of(const plan::Plan& plan) {
  std::map<std::string, std::string> devices;
  for (std::size_t id = 0; id < plan.placements.size(); ++id)
    devices[plan.partition.regions[id].name] = plan.devices[plan.placements[id].device];
  return devices;
}

Tensor integer(std::int64_t value) { return Tensor::from_integers(DType::I64, {}, {value}); }

/// `n` steps, each of which decides what to do with one integer.
std::string scalar_loop() {
  const std::string choice =
      if_node("next = odd", branch({op("up = Add v i")}, "up"), branch({op("down = Div v two")}, "down"));
  return loop_node("total = n - two",
                   block("i go v", {op("r = Mod v two"), op("odd = Less r i"), choice}, "go next"));
}

/// Four layers of 4 MiB each.
Model tower(Texts more_inputs = {}, Texts more_nodes = {}, std::string_view outputs = "y") {
  Texts inputs{"x 256x1024", "w0 1024x1024", "w1 1024x1024", "w2 1024x1024", "w3 1024x1024"};
  Texts nodes{op("a = MatMul x w0"), op("b = Relu a"), op("c = MatMul b w1"), op("d = Relu c"),
              op("e = MatMul d w2"), op("f = Relu e"), op("y = MatMul f w3")};
  inputs.insert(inputs.end(), more_inputs.begin(), more_inputs.end());
  nodes.insert(nodes.end(), more_nodes.begin(), more_nodes.end());
  return model_of(inputs, nodes, outputs);
}

/// The predicted microseconds with everything on the H100, whose launches take 4 and whose copies take 10.
double time_on_the_gpu(const Model& model, const plan::Calls& calls = {}) {
  return *place_of(model, on_h100(calls)).forecast.alone.at(1).time;
}

TEST(Placing, ASmallLoopOnAGpuPaysForNoLaunchesOrReads) {
  const Model model = model_of({"n"}, {scalar_loop()}, "total");
  const double thousand_steps =
      time_on_the_gpu(model, {{integer(2000)}}) - time_on_the_gpu(model, {{integer(1000)}});
  EXPECT_GT(thousand_steps, 100);
  EXPECT_LT(thousand_steps, 1000);
}

TEST(Placing, ALargerLoopOnAGpuPaysForFewReadsOfItsPredicate) {
  const Texts body{op("next = Neg s"), op("top = ReduceMax next", R"({"keepdims": 0})"),
                   op("more = IsNaN top")};
  const Model model =
      model_of({"n", "x 20000"}, {loop_node("y = n - x", block("i go s", body, "more next"))}, "y");
  const Scratch scratch;
  plan::PlanOptions with_slow_copies = on_h100();
  std::string profile = read_file(*with_slow_copies.profile);
  with_slow_copies.profile =
      scratch.write("slow.json", profile.replace(profile.find(R"("copy_us": 10)"), 13, R"("copy_us": 1000)"));
  // A loop of unknown length is taken to have 100 iterations. Its input and its output are copied too.
  const double copies =
      (*place_of(model, with_slow_copies).forecast.alone.at(1).time - time_on_the_gpu(model)) / 990;
  EXPECT_GT(copies, 3);
  EXPECT_LT(copies, 15);
}

TEST(Placing, AScalarLoopBesideATowerIsSplitAndBeatsBothDevices) {
  const auto [plan, forecast, config] = place_of(tower({"n"}, {scalar_loop()}, "y total"),
                                                 on_h100({{Tensor(DType::F32, {256, 1024}), integer(2000)}}));
  for (const auto& [region, device] : devices_of(plan))
    EXPECT_EQ(device, region == "main.entry" ? "cuda:0" : "cpu") << region;
  ASSERT_EQ(forecast.alone.size(), 2);
  for (const autoplace::Forecast::Alone& alone : forecast.alone)
    EXPECT_LT(forecast.chosen, 0.5 * *alone.time) << alone.device;
  EXPECT_FALSE(forecast.is_measured);
  EXPECT_TRUE(
      mentions(plan.placements[0].reason, {"cuda:0: ", " µs of copies here, against ", " ms on cpu"}));
  // 10 µs, and 1 MiB at 19.2 GB/s.
  EXPECT_EQ(plan.transfers.at(0).reason, "1 MiB, for node 'a' (MatMul): 65 µs each time");
}

TEST(Placing, TripCountsComeFromTheCalls) {
  const Model model =
      model_of({"n", "x 16x128", "w 128x128"},
               {loop_node("y = n - x", block("i go v", {op("a = MatMul v w")}, "go a"))}, "y");
  const auto time_of = [&](const std::vector<std::int64_t>& trips) {
    plan::Calls calls;
    for (const std::int64_t count : trips) calls.push_back({integer(count), Tensor(DType::F32, {16, 128})});
    return place_of(model, on_h100(calls)).forecast.alone;
  };
  const auto few = time_of({4});
  const auto many = time_of({100, 700});
  EXPECT_NEAR(*many[0].time / *few[0].time, 100, 1);
  // The GPU copies the state up and down once, and reads no predicate back.
  const double iteration = (*many[1].time - *few[1].time) / 396;
  EXPECT_NEAR(iteration, 4, 0.5);
  EXPECT_NEAR(*few[1].time - 4 * iteration, 2 * (10 + 8192 / 19200.0), 0.01);
}

TEST(Placing, ABranchThatNoCallTookIsListedAndSwaysNothing) {
  const Model model = model_of({"n", "x 512x1024", "w 1024x1024"},
                               {op("p = Less n two"), if_node("y = p", branch({op("a = MatMul x w")}, "a"),
                                                              branch({op("b = Neg x")}, "b"))},
                               "y");
  const Tensor x(DType::F32, {512, 1024});
  const auto [plan, forecast, config] = place_of(model, on_h100({{integer(5), x}}));
  EXPECT_EQ(forecast.untaken, Texts{"main.if0.then"});
  EXPECT_EQ(plan.devices, Texts{"cpu"});
  EXPECT_TRUE(mentions(to_text(plan), {"if it is taken"}));

  const Placed both = place_of(model, on_h100({{integer(5), x}, {integer(0), x}}));
  EXPECT_EQ(both.forecast.untaken, Texts{});
  EXPECT_EQ(devices_of(both.plan)["main.if0.then"], "cuda:0");
  EXPECT_EQ(devices_of(both.plan)["main.if0.else"], "cpu");
}

TEST(Placing, PinsStand) {
  plan::PlanOptions options = on_h100();
  options.places = {"main.entry=cpu", "main.loop0.body.if0.else=cuda:0"};
  auto devices = devices_of(place_of(tower({"n"}, {scalar_loop()}, "y total"), options).plan);
  EXPECT_EQ(devices["main.entry"], "cpu");
  EXPECT_EQ(devices["main.loop0.body.if0.else"], "cuda:0");
}

TEST(Placing, ARegionIsCutWhereThatPays) {
  // The GPU would have to be sent 64 MiB for a sum.
  const Model model = tower({"big 4096x4096"}, {op("s = ReduceSum big")}, "y s");
  const plan::Plan plan = place_of(model, on_h100()).plan;
  EXPECT_EQ(plan.node_devices, (std::vector<plan::DeviceId>{1, 1, 1, 1, 1, 1, 1, 0}));
  EXPECT_EQ(plan.partition.regions.at(1).name, "main.entry.part1");
}

TEST(Placing, AModelThatDoesNotFitIsRefusedOrCut) {
  plan::PlanOptions options = on_h100();
  options.device = "gpu";
  const plan::Plan whole = plan_of(tower(), options);
  // The weights, and one layer's input and output.
  EXPECT_EQ(whole.peak_bytes.at(1), (16 + 1 + 1) << 20);
  EXPECT_EQ(load_of(whole, whole.partition.regions[0].nodes).flops,
            4 * 2.0 * 256 * 1024 * 1024 + 3 * 256 * 1024);

  options.memory = {"cuda:0=15MiB"};
  EXPECT_TRUE(rejects([&] { plan_of(tower(), options); }, {"18 MiB on cuda:0", "15 MiB"}));
  options.device.reset();
  const auto [plan, forecast, config] = place_of(tower(), options);
  EXPECT_EQ(plan.peak_bytes.at(1), (12 + 1 + 1) << 20);
  EXPECT_EQ(plan.partition.regions.size(), 2);
  EXPECT_FALSE(forecast.alone.at(1).time);
  EXPECT_TRUE(mentions(to_text(plan), {"where it does not fit"}));

  const Scratch scratch;
  options.config = scratch.write("config.json", config);
  EXPECT_EQ(plan_of(tower(), options).node_devices, plan.node_devices);

  options = on_h100();
  options.memory = {"cuda:0=5MiB", "cpu=5MiB"};
  EXPECT_TRUE(rejects([&] { place_of(tower(), options); }, {"the plan needs"}));
}

TEST(Placing, AutoSaysWhatItDoesNotKnow) {
  plan::PlanOptions options = on_h100();
  options.device = "auto";
  const Model open = model_of({R"(x "n"x8)"}, {op("y = Relu x")}, "y");
  EXPECT_TRUE(mentions(plan_of(open, options).warnings.at(0), {"assumes 'x' is float32[1, 8]"}));

  const Model unknown = model_of({"x 8"}, {op("y = Mystery x")}, "y");
  EXPECT_TRUE(mentions(plan_of(unknown, options).warnings.at(0), {"chooses the cpu", "Mystery"}));
  EXPECT_TRUE(rejects([&] { place_of(unknown, options); }, {"Mystery"}));
}

TEST(Placing, APlacementOnADeviceAtHandIsMeasured) {
  const Model model =
      model_of({"x 4x64", "w0 64x64", "w1 64x64"}, {op("a = MatMul x w0"), op("y = MatMul a w1")}, "y");
  const auto calls = [](const graph::Graph&) { return plan::Calls{{Tensor(DType::F32, {4, 64})}}; };
  const auto [plan, forecast, config] =
      place_of(model, {.memory = {"cpu=24KiB", "opencl:0=24KiB"}, .sample_calls = calls});
  EXPECT_NE(plan.node_devices[0], plan.node_devices[1]);
  EXPECT_TRUE(forecast.is_measured);
  EXPECT_EQ(plan.warnings, Texts{});
}

TEST(Placing, ASessionNeedsNoInputsInAdvance) {
  session::Session session =
      open_session(model_of({"n"}, {scalar_loop()}, "total"), {.plan = {.device = "auto"}});
  EXPECT_EQ(session.plan().devices, Texts{"cpu"});
  // From 2: halved at i = 0 and 1, and then raised by 2.
  EXPECT_EQ(session.run(std::vector{integer(3)}).at(0), integer(2));
}

}  // namespace
}  // namespace cleave::driver
