#include "codegen/cpu/emit.h"
#include "codegen/cpu/llvm/machine.h"
#include "codegen/cpu/schedule_launches.h"
#include "compile/harness.h"
#include "testing/failure.h"

namespace cleave::fixtures {
namespace {

using namespace ir;

TEST(Products, SmallMatricesGiveTheProductByHand) {
  Sketch sketch;
  const Expr a = sketch.input(Tensor::from_doubles(DType::F32, {2, 3}, {1, 2, 3, 4, 5, 6}));
  sketch.finish(
      {matmul(a, sketch.builder.constant(Tensor::from_doubles(DType::F32, {3, 2}, {7, 8, 9, 10, 11, 12})))});
  EXPECT_EQ(sketch.run()[0].to_doubles(), (std::vector<double>{58, 64, 139, 154}));
}

TEST(Products, TilesCoverRaggedEdges) {
  for (const auto& [rows, depth, columns] : {std::array{1, 33, 70}, {7, 5, 3}, {13, 9, 41}, {50, 700, 130}}) {
    Sketch sketch;
    const Expr a = sketch.input({rows, depth});
    const Expr b = sketch.input({depth, columns});
    sketch.finish({matmul(a, b),
                   maximum(matmul(a, sketch.weights({depth, columns})) + sketch.weights({columns}), 0.0)});
    EXPECT_TRUE(sketch.matches_interpreter()) << rows << " x " << depth << " x " << columns;
  }
}

TEST(Products, OneRowReadsEveryTermOfLargeWeights) {
  // Such weights are read in two or four streams. These depths leave a rest, and the last takes two runs.
  for (const auto& [depth, columns] : {std::array{513, 200}, {1027, 80}, {4999, 16}}) {
    Sketch sketch({1});
    const Expr weights = sketch.weights({depth, columns});
    sketch.finish(
        {matmul(sketch.input({1, depth}), weights), matmul(sketch.input({Symbol{0}, depth}), weights)});
    EXPECT_TRUE(sketch.matches_interpreter()) << depth;
  }
}

TEST(Products, LargeWeightsAreHeldIn16BitsOnlyIfThatIsExact) {
  constexpr std::int64_t kDepth = 400;
  constexpr std::int64_t kColumns = 390;
  // The last weight needs the range of bfloat16, the digits or the subnormals of float16, or float32.
  for (const auto& [last, held] : {std::pair{0x1p20F, DType::BF16},
                                   {1025.0F, DType::F16},
                                   {0x3ffp-24F, DType::F16},
                                   {0x3ffp-25F, DType::F32},
                                   {2049.0F, DType::F32}}) {
    for (const std::int64_t rows : {1, 37}) {
      Sketch sketch({rows});
      std::vector<double> values(kColumns * kDepth);
      for (double& value : values) value = static_cast<double>(sketch.random() % 7) - 3;
      values.back() = last;
      const Expr table =
          sketch.builder.constant(Tensor::from_doubles(DType::F32, {kColumns, kDepth}, values));
      const Expr x = sketch.input({Symbol{0}, kDepth});
      // Each row picks out one term, so the results are exact. The first takes the last term.
      const std::span<float> picks = sketch.inputs[0].elements<float>();
      std::ranges::fill(picks, 0);
      for (std::int64_t row = 0; row < rows; ++row) picks[((row + 1) * kDepth) - 1 - (row * 10)] = 1;
      const Expr indices = sketch.input(Tensor::from_integers(DType::I64, {2}, {5, kColumns - 1}));
      sketch.finish({contract(x, {0, 2}, table, {1, 2}, 2), take(table, indices, 0)});
      const codegen::cpu::Target host = codegen::cpu::host_target();
      std::vector<DType> types;
      for (const runtime::SlotInfo& slot : sketch.program().slots) {
        if (slot.constant && slot.constant->size() >= kColumns * kDepth) types.push_back(slot.dtype);
      }
      EXPECT_EQ(types, std::vector{held == DType::F16 && !host.widens_float16 ? DType::F32 : held}) << last;
      EXPECT_TRUE(sketch.matches_interpreter()) << last;
    }
  }
}

TEST(Products, TheTailOfALargeResultMayReadRowsColumnsAndElements) {
  Sketch sketch({23});
  const Expr product = matmul(sketch.input({Symbol{0}, 8}), sketch.weights({8, 50}));
  const Expr shifted = product - sketch.input({Symbol{0}, 1}) + sketch.input({Symbol{0}, 50});
  sketch.finish({select(shifted > 0, shifted * sketch.weights({50}), -product), cast(shifted, DType::F16)});
  EXPECT_TRUE(sketch.matches_interpreter());
}

TEST(Products, BatchedAndSharedWeightsDoNotShareAKernel) {
  Sketch sketch;
  const Expr x = sketch.input({2, 48, 64});
  // It keeps the first two axes apart, so the two kernels differ only in their weights' offsets.
  const Expr bias = sketch.weights({48, 64});
  sketch.finish({contract(x, {0, 1, 3}, sketch.weights({2, 64, 64}), {0, 3, 2}, 3) + bias,
                 contract(x, {0, 1, 3}, sketch.weights({64, 64}), {3, 2}, 3) + bias});
  EXPECT_TRUE(sketch.matches_interpreter());
}

TEST(Products, SizesMayBeArguments) {
  for (const Extents& sizes : {Extents{1, 1, 1}, {5, 0, 20}, {0, 4, 20}, {9, 6, 7}, {31, 17, 50}}) {
    Sketch sketch(sizes);
    const Expr a = sketch.input({Symbol{0}, Symbol{1}});
    sketch.finish({matmul(a, sketch.input({Symbol{1}, Symbol{2}}))});
    EXPECT_TRUE(sketch.matches_interpreter()) << to_string(sizes);
  }
}

TEST(Products, ConvolutionsOfAnyWindowAndStride) {
  for (const auto& [taps, stride] : {std::array{1, 2}, {3, 1}, {3, 2}, {5, 3}}) {
    Sketch sketch;
    const Expr image = transpose(sketch.input({2, 3, 11, 9}), {0, 2, 3, 1});
    sketch.finish(
        {transpose(convolve(halo(image), sketch.weights({20, 3, taps, taps}), stride), {0, 3, 1, 2})});
    EXPECT_TRUE(sketch.matches_interpreter()) << taps << " taps, stride " << stride;
  }
}

std::string assembly_of_a_product(const std::string& triple, const std::string& cpu) {
  using namespace codegen::cpu;
  Sketch sketch;
  const Expr a = sketch.input({60, 64});
  sketch.finish({matmul(a, sketch.input({64, 192}))});
  const Target target = named_target(triple, cpu);
  const Schedule schedule =
      schedule_kernel(sketch.assembly().kernels.at(0), std::vector<std::optional<Tensor>>(2), target);
  return compile_module(target, Output::Assembly, DiskCache(),
                        [&](Code& code) { emit_kernel(code, schedule, "product"); });
}

TEST(Targets, UseTheirWidestVectors) {
  EXPECT_TRUE(mentions(assembly_of_a_product("x86_64-linux-gnu", "haswell"), {"vfmadd", "%ymm"}));
  EXPECT_TRUE(mentions(assembly_of_a_product("x86_64-linux-gnu", "skylake-avx512"), {"vfmadd", "%zmm2"}));
  EXPECT_TRUE(mentions(assembly_of_a_product("aarch64-linux-gnu", "neoverse-n1"), {"fmla", ".4s"}));
}

TEST(Targets, CompareFloat16InWholeVectorsOfFloat32) {
  using namespace codegen::cpu;
  Sketch sketch;
  sketch.finish({reduce(ReduceOp::Max, sketch.input({5, 131}, DType::F16), {1})});
  const auto assembly_for = [&](const std::string& triple, const std::string& cpu) {
    const Target target = named_target(triple, cpu);
    auto [program, kernels] = sketch.assembly();
    const Schedule schedule = schedule_launches(program, kernels, target).at(0);
    return compile_module(target, Output::Assembly, DiskCache(),
                          [&](Code& code) { emit_kernel(code, schedule, "max"); });
  };
  EXPECT_FALSE(mentions(assembly_for("x86_64-linux-gnu", "haswell"), {"vpinsrw"}));
  EXPECT_TRUE(mentions(assembly_for("x86_64-linux-gnu", "sapphirerapids"), {"vmaxps", "%zmm"}));
  EXPECT_TRUE(mentions(assembly_for("aarch64-linux-gnu", "neoverse-n1"), {"fcvtl", ".4s"}));
  EXPECT_TRUE(sketch.matches_interpreter());
}

TEST(Targets, OfAArch64UseWhatTheSystemAllowsWhateverTheCoreIsCalled) {
  using namespace codegen::cpu;
  // These are HWCAP_ASIMDHP, HWCAP_ASIMDDP, HWCAP_SVE and HWCAP2_I8MM.
  constexpr std::uint64_t kHalves = 0x400;
  constexpr std::uint64_t kDots = 0x100000;
  constexpr std::uint64_t kSve = 0x400000;
  constexpr std::uint64_t kMixedSigns = 0x2000;
  const auto target_of = [](const char* cpu, std::uint64_t hwcap, std::uint64_t hwcap2 = 0) {
    return named_target("aarch64-linux-gnu", cpu, aarch64_features(hwcap, hwcap2));
  };
  for (const char* cpu : {"generic", "neoverse-v2"}) {
    EXPECT_EQ(target_of(cpu, 0).dot, Dot::None) << cpu;
    EXPECT_EQ(target_of(cpu, kDots).dot, Dot::Sdot) << cpu;
    EXPECT_EQ(target_of(cpu, kDots, kMixedSigns).dot, Dot::Usdot) << cpu;
  }

  // Only SVE multiplies vectors of int64.
  Sketch sketch;
  const Expr x = sketch.input({64}, DType::I64);
  sketch.finish({x * x});
  for (const std::uint64_t hwcap : {kHalves, kHalves | kSve}) {
    const Target target = target_of("neoverse-v2", hwcap);
    auto [program, kernels] = sketch.assembly();
    const Schedule schedule = schedule_launches(program, kernels, target).at(0);
    const std::string assembly = compile_module(target, Output::Assembly, DiskCache(),
                                                [&](Code& code) { emit_kernel(code, schedule, "square"); });
    EXPECT_EQ(assembly.find("mul\tz") != std::string::npos, hwcap != kHalves) << assembly;
  }
}

TEST(Targets, AnUnknownProcessorIsRefusedWithTheNearestName) {
  EXPECT_TRUE(rejects([] { codegen::cpu::named_target("x86_64-linux-gnu", "hasswell"); },
                      {"'hasswell'", "'haswell'"}));
}

}  // namespace
}  // namespace cleave::fixtures
