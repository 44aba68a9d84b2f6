// The values that quantised ops give are checked in tests/python/quantized_test.py. These tests are of the
// code and the memory that they get.

#include <algorithm>
#include <array>
#include <functional>
#include <tuple>

#include "codegen/cpu/emit.h"
#include "codegen/cpu/llvm/machine.h"
#include "codegen/cpu/schedule_launches.h"
#include "codegen/cpu/tabulate.h"
#include "codegen/gpu/generate.h"
#include "codegen/gpu/recipes/recipe.h"
#include "compile/harness.h"
#include "lower/formulas/quantized_products.h"
#include "lower/packed_constants.h"
#include "tensor/weight.h"
#include "testing/failure.h"

namespace cleave::fixtures {
namespace {

using namespace ir;

constexpr std::int64_t kDepth = 256;
constexpr std::int64_t kColumns = 192;

/// Bytes from the whole range of the type, or from `-limit` to `limit`.
Tensor random_bytes(Sketch& sketch, DType dtype, const Extents& shape, std::int64_t limit = 0) {
  std::vector<std::int64_t> values(element_count(shape));
  for (std::int64_t& value : values) {
    const auto number = static_cast<std::int64_t>(sketch.random());
    value =
        limit != 0 ? (number % ((2 * limit) + 1)) - limit : (number % 256) - (dtype == DType::I8 ? 128 : 0);
  }
  return as_weight(Tensor::from_integers(dtype, shape, values));
}

void write_integer_product(Sketch& s, std::int64_t limit = 0) {
  const Expr a = s.input(plain_form(random_bytes(s, DType::U8, {21, kDepth})));
  const Expr b = s.builder.constant(random_bytes(s, DType::I8, {kDepth, kColumns}, limit));
  s.finish({lower::integer_matmul(a, scalar(s.builder, DType::U8, 3), b, std::nullopt)});
}

lower::BlockQuantized nibbles(Sketch& s, const Tensor& bytes) {
  return {.codes = {s.builder.constant(bytes), 4, kDepth},
          .scales = s.real_weights({kColumns, kDepth / 32}),
          .zero_points = scalar(s.builder, DType::U8, 8),
          .axis = 1,
          .block_size = 32};
}

void write_block_product(Sketch& s) {
  const Expr a = s.input(s.reals({21, kDepth}));
  s.finish({lower::rounded_block_matmul(a, nibbles(s, random_bytes(s, DType::U8, {kColumns, kDepth / 2})))});
}

/// The assembly of the kernels that have a product.
std::string assembly_for(const Sketch& sketch, const std::string& triple, const std::string& cpu) {
  using namespace codegen::cpu;
  const Target target = named_target(triple, cpu);
  auto [program, kernels] = sketch.assembly();
  tabulate(program, kernels, target);
  std::string text;
  for (const Schedule& schedule : schedule_launches(program, kernels, target)) {
    if (schedule.kernel.product == kernel::kNoExpr) continue;
    text += compile_module(target, Output::Assembly, DiskCache(),
                           [&](Code& code) { emit_kernel(code, schedule, "product"); });
  }
  return text;
}

TEST(IntegerProducts, UseEachTargetsDotInstructions) {
  Sketch bytes;
  write_integer_product(bytes);
  Sketch blocks;
  write_block_product(blocks);
  for (const Sketch* sketch : {&bytes, &blocks}) {
    EXPECT_TRUE(mentions(assembly_for(*sketch, "x86_64-linux-gnu", "znver4"), {"vpdpbusd", "%zmm"}));
    EXPECT_TRUE(
        mentions(assembly_for(*sketch, "x86_64-linux-gnu", "alderlake"), {"{vex}\tvpdpbusd", "%ymm"}));
    EXPECT_TRUE(mentions(assembly_for(*sketch, "x86_64-linux-gnu", "skylake-avx512"), {"vpmaddwd", "%zmm"}));
    EXPECT_TRUE(mentions(assembly_for(*sketch, "aarch64-linux-gnu", "neoverse-n1"), {"\tsdot"}));
    EXPECT_TRUE(mentions(assembly_for(*sketch, "aarch64-linux-gnu", "neoverse-v1"), {"\tusdot"}));
  }
}

TEST(Tiles, OfThreeVectorsStayInVectorsAcrossTheBranchesOfTheirTail) {
  Sketch sketch;
  // A sine has a branch for large angles.
  sketch.finish({map(ScalarOp::Sin, {matmul(sketch.input({8, 16}), sketch.weights({16, 24}))}) *
                 sketch.input({8, 24})});
  const std::string assembly = assembly_for(sketch, "x86_64-linux-gnu", "haswell");
  EXPECT_TRUE(mentions(assembly, {"sinf"}));
  EXPECT_EQ(assembly.find("vinsertps"), std::string::npos);
  EXPECT_TRUE(sketch.matches_interpreter(1e-6));
}

TEST(IntegerProducts, DepthwiseConvolutionsUseDotInstructionsToo) {
  Sketch s;
  const Expr x = move_axis(s.input(plain_form(random_bytes(s, DType::U8, {1, 6, 7, 96}))), -1, 1);
  const Expr weights = s.builder.constant(random_bytes(s, DType::I8, {96, 1, 3, 3}, 64));
  const lower::Window window(2, {.taps = 3});
  s.finish({move_axis(lower::integer_conv(x, std::nullopt, weights, std::nullopt, window, 96), 1, -1)});
  EXPECT_TRUE(mentions(assembly_for(s, "x86_64-linux-gnu", "haswell"), {"vpmaddubsw"}));
  EXPECT_TRUE(mentions(assembly_for(s, "x86_64-linux-gnu", "znver4"), {"vpdpbusd", "%zmm"}));
  EXPECT_TRUE(mentions(assembly_for(s, "aarch64-linux-gnu", "neoverse-v1"), {"\tusdot"}));
}

/// A layer whose scales and zero points depend on `number`.
Expr write_quantized_layer(Sketch& s, Expr x, int number) {
  const Expr zero = scalar(s.builder, DType::U8, 100 + number);
  const Expr scale = scalar(s.builder, DType::F32, 0.03 + (0.001 * number));
  const Expr weights = s.builder.constant(random_bytes(s, DType::I8, {kDepth, kDepth}));
  const Expr sums = lower::integer_matmul(x, zero, weights, std::nullopt);
  const Expr codes = lower::to_codes(cast(sums, DType::F32) * (scale * 0.01), zero);
  return lower::to_codes(tanh(lower::dequantize(codes, scale, zero)) / scale, zero);
}

TEST(QuantizedLayers, ShuffleATableInPlaceOfAnActivation) {
  Sketch sketch;
  sketch.finish({write_quantized_layer(sketch, sketch.input({21, kDepth}, DType::U8), 0)});
  for (const auto& [triple, cpu, shuffle, division] :
       {std::tuple("x86_64", "haswell", "vpshufb", "vdivps"),
        std::tuple("x86_64", "znver4", "vpshufb", "vdivps"),
        std::tuple("aarch64", "neoverse-n1", "\ttbl", "fdiv")}) {
    const std::string text = assembly_for(sketch, std::string(triple) + "-linux-gnu", cpu);
    EXPECT_TRUE(mentions(text, {shuffle}));
    EXPECT_EQ(text.find(division), std::string::npos) << cpu;
  }
}

TEST(QuantizedLayers, StoreTheirCodesForSeveralReaders) {
  Sketch s;
  const Expr codes = write_quantized_layer(s, s.input({21, kDepth}, DType::U8), 0);
  const Expr real =
      lower::dequantize(codes, scalar(s.builder, DType::F32, 0.5), scalar(s.builder, DType::U8, 3));
  s.finish({slice(real, 1, 0, 100) + 1, slice(real, 1, 100, 156) + 2});
  const kernel::Kernel product = s.assembly().kernels.at(0);
  EXPECT_EQ(product.buffers.back(), DType::U8);
  EXPECT_TRUE(s.matches_interpreter());
}

TEST(QuantizedLayers, ShareTheirCodeWhateverTheirScales) {
  Sketch sketch;
  Expr x = sketch.input({21, kDepth}, DType::U8);
  for (int number = 0; number < 4; ++number) x = write_quantized_layer(sketch, x, number);
  sketch.finish({x});
  EXPECT_EQ(sketch.program().host_kernels.size(), 1);
  EXPECT_TRUE(sketch.matches_interpreter());
}

TEST(NarrowWeights, SixteenLevelsAreATableInRegisters) {
  constexpr std::array<double, 16> kLevels{0, 1, 3, 2, 7, 6, 5, 4, 9, 8, 15, 14, 13, 12, 11, 10};
  Sketch s;
  lower::BlockQuantized weights = nibbles(s, random_bytes(s, DType::U8, {kColumns, kDepth / 2}));
  weights.zero_points.reset();
  weights.levels = kLevels;
  s.finish({lower::dense(s.input({1, kDepth}), lower::decode(weights))});
  for (const char* cpu : {"haswell", "znver4"})
    EXPECT_TRUE(mentions(assembly_for(s, "x86_64-linux-gnu", cpu), {"vperm"}));
}

TEST(IntegerProducts, SumPairsIn16BitsOnlyIfTheWeightsCannotSaturateThem) {
  // 2 * 255 * 64 is 32,640, and 2 * 255 * 65 is 33,150.
  for (const std::int64_t limit : {64, 65}) {
    Sketch sketch;
    write_integer_product(sketch, limit);
    EXPECT_EQ(assembly_for(sketch, "x86_64-linux-gnu", "haswell").find("vpmaddubsw") != std::string::npos,
              limit == 64);
  }
}

TEST(IntegerProducts, UnsignedWeightsOf7BitsCannotSaturateEither) {
  for (const std::int64_t largest : {127, 128, 129}) {
    Sketch sketch;
    std::vector<std::int64_t> codes(kDepth * kColumns);
    for (std::int64_t& code : codes) code = sketch.random() % 2 == 0 ? 0 : largest;
    const Expr a = sketch.input(Tensor::from_integers(DType::U8, {21, kDepth}, {255}));
    const Expr b =
        sketch.builder.constant(as_weight(Tensor::from_integers(DType::U8, {kDepth, kColumns}, codes)));
    sketch.finish({lower::integer_matmul(a, std::nullopt, b, std::nullopt)});
    EXPECT_EQ(assembly_for(sketch, "x86_64-linux-gnu", "haswell").find("vpmaddubsw") != std::string::npos,
              largest <= 128);
    const std::vector<std::int64_t> sums = sketch.run()[0].to_integers();
    for (std::int64_t column = 0; column < kColumns; ++column) {
      std::int64_t want = 0;
      for (std::int64_t term = 0; term < kDepth; ++term) want += 255 * codes[(term * kColumns) + column];
      ASSERT_EQ(sums[column], want) << largest;
    }
  }
}

/// One processor for each kind and width of dot instruction.
std::vector<codegen::cpu::Target> emulated_processors() {
  using namespace codegen::cpu;
  std::vector<Target> targets;
  for (const char* cpu : {"znver4", "alderlake", "skylake-avx512"})
    targets.push_back(emulated_target(named_target("x86_64-linux-gnu", cpu)));
  for (const char* cpu : {"neoverse-n1", "neoverse-v1"})
    targets.push_back(emulated_target(named_target("aarch64-linux-gnu", cpu)));
  return targets;
}

int count_kernels_with_dots(const Sketch& sketch, const codegen::cpu::Target& target) {
  auto [program, kernels] = sketch.assembly();
  int count = 0;
  for (const codegen::cpu::Schedule& schedule : schedule_launches(program, kernels, target)) {
    const auto* tiling = std::get_if<codegen::cpu::Tiling>(&schedule.shape);
    count += tiling != nullptr && tiling->dots ? 1 : 0;
  }
  return count;
}

/// The rows are open. The products have each mix of signs, and end in a part of a panel and of a step. The
/// last one's weights overflow the cache.
void write_ragged_products(Sketch& s, std::int64_t rows) {
  Exprs results;
  for (const auto& [a_type, b_type, depth, columns] : {std::tuple{DType::U8, DType::I8, 131, 83},
                                                       {DType::I8, DType::I8, 66, 70},
                                                       {DType::I8, DType::U8, 301, 17},
                                                       {DType::U8, DType::U8, 700, 400}}) {
    const Expr a = s.input({Symbol{0}, depth}, a_type);
    s.inputs.back() = plain_form(random_bytes(s, a_type, {rows, depth}));
    results.push_back(lower::integer_matmul(a, scalar(s.builder, a_type, 3),
                                            s.builder.constant(random_bytes(s, b_type, {depth, columns})),
                                            s.builder.constant(random_bytes(s, b_type, {columns}))));
  }
  s.finish(results);
}

void write_integer_convolution(Sketch& s) {
  const Expr x = s.input(plain_form(random_bytes(s, DType::U8, {1, 7, 9, 8})));
  const Expr w = s.builder.constant(random_bytes(s, DType::I8, {75, 7, 3, 3}));
  s.finish({lower::integer_conv(x, scalar(s.builder, DType::U8, 101), w, std::nullopt,
                                lower::Window(2, {.taps = 3}), 1)});
}

TEST(IntegerProducts, MatchTheInterpreterWithEachKindOfDotInstruction) {
  Sketch many_rows({13});
  write_ragged_products(many_rows, 13);
  Sketch one_row({1});
  write_ragged_products(one_row, 1);
  Sketch convolution;
  write_integer_convolution(convolution);
  Sketch blocks;
  write_block_product(blocks);
  for (int number = 0; const codegen::cpu::Target& target : emulated_processors()) {
    SCOPED_TRACE(number++);
    for (const Sketch* sketch : {&many_rows, &one_row, &convolution, &blocks}) {
      EXPECT_EQ(count_kernels_with_dots(*sketch, target), std::ssize(sketch->function.body.results));
      EXPECT_TRUE(sketch->matches_interpreter(1e-6, target));
    }
  }
}

/// Whether the weight is held once, in no more bytes than it came in, and the program has no large value or
/// constant beside it.
testing::AssertionResult stays_narrow(const Sketch& sketch, const Tensor& weight) {
  const runtime::Program program = sketch.program();
  if (weight.weight()->bytes_held() != weight.byte_size())
    return testing::AssertionFailure() << "it holds " << weight.weight()->bytes_held() << " bytes";
  for (const kernel::Kernel& kernel : sketch.assembly().kernels) {
    if (kernel::extent_of(kernel.axes).offset() >= weight.size() / 4)
      return testing::AssertionFailure() << "it runs " << to_string(kernel);
  }
  std::int64_t bytes = 0;
  for (const runtime::SlotInfo& slot : program.slots) bytes += slot.constant ? slot.constant->byte_size() : 0;
  // The scales of blocks of 32 add a quarter to 4-bit codes.
  if (bytes > weight.byte_size() * 4 / 3)
    return testing::AssertionFailure() << "its constants take " << bytes << " bytes";
  return testing::AssertionSuccess();
}

/// Weights from `-limit` to `limit` around `middle`, but for a few neighbours at either end of the range.
Tensor small_bytes_with_outliers(Sketch& sketch, DType dtype, const Extents& shape, std::int64_t limit) {
  const std::int64_t middle = dtype == DType::U8 ? 128 : 0;
  std::vector<std::int64_t> values = plain_form(random_bytes(sketch, DType::I8, shape, limit)).to_integers();
  const std::int64_t columns = shape[1];
  for (int count = 0; count < 12; ++count) {
    // Four times 32 or twice 64 is the most that fits, and 33 and 65 are the least that do not.
    const std::int64_t outlier = std::array{32, -32, 33, -33, 64, -64, 65, -65, 127, -128, 127, -128}[count];
    const std::int64_t column = (count * 37) % columns;
    const std::int64_t first = (count * 8) % (shape[0] - 7);
    for (std::int64_t row = first; row < first + 8; ++row) values[(row * columns) + column] = outlier;
  }
  values.back() = values[values.size() - 1 - columns] = -128;
  for (std::int64_t& value : values) value += middle;
  return as_weight(Tensor::from_integers(dtype, shape, values));
}

TEST(IntegerProducts, SmallWeightsShare16BitSumsAndOutliersStayExact) {
  codegen::cpu::Target target = codegen::cpu::host_target();
  if (target.dot != codegen::cpu::Dot::Pairs && target.dot != codegen::cpu::Dot::Vnni)
    GTEST_SKIP() << "only x86 sums products in 16 bits";
  target.dot = codegen::cpu::Dot::Pairs;
  for (const DType dtype : {DType::I8, DType::U8}) {
    for (const auto& [depth, limit, steps] :
         {std::array{256, 20, 2}, {256, 45, 1}, {101, 20, 2}, {102, 45, 1}}) {
      Sketch sketch;
      // The first row gives the largest sums that there can be.
      Tensor rows = plain_form(random_bytes(sketch, DType::U8, {7, depth}));
      std::fill_n(rows.elements<std::uint8_t>().begin(), depth, UINT8_MAX);
      const Tensor weight = small_bytes_with_outliers(sketch, dtype, {depth, 200}, limit);
      const std::vector<std::int64_t> a = rows.to_integers();
      const std::vector<std::int64_t> b = plain_form(weight).to_integers();
      std::vector<std::int64_t> want(7 * 200);
      for (std::size_t at = 0; at < want.size(); ++at) {
        for (std::size_t k = 0; k < static_cast<std::size_t>(depth); ++k)
          want[at] += (a[(at / 200 * depth) + k] - 3) * (b[(k * 200) + (at % 200)] - 5);
      }
      sketch.finish(
          {lower::integer_matmul(sketch.input(rows), scalar(sketch.builder, DType::U8, 3),
                                 sketch.builder.constant(weight), scalar(sketch.builder, dtype, 5))});
      EXPECT_EQ(sketch.run(target)[0].to_integers(), want) << name_of(dtype) << " " << depth;

      auto [program, kernels] = sketch.assembly();
      int usual_steps = 0;
      for (const codegen::cpu::Schedule& schedule : schedule_launches(program, kernels, target)) {
        if (const auto* tiling = std::get_if<codegen::cpu::Tiling>(&schedule.shape))
          usual_steps += tiling->usual_steps;
      }
      EXPECT_EQ(usual_steps, steps) << name_of(dtype) << " " << depth;
    }
  }
}

TEST(IntegerProducts, EachRowOfAConvolutionsWindowHasItsOwnOutliers) {
  for (const std::int64_t groups : {1, 2}) {
    Sketch sketch;
    const Expr x = sketch.input(Tensor::from_integers(DType::U8, {1, 7 * groups, 9, 9}, {255}));
    const Tensor weight = small_bytes_with_outliers(sketch, DType::I8, {96, 63}, 20).reshaped({96, 7, 3, 3});
    Tensor extreme = plain_form(weight);
    for (std::int64_t filter = 0; filter < 96; filter += 19) {
      for (std::int64_t channel = 0; channel < 7; ++channel)
        extreme.elements<std::int8_t>()[(filter * 63) + (channel * 9) + (filter % 9)] = 127;
    }
    sketch.finish({lower::integer_conv(x, std::nullopt, sketch.builder.constant(extreme), std::nullopt,
                                       lower::Window(2, {.taps = 3}), groups)});
    EXPECT_TRUE(sketch.matches_interpreter()) << groups;
  }
}

TEST(IntegerProducts, AnUnsignedWeightIsHeldOnceAndKeepsItsValues) {
  Sketch sketch;
  const Tensor weight = random_bytes(sketch, DType::U8, {kDepth, kColumns});
  const std::vector<std::int64_t> codes = plain_form(weight).to_integers();
  const Expr a = sketch.input(plain_form(random_bytes(sketch, DType::U8, {21, kDepth})));
  sketch.finish({lower::integer_matmul(a, std::nullopt, sketch.builder.constant(weight), std::nullopt)});
  EXPECT_TRUE(stays_narrow(sketch, weight));
  EXPECT_EQ(plain_form(weight).to_integers(), codes);
  EXPECT_TRUE(sketch.matches_interpreter());
}

TEST(NarrowWeights, StayInTheirStoredWidth) {
  using Product = std::function<Expr(Sketch&, Expr, const Tensor&)>;
  const auto check = [](const std::function<Tensor(Sketch&)>& make_weight, const Product& product) {
    Sketch sketch;
    const Tensor weight = make_weight(sketch);
    sketch.finish({product(sketch, sketch.input(sketch.reals({3, kDepth})), weight)});
    EXPECT_TRUE(stays_narrow(sketch, weight)) << describe(weight);
    EXPECT_TRUE(sketch.matches_interpreter(1e-5)) << describe(weight);
  };
  for (const DType dtype : {DType::F16, DType::BF16}) {
    check([&](Sketch& s) { return as_weight(s.reals({kDepth, kColumns}, dtype)); },
          [](Sketch& s, Expr x, const Tensor& w) {
            return matmul(x, cast(s.builder.constant(w), DType::F32));
          });
  }
  check([](Sketch& s) { return random_bytes(s, DType::U8, {kColumns, kDepth}); },
        [](Sketch& s, Expr x, const Tensor& w) {
          const Expr real = lower::dequantize(s.builder.constant(w), s.real_weights({kColumns, 1}),
                                              scalar(s.builder, DType::U8, 7));
          return matmul(x, transpose(real, {1, 0}));
        });
  // The parts together hold every element, so the row-major form goes.
  check([](Sketch& s) { return as_weight(s.reals({kDepth, kColumns}, DType::F16)); },
        [](Sketch& s, Expr x, const Tensor& w) {
          const Exprs parts = split(cast(s.builder.constant(w), DType::F32), 0, {kDepth - 3, 3});
          return matmul(x, concat({parts[1], parts[0]}, 0) / 3);
        });
  const auto make_nibbles = [](Sketch& s) { return random_bytes(s, DType::U8, {kColumns, kDepth / 2}); };
  check(make_nibbles,
        [](Sketch& s, Expr x, const Tensor& w) { return lower::dense(x, lower::decode(nibbles(s, w))); });
  // These scales and zero points are too few to count as weights themselves.
  check(make_nibbles, [](Sketch& s, Expr x, const Tensor& w) {
    lower::BlockQuantized weights = nibbles(s, w);
    weights.scales = s.builder.constant(s.reals({kColumns, 2}, DType::F16));
    weights.zero_points = s.builder.constant(random_bytes(s, DType::U8, {kColumns, 2}));
    weights.block_size = kDepth / 2;
    return lower::dense(x, lower::decode(weights));
  });
  check(make_nibbles,
        [](Sketch& s, Expr x, const Tensor& w) { return lower::rounded_block_matmul(x, nibbles(s, w)); });
  check(
      [](Sketch& s) {
        const Tensor bytes = plain_form(random_bytes(s, DType::U8, {kDepth * kColumns / 2}));
        return as_weight(Tensor::from_packed(DType::I4, {kDepth, kColumns}, bytes));
      },
      [](Sketch& s, Expr x, const Tensor& w) {
        return matmul(x, lower::decode({.codes = lower::constant_item(s.builder, w).tensor(),
                                        .scales = s.real_weights({kDepth / 32, kColumns}),
                                        .block_size = 32}));
      });
}

TEST(IntegerProducts, InBlocksAreTiledOnAGpu) {
  Sketch sketch;
  sketch.builder.source.device = 1;
  write_block_product(sketch);
  const std::vector<kernel::Kernel> kernels = sketch.assembly().kernels;
  EXPECT_TRUE(mentions(codegen::gpu::generate(kernels.back(), codegen::gpu::Language::Cuda, "product").text,
                       {"left_tile", "right_tile", "totals"}));
}

TEST(NarrowWeights, AFloat16ProductReachesAGpusLibraryAsFloat16) {
  for (const bool is_scaled : {false, true}) {
    SCOPED_TRACE(is_scaled);
    Sketch sketch;
    sketch.builder.source.device = 1;
    const Expr x = sketch.input(sketch.reals({512, kDepth}, DType::F16));
    const Expr w = sketch.builder.constant(as_weight(sketch.reals({kDepth, kColumns}, DType::F16)));
    const Expr factor = is_scaled ? (w * 0.125) + 1 : w;
    sketch.finish({cast(matmul(cast(x, DType::F32), cast(factor, DType::F32)), DType::F16)});
    const std::vector<kernel::Kernel> kernels = sketch.assembly().kernels;
    ASSERT_EQ(kernels.size(), 1);
    const auto recipes = codegen::gpu::recipes_for(kernels[0], [](DType) { return true; });
    ASSERT_TRUE(recipes[0].method.product);
    EXPECT_EQ(recipes[0].method.product->left.dtype, DType::F16);
    EXPECT_EQ(recipes[0].method.product->right.dtype, DType::F16);
  }
}

}  // namespace
}  // namespace cleave::fixtures
