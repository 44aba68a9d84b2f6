// Runs every case in each way. Cases come from this folder, from ../shared/cases, and from the folders that
// CLEAVE_CASES lists with colons between them.

#include "testing/cases.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <map>
#include <set>
#include <sstream>
#include <stdexcept>

#include "driver/compile_bundle.h"
#include "driver/model.h"
#include "driver/open_session.h"
#include "session/inputs.h"
#include "session/load_bundle.h"
#include "testing/devices.h"
#include "testing/failure.h"
#include "testing/lowering.h"
#include "testing/scratch.h"
#include "testing/tolerance.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;
using Named = std::vector<NamedTensor>;
using Runner = std::function<Named(const Named&)>;

constexpr const char* kOwnCases = "tests/cases";
constexpr const char* kSharedCases = "../shared/cases";
constexpr const char* kDevice = "opencl:0";

/// These ways open a session, as a user would. "split" has branches and bodies on OpenCL and the rest on the
/// cpu.
constexpr std::array kSessionWays{"cpu", "opencl", "cuda", "split", "bundle", "interpreter"};
/// These ways lower the graph as the file has it. Two make every size a symbol, which a session does only to
/// sizes that vary.
const std::map<std::string, lower::Mode> kLoweringWays{{"lowered", lower::Mode::Static},
                                                       {"lowered_symbolic", lower::Mode::Symbolic},
                                                       {"lowered_compiled", lower::Mode::CompiledSymbolic}};

struct Job : CaseFolder {
  std::string way;
};

void PrintTo(const Job& job, std::ostream* out) { *out << job.model << " on " << job.way; }

std::vector<fs::path> case_folders() {
  std::vector<fs::path> folders{kOwnCases};
  if (fs::exists(kSharedCases)) folders.emplace_back(kSharedCases);
  const char* more = std::getenv("CLEAVE_CASES");
  std::istringstream list(more != nullptr ? more : "");
  for (std::string folder; std::getline(list, folder, ':');) folders.emplace_back(folder);
  return folders;
}

bool has_custom_op(const CaseFolder& folder) { return folder.name.find("custom_op") != std::string::npos; }

/// Lowering alone has no state and no custom ops, so it takes only cases that need neither.
bool needs_no_session(const fs::path& root, const CaseFolder& folder) {
  constexpr std::array kGroups{"control_flow/", "structures/", "microsoft/",
                               "json/gate",     "json/newton", "real/"};
  if (root == kOwnCases || root == kSharedCases)
    return std::ranges::any_of(kGroups, [&](const char* group) { return folder.name.starts_with(group); });
  return folder.model.extension() == ".onnx" && !fs::exists(folder.config()) && !has_custom_op(folder);
}

std::vector<Job> all_jobs() {
  std::set<std::string> names;
  std::vector<Job> jobs;
  for (const fs::path& root : case_folders()) {
    for (const CaseFolder& folder : cases_in(root)) {
      if (!names.insert(folder.name).second) continue;
      for (const char* way : kSessionWays) jobs.push_back({folder, way});
      if (!needs_no_session(root, folder)) continue;
      for (const auto& [way, mode] : kLoweringWays) jobs.push_back({folder, way});
    }
  }
  return jobs;
}

/// The reason that not_yet.txt gives, or "".
std::string known_gap(const Job& job) {
  std::ifstream file(fs::path(kOwnCases) / "not_yet.txt");
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    std::string name;
    std::string way;
    std::string reason;
    std::getline(fields >> name >> way >> std::ws, reason);
    const bool covers = name.ends_with('/') ? job.name.starts_with(name) : job.name == name;
    if (covers && (way == "*" || way == job.way)) return reason;
  }
  return "";
}

plan::PlanOptions plan_options(const driver::Model& model, const Job& job) {
  plan::PlanOptions options{.device = job.way == "opencl" || job.way == "cuda" ? job.way : "cpu"};
  if (fs::exists(job.config())) options.config = job.config();
  if (job.way != "split") return options;
  for (const partition::Region& region : partition::partition(*model.graph).regions) {
    if (region.kind == partition::Kind::Branch || region.kind == partition::Kind::Body) {
      options.places.push_back(region.name + "=" + kDevice);
    }
  }
  return options;
}

session::Session by_way_of_a_bundle(const driver::Model& model, const session::SessionOptions& options) {
  const Scratch scratch;
  const std::string file = scratch.write("model.cleave", driver::compile_bundle(model, options).bytes);
  return session::Session(session::load_bundle(file, {.plugins = options.plugins}));
}

/// Makes a call for all the outputs, and then one for each output alone, whose results it returns.
Named run_for_each_output(session::Session& session, const Named& inputs) {
  session.run(inputs);
  const graph::Graph& graph = *session.plan().graph;
  Named outputs;
  for (const std::string& name : graph.output_names) {
    const graph::OutputSet one = session.select_outputs({&name, 1});
    const Tensors results = session.run(session::arrange_inputs(graph, inputs), {.outputs = one});
    std::ranges::move(session.name_outputs(results, one), std::back_inserter(outputs));
  }
  return outputs;
}

/// One session takes all the calls, as it would in use.
Runner session_runner(const Job& job) {
  const driver::Model model = driver::load_model(job.model);
  session::SessionOptions options{.plan = plan_options(model, job), .reference = job.way == "interpreter"};
  if (has_custom_op(job)) options.plugins = {"assign_blocks"};
  const auto session = std::make_shared<session::Session>(
      job.way == "bundle" ? by_way_of_a_bundle(model, options) : driver::open_session(model, options));
  const graph::Graph& graph = *session->plan().graph;
  if (job.way == "bundle" && graph.state.empty() && graph.output_names.size() > 1) {
    return [session](const Named& inputs) { return run_for_each_output(*session, inputs); };
  }
  return [session](const Named& inputs) { return session->run(inputs); };
}

const Tensor& tensor_named(const Named& tensors, const std::string& name) {
  const auto found = std::ranges::find(tensors, name, &NamedTensor::name);
  if (found == tensors.end()) throw std::runtime_error("no tensor is named " + name);
  return found->tensor;
}

/// Checks that inference gives every value an element type, and the outputs their true ones.
void expect_types(const graph::Graph& graph, const Tensors& outputs) {
  const std::vector<graph::Type> types = lower::infer_types(graph);
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    EXPECT_EQ(types[graph.body.results[k]].dtype, outputs[k].dtype()) << "output " << k;
  }
  graph::for_each_node(graph.body, [&](const graph::Node& node) {
    for (const graph::ValueId output : node.outputs) {
      EXPECT_TRUE(output == graph::kNoValue || types[output].dtype) << node.op << " " << node.name;
    }
  });
}

Runner lowering_runner(const Job& job) {
  const auto graph = std::make_shared<const graph::Graph>(formats::load_model(job.model).graph);
  return [graph, mode = kLoweringWays.at(job.way)](const Named& given) {
    Tensors inputs;
    for (const graph::ValueId input : graph->body.parameters)
      inputs.push_back(tensor_named(given, graph->values[input].name));
    const Tensors outputs = lower::run(*graph, inputs, mode);
    if (mode == lower::Mode::Static) expect_types(*graph, outputs);
    return graph::unpack_outputs(*graph, outputs);
  };
}

void run_case(const Job& job) {
  const Runner run = kLoweringWays.contains(job.way) ? lowering_runner(job) : session_runner(job);
  ASSERT_TRUE(fs::exists(job.inputs(0)));
  for (int call = 0; fs::exists(job.inputs(call)); ++call) {
    SCOPED_TRACE(job.inputs(call).string());
    const Named inputs = formats::load_tensors(job.inputs(call));
    if (!fs::exists(job.outputs(call))) {
      failure_of(ErrorKind::RunFailed, [&] { run(inputs); });
      continue;
    }
    const Named got = run(inputs);
    const Named want = formats::load_tensors(job.outputs(call));
    EXPECT_EQ(got.size(), want.size());
    for (const auto& [name, tensor] : want)
      EXPECT_EQ(difference({tensor_named(got, name)}, {tensor}), "") << "in output " << name;
  }
}

class Case : public testing::TestWithParam<Job> {};

TEST_P(Case, GivesItsExpectedOutputs) {
  const Job& job = GetParam();
  const std::string gap = known_gap(job);
  if (gap.starts_with("slow:")) GTEST_SKIP() << gap;
  if (is_absent_gpu(job.way)) GTEST_SKIP() << "there is no " << job.way;
  try {
    run_case(job);
  } catch (const Error& error) {
    if (!gap.empty() && error.exit_code() == 2) GTEST_SKIP() << gap;
    FAIL() << error.what();
  }
  EXPECT_EQ(gap, "") << "it is not refused any more: remove it from not_yet.txt";
}

std::string test_name(const testing::TestParamInfo<Job>& info) {
  std::string name = info.param.name + "_on_" + info.param.way;
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(All, Case, testing::ValuesIn(all_jobs()), test_name);

TEST(SharedCases, AreAmongTheCases) {
  if (!fs::exists(kSharedCases)) GTEST_SKIP() << "there is no " << kSharedCases;
  const auto is_shared = [](const Job& job) { return job.model.string().starts_with(kSharedCases); };
  EXPECT_TRUE(std::ranges::any_of(all_jobs(), is_shared));
}

}  // namespace
}  // namespace cleave
