#include "codegen/gpu/products.h"

#ifdef CLEAVE_HAS_NVRTC

#include <array>
#include <future>

#include "codegen/gpu/cuda_stand_in/assembler.h"
#include "codegen/gpu/generate.h"
#include "codegen/gpu/with_stand_in.h"
#include "testing/scratch.h"

namespace cleave {
namespace {

class StandIn : public WithStandIn<OnDevice> {};
INSTANTIATE_TEST_SUITE_P(SecondGpu, StandIn, testing::Values("cuda:1"));

TEST_P(StandIn, ListsEachGpuAndWhyOneCannotBeUsed) {
  EXPECT_EQ(plugins.find("gpu").value().name, "cuda:0");
  EXPECT_EQ(device->info().description, "stand-in sm_75");
  EXPECT_TRUE(mentions(failure_of([&] { plugins.open("cuda:2"); }), {"cannot compile for sm_35"}));
}

TEST_P(StandIn, GivesIdleBuffersBackBeforeItRunsOutOfMemory) {
  set_memory(1 << 20);
  device->upload(device->allocate(600'000), "abcd", 4);
  const runtime::DeviceBuffer kept = device->allocate(800'000);
  EXPECT_TRUE(mentions(failure_of([&] { device->allocate(600'000); }), {"3: cuda:1: out of memory"}));
  EXPECT_TRUE(device->allocate(1000));
}

TEST_P(StandIn, AFailedKernelFailsTheRunAndAReopenedDeviceWorks) {
  const Matmul matmul{1, 2, 3, 4};
  Sketch s = matmul.sketch();
  fail_next_kernel();
  const std::string message = failure_of([&] { run(s); });
  EXPECT_TRUE(mentions(message, {"3: cuda:1: cuEventSynchronize failed with CUDA_ERROR_LAUNCH_FAILED"}));
  device = nullptr;
  device = plugins.open("cuda:1");
  run(s);
  EXPECT_TRUE(are_close(s.tensors[3], matmul.by_hand(s)));
}

TEST_P(StandIn, CopiesDoNotWaitForKernelsThatLeaveTheirBuffersAlone) {
  // The stand-in runs only what is waited for, so a kernel that has not failed yet has not run.
  const runtime::DeviceBuffer read = device->upload("abcd", 4);
  const runtime::DeviceBuffer written = device->allocate(4);
  const runtime::DeviceModule module = device->build(
      "extern \"C\" __global__ void __launch_bounds__(1, 1)\nmove(const int* from, int* to) { *to = *from; "
      "}");
  const std::array buffers = {&read, &written};
  fail_next_kernel();
  device->launch(module.function("move"), 1, 1, buffers, {}, std::span(buffers).last(1));

  std::string bytes(4, '?');
  device->download(bytes.data(), read, 4);
  EXPECT_EQ(bytes, "abcd");
  device->download(bytes.data(), device->upload("wxyz", 4), 4);
  EXPECT_EQ(bytes, "wxyz");

  std::promise<std::exception_ptr> done;
  device->start_download({{{bytes.data(), &written, 4}}}).notify([&](const std::exception_ptr& failure) {
    done.set_value(failure);
  });
  const std::exception_ptr failure = done.get_future().get();
  ASSERT_TRUE(failure);
  EXPECT_TRUE(mentions(failure_of([&] { std::rethrow_exception(failure); }), {"CUDA_ERROR_LAUNCH_FAILED"}));
  EXPECT_TRUE(mentions(failure_of([&] { device->finish(); }), {"CUDA_ERROR_LAUNCH_FAILED"}));
}

TEST_P(StandIn, TheHostDoesNotRunAheadWithoutEnd) {
  const runtime::DeviceModule module =
      device->build("extern \"C\" __global__ void __launch_bounds__(1, 1)\nidle() {}");
  const runtime::DeviceFunction idle = module.function("idle");
  fail_next_kernel();
  int launches = 0;
  const std::string failure = failure_of([&] {
    for (; launches < 1000; ++launches) device->launch(idle, 1, 1, {}, {});
  });
  EXPECT_TRUE(mentions(failure, {"CUDA_ERROR_LAUNCH_FAILED"}));
  EXPECT_GT(launches, 256);
  EXPECT_LE(launches, 512);
}

TEST_P(StandIn, AProductWithNoTailNeedsNoKernel) {
  for (const DType type : {DType::F32, DType::F16}) {
    const Matmul matmul{1, 300, 220, 270, type};
    Sketch s = matmul.sketch();
    s.kernel.stores[0].value = s.kernel.product;
    const int before = counts().products;
    EXPECT_TRUE(run_best(s).passes.empty());
    EXPECT_EQ(counts().products, before + 1);
    s.tensors[2] = Tensor::from_doubles(type, {270}, {0});
    std::vector<double> actual = s.tensors[3].to_doubles();
    for (double& value : actual) value = std::max(value, 0.0);
    EXPECT_TRUE(actual == matmul.by_hand(s));
  }
}

TEST_P(StandIn, Tf32IsUsedOnlyWhenAskedForAndCublasCanBeTurnedOff) {
  const auto product_with = [&](const char* variable, const char* value) {
    const Variable set(variable, value);
    device = nullptr;
    device = plugins.open(GetParam());
    Sketch s = Matmul{1, 256, 256, 256}.sketch();
    s.tensors[0] = Tensor::from_doubles(DType::F32, {std::int64_t{256} * 256}, {1 + 0x1p-13});
    s.tensors[1] = Tensor::from_doubles(DType::F32, {std::int64_t{256} * 256}, {1});
    s.tensors[2] = Tensor::from_doubles(DType::F32, {256}, {0});
    const bool used_library = run_best(s).product.has_value();
    return std::pair(used_library, s.tensors[3].double_at(0));
  };
  EXPECT_EQ(product_with("CLEAVE_TF32", ""), std::pair(true, 256 + 0x1p-5));
  EXPECT_EQ(product_with("CLEAVE_TF32", "1"), std::pair(true, 256.0));
  EXPECT_EQ(product_with("CLEAVE_CUBLAS", "0"), std::pair(false, 256 + 0x1p-5));
  EXPECT_FALSE(plugins.open("cuda:1")->can_multiply(DType::BF16));
  EXPECT_TRUE(plugins.open("cuda:0")->can_multiply(DType::BF16));
}

TEST_P(StandIn, CompiledCodeIsCachedForEachGpuAndRebuiltIfDamaged) {
  const Scratch folder;
  const Variable cache("CLEAVE_CACHE_DIR", folder.path().c_str());
  const auto compilations_for = [&](const Matmul& matmul) {
    const int before = counts().compilations;
    Sketch s = matmul.sketch();
    run(s);
    EXPECT_TRUE(are_close(s.tensors[3], matmul.by_hand(s)));
    return counts().compilations - before;
  };
  EXPECT_EQ(compilations_for({1, 2, 3, 4}), 1);
  EXPECT_EQ(compilations_for({1, 2, 3, 5}), 1);
  EXPECT_EQ(compilations_for({1, 2, 3, 4}), 0);

  for (const auto& entry : std::filesystem::directory_iterator(folder.path())) {
    std::filesystem::resize_file(entry, entry.file_size() - 100);
  }
  EXPECT_EQ(compilations_for({1, 2, 3, 4}), 1);
  EXPECT_EQ(compilations_for({1, 2, 3, 4}), 0);
  device = plugins.open("cuda:0");
  EXPECT_EQ(compilations_for({1, 2, 3, 4}), 1);
}

TEST_P(StandIn, AnIndexReachesBeyondFourGibibytes) {
  constexpr std::int64_t kFar = (std::int64_t{1} << 32) + 12;
  Sketch s;
  const Symbol i = s.axis(2);
  const auto byte = s.load(s.input(Tensor(DType::U8, {0})), i * kFar);
  s.store(s.output(DType::U8, 2), i, byte);
  const codegen::gpu::Function function = codegen::gpu::generate(s.kernel, device->language(), "f");
  const runtime::DeviceBuffer huge = device->allocate(kFar + 1);
  const runtime::DeviceBuffer result = device->allocate(2);
  device->upload(huge, "a", 1);
  device->upload(huge, "z", 1, kFar);
  device->launch(device->build(codegen::gpu::prelude(device->language()) + function.text).function("f"), 1,
                 function.group_size, std::array{&huge, &result, &result}, std::array<std::int64_t, 1>{});
  std::string bytes(2, '?');
  device->download(bytes.data(), result, 2);
  EXPECT_EQ(bytes, "az");
}

TEST(Nvrtc, TheLargestTilesStayInRegisters) {
  const std::vector<Sketch> sketches = {Matmul{1, 2000, 100, 2000}.sketch(),
                                        Convolution{8, 256, 100}.sketch(),
                                        Matmul{16, 1, 1, 512, DType::F64, false, true}.sketch()};
  std::string source = codegen::gpu::prelude(runtime::Language::Cuda);
  for (std::size_t i = 0; i < sketches.size(); ++i) {
    source +=
        codegen::gpu::generate(sketches[i].kernel, runtime::Language::Cuda, "f" + std::to_string(i)).text;
  }
  ASSERT_TRUE(mentions(source, {"f32 sums[8][8]"}) && mentions(source, {"f64 sums[4][4]"}));
  for (const std::string architecture : {"sm_75", "sm_90", "sm_120"}) {
    EXPECT_EQ(stand_in::assembly_faults(source, architecture), "");
  }
}

TEST(Nvrtc, ASpillIsNoticed) {
  std::string source =
      codegen::gpu::prelude(runtime::Language::Cuda) +
      codegen::gpu::generate(Matmul{1, 2000, 100, 2000}.sketch().kernel, runtime::Language::Cuda, "f").text;
  // Four blocks on a multiprocessor leave each thread 64 registers.
  source.replace(source.find("(256, 1)"), 8, "(256, 4)");
  EXPECT_TRUE(mentions(stand_in::assembly_faults(source, "sm_75"), {"sm_75: f:", "spill"}));
}

}  // namespace
}  // namespace cleave

#else

TEST(Nvrtc, TheLargestTilesStayInRegisters) { GTEST_SKIP() << "there was no CUDA Toolkit to build with"; }

#endif
