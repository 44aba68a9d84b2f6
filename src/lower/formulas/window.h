#pragma once

#include <vector>

#include "lower/formulas/linear.h"
#include "lower/item.h"

/// Convolutions and pools, on tensors laid out as [batch, channels, spatial...].
namespace cleave::lower {

/// How a window moves along one spatial axis.
struct Slide {
  Dim taps = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  Dim before;
  Dim after;
  /// If this is set, a last window that overhangs the padding counts, unless it starts after the data.
  bool ceil = false;
  /// If this is set, that last window counts even if it starts after the data, as in Relay.
  bool keeps_last = false;

  /// Returns how many elements the window spans, from its first tap to its last.
  Dim reach() const { return ((taps - 1) * dilation) + 1; }
};

using Window = std::vector<Slide>;

/// Returns how many positions the window takes along an axis of this size. It must fit at least once.
Dim position_count(Builder& builder, const Slide& slide, const Dim& size);

/// Returns all windows as [batch, channels, positions..., taps...], with `fill` outside the data.
Expr windows_of(Expr x, const Window& window, Expr fill);

/// `weights` is [outputs, channels / groups, taps...].
Expr conv(Expr x, Expr weights, Window window, std::int64_t groups);
/// Does the same with `fill` as the padding.
Expr conv(Expr x, Expr weights, Window window, std::int64_t groups, Expr fill, Contraction multiply);

/// `weights` is [channels, outputs / groups, taps...]. The window's pads are taken off the result.
Expr conv_transpose(Expr x, Expr weights, const Window& window, std::int64_t groups);

Expr max_pool(Expr x, const Window& window);
Expr sum_pool(Expr x, const Window& window);
Expr average_pool(Expr x, const Window& window, bool count_padding);

}  // namespace cleave::lower
