#include "codegen/cpu/depthwise.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <vector>

#include "codegen/cpu/tiles/dot_sum.h"
#include "tensor/weight.h"

namespace cleave::codegen::cpu {
namespace {

using kernel::ExprId;
using kernel::Kernel;

/// x86 interleaves each 16 bytes of a register apart from the others, and only that takes one instruction.
constexpr int kSegmentBytes = 16;

/// The two factors, before they are widened.
struct Depthwise {
  ExprId pixels = kernel::kNoExpr;
  ExprId weights = kernel::kNoExpr;
  std::vector<kernel::Axis> taps;
};

std::optional<Depthwise> depthwise_of(const Kernel& kernel) {
  constexpr std::int64_t kMostTaps = 49;  // They are all written out.
  const std::optional<kernel::Product> product = kernel::product_of(kernel);
  if (!product || !product->blocks.empty() || kernel.axes.size() < 3 || product->batch.empty() ||
      product->batch.back().index != kernel.axes.back().index)
    return std::nullopt;
  const std::int64_t taps = extent_of(product->terms).constant().value_or(0);
  std::optional<ExprId> pixels = bytes_of(kernel, product->right);
  std::optional<ExprId> weights = bytes_of(kernel, product->left);
  if (taps < kDotTerms - 1 || taps > kMostTaps || !pixels || !weights ||
      kernel.exprs[*pixels].type == kernel.exprs[*weights].type)
    return std::nullopt;
  const std::vector<std::vector<Symbol>> axes = kernel::free_axes(kernel);
  const auto varies_along_line = [&](ExprId id) {
    return std::ranges::binary_search(axes[id], kernel.axes[kernel.axes.size() - 2].index);
  };
  if (varies_along_line(*weights)) std::swap(pixels, weights);
  if (varies_along_line(*weights)) return std::nullopt;
  return Depthwise{*pixels, *weights, product->terms};
}

/// Takes the elements of one half of each segment from `a` and `b` in turn.
Val interleave(Val a, Val b, int half) {
  const auto segment = static_cast<int>(kSegmentBytes / size_of(a.type));
  std::vector<int> picks(a.lanes);
  for (int lane = 0; lane < a.lanes; ++lane) {
    const int within = lane % segment;
    picks[lane] = (lane - within) + (half * segment / 2) + (within / 2) + (within % 2 * a.lanes);
  }
  return a.code->shuffle(a, b, picks);
}

/// In each segment, the part of index `i` has the channels from `4 * i` to `4 * i + 3`.
using Parts = std::array<Val, kDotTerms>;

/// Returns a factor's bytes for the four taps from `first` on. Zeros stand for the taps and the channels past
/// the end.
Parts interleaved_taps(Evaluator& evaluator, ExprId bytes, std::span<const kernel::Axis> axes, int first,
                       const Scope& scope, int lanes) {
  Code& code = *scope.symbols[scope.vector_axis->id].code;
  std::vector<Val> taps;
  for (int tap = first; tap < std::min<std::int64_t>(first + kDotTerms, extent_of(axes).offset()); ++tap) {
    Scope point = scope;
    point.bind_flat(axes, code.integer(tap));
    const Val given = code.splat(evaluator.value(bytes, point), scope.lanes);
    taps.push_back(lanes == given.lanes ? given
                                        : code.concat(given, code.splat(given.like(0), lanes - given.lanes)));
  }
  taps.resize(kDotTerms, code.splat(taps[0].like(0), lanes));
  Parts parts;
  for (int part = 0; part < kDotTerms; ++part) {
    const auto pairs = [&](int tap) {
      return code.reinterpret(interleave(taps[tap], taps[tap + 1], part / 2), DType::U16);
    };
    const Val low = pairs(0);
    parts[part] = code.reinterpret(interleave(low, pairs(2), part % 2), taps[0].type);
  }
  return parts;
}

/// Takes runs of elements from `a` and `b` in turn, until both are used up.
Val zip(Val a, Val b, int run) {
  std::vector<int> picks(2UL * a.lanes);
  for (int lane = 0; lane < std::ssize(picks); ++lane)
    picks[lane] = (lane / (2 * run) * run) + (lane % run) + (lane / run % 2 * a.lanes);
  return a.code->shuffle(a, b, picks);
}

/// Puts the channels of the parts' sums in their order again.
Val in_channel_order(const std::vector<DotSum>& sums) {
  constexpr int kRun = kSegmentBytes / kDotTerms;
  const auto pair = [&](int first) {
    const Val sum = sums[first].get();
    return zip(sum, sums[first + 1].get(), kRun);
  };
  const Val low = pair(0);
  return zip(low, pair(2), 2 * kRun);
}

}  // namespace

void choose_depthwise_dots(const Kernel& kernel, Constants constants, const Target& target, Nest& nest) {
  // Twice this many times 255 is the most that fits in an int16.
  constexpr int kLargestSafeWeight = 64;
  // A task takes whole cache lines of each pixel.
  constexpr std::int64_t kTaskChannels = 128;
  if (target.dot == Dot::None || target.dot == Dot::Sdot || kernel.serial || kernel.independent_axes ||
      nest.reduces_lane_by_lane)
    return;
  const std::optional<Depthwise> depthwise = depthwise_of(kernel);
  if (!depthwise || guess(kernel.axes.back().extent) < kSegmentBytes) return;
  nest.dots = true;
  nest.task_axes = static_cast<int>(kernel.axes.size()) - 2;
  nest.chunk = is_nonnegative(kTaskChannels - kernel.axes.back().extent) ? 0 : kTaskChannels;
  const kernel::Expr& weights = kernel.exprs[depthwise->weights];
  const auto* load = weights.as<kernel::Load>();
  if (weights.type == DType::I8 && load != nullptr && constants[load->buffer] &&
      spread_of(*constants[load->buffer]).largest_magnitude <= kLargestSafeWeight)
    nest.steps_in_16_bits = 1;
}

void emit_depthwise_line(Code& code, const Kernel& kernel, const Nest& nest, Evaluator& evaluator,
                         Scope& channels) {
  const auto [pixels, weights, taps] = depthwise_of(kernel).value();
  const kernel::Axis& line = kernel.axes[kernel.axes.size() - 2];
  const int lanes = std::max(static_cast<int>(std::bit_ceil<unsigned>(channels.lanes)), kSegmentBytes);
  const bool fills_dots = channels.lanes >= kSegmentBytes / 2;
  evaluator.hoist(channels);
  std::vector<Parts> all_weights;
  for (int first = 0; fills_dots && first < extent_of(taps).offset(); first += kDotTerms)
    all_weights.push_back(interleaved_taps(evaluator, weights, taps, first, channels, lanes));

  code.loop(code.integer(0), evaluator.number(line.extent, channels), 1, [&](Val index) {
    Scope scope = channels.with(line.index, index);
    if (fills_dots) {
      std::vector<DotSum> sums;
      while (std::ssize(sums) < kDotTerms) sums.emplace_back(code, lanes / kDotTerms, nest.steps_in_16_bits);
      for (int group = 0; group < std::ssize(all_weights); ++group) {
        const Parts parts = interleaved_taps(evaluator, pixels, taps, group * kDotTerms, scope, lanes);
        for (int part = 0; part < kDotTerms; ++part) sums[part].add(parts[part], all_weights[group][part]);
      }
      scope.values[kernel.product] = code.slice(in_channel_order(sums), 0, channels.lanes);
    }
    evaluator.store_all(scope);
  });
}

}  // namespace cleave::codegen::cpu
