#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "compile/harness.h"
#include "ir/interpret.h"

namespace cleave::fixtures {
namespace {

using namespace ir;

constexpr std::int64_t kSide = 14;
constexpr std::int64_t kChannels = 32;

bool uses_winograd(const Sketch& sketch) {
  return std::ranges::any_of(sketch.assembly().kernels,
                             [](const kernel::Kernel& kernel) { return kernel.needed != kernel::kNoExpr; });
}

float& element(Tensor& image, std::int64_t row, std::int64_t column, std::int64_t channel) {
  return image.elements<float>()[(((row * kSide) + column) * kChannels) + channel];
}

/// Convolves x[batch, position, channel] with w[filter, channel, tap], without padding.
Expr convolve_line(Expr x, Expr w, std::int64_t dilation) {
  Coordinate sliding = along(1, 4);
  sliding.steps[2] = dilation;
  const Expr windows = view(x, {x.size(0), x.size(1) - ((w.size(2) - 1) * dilation), w.size(2), x.size(2)},
                            {along(0, 4), sliding, along(3, 4)});
  return contract(windows, {0, 1, 3, 4}, w, {2, 4, 3}, 3);
}

/// Each output must be as near the interpreter's as it would be with nothing else in its tile.
void expect_only_its_window_counts(Sketch& sketch, Expr result) {
  sketch.finish({result});
  const std::vector<double> want = interpret(sketch.function, sketch.inputs)[0].to_doubles();
  const std::vector<double> got = sketch.run()[0].to_doubles();
  for (std::size_t at = 0; at < want.size(); ++at) {
    if (std::isnan(want[at])) {
      ASSERT_TRUE(std::isnan(got[at])) << "at " << at;
    } else if (want[at] == 0 || std::isinf(want[at])) {
      ASSERT_EQ(got[at], want[at]) << "at " << at;
    } else {
      ASSERT_NEAR(got[at], want[at], 4e-4 + (1e-5 * std::abs(want[at]))) << "at " << at;
    }
  }
}

void expect_only_its_window_counts(Sketch& sketch, const Tensor& image, const Tensor& weights) {
  expect_only_its_window_counts(sketch,
                                convolve(halo(sketch.input(image)), sketch.builder.constant(weights)));
}

TEST(Winograd, TilesCoverTheImageAndKeepTheTail) {
  for (const Extents& shape : {Extents{1, 8, 8, 32}, {2, 14, 11, 64}, {1, 7, 12, 40}, {9, 4, 4, 32}}) {
    Sketch sketch;
    const Expr x = sketch.input(to_shape(shape));
    const Expr sum =
        convolve(halo(x), sketch.real_weights({shape[3], shape[3], 3, 3})) + sketch.weights({shape[3]});
    sketch.finish({sum, maximum(sum + x, 0.0)});
    EXPECT_TRUE(uses_winograd(sketch)) << to_string(shape);
    EXPECT_TRUE(sketch.matches_interpreter(4e-6)) << to_string(shape);
  }
}

TEST(Winograd, TheSizesMayBeOpen) {
  // The last three are too small to gain, or to hold a tile.
  for (const Extents& sizes :
       {Extents{1, 16, 16}, {2, 14, 11}, {9, 4, 4}, {1, 5, 5}, {2, 3, 40}, {0, 8, 8}}) {
    Sketch sketch(sizes);
    Tensor image = sketch.reals({sizes[0], sizes[1], sizes[2], kChannels});
    if (image.size() > 0) image.elements<float>()[image.size() / 2] = std::numeric_limits<float>::quiet_NaN();
    const Expr x = sketch.input({Symbol{0}, Symbol{1}, Symbol{2}, kChannels});
    sketch.inputs[0] = image;
    sketch.finish({convolve(halo(x), sketch.real_weights({kChannels, kChannels, 3, 3})) + x});
    EXPECT_TRUE(uses_winograd(sketch));
    EXPECT_TRUE(sketch.matches_interpreter(4e-6)) << to_string(sizes);
  }
}

TEST(Winograd, ItsTailMayReadAConstantInAnotherOrder) {
  Sketch sketch;
  const Expr x = sketch.input({1, 14, 14, 64});
  sketch.finish({convolve(halo(x), sketch.real_weights({64, 64, 3, 3})) +
                 transpose(sketch.weights({1, 64, 14, 14}), {0, 2, 3, 1})});
  EXPECT_TRUE(uses_winograd(sketch));
  EXPECT_TRUE(sketch.matches_interpreter(4e-6));
}

TEST(Winograd, AnOddInputReachesOnlyItsOwnWindows) {
  using Limits = std::numeric_limits<float>;
  // Rows and columns 10 and 11 lie in two tiles each.
  for (const float odd : {Limits::quiet_NaN(), Limits::infinity(), 1e6F, 1e3F}) {
    Sketch sketch;
    Tensor image = sketch.reals({1, kSide, kSide, kChannels});
    element(image, 0, 3, 0) = element(image, 9, 12, 17) = odd;
    SCOPED_TRACE(odd);
    expect_only_its_window_counts(sketch, image, sketch.reals({kChannels, kChannels, 3, 3}));
    EXPECT_TRUE(uses_winograd(sketch));
  }
}

TEST(Winograd, AWindowOfZerosGivesZero) {
  Sketch sketch;
  Tensor image = sketch.reals({1, kSide, kSide, kChannels});
  for (std::int64_t row = 0; row < kSide; ++row) std::fill_n(&element(image, row, 5, 0), 6 * kChannels, 0);
  expect_only_its_window_counts(sketch, image, sketch.reals({kChannels, kChannels, 3, 3}));
  EXPECT_TRUE(uses_winograd(sketch));
}

TEST(Winograd, AWeightOfZeroHidesItsInput) {
  for (const std::int64_t sparse_channels : {std::int64_t{1}, kChannels}) {
    Sketch sketch;
    Tensor image = Tensor::from_doubles(DType::F32, {1, kSide, kSide, kChannels},
                                        std::vector<double>(kSide * kSide * kChannels));
    element(image, 5, 6, 0) = 0.7F;
    Tensor weights = sketch.reals({kChannels, kChannels, 3, 3});
    for (std::int64_t channel = 0; channel < sparse_channels; ++channel)
      std::fill_n(&weights.elements<float>()[channel * 9], 5, 0);
    expect_only_its_window_counts(sketch, image, weights);
    EXPECT_EQ(uses_winograd(sketch), sparse_channels == 1);
  }
}

TEST(Winograd, AnOutlierIsSeenWhateverTheWeights) {
  using Reweigh = float (*)(std::int64_t filter, std::int64_t channel, std::int64_t tap);
  // The outlier is in channel 3. One filter is far louder than the others, or that channel has only one tap.
  for (const Reweigh factor :
       std::array<Reweigh, 2>{[](std::int64_t filter, std::int64_t channel, std::int64_t) {
                                return filter != 0 && channel != 3 ? 1e-4F : 1.0F;
                              },
                              [](std::int64_t, std::int64_t channel, std::int64_t tap) {
                                return channel == 3 && tap != 4 ? 1e-9F : 1.0F;
                              }}) {
    Sketch sketch;
    Tensor image = sketch.reals({1, kSide, kSide, kChannels});
    element(image, 6, 6, 3) = 1e6;
    Tensor weights = sketch.reals({kChannels, kChannels, 3, 3});
    for (std::int64_t at = 0; at < weights.size(); ++at)
      weights.elements<float>()[at] *= factor(at / 9 / kChannels, at / 9 % kChannels, at % 9);
    expect_only_its_window_counts(sketch, image, weights);
  }
}

struct Line {
  std::int64_t batch, length, channels, filters, taps, dilation;
};

TEST(Winograd, LinesMayHaveLongAndDilatedWindows) {
  // Those with few channels are cut into strips, and the first has enough of them for threads to share.
  for (const Line& line : {Line{4, 1250, 32, 32, 5, 1},
                           {1, 700, 40, 32, 7, 3},
                           {2, 350, 64, 64, 3, 2},
                           {1, 700, 32, 32, 11, 5},
                           {1, 650, 32, 48, 4, 12},
                           {2, 43, 192, 160, 5, 1},
                           {2, 300, 288, 64, 10, 2},
                           {1, 100, 32, 288, 8, 1}}) {
    Sketch sketch;
    const Expr x = sketch.input(sketch.reals({line.batch, line.length, line.channels}));
    const Expr sum =
        convolve_line(x, sketch.real_weights({line.filters, line.channels, line.taps}), line.dilation);
    sketch.finish({maximum(sum + sketch.weights({line.filters}), 0.0) + sketch.input(sum.shape())});
    SCOPED_TRACE(line.taps);
    EXPECT_TRUE(uses_winograd(sketch));
    EXPECT_TRUE(sketch.matches_interpreter(4e-6));
  }
}

TEST(Winograd, TheLengthOfALineMayBeOpen) {
  // A strip of 32 channels has 576 outputs, and needs two more pixels after their windows.
  for (const Line& line : {Line{2, 1300, 32, 32, 7, 2},
                           {1, 590, 32, 32, 7, 2},
                           {1, 589, 32, 32, 7, 2},
                           {0, 600, 32, 32, 7, 2},
                           {2, 61, 288, 32, 7, 2},
                           {1, 13, 288, 32, 7, 2}}) {
    Sketch sketch({line.batch, line.length - 12});
    const Expr x = sketch.input({Symbol{0}, Symbol{1}, line.channels});
    sketch.inputs[0] = sketch.reals({line.batch, line.length - 12, line.channels});
    const Expr padded = pad(x, {0, 6, 0}, {0, 6, 0}, scalar(sketch.builder, DType::F32, 0));
    sketch.finish({convolve_line(padded, sketch.real_weights({line.filters, line.channels, line.taps}),
                                 line.dilation)});
    SCOPED_TRACE(line.length);
    EXPECT_TRUE(uses_winograd(sketch));
    EXPECT_TRUE(sketch.matches_interpreter(4e-6));
  }
}

TEST(Winograd, AnOddInputOfALineReachesOnlyItsOwnWindows) {
  using Limits = std::numeric_limits<float>;
  for (const Line& line : {Line{2, 700, 32, 32, 7, 3}, {2, 130, 288, 32, 5, 1}}) {
    Sketch sketch;
    Tensor image = sketch.reals({line.batch, line.length, line.channels});
    const auto pixel = [&](std::int64_t at) { return &image.elements<float>()[at * line.channels]; };
    // They lie at each place of a tile, and at the end of a strip.
    std::int64_t at = 10;
    for (const float odd : {Limits::quiet_NaN(), Limits::infinity(), 1e6F, 1e3F}) *pixel(at += 25) = odd;
    *pixel(line.length == 700 ? 596 : 129) = Limits::quiet_NaN();
    std::fill_n(pixel(line.length + 40), 30 * line.channels, 0);
    const Expr weights = sketch.real_weights({line.filters, line.channels, line.taps}) * 0.25;
    expect_only_its_window_counts(sketch, convolve_line(sketch.input(image), weights, line.dilation));
    EXPECT_TRUE(uses_winograd(sketch));
  }
}

TEST(Winograd, TheTransformedWeightsOfLinesShareALimitedMemory) {
  // Each takes 14 MiB once it is transformed, so three fit.
  Sketch sketch({64});
  const Expr x = sketch.input({1, Symbol{0}, 512});
  Exprs results;
  for (int i = 0; i < 4; ++i) results.push_back(convolve_line(x, sketch.real_weights({512, 512, 7}), i + 1));
  sketch.finish(results);
  EXPECT_EQ(
      std::ranges::count_if(sketch.assembly().kernels,
                            [](const kernel::Kernel& kernel) { return kernel.needed != kernel::kNoExpr; }),
      3);
}

TEST(Winograd, IsNotUsedWithAnInfiniteWeight) {
  Sketch sketch;
  Tensor weights = sketch.reals({kChannels, kChannels, 3, 3});
  weights.elements<float>()[4] = std::numeric_limits<float>::infinity();
  expect_only_its_window_counts(sketch, sketch.reals({1, kSide, kSide, kChannels}), weights);
}

}  // namespace
}  // namespace cleave::fixtures
