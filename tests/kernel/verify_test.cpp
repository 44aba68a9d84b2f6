#include "kernel/verify.h"

#include <functional>

#include "testing/failure.h"

namespace cleave::kernel {
namespace {

using ir::ScalarOp;

constexpr Symbol kRows{0};
constexpr Symbol kRow{1};
constexpr Symbol kTerm{2};
constexpr Symbol kPicked{3};

/// b2[row] = sum(b1[b0[row], term] * b1[0, term] for term < 8)
Kernel gathered_dot() {
  return {.buffers = {DType::I64, DType::F16, DType::F32},
          .input_count = 2,
          .parameter_count = 1,
          .symbol_count = 4,
          .axes = {{kRow, kRows}},
          .exprs = {{DType::I64, Load{0, kRow}},
                    {DType::I64, Lookup{kPicked, 0, 5, 0}},
                    {DType::F32, Load{1, Dim(kPicked) * 8 + kTerm}},
                    {DType::F32, Load{1, kTerm}},
                    {DType::F32, Apply{ScalarOp::Mul, {2, 3}}},
                    {DType::F32, Reduction{ir::ReduceOp::Sum, {{kTerm, 8}}, 4}}},
          .stores = {{2, kRow, 5}},
          .fault_count = 1};
}

testing::AssertionResult finds(std::string_view breach, const std::function<void(Kernel&)>& damage) {
  Kernel kernel = gathered_dot();
  damage(kernel);
  return reports_a_bug([&] { verify(kernel); }, {breach});
}

TEST(VerifyKernel, AcceptsASoundOne) { EXPECT_NO_THROW(verify(gathered_dot())); }

TEST(VerifyKernel, FindsExpressionsOutOfOrder) {
  EXPECT_TRUE(finds("e4: it reads e5, which does not come before it",
                    [](Kernel& k) { k.exprs[4].node = Apply{ScalarOp::Mul, {2, 5}}; }));
  EXPECT_TRUE(
      finds("e0: s3 is used before it is defined", [](Kernel& k) { k.exprs[0].node = Load{0, kPicked}; }));
  EXPECT_TRUE(finds("store 0: it reads e6", [](Kernel& k) { k.stores[0].value = 6; }));
}

TEST(VerifyKernel, FindsWrongTypes) {
  EXPECT_TRUE(
      finds("e2: its type is float16, but must be float32", [](Kernel& k) { k.exprs[2].type = DType::F16; }));
  EXPECT_TRUE(finds("e4: e0 is int64, but must be float32",
                    [](Kernel& k) { k.exprs[4].node = Apply{ScalarOp::Mul, {0, 3}}; }));
  EXPECT_TRUE(finds("e4: its type is float32, but must be bool",
                    [](Kernel& k) { k.exprs[4].node = Apply{ScalarOp::Less, {2, 3}}; }));
  EXPECT_TRUE(
      finds("e4: mul has 1 operands", [](Kernel& k) { k.exprs[4].node = Apply{ScalarOp::Mul, {2}}; }));
  EXPECT_TRUE(finds("e5 is float32, but must be bool", [](Kernel& k) { k.needed = 5; }));
}

TEST(VerifyKernel, FindsSymbolsOutOfScope) {
  EXPECT_TRUE(
      finds("store 0: it varies with s2 outside its reduction", [](Kernel& k) { k.stores[0].value = 4; }));
  EXPECT_TRUE(finds("store 0: it varies with s2", [](Kernel& k) { k.stores[0].offset = kTerm; }));
  EXPECT_TRUE(finds("s1 is defined twice", [](Kernel& k) { k.axes.push_back({kRow, 2}); }));
  EXPECT_TRUE(finds("s2, which is not a parameter", [](Kernel& k) { k.axes[0].extent = kTerm; }));
  EXPECT_TRUE(finds("s3, but there are 3 symbols", [](Kernel& k) { k.symbol_count = 3; }));
}

TEST(VerifyKernel, FindsWrongBuffersAndFaults) {
  EXPECT_TRUE(finds("e3: b2 is not an input", [](Kernel& k) { k.exprs[3].node = Load{2, kTerm}; }));
  EXPECT_TRUE(finds("store 0: b1 is not an output", [](Kernel& k) { k.stores[0].buffer = 1; }));
  EXPECT_TRUE(finds("e1: it reports fault 0, but there are 0", [](Kernel& k) { k.fault_count = 0; }));
}

TEST(VerifyKernel, FindsAFalsePromiseToTheBackends) {
  EXPECT_TRUE(finds("e4, is not a sum of products", [](Kernel& k) { k.product = 4; }));
  EXPECT_TRUE(finds("not serial", [](Kernel& k) { k.stores[0].combine = ScalarOp::Add; }));
}

}  // namespace
}  // namespace cleave::kernel
