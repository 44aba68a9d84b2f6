#pragma once

#include <optional>

#include "lower/item.h"

namespace cleave::lower {

struct Complex {
  Expr real;
  /// Absent means 0.
  std::optional<Expr> imaginary;
};

/// The first `bins` of the discrete Fourier transform along the last axis. It does not scale an inverse.
Complex fourier(const Complex& x, const Dim& bins, bool inverse);

}  // namespace cleave::lower
