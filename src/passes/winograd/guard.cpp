#include "passes/winograd/guard.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "passes/winograd/term.h"

namespace cleave::passes::winograd {
namespace {

using kernel::Kernel;

/// An even image gives a tile 4 times the energy of a 3x3 window, and 6 times in a padded corner. At this
/// ratio the rounding errors are under three times as large as theirs.
constexpr double kMostEnergyRatio = 32;
/// Every channel has at least this gain in a tile, so that an input which would overflow in the transforms
/// makes the energy infinite.
constexpr double kLeastGain = 1e-15;

/// A weight that is this small beside its channel's typical one hides its input, as a zero does.
constexpr double kLeastShareOfWeight = 1e-5;

/// The sum and the least of the squares of one channel's weights.
struct ChannelWeights {
  double squares = 0;
  double least_square = HUGE_VAL;
};

/// Each filter is scaled to the size of the largest first, since each output's error counts against its own
/// size.
std::vector<ChannelWeights> measure_channels(const Convolution& c, const Weights& weights) {
  const auto for_each_square = [&](std::int64_t filter, auto action) {
    for (std::int64_t channel = 0; channel < size_of(c.channel); ++channel) {
      for (int tap = 0; tap < c.taps(); ++tap) {
        const double weight = weights.at(channel, filter, tap);
        action(channel, weight * weight);
      }
    }
  };
  std::vector<double> sizes(size_of(c.filter));
  for (std::int64_t filter = 0; filter < std::ssize(sizes); ++filter)
    for_each_square(filter, [&](std::int64_t, double square) { sizes[filter] += square; });

  const double largest = std::ranges::max(sizes);
  std::vector<ChannelWeights> channels(size_of(c.channel));
  for (std::int64_t filter = 0; filter < std::ssize(sizes); ++filter) {
    // A filter of nothing but zeros gives exact zeros through the transforms too.
    if (sizes[filter] == 0) continue;
    const double scale = largest / sizes[filter];
    for_each_square(filter, [&](std::int64_t channel, double square) {
      channels[channel].squares += square * scale;
      channels[channel].least_square = std::min(channels[channel].least_square, square * scale);
    });
  }
  return channels;
}

Dim input_pixel(const Convolution& c, const Dim& set, const Dim& item, const Dim& y, const Dim& x) {
  return (set * c.input_pixels()) + (((item * c.row.inputs()) + y) * c.column.inputs()) + x;
}

Dim output_pixel(const Convolution& c, const Dim& item, const Dim& y, const Dim& x) {
  return (((item * c.row.position.extent) + y) * c.column.position.extent) + x;
}

std::vector<Term> total_of(const std::vector<Term>& line) {
  return {std::accumulate(line.begin() + 1, line.end(), line[0])};
}

/// Returns a function that gives the sum over the middle three taps of each window in a tile. Longer windows
/// could all hold one outlier, and an output that gives it a small weight would get its rounding errors in
/// full.
auto window_middles(const Slide& slide) {
  return [&slide](const std::vector<Term>& line) {
    const std::int64_t width = std::min<std::int64_t>(size_of(slide.tap), 3);
    auto first = line.begin() + ((size_of(slide.tap) - width) / 2);
    std::vector<Term> sums(slide.transform.outputs());
    for (Term& sum : sums) {
      sum = std::accumulate(first + 1, first + width, *first);
      ++first;
    }
    return sums;
  };
}

}  // namespace

std::optional<Tensor> channel_gains(const Convolution& c, const Weights& weights) {
  const std::int64_t channels = size_of(c.channel);
  const std::vector<ChannelWeights> all = measure_channels(c, weights);
  std::vector<double> gains(2 * channels);
  double total = 0;
  double hidden = 0;
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    const auto [squares, least_square] = all[channel];
    const bool can_hide = least_square * static_cast<double>(size_of(c.filter) * c.taps()) <=
                          squares * kLeastShareOfWeight * kLeastShareOfWeight;
    gains[channel] = std::max(std::sqrt(squares), kLeastGain);
    gains[channels + channel] = can_hide ? 0 : gains[channel];
    total += squares;
    hidden += can_hide ? squares : 0;
  }
  if (!std::isfinite(total) || 2 * hidden > total) return std::nullopt;
  const std::int64_t sets = std::ranges::count(gains, 0) == 0 ? 1 : 2;
  gains.resize(sets * channels);
  return Tensor::from_doubles(DType::F32, {sets, channels}, gains);
}

Kernel energy_kernel(const Convolution& c, DType image_type, std::int64_t sets) {
  Kernel kernel = c.new_kernel({image_type, DType::F32, DType::F32}, 2);
  const Dim item = add_loop(kernel, c.batch.extent);
  const Dim y = add_loop(kernel, c.row.inputs());
  const Dim set = add_loop(kernel, sets);
  const Dim x = add_loop(kernel, c.column.inputs());
  const kernel::Axis channel{{kernel.symbol_count++}, c.channel.extent};
  const Term input = load(kernel, 0, c.at(c.image.offset, item, y, x, channel.index));
  const Term scaled = input * load(kernel, 1, (set * channel.extent) + channel.index);
  kernel.stores.push_back({2, input_pixel(c, set, item, y, x), sum_over({channel}, scaled * scaled).id});
  return kernel;
}

Kernel doubt_kernel(const Convolution& c, const Convolution& whole, std::int64_t sets) {
  // Where tiles overlap, the later one gives the outputs, and so it must give their doubts.
  Kernel kernel = c.new_kernel({DType::F32, DType::Bool}, 1);
  kernel.serial = true;
  const TileLoops loops(kernel, c, TileLoops::Over::Outputs, 1, /*in_order=*/false);
  const auto energy_in = [&](std::int64_t set) {
    return [&, set](std::int64_t i, std::int64_t j) {
      return load(kernel, 0, input_pixel(c, set, loops.batch, loops.top + i, loops.x(c, j)));
    };
  };
  const std::int64_t height = c.row.span();
  const std::int64_t width = c.column.span();
  Term least;
  transform_grid(height, width, total_of, total_of, energy_in(0),
                 [&](std::int64_t, std::int64_t, Term tile) { least = tile * (1 / kMostEnergyRatio); });
  // The comparison is false for NaN, for infinities and for a tile of zeros.
  std::optional<Term> is_even;
  transform_grid(height, width, window_middles(c.row), window_middles(c.column), energy_in(sets - 1),
                 [&](std::int64_t, std::int64_t, Term window) {
                   is_even = is_even ? *is_even & (least < window) : least < window;
                 });
  const Term doubt = !*is_even;
  for (std::int64_t i = 0; i < c.row.transform.outputs(); ++i) {
    for (std::int64_t j = 0; j < c.column.transform.outputs(); ++j)
      kernel.stores.push_back(
          {1, output_pixel(whole, c.first_item + loops.batch, loops.top + i, c.first_column + loops.x(c, j)),
           doubt.id});
  }
  return kernel;
}

Kernel repair_kernel(const Convolution& c, Kernel source, const Dim& applies) {
  source.buffers.insert(source.buffers.begin(), DType::Bool);
  ++source.input_count;
  for (kernel::Expr& expr : source.exprs) {
    if (auto* read = std::get_if<kernel::Load>(&expr.node)) ++read->buffer;
  }
  for (kernel::Store& store : source.stores) ++store.buffer;
  const auto index = [](const kernel::Axis& axis) { return axis.extent == 1 ? 0 : Dim(axis.index); };
  const Dim x = index(c.column.position);
  Term needed = load(source, 0, output_pixel(c, index(c.batch), index(c.row.position), x));
  if (const Dim covered = c.column.covered() * applies; covered != c.column.position.extent) {
    const auto number = [&](const Dim& dim) { return add(source, {DType::I64, kernel::Index{dim}}); };
    needed = apply(ir::ScalarOp::Or, needed, apply(ir::ScalarOp::LessEqual, number(covered), number(x)));
  }
  source.needed = needed.id;
  return source;
}

}  // namespace cleave::passes::winograd
