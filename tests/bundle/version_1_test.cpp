#include <gtest/gtest.h>

#include <filesystem>

#include "bundle/container.h"
#include "bundle/contents.h"
#include "driver/model.h"
#include "driver/open_session.h"
#include "runtime/verify.h"
#include "session/inputs.h"
#include "session/load_bundle.h"
#include "testing/failure.h"

namespace cleave::bundle {
namespace {

using Values = std::vector<double>;

/// Its README says how the files were made.
const std::filesystem::path kReleased = "tests/bundle/version_1";

session::Session open_released(const std::string& name, const session::SessionOptions& options = {}) {
  return session::Session(session::load_bundle(kReleased / (name + ".cleave"), options));
}

std::int64_t launches_on(const session::Session& session, std::string_view device) {
  for (const session::Stats::DeviceCount& launches : session.stats().launches) {
    if (launches.device == device) return launches.count;
  }
  return 0;
}

TEST(VersionOne, RunsABranchARoutineAndALoopThatStacks) {
  for (const bool counts : {false, true}) {
    session::Session session = open_released("control", {.stats = counts});
    const auto run = [&](const Values& x, std::int64_t trips) {
      return session.run(std::vector{Tensor::from_doubles(DType::F32, {std::ssize(x)}, x),
                                     Tensor::from_integers(DType::I64, {}, {trips})});
    };
    const std::vector<Tensor> summed = run({1, 2, 3}, 2);
    EXPECT_EQ(summed.at(0).to_doubles(), (Values{24, 20, 12}));
    EXPECT_EQ(summed.at(1).to_doubles(), (Values{6, 5, 3, 12, 10, 6}));
    EXPECT_EQ(run({1, -2}, 3).at(0).to_doubles(), (Values{-8, 16}));
  }
}

TEST(VersionOne, GrowsAFloat16State) {
  session::Session session = open_released("growing_state");
  EXPECT_TRUE(session.plan().graph->state.at(0).keep_if_empty);
  for (const auto& [x, total] : {std::pair{1.5, 1.5}, {2, 3.5}, {-8, -4.5}}) {
    const std::vector inputs{NamedTensor{"x", Tensor::from_doubles(DType::F16, {1}, {x})}};
    EXPECT_EQ(session.run(inputs).at(0).tensor.to_doubles(), Values{total});
  }
  EXPECT_EQ(session.state().at(0).tensor.to_doubles(), (Values{1.5, 2, -8}));
}

TEST(VersionOne, FillsATableInItsInit) {
  const std::vector ids{Tensor::from_integers(DType::I64, {3}, {42, 7, 1001})};
  EXPECT_EQ(open_released("lookup_table").run(ids).at(0).to_doubles(), (Values{2, 20, 0, 0, 1, 10}));
}

TEST(VersionOne, RunsOneSideOfABranchOnADevice) {
  session::Session session = open_released("gate_on_opencl", {.stats = true});
  const auto run = [&](const Values& x) {
    return session.run(std::vector{Tensor::from_doubles(DType::F32, {1, 2}, x)}).at(0).to_doubles();
  };
  EXPECT_EQ(run({1, -2}), (Values{2, -2}));
  EXPECT_EQ(launches_on(session, "opencl:0"), 0);
  EXPECT_EQ(run({1, 2}), (Values{8, 12}));
  EXPECT_EQ(launches_on(session, "opencl:0"), 1);
}

TEST(VersionOne, RunsACustomOpOnItsDevice) {
  const driver::Model model = driver::load_model("samples/custom_op/model.json");
  const std::vector<Tensor> inputs = session::gather_calls(*model.graph, {.random = true}).at(0);
  session::SessionOptions options{.plugins = {"assign_blocks"}, .stats = true};
  session::Session session = open_released("custom_op_on_opencl", options);
  options.reference = true;
  EXPECT_EQ(session.run(inputs), driver::open_session(model, options).run(inputs));
  EXPECT_EQ(launches_on(session, "opencl:0"), 3);
  EXPECT_EQ(launches_on(session, "cpu"), 0);
  EXPECT_TRUE(
      rejects([] { open_released("custom_op_on_opencl"); }, {"assign_blocks_to_samples", "--plugin"}));
}

TEST(VersionOne, GivesSoundProgramsAndLosesNoField) {
  for (const char* name :
       {"control", "growing_state", "lookup_table", "gate_on_opencl", "custom_op_on_opencl"}) {
    const std::filesystem::path path = kReleased / (std::string(name) + ".cleave");
    const ContainerReader released(FileBytes::open(path));
    EXPECT_EQ(released.version(), 1);
    const Contents contents = parse(FileBytes::open(path));
    EXPECT_NO_THROW(verify(contents.variants.at(0).plain.program, name));
    EXPECT_NO_THROW(verify(contents.variants.at(0).counting.program, name));
    EXPECT_TRUE(ContainerReader(serialize(contents)).index().starts_with(released.index())) << name;
  }
}

TEST(VersionOne, IsRefusedWhereverItsIndexIsCutShort) {
  const std::string index(ContainerReader(FileBytes::open(kReleased / "control.cleave")).index());
  for (std::size_t size = 0; size < index.size(); size += 61) {
    ContainerWriter writer;
    writer.add(Tensor(DType::U8, {4096}));
    EXPECT_TRUE(rejects([&] { parse(writer.finish(index.substr(0, size))); }, {"damaged"})) << size;
  }
}

}  // namespace
}  // namespace cleave::bundle
