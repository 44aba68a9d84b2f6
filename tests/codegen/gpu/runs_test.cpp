#include <array>
#include <cstdint>

#include "codegen/gpu/fixture.h"
#include "codegen/gpu/with_stand_in.h"
#include "runtime/dispatch.h"

namespace cleave {
namespace {

using runtime::Device;
using runtime::DeviceBuffer;

/// The order of these steps shows in their result.
constexpr const char* kStepSource =
    "extern \"C\" __global__ void __launch_bounds__(1, 1)\n"
    "step(long long* value, long long digit) { *value = (*value * 10 + digit) % 1000000007; }";

class StandInRuns : public WithStandIn<OnDevice> {
 protected:
  void SetUp() override {
    WithStandIn::SetUp();
    if (device) step = device->build(kStepSource).function("step");
  }

  void append_digits(const DeviceBuffer& value, const std::vector<std::int64_t>& digits) {
    for (const std::int64_t& digit : digits) device->launch(step, 1, 1, std::array{&value}, {&digit, 1});
  }
  std::int64_t read(const DeviceBuffer& buffer) {
    std::int64_t value = -1;
    device->download(&value, buffer, sizeof value);
    return value;
  }
  DeviceBuffer holding(std::int64_t value) { return device->upload(&value, sizeof value); }
  /// This stands for one call of a model.
  std::int64_t call(std::int64_t start, const std::vector<std::int64_t>& digits) {
    const DeviceBuffer value = holding(start);
    append_digits(value, digits);
    return read(value);
  }

  runtime::DeviceFunction step;
};
INSTANTIATE_TEST_SUITE_P(FirstGpu, StandInRuns, testing::Values("cuda:0"));

TEST_P(StandInRuns, ARunSetsTheContextOnceAndRecordsNoEvent) {
  const DeviceBuffer value = holding(0);
  device->finish();
  const stand_in::Counts before = counts();
  append_digits(value, {1, 2, 3, 4, 5, 6});
  device->flush();
  EXPECT_EQ(counts().launches, before.launches + 6);
  EXPECT_EQ(counts().context_pushes, before.context_pushes + 1);
  EXPECT_EQ(counts().recorded_events, before.recorded_events);
  EXPECT_EQ(read(value), 123456);
  // The download's queue waits for one event, and the host for another.
  EXPECT_EQ(counts().recorded_events, before.recorded_events + 2);
}

TEST_P(StandInRuns, NoWaitSpins) {
  const int before = counts().spinning_waits;
  runtime::DeviceTiming timing;
  const DeviceBuffer value = device->upload("abcdefgh", 8, &timing);
  EXPECT_TRUE(timing.read());
  EXPECT_EQ(call(1, {2}), 12);
  EXPECT_EQ(counts().spinning_waits, before);
}

TEST_P(StandInRuns, ARunThatRecursIsReplayedOnNewData) {
  const stand_in::Counts before = counts();
  for (std::int64_t start = 0; start < 6; ++start) EXPECT_EQ(call(start, {1, 2, 3}), start * 1000 + 123);
  EXPECT_EQ(counts().launches - before.launches, 2 * 3);
  EXPECT_EQ(counts().instantiated_graphs - before.instantiated_graphs, 1);
  EXPECT_EQ(counts().graph_launches - before.graph_launches, 4);
  EXPECT_TRUE(device->warnings().empty());
}

TEST_P(StandInRuns, AGraphIsNotReplayedForOtherScalarsBuffersOrFunctions) {
  for (int round = 0; round < 4; ++round) EXPECT_EQ(call(0, {1, 2, 3}), 123);
  EXPECT_EQ(call(0, {1, 2, 4}), 124);
  {
    const DeviceBuffer usual = holding(7);
    EXPECT_EQ(call(0, {1, 2, 3}), 123);
    EXPECT_EQ(read(usual), 7);
  }
  EXPECT_EQ(counts().live_graphs, 1);
  step = {};
  EXPECT_EQ(counts().live_graphs, 0);
  std::string other = kStepSource;
  other.replace(other.find("* 10"), 4, "* 100");
  step = device->build(other).function("step");
  EXPECT_EQ(call(0, {1, 2, 3}), 10203);
}

TEST_P(StandInRuns, WhicheverCallForAGraphIsRefusedTheKernelsRunOnceWithAWarning) {
  // A graph is made, given three nodes, instantiated and launched.
  for (int spared = 0; spared < 6; ++spared) {
    SCOPED_TRACE(spared);
    step = {};
    device = nullptr;
    SetUp();
    for (int round = 0; round < 2; ++round) call(0, {1, 2, 3});
    {
      const DeviceBuffer value = holding(4);
      append_digits(value, {1, 2, 3});
      refuse_call(spared);
      device->flush();
      EXPECT_FALSE(refuse_call(-1));
      EXPECT_EQ(read(value), 4123);
    }
    const int replays = counts().graph_launches;
    for (int round = 0; round < 4; ++round) EXPECT_EQ(call(5, {1, 2, 3}), 5123);
    EXPECT_EQ(counts().graph_launches, replays);
    ASSERT_EQ(device->warnings().size(), 1);
    EXPECT_TRUE(mentions(device->warnings()[0], {"cuda:0: ", "refused a CUDA graph", "OUT_OF_MEMORY"}));
  }
}

TEST_P(StandInRuns, GraphsCanBeTurnedOff) {
  const Variable off("CLEAVE_CUDA_GRAPHS", "0");
  step = {};
  device = nullptr;
  SetUp();
  for (int round = 0; round < 4; ++round) EXPECT_EQ(call(0, {1, 2, 3}), 123);
  EXPECT_EQ(counts().live_graphs, 0);
}

TEST_P(StandInRuns, ALongCycleOfRunsKeepsItsFirstGraphsAndOldOnesAreDropped) {
  const int before = counts().instantiated_graphs;
  for (int round = 0; round < 5; ++round) {
    for (std::int64_t last = 0; last < 300; ++last) ASSERT_EQ(call(0, {1, 0, last}), 100 + last);
  }
  EXPECT_EQ(counts().instantiated_graphs - before, 256);
  for (int round = 0; round < 2 * 4096; ++round) ASSERT_EQ(call(0, {7, 8, 9}), 789);
  EXPECT_EQ(counts().live_graphs, 1);
}

TEST_P(StandInRuns, AnExpectedReadWaitsForNoLaterLaunch) {
  const DeviceBuffer early = holding(0);
  const DeviceBuffer late = holding(0);
  const runtime::DeviceFunction clear =
      device->build("extern \"C\" __global__ void __launch_bounds__(1, 1)\nclear(long long* to) { *to = 0; }")
          .function("clear");
  append_digits(early, {4, 2});
  device->expect_read();
  device->launch(clear, 1, 1, std::array{&late}, {});
  device->flush();
  EXPECT_EQ(read(early), 42);
  // The stand-in runs only what is waited for, so a kernel that can still fail has not run.
  fail_next_kernel();
  EXPECT_TRUE(mentions(failure_of([&] { device->finish(); }), {"CUDA_ERROR_LAUNCH_FAILED"}));
}

TEST_P(StandInRuns, ARefusedRunFailsEveryCallThatMayHaveHadALaunchInIt) {
  const runtime::Devices devices = {nullptr, device};
  runtime::Dispatch first({}, devices);
  runtime::Dispatch second({}, devices);
  const DeviceBuffer value = holding(0);
  first.begin_call();
  second.begin_call();
  append_digits(value, {1, 2});
  refuse_call(0);
  EXPECT_TRUE(mentions(failure_of([&] { first.flush(); }), {"3: cuda:0: cuLaunchKernel failed"}));
  EXPECT_TRUE(mentions(failure_of([&] { second.flush(); }), {"3: cuda:0: cuLaunchKernel failed"}));
  second.begin_call();
  EXPECT_EQ(call(0, {1, 2}), 12);
  EXPECT_EQ(failure_of([&] { second.flush(); }), "no failure");
}

TEST_P(StandInRuns, ASteadyCallAllocatesNothingThoughItsSizesAddUpToManyTimesItsPeak) {
  const auto allocations_of_a_call = [&] {
    const int before = counts().allocations;
    for (std::int64_t mebibytes = 32; mebibytes < 96; mebibytes += 8) device->allocate(mebibytes << 20);
    return counts().allocations - before;
  };
  EXPECT_EQ(allocations_of_a_call(), 8);
  // Sizes that have not recurred are not all kept.
  EXPECT_LT(counts().used_bytes, 300 << 20);
  for (int round = 0; round < 2; ++round) allocations_of_a_call();
  EXPECT_EQ(allocations_of_a_call(), 0);
}

TEST_P(StandInRuns, SessionsShareIdleMemoryOnceItsWorkHasEnded) {
  runtime::Plugins others;
  const std::shared_ptr<Device> other = others.open(GetParam());
  append_digits(holding(1), {2});
  const int before = counts().allocations;
  const DeviceBuffer first = other->upload("abcdefgh", 8);
  EXPECT_EQ(counts().allocations, before + 1);
  device->finish();
  const DeviceBuffer second = other->upload("abcdefgh", 8);
  EXPECT_EQ(counts().allocations, before + 1);
  EXPECT_EQ(call(3, {4}), 34);
  std::string bytes(8, '?');
  other->download(bytes.data(), second, 8);
  EXPECT_EQ(bytes, "abcdefgh");
}

TEST_P(StandInRuns, ASessionFreesAnothersIdleMemoryButKeepsItsOwnLimit) {
  runtime::Plugins others;
  const std::shared_ptr<Device> other = others.open(GetParam());
  set_memory(1 << 20);
  append_digits(device->allocate(600'000), {1});
  EXPECT_TRUE(other->allocate(800'000));
  device->limit_memory(100'000);
  EXPECT_TRUE(mentions(failure_of([&] { device->allocate(800'000); }), {"--memory allows"}));
  EXPECT_TRUE(other->allocate(800'000));
}

TEST_P(StandInRuns, ACublasThatDoesNotStartIsReportedOnce) {
  break_cublas(true);
  for (int round = 0; round < 2; ++round) EXPECT_FALSE(device->can_multiply(DType::F32));
  ASSERT_EQ(device->warnings().size(), 1);
  EXPECT_TRUE(mentions(device->warnings()[0], {"cublasCreate failed with CUBLAS_STATUS_NOT_INITIALIZED"}));
}

}  // namespace
}  // namespace cleave
