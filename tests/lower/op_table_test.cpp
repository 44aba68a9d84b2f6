#include <gtest/gtest.h>

#include <cstdlib>

#include "lower/onnx/rules.h"
#include "support/error.h"
#include "support/files/file.h"

namespace cleave::lower {
namespace {

std::string op_table() {
  std::string page =
      "# ONNX ops\n\n"
      "These are the ops that run, besides If, Loop, Scan and SequenceMap. [ONNX support](onnx.md) gives the "
      "limits.\n"
      "`CLEAVE_UPDATE_DOCS=1 build/test-bin/lower_test --gtest_filter='OpTable.*'` writes this page.\n\n"
      "| Op | CPU | CUDA and OpenCL | Attributes |\n|---|---|---|---|\n";
  for (const Rule& rule : onnx::all_rules()) {
    const bool host = rule.trait == Rule::kHost;
    const bool routine = host || rule.trait == Rule::kHostOrKernels;
    page += fmt::format("| {} | {} | {} | {} |\n", rule.op, routine ? "routine" : "compiled",
                        host ? "cut out to the CPU" : "compiled", rule.attributes);
  }
  return page;
}

TEST(OpTable, InTheDocsIsCurrent) {
  const char* path = "docs/reference/onnx-ops.md";
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread runs.
  if (std::getenv("CLEAVE_UPDATE_DOCS") != nullptr) write_file(path, op_table());
  EXPECT_EQ(read_file(path), op_table());
}

}  // namespace
}  // namespace cleave::lower
