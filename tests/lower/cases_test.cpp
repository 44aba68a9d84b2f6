// The cases that cases_test runs as a user would, here in the interpreter and with symbolic sizes.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "formats/formats.h"
#include "lower/harness.h"
#include "lower/lower.h"
#include "support/error.h"

namespace cleave::lower {
namespace {

namespace fs = std::filesystem;

Tensors load(const fs::path& path, const std::vector<std::string>& names) {
  const std::vector<NamedTensor> all = formats::load_tensors(path);
  Tensors tensors;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(all, name, &NamedTensor::name);
    if (found == all.end()) reject("{} lacks '{}'", path.string(), name);
    tensors.push_back(found->tensor);
  }
  return tensors;
}

/// Every value gets an element type, and those of the outputs are true.
void check_types(const graph::Graph& graph, const Tensors& outputs) {
  const std::vector<graph::Type> types = infer_types(graph);
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    EXPECT_EQ(types[graph.body.results[k]].dtype, outputs[k].dtype()) << "output " << k;
  }
  graph::for_each_node(graph.body, [&](const graph::Node& node) {
    for (const graph::ValueId output : node.outputs) {
      EXPECT_TRUE(output == graph::kNoValue || types[output].dtype) << node.op << " " << node.name;
    }
  });
}

void check_case(const fs::path& folder, Mode mode) {
  const fs::path onnx = folder / "model.onnx";
  const graph::Graph graph = formats::load_model(exists(onnx) ? onnx : folder / "model.json").graph;
  std::vector<std::string> input_names;
  input_names.reserve(graph.body.parameters.size());
  for (const graph::ValueId input : graph.body.parameters) input_names.push_back(graph.values[input].name);
  for (int n = 0; exists(folder / fmt::format("in_{}.npz", n)); ++n) {
    const Tensors inputs = load(folder / fmt::format("in_{}.npz", n), input_names);
    const fs::path outputs = folder / fmt::format("out_{}.npz", n);
    if (exists(outputs)) {
      const Tensors expected = load(outputs, graph.output_names);
      EXPECT_EQ(difference(run(graph, inputs, mode), expected), "") << "run " << n;
      if (n == 0 && mode == Mode::Static) check_types(graph, expected);
      continue;
    }
    try {
      run(graph, inputs, mode);
      ADD_FAILURE() << "run " << n << " did not fail";
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::RunFailed) << "run " << n << ": " << error.what();
    }
  }
}

class Cases : public testing::TestWithParam<Mode> {
 protected:
  static void check(const std::vector<fs::path>& folders) {
    if (folders.empty()) GTEST_SKIP() << "the cases are not here";
    for (const fs::path& folder : folders) {
      SCOPED_TRACE(folder.string());
      EXPECT_NO_THROW(check_case(folder, GetParam()));
    }
  }
};

TEST_P(Cases, ControlFlow) { check(folders_in("tests/cases/control_flow")); }

TEST_P(Cases, Structures) { check(folders_in("tests/cases/structures")); }

TEST_P(Cases, NativeFormat) { check({"tests/cases/json/gate", "tests/cases/json/newton"}); }

TEST_P(Cases, RealModels) { check(folders_in("../shared/cases/real")); }

TEST_P(Cases, FromTheEnvironment) {
  const char* paths = std::getenv("CLEAVE_CASES");  // NOLINT(concurrency-mt-unsafe): no other thread runs.
  if (paths == nullptr) GTEST_SKIP() << "CLEAVE_CASES is not set";
  std::istringstream list(paths);
  for (std::string path; std::getline(list, path, ':');) check(folders_in(path));
}

INSTANTIATE_TEST_SUITE_P(, Cases, testing::Values(Mode::Static, Mode::Symbolic, Mode::CompiledSymbolic),
                         [](const auto& each) { return name_of(each.param); });

}  // namespace
}  // namespace cleave::lower
