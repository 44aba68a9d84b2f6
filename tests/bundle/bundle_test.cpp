#include "session/load_bundle.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <set>

#include "bundle/container.h"
#include "bundle/contents.h"
#include "bundle/processor.h"
#include "driver/compile_bundle.h"
#include "driver/model.h"
#include "driver/open_session.h"
#include "testing/failure.h"
#include "testing/scratch.h"
#include "testing/tolerance.h"

namespace cleave::driver {
namespace {

const std::string kGate = "tests/cases/json/gate/model.json";

NamedTensor floats(std::string name, Extents shape, const std::vector<double>& values) {
  return {std::move(name), Tensor::from_doubles(DType::F32, std::move(shape), values)};
}

std::vector<double> call(session::Session& session, const std::vector<NamedTensor>& inputs) {
  return session.run(inputs).at(0).tensor.to_doubles();
}

class Bundle : public testing::Test {
 protected:
  session::Session open(const std::string& bytes, const session::SessionOptions& options = {}) const {
    return session::Session(session::load_bundle(scratch_.write("model.cleave", bytes), options));
  }

  /// `main` is that function in native JSON, without its braces.
  Model model_of(const std::string& main) const {
    return load_model(scratch_.write(
        "model.json", R"({"format": "cleave", "opset": 18, "functions": {"main": {)" + main + "}}}"));
  }

  Scratch scratch_;
};

TEST_F(Bundle, TakesEveryBatchSizeAndCountsWhatRan) {
  session::Session session = open(compile_bundle(load_model(kGate), {}).bytes, {.stats = true});
  EXPECT_EQ(call(session, {floats("x", {1, 2}, {1, 2})}), (std::vector<double>{8, 12}));
  EXPECT_EQ(call(session, {floats("x", {2, 2}, {1, -2, 0, -1})}), (std::vector<double>{2, -2, 0, -1}));
  EXPECT_TRUE(call(session, {floats("x", {0, 2}, {})}).empty());
  std::map<std::string, std::int64_t> runs;
  for (const session::Stats::Region& region : session.stats().regions) runs[region.name] = region.runs;
  EXPECT_EQ(runs["main.if0.then"], 1);
  EXPECT_EQ(runs["main.if0.else"], 2);
}

TEST_F(Bundle, TrustsNoCountInItsIndex) {
  bundle::Contents contents;
  contents.init.emplace().natives.resize(77);
  std::string index(bundle::ContainerReader(bundle::serialize(contents)).index());
  index.at(index.find(char{77}) + 6) = 1;
  EXPECT_TRUE(
      rejects([&] { bundle::parse(bundle::ContainerWriter().finish(index)); }, {"damaged", "functions"}));
}

TEST_F(Bundle, RunsAnInitThatHasALoop) {
  const Model model = load_model(scratch_.write("model.json", R"({"format": "cleave", "functions": {
      "init": {"constants": [{"name": "one", "dtype": "float32", "data": 1}, {"name": "trips", "dtype": "int64", "data": 10}],
               "nodes": [{"op": "loop", "inputs": ["trips", "", "one"], "outputs": ["scale"], "body": {"inputs": ["i", "go", "s"],
                          "nodes": [{"op": "Add", "inputs": ["s", "s"], "outputs": ["t"]}], "outputs": ["go", "t"]}}],
               "outputs": ["scale"]},
      "main": {"inputs": [{"name": "x", "dtype": "float32", "shape": [1]}, "scale"],
               "nodes": [{"op": "Mul", "inputs": ["x", "scale"], "outputs": ["y"]}], "outputs": ["y"]}}})"));
  session::Session session = open(compile_bundle(model, {}).bytes);
  EXPECT_EQ(call(session, {floats("x", {1}, {3})}), std::vector<double>{3072});
}

TEST_F(Bundle, RunsEachWayThatSizesBroadcast) {
  session::Session session = open(compile_bundle(model_of(R"(
      "inputs": [{"name": "a", "dtype": "float32", "shape": ["n"]}, {"name": "b", "dtype": "float32", "shape": ["m"]}],
      "nodes": [{"op": "Add", "inputs": ["a", "b"], "outputs": ["y"]}], "outputs": ["y"])"),
                                                 {})
                                      .bytes);
  const auto add = [&](std::int64_t n, std::int64_t m) {
    return call(session, {floats("a", {n}, {1}), floats("b", {m}, {2})});
  };
  for (const auto& [n, m] : {std::pair{3, 3}, {1, 3}, {3, 1}})
    EXPECT_EQ(add(n, m), std::vector<double>(3, 3));
  EXPECT_TRUE(
      failure_of(ErrorKind::Invalid, [&] { add(2, 3); }).ends_with("shape [2] does not broadcast to [3]"));
}

TEST_F(Bundle, NamesTheShapeThatItNeeds) {
  // The number of pieces, and so of kernels, is the input's length.
  const Model model = model_of(R"(
      "inputs": [{"name": "sizes", "dtype": "int64", "shape": ["rank"]}, {"name": "x", "dtype": "float32", "shape": [1]}],
      "nodes": [{"op": "Reshape", "inputs": ["x", "sizes"], "outputs": ["y"]}], "outputs": ["y"])");
  EXPECT_TRUE(rejects([&] { compile_bundle(model, {}); }, {"--shape sizes=SIZE"}));
}

TEST_F(Bundle, StoresAWeightOnceThoughBranchesAndVariantsShareIt) {
  const Model model = model_of(R"(
      "inputs": [{"name": "x", "dtype": "float32", "shape": ["n", 512]}, {"name": "p", "dtype": "bool", "shape": []}],
      "constants": [{"name": "w", "dtype": "float32", "shape": [512, 512], "data": 0.5}],
      "nodes": [{"op": "if", "inputs": ["p"], "outputs": ["y"],
        "then": {"nodes": [{"op": "MatMul", "inputs": ["x", "w"], "outputs": ["a"]}], "outputs": ["a"]},
        "else": {"nodes": [{"op": "Neg", "inputs": ["x"], "outputs": ["z"]},
                           {"op": "MatMul", "inputs": ["z", "w"], "outputs": ["b"]}], "outputs": ["b"]}}],
      "outputs": ["y"])");
  EXPECT_LT(compile_bundle(model, {}).bytes.size(), 512 * 512 * 4 * 5 / 4);
}

TEST_F(Bundle, CallsLibraryCodeAndTheCLibrary) {
  session::Session session = open(compile_bundle(model_of(R"(
      "inputs": [{"name": "x", "dtype": "float32", "shape": ["n"]}],
      "constants": [{"name": "axis", "dtype": "int64", "shape": [], "data": 0}],
      "nodes": [{"op": "CumSum", "inputs": ["x", "axis"], "outputs": ["s"], "attributes": {"reverse": 1}},
                {"op": "Atan", "inputs": ["s"], "outputs": ["y"]}], "outputs": ["y"])"),
                                                 {})
                                      .bytes);
  const std::vector<double> y = call(session, {floats("x", {2}, {1, 2})});
  EXPECT_NEAR(y.at(0), std::atan(3), 1e-6);
  EXPECT_NEAR(y.at(1), std::atan(2), 1e-6);
}

/// `quotient` fails if `d` has a zero. `squares` is also a step towards `total`. The products are long enough
/// to be tasks of their own.
const std::string kSeveralOutputs = R"(
    "inputs": [{"name": "x", "dtype": "float32", "shape": ["n", 256]}, {"name": "d", "dtype": "int64", "shape": [1]}],
    "constants": [{"name": "w", "dtype": "float32", "shape": [256, 256], "data": 0.5},
                  {"name": "six", "dtype": "int64", "shape": [1], "data": 6},
                  {"name": "trips", "dtype": "int64", "data": 2}],
    "nodes": [{"op": "Mul", "inputs": ["x", "x"], "outputs": ["squares"]},
              {"op": "MatMul", "inputs": ["squares", "w"], "outputs": ["total"]},
              {"op": "Div", "inputs": ["six", "d"], "outputs": ["quotient"]},
              {"op": "loop", "inputs": ["trips", "", "x"], "outputs": ["twice"], "body": {"inputs": ["i", "go", "a"],
               "nodes": [{"op": "MatMul", "inputs": ["a", "w"], "outputs": ["b"]}], "outputs": ["go", "b"]}},
              {"op": "loop", "inputs": ["trips", "", "squares"], "outputs": ["more"], "body": {"inputs": ["j", "on", "p"],
               "nodes": [{"op": "MatMul", "inputs": ["p", "w"], "outputs": ["q"]}], "outputs": ["on", "q"]}}],
    "outputs": ["total", "squares", "quotient", "twice", "more"])";

std::vector<Tensor> twos_and(std::int64_t divisor) {
  return {Tensor::from_doubles(DType::F32, {3, 256}, {2}), Tensor::from_integers(DType::I64, {1}, {divisor})};
}

TEST_F(Bundle, ComputesOnlyTheOutputsThatACallAsksFor) {
  const std::vector<double> wanted{512, 4, 3, 32768, 65536};
  const std::string bytes = compile_bundle(model_of(kSeveralOutputs), {}).bytes;
  EXPECT_LT(bytes.size(), 256 * 256 * 4 * 5 / 4);
  for (const bool stats : {false, true}) {
    session::Session session = open(bytes, {.threads = 2, .stats = stats});
    for (unsigned set = 31; set > 0; --set) {
      graph::OutputSet outputs;
      for (std::size_t i = 0; i < wanted.size(); ++i) {
        if ((set >> i) % 2 == 0) outputs.omitted.push_back(i);
      }
      const std::vector<Tensor> got =
          session.run(twos_and(outputs.contains(2) ? 2 : 0), {.outputs = outputs});
      for (std::size_t i = 0; i < wanted.size(); ++i) {
        const std::size_t size = !outputs.contains(i) ? 0 : i == 2 ? 1 : 3 * 256;
        EXPECT_EQ(got[i].to_doubles(), std::vector(size, wanted[i])) << "output " << i << " of set " << set;
      }
    }
    EXPECT_THROW(session.run(twos_and(0)), Error);
  }
}

TEST_F(Bundle, HasCodeForItsFirstOutputIfAnotherIsAStepTowardsIt) {
  const auto sets_of = [&](const std::vector<std::string>& outputs) {
    std::set<std::vector<std::size_t>> sets;
    const std::string bytes = compile_bundle(model_of(kSeveralOutputs), {}, {.outputs = outputs}).bytes;
    for (const bundle::Variant& variant : bundle::parse(bytes).variants) sets.insert(variant.outputs.omitted);
    return sets;
  };
  EXPECT_EQ(sets_of({"total", "squares"}), (std::set<std::vector<std::size_t>>{{}, {1}}));
  EXPECT_EQ(sets_of({"total", "twice"}).size(), 1);
}

TEST_F(Bundle, DrawsRandomNumbersOnlyInTheCallsThatNeedThem) {
  const Model model = model_of(R"(
      "inputs": [{"name": "x", "dtype": "float32", "shape": [3]}, {"name": "p", "dtype": "bool", "shape": []}],
      "nodes": [{"op": "Neg", "inputs": ["x"], "outputs": ["plain"]},
                {"op": "RandomUniformLike", "inputs": ["x"], "outputs": ["uniform"], "attributes": {"seed": 1.0}},
                {"op": "RandomNormalLike", "inputs": ["x"], "outputs": ["normal"], "attributes": {"seed": 2.0}},
                {"op": "if", "inputs": ["p"], "outputs": ["chosen"], "else": {"nodes": [], "outputs": ["x"]},
                 "then": {"nodes": [{"op": "RandomUniformLike", "inputs": ["x"], "outputs": ["a"],
                                     "attributes": {"seed": 3.0}}], "outputs": ["a"]}}],
      "outputs": ["plain", "uniform", "normal", "chosen"])");
  session::Session bundled = open(compile_bundle(model, {}).bytes);
  session::Session interpreted = open_session(model, {.reference = true});
  const std::vector inputs{floats("x", {3}, {1}).tensor, Tensor::from_integers(DType::Bool, {}, {1})};
  for (unsigned set = 1; set < 16; ++set) {
    graph::OutputSet outputs;
    for (std::size_t i = 0; i < 4; ++i) {
      if ((set >> i) % 2 == 0) outputs.omitted.push_back(i);
    }
    const std::vector<Tensor> got = bundled.run(inputs, {.outputs = outputs});
    const std::vector<Tensor> wanted = interpreted.run(inputs, {.outputs = outputs});
    for (std::size_t i = 0; i < wanted.size(); ++i)
      EXPECT_TRUE(are_close(got[i], wanted[i].to_doubles(), 1e-5)) << "output " << i << " of set " << set;
  }
}

TEST_F(Bundle, MayBeCompiledWithOnlySomeOutputs) {
  const Model model = model_of(kSeveralOutputs);
  session::Session session = open(compile_bundle(model, {}, {.outputs = {"twice", "squares"}}).bytes);
  const std::vector<NamedTensor> outputs = session.name_outputs(session.run(twos_and(0)));
  ASSERT_EQ(outputs.size(), 2);
  EXPECT_EQ(outputs[0].name + " " + outputs[1].name, "squares twice");
  EXPECT_EQ(outputs[1].tensor.to_doubles(), std::vector<double>(3 * 256, 32768));
  EXPECT_TRUE(rejects([&] { compile_bundle(model, {}, {.outputs = {"totl"}}); }, {"Did you mean 'total'"}));
  EXPECT_TRUE(rejects([&] { compile_bundle(model, {}, {.loop_values = {"x"}}); }, {"no loop's body"}));
}

/// Compiles a model with integer products as if CLEAVE_CPU were `processor`. One of them is in a small loop.
class BundleWithDots : public Bundle {
 protected:
  static constexpr std::int64_t kDepth = 702;
  static constexpr std::int64_t kColumns = 410;

  void TearDown() override { unsetenv("CLEAVE_CPU"); }

  static std::int64_t weight(std::int64_t at) { return at % 997 == 0 ? -128 : (at * at % 31) - 15; }

  static std::string weights(std::int64_t count) {
    std::string text;
    for (std::int64_t at = 0; at < count; ++at) text += (at == 0 ? "" : ",") + std::to_string(weight(at));
    return text;
  }

  std::string compile_for(const char* processor) const {
    setenv("CLEAVE_CPU", processor, /*overwrite=*/1);
    return compile_bundle(model_of(R"(
        "inputs": [{"name": "x", "dtype": "uint8", "shape": ["n", 702]}, {"name": "s", "dtype": "uint8", "shape": [2, 32]}],
        "constants": [{"name": "w", "dtype": "int8", "shape": [702, 410], "data": [)" +
                                   weights(kDepth * kColumns) + R"(]},
                      {"name": "v", "dtype": "int8", "shape": [32, 32], "data": [)" +
                                   weights(32 * 32) + R"(]},
                      {"name": "trips", "dtype": "int64", "data": 3}],
        "nodes": [{"op": "MatMulInteger", "inputs": ["x", "w"], "outputs": ["y"]},
                  {"op": "loop", "inputs": ["trips", "", "s"], "outputs": ["z"], "body": {"inputs": ["i", "go", "a"],
                   "nodes": [{"op": "MatMulInteger", "inputs": ["a", "v"], "outputs": ["b"]},
                             {"op": "Cast", "inputs": ["b"], "outputs": ["c"], "attributes": {"to": 2}}],
                   "outputs": ["go", "c"]}}],
        "outputs": ["y", "z"])"),
                          {})
        .bytes;
  }

  static Extents product(const Extents& a, std::int64_t depth, std::int64_t columns) {
    Extents sums(a.size() / depth * columns);
    for (std::int64_t at = 0; at < std::ssize(sums); ++at) {
      for (std::int64_t k = 0; k < depth; ++k)
        sums[at] += a[(at / columns * depth) + k] * weight((k * columns) + (at % columns));
    }
    return sums;
  }

  void expect_exact_sums(const std::string& bytes) const {
    session::Session session = open(bytes);
    for (const std::int64_t rows : {1, 5, 200}) {
      Extents x(rows * kDepth);
      for (std::int64_t at = 0; at < std::ssize(x); ++at) x[at] = 255 - (at * 7 % 250);
      Extents z(x.begin(), x.begin() + 64);
      const std::vector<Tensor> got = session.run(std::vector{
          Tensor::from_integers(DType::U8, {rows, kDepth}, x), Tensor::from_integers(DType::U8, {2, 32}, z)});
      for (int trip = 0; trip < 3; ++trip) {
        z = product(z, 32, 32);
        for (std::int64_t& sum : z) sum = static_cast<std::uint8_t>(sum);
      }
      EXPECT_EQ(got[0].to_integers(), product(x, kDepth, kColumns)) << rows;
      EXPECT_EQ(got[1].to_integers(), z) << rows;
    }
  }
};

TEST_F(BundleWithDots, HoldsCodeForVnniThatSharesItsWeights) {
  const std::string bytes = compile_for("x86-64-v2");
  EXPECT_LT(bytes.size(), kDepth * kColumns * 3 / 2);
  std::vector<std::string> processors;
  const bundle::Contents contents = bundle::parse(bytes);
  for (const runtime::HostExtension& extension : contents.variants.at(0).plain.extensions)
    processors.push_back(extension.processor);
  EXPECT_EQ(processors, (std::vector<std::string>{"x86-64-v4+avx512vnni", "x86-64-v3+avxvnni"}));
  expect_exact_sums(bytes);
}

TEST_F(BundleWithDots, RunsThatCodeOnAProcessorThatCan) {
  for (const char* processor : {"emulated:x86_64:znver4", "emulated:x86_64:alderlake"}) {
    bundle::Contents contents = bundle::parse(compile_for(processor));
    // The program's own kernels now do nothing, so only the extension can compute the sums.
    for (bundle::Variant& variant : contents.variants) {
      ASSERT_EQ(variant.plain.extensions.size(), 1);
      for (runtime::HostKernel& kernel : variant.plain.program.host_kernels) kernel.tasks = 0;
    }
    expect_exact_sums(serialize(contents));
  }
}

TEST(Processor, HasTheFeaturesThatTheSystemLists) {
  std::ifstream file("/proc/cpuinfo");
  const std::set<std::string> words{std::istream_iterator<std::string>(file), {}};
  EXPECT_EQ(bundle::runs_here("x86-64-v3+avxvnni"), words.contains("avx_vnni"));
  EXPECT_EQ(bundle::runs_here("x86-64-v4+avx512vnni"), words.contains("avx512_vnni"));
  EXPECT_TRUE(bundle::runs_here("x86-64"));
  EXPECT_FALSE(bundle::runs_here("x86-64+unheard-of"));
}

TEST_F(Bundle, IsRefusedWithAnyByteChangedOrMissing) {
  const std::string bytes = compile_bundle(load_model(kGate), {}).bytes;
  for (std::size_t at = 0; at < bytes.size(); at += at < 64 ? 1 : 97) {
    std::string changed = bytes;
    changed[at] ^= 4;
    EXPECT_THROW(bundle::parse(changed), Error) << at;
    EXPECT_THROW(bundle::parse(bytes.substr(0, at)), Error) << at;
  }
  EXPECT_TRUE(rejects([&] { open(bytes + "\n"); }, {"model.cleave", "damaged"}));
}

TEST_F(Bundle, IsRefusedIfItsVersionIsNotRead) {
  std::string bytes = bundle::serialize({});
  for (const char version : {0, 2, 4}) {
    bytes.at(8) = version;
    EXPECT_TRUE(mentions(failure_of([&] { bundle::parse(bytes); }), {"reads 1 and 3", "compile it again"}));
  }
}

TEST_F(Bundle, IsRefusedIfAnExtensionDoesNotFitItsProgram) {
  bundle::Contents contents;
  contents.variants.emplace_back().plain.extensions.push_back({.processor = "x86-64-v2", .tasks = {1}});
  EXPECT_TRUE(rejects([&] { bundle::parse(serialize(contents)); }, {"damaged", "x86-64-v2"}));
}

TEST_F(Bundle, IsRefusedOnAProcessorThatLacksItsFeatures) {
  bundle::Contents contents = bundle::parse(compile_bundle(load_model(kGate), {}).bytes);
  contents.processor = "x86-64-v5";
  EXPECT_TRUE(rejects([&] { open(serialize(contents)); }, {"x86-64-v5", "CLEAVE_CPU="}));
}

TEST_F(Bundle, RefusesOptionsThatNeedTheCompiler) {
  const std::string bytes = compile_bundle(load_model(kGate), {}).bytes;
  EXPECT_TRUE(rejects([&] { open(bytes, {.plan = {.device = "cpu"}}); }, {"cleave compile"}));
  EXPECT_TRUE(rejects([&] { open(bytes, {.reference = true}); }, {"interpreted"}));
}

#ifdef CLEAVE_HAS_NVRTC
TEST_F(Bundle, HoldsACubinAndPtxForAGpuThatIsNotHere) {
  const session::SessionOptions options{
      .plan = {.places = {"main.if0.then=gpu"}, .profile = "configs/devices/h100.json"}};
  const bundle::Contents contents = bundle::parse(compile_bundle(load_model(kGate), options).bytes);
  EXPECT_EQ(contents.devices, (std::vector<std::string>{"cpu", "cuda:0"}));
  const std::vector<std::string>& binaries = contents.variants.at(0).plain.program.device_code.at(0).binaries;
  EXPECT_TRUE(binaries.at(0).starts_with("\177ELF"));
  EXPECT_NE(binaries.at(1).find(".target sm_90"), std::string::npos);
}
#endif

/// docs/guides/bundles.md says how the file was made. It is never made again.
TEST_F(Bundle, OfVersionOneStillOpens) {
  session::Session session(session::load_bundle("tests/bundle/version_1.cleave", {.stats = true}));
  const NamedTensor a{"a", Tensor::from_doubles(DType::F64, {}, {2})};
  EXPECT_NEAR(call(session, {a}).at(0), std::sqrt(2), 1e-9);
}

}  // namespace
}  // namespace cleave::driver
