// What the cases cannot show: names, refusals, and exported files. tests/cases has PyTorch's own results.

#include <gtest/gtest.h>
#include <zip.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "driver/export.h"
#include "driver/open_session.h"
#include "driver/planning.h"
#include "lower/aten/rules.h"
#include "session/session.h"
#include "support/text.h"
#include "tensor/files/zip_reader.h"
#include "testing/cases.h"
#include "testing/failure.h"
#include "testing/models.h"
#include "testing/scratch.h"

namespace cleave {
namespace {

using Entries = std::map<std::string, std::string>;
using Names = std::vector<std::string>;

const std::string kGated = "tests/cases/torch/gated_cnn/";
const std::string kCases = "tests/cases/pt2/";
const std::string kProgram = "model/models/model.json";
const std::string kWeights = "model/data/weights/model_weights_config.json";

Entries entries_of(const std::string& folder) {
  const ZipReader zip(FileBytes::open(folder + "model.pt2"));
  Entries entries;
  for (const std::string& name : zip.names()) entries[name] = zip.read(name);
  return entries;
}

Entries replaced(Entries entries, const std::string& entry, std::string_view from, std::string_view to) {
  std::string& text = entries.at(entry);
  text.replace(text.find(from), from.size(), to);
  return entries;
}

NamedTensor ones(std::string name, std::int64_t count) {
  return {std::move(name), Tensor::from_doubles(DType::F32, {count}, {1})};
}

class Pt2 : public testing::Test {
 protected:
  /// The entries are compressed, as they are when someone zips them again.
  driver::Model load(const Entries& entries, const driver::ModelOptions& options = {}) const {
    const std::string path = scratch / "model.pt2";
    zip_t* archive = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
    for (const auto& [name, bytes] : entries)
      zip_file_add(archive, name.c_str(), zip_source_buffer(archive, bytes.data(), bytes.size(), 0), 0);
    zip_close(archive);
    return driver::load_model(path, options);
  }

  plan::Plan plan(const driver::Model& model, std::string_view config = "{}") const {
    runtime::Plugins plugins;
    return driver::plan_model(model, {.config = scratch.write("config.json", config)}, plugins);
  }

  /// The nodes that a `nodes` pattern puts on a GPU.
  Names matched_by(const std::string& folder, const std::string& pattern) const {
    const plan::Plan placed =
        plan(driver::load_model(folder + "model.pt2"), R"({"nodes": {")" + pattern + R"(": "cuda:0"}})");
    Names names;
    graph::for_each_node(placed.graph->body, [&](const graph::Node& node) {
      if (node.blocks.empty() && placed.node_devices[node.id] != 0) names.push_back(node.name);
    });
    return names;
  }

  Scratch scratch;
};

TEST_F(Pt2, ErfcKeepsItsTail) {
  const driver::Model model = driver::load_model(
      scratch.write("model.json", R"({"format": "cleave", "dialect": "aten", "functions": {"main": {
      "inputs": ["x"], "nodes": [{"op": "aten.erfc.default", "inputs": ["x"], "outputs": ["y"]}], "outputs": ["y"]}}})"));
  const std::vector<double> points{-2, 0, 2.9, 3.1, 5, 20};
  const Tensor found =
      driver::open_session(model, {}).run(std::vector{Tensor::from_doubles(DType::F64, {6}, points)})[0];
  for (int i = 0; i < 6; ++i) EXPECT_NEAR(found.double_at(i) / std::erfc(points[i]), 1, 1e-10) << points[i];
}

TEST_F(Pt2, CondBecomesRegions) {
  const plan::Plan placed = plan(driver::load_model(kGated + "model.pt2"));
  const auto spell = [](const partition::Region& region) {
    return fmt::format("{} {}", region.name, region.nodes.size());
  };
  EXPECT_EQ(join(placed.partition.regions, ", ", spell),
            "main.entry 4, main.if0.cond 2, main.if0.then 3, main.if0.else 1, main.after_if0 3");
}

TEST_F(Pt2, PatternsNameModulesAlsoInsideBranches) {
  EXPECT_EQ(matched_by(kGated, "stem.1"), Names{"stem.1/batch_norm"});
  EXPECT_EQ(matched_by(kGated, "heavy.0"), Names{"heavy.0/conv2d"});
  EXPECT_EQ(matched_by(kGated, "heavy"), (Names{"heavy.0/conv2d", "heavy.1/gelu", "heavy.2/conv2d_1"}));
  EXPECT_EQ(matched_by(kGated, "max_pool2d"), Names{"stem.3/max_pool2d"});
  EXPECT_EQ(
      matched_by(kCases + "early_exit/", "heads.2"),
      (Names{"heads.2.0/adaptive_avg_pool2d", "heads.2.1/flatten", "heads.2.2/linear", "heads.2.3/softmax"}));
  EXPECT_EQ(matched_by(kCases + "early_exit/", "sym_size_int_1"), Names{"sym_size_int_1"});
  EXPECT_TRUE(rejects([&] { matched_by(kGated, "heav"); }, {"matches no node"}));
}

TEST_F(Pt2, UnknownOpsAreSplitAndThenListedTogether) {
  Entries entries = replaced(entries_of(kGated), kProgram, "aten.gelu.default", "aten.lgamma.default");
  entries = replaced(entries, kProgram, "aten.relu.default", "mine.relu.default");
  const driver::Model model =
      load(replaced(entries, kProgram, R"("name": "momentum")", R"("name": "inertia")"));
  EXPECT_EQ(plan(model).partition.regions.size(), 5);
  EXPECT_TRUE(rejects([&] { interpret(model, formats::load_tensors(kGated + "in_0.npz")); },
                      {"aten.lgamma.default", "mine.relu.default", "'inertia'", "run_decompositions()"}));
}

TEST_F(Pt2, PicklesAndUnknownVersionsAreRefusedWithWhatToDo) {
  const Entries good = entries_of(kGated);
  Entries old = good;
  old["model/data/weights/model.pt"] = old.extract(kWeights).mapped();
  const auto refuses = [&](const Entries& entries, std::initializer_list<std::string_view> parts) {
    return rejects([&] { load(entries); }, parts);
  };
  EXPECT_TRUE(refuses(replaced(good, kWeights, R"("use_pickle": false)", R"("use_pickle": true)"),
                      {"model.pt2", "stem.0.weight", "pickled", "plain tensor"}));
  EXPECT_TRUE(refuses(old, {"pickled", "2.9 or later"}));
  EXPECT_TRUE(refuses({{"serialized_exported_program.json", "{}"}}, {"pickled", "2.9 or later"}));
  EXPECT_TRUE(refuses({{"archive/data.pkl", "."}}, {"torch.save", "torch.export.save"}));
  EXPECT_TRUE(refuses({{"x.npy", ""}}, {"no model"}));
  EXPECT_TRUE(
      refuses(replaced(good, kProgram, R"("major": 8)", R"("major": 9)"), {"schema version is 9.15", "8.x"}));
  EXPECT_TRUE(refuses(replaced(good, "model/archive_version", "0", "1"), {"archive_version is '1'"}));
  EXPECT_TRUE(refuses(replaced(good, "model/byteorder", "little", "big"), {"byteorder"}));
  EXPECT_TRUE(rejects([&] { load(good, {.function = "encoder"}); }, {"no program 'encoder'", "model"}));
}

TEST_F(Pt2, DamageIsNoticed) {
  const Entries good = entries_of(kGated);
  const std::string weight = "model/data/weights/weight_0";
  Entries cut = good;
  cut[weight].resize(100);
  EXPECT_TRUE(rejects([&] { load(cut); }, {"stem.0.weight", "has 100"}));
  std::string bytes = read_file(kGated + "model.pt2");
  EXPECT_TRUE(
      rejects([&] { driver::load_model(scratch.write("cut.pt2", bytes.substr(0, 9000))); }, {"truncated"}));
  ++bytes[bytes.find(good.at(weight))];
  EXPECT_TRUE(
      rejects([&] { driver::load_model(scratch.write("flipped.pt2", bytes)); }, {"weight_0", "damaged"}));
}

TEST_F(Pt2, WeightsWithoutElementsAreSplitButNotRun) {
  Entries entries = entries_of(kGated);
  entries["model/data/weights/weight_0"].clear();
  const driver::Model model = load(entries);
  EXPECT_EQ(plan(model).partition.regions.size(), 5);
  EXPECT_TRUE(rejects([&] { interpret(model, {}); }, {"stem.0.weight", "fake or meta"}));
}

TEST_F(Pt2, SizesThatWereNotTracedAreRefused) {
  const driver::Model limits = driver::load_model(kCases + "limits/model.pt2");
  const auto call = [&](int a, int b, int c) {
    interpret(limits, {ones("args_0", a), ones("args_1", b), ones("args_2", c)});
  };
  EXPECT_NO_THROW(call(8, 17, 8));
  EXPECT_TRUE(rejects([&] { call(9, 19, 9); }, {"args_0.shape[0] <= 8"}));
  EXPECT_TRUE(rejects([&] { call(2, 5, 2); }, {"args_0.shape[0] >= 3"}));
  EXPECT_TRUE(rejects([&] { call(4, 9, 5); }, {"args_2.shape[0] == args_0.shape[0]"}));
  EXPECT_TRUE(rejects([&] { call(4, 8, 4); }, {"args_1.shape[0] =="}));
  EXPECT_TRUE(rejects(
      [&] { interpret(driver::load_model(kCases + "guards/model.pt2"), {ones("args_0", 5)}); }, {"% 2"}));
}

TEST_F(Pt2, GuardsMeanWhatTheyDoInPython) {
  const std::string size = "L['args'][0].size()[0]";
  // Each holds for a size of 4, and not for 8.
  for (const char* form :
       {"math.floor(0.3*torch.sym_float({0})) == 1", "math.ceil({0} / 3) != 3", "2 < {0} < 6",
        "abs(5 - {0}) <= 1", "max(1, 2, {0}) == 4", "round({0} / 1e1) == 0", "({0} if {0} > 5 else 0) == 0",
        "{0} + 2**3**2 == 516", "math.trunc(torch._sym_sqrt({0}*{0} + 1)) == 4",
        "L['args'][0].stride()[0]*{0} == 4"}) {
    const driver::Model model =
        load(replaced(entries_of(kCases + "guards/"), kProgram, "(" + size + " % 2) == 0",
                      fmt::format(fmt::runtime(form), size)));
    EXPECT_NO_THROW(interpret(model, {ones("args_0", 4)})) << form;
    EXPECT_TRUE(rejects([&] { interpret(model, {ones("args_0", 8)}); }, {"exported only for"})) << form;
  }
}

TEST_F(Pt2, AGuardThatCannotBeReadRefusesTheRunButNotTheSplit) {
  const driver::Model model =
      load(replaced(entries_of(kCases + "guards/"), kProgram, "% 2) == 0", "@ 2) == 0"));
  EXPECT_FALSE(plan(model).partition.regions.empty());
  EXPECT_TRUE(rejects([&] { interpret(model, {ones("args_0", 4)}); }, {"@ 2) == 0", "cannot check"}));
}

TEST_F(Pt2, GuardsOutlastPinning) {
  const driver::Model model = driver::load_model(kCases + "limits/model.pt2", {.shapes = {{"args_0", "4"}}});
  driver::export_model(model, model.format, scratch / "pinned.json");
  const std::vector inputs{ones("args_0", 4), ones("args_1", 9), ones("args_2", 5)};
  EXPECT_TRUE(rejects([&] { interpret(driver::load_model(scratch / "pinned.json"), inputs); },
                      {"exported only for"}));
}

TEST_F(Pt2, AnArgumentThatWasTracedAsAConstantCannotChange) {
  std::vector<NamedTensor> inputs = formats::load_tensors(kCases + "weights/in_0.npz");
  std::ranges::find(inputs, "scale", &NamedTensor::name)->tensor = Tensor::from_integers(DType::I64, {}, {4});
  EXPECT_TRUE(rejects([&] { interpret(driver::load_model(kCases + "weights/model.pt2"), inputs); },
                      {"'scale' is a constant"}));
}

TEST_F(Pt2, NativeJsonAndPlansComputeTheSame) {
  for (const CaseFolder& folder : cases_in(kCases)) {
    const driver::Model model = driver::load_model(folder.model);
    const std::vector<NamedTensor> inputs = formats::load_tensors(folder.inputs(0));
    const std::vector<NamedTensor> expected = interpret(model, inputs);
    driver::export_model(model, model.format, scratch / "copy.json");
    driver::export_regions(model, plan(model), model.format, scratch / "regions");
    for (const char* file : {"copy.json", "regions/plan.json"}) {
      const driver::Model copy = driver::load_model(scratch / file);
      std::vector<NamedTensor> given = inputs;
      // A constant that nothing reads is not written.
      std::erase_if(given, [](const NamedTensor& each) { return each.name == "scale"; });
      EXPECT_TRUE(std::ranges::equal(interpret(copy, given), expected, {}, &NamedTensor::tensor,
                                     &NamedTensor::tensor))
          << folder.name << " as " << file;
    }
  }
}

TEST_F(Pt2, ChangedDigitsGiveAResultOrAMessage) {
  std::mt19937 random(1);
  for (const char* name : {"views/", "weights/", "sizes/", "scan_and_map/"}) {
    const Entries good = entries_of(kCases + name);
    const std::vector<NamedTensor> inputs = formats::load_tensors(kCases + name + "in_0.npz");
    for (int round = 0; round < 40; ++round) {
      Entries entries = good;
      std::string& text = entries.at(round % 4 == 0 ? kWeights : kProgram);
      const std::size_t at = text.find_first_of("0123456789", random() % text.size());
      if (at != std::string::npos) text[at] = static_cast<char>('0' + (random() % 10));
      try {
        interpret(load(entries), inputs);
      } catch (const Error& error) {
        EXPECT_NE(error.kind(), ErrorKind::Bug) << name << round << ": " << error.what();
      }
    }
  }
}

/// One node, written by hand, on the input `x`.
Tensor apply_to(const Tensor& x, const std::string& node) {
  const std::string text = R"({"format": "cleave", "dialect": "aten", "functions": {"main": {"inputs": ["x"],
    "constants": [{"name": "at", "dtype": "int64", "data": [-1]}], "nodes": [{"outputs": ["y"], )" +
                           node + R"(}], "outputs": ["y"]}}})";
  return interpret(model_of(formats::parse_json_graph(text)), {{"x", x}})[0].tensor;
}

TEST(Aten, InputsNeedNoNames) {
  const Tensor x = Tensor::from_integers(DType::I32, {2}, {1, 2});
  EXPECT_EQ(apply_to(x, R"("op": "aten.add.Tensor", "inputs": ["x", "x"], "attributes": {"alpha": 2})"),
            Tensor::from_integers(DType::I32, {2}, {3, 6}));
  EXPECT_EQ(apply_to(x, R"("op": "aten.cat.default", "inputs": ["x", "at", "x"])"),
            Tensor::from_integers(DType::I64, {5}, {1, 2, -1, 1, 2}));
  EXPECT_TRUE(
      rejects([&] { apply_to(x, R"("op": "aten.relu.default", "inputs": ["x", "x"])"); }, {"2 inputs"}));
  EXPECT_TRUE(rejects(
      [&] {
        apply_to(x, R"("op": "aten.gelu.default", "inputs": ["x"], "attributes": {"approximate": "fast"})");
      },
      {"approximate 'fast'"}));
}

TEST(Aten, DropoutInTrainingIsRefused) {
  const auto drop = [] {
    apply_to(Tensor(),
             R"("op": "aten.dropout.default", "inputs": ["x"], "attributes": {"p": 0.5, "train": true})");
  };
  EXPECT_TRUE(rejects(drop, {"train=True", "eval()"}));
}

TEST(Aten, OnlySomeOpsCountIndicesFromTheEnd) {
  const Tensor x = Tensor::from_integers(DType::I32, {2, 1}, {1, 2});
  EXPECT_EQ(apply_to(x, R"("op": "aten.index.Tensor", "inputs": ["x", "at"])").to_integers(), Extents{2});
  EXPECT_THROW(apply_to(x, R"("op": "aten.embedding.default", "inputs": ["x", "at"])"), Error);
}

TEST(Aten, RandomOpsStayInTheirRanges) {
  const auto sorted = [](const std::string& node) {
    Extents values = apply_to(Tensor(), node).to_integers();
    std::ranges::sort(values);
    return values;
  };
  EXPECT_EQ(sorted(R"("op": "aten.randperm.default", "attributes": {"n": 5})"), (Extents{0, 1, 2, 3, 4}));
  const Extents drawn =
      sorted(R"("op": "aten.randint.low", "attributes": {"low": -2, "high": 1, "size": [500]})");
  EXPECT_EQ((Extents{drawn.front(), drawn.back()}), (Extents{-2, 0}));
}

std::string op_rows(const lower::aten::Ops& ops) {
  Names rows;
  for (const lower::aten::Op& op : ops) {
    std::vector<std::string_view> arguments = lower::aten::words_of(op.signature);
    std::erase(arguments, ";");
    const auto code = [](std::string_view word) { return fmt::format("`{}`", word); };
    rows.push_back(fmt::format("| {} | {} | {} |\n", join(lower::aten::words_of(op.names), ", ", code),
                               join(arguments, " ", std::identity()),
                               op.trait == lower::Rule::kHost ? "cut out to the CPU" : "compiled"));
  }
  std::ranges::sort(rows);
  return "| Ops | Arguments | On CUDA and OpenCL |\n|---|---|---|\n" + join(rows, "");
}

TEST(Aten, TheTableInTheDocsIsCurrent) {
  const char* path = "docs/reference/pytorch-ops.md";
  const std::string page =
      "# PyTorch ops\n\n"
      "These run, with each overload that has only these arguments, and with their twins that end in `_` or "
      "`_copy`.\n"
      "[PyTorch](pytorch.md#ops) gives the limits.\n"
      "`CLEAVE_UPDATE_DOCS=1 build/test-bin/pytorch_test --gtest_filter='Aten.*'` writes this page.\n\n" +
      op_rows(lower::aten::real_ops()) + "\n## On complex tensors\n\n" + op_rows(lower::aten::complex_ops());
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread runs.
  if (std::getenv("CLEAVE_UPDATE_DOCS") != nullptr) write_file(path, page);
  EXPECT_EQ(read_file(path), page);
}

}  // namespace
}  // namespace cleave
