#pragma once

#include <optional>

#include "passes/winograd/convolution.h"

/// Winograd's transforms mix all the pixels of a tile, so each output gets rounding errors from pixels
/// outside its own window. An output whose window is all zeros would not be 0, and one NaN, infinity or
/// outlier would spoil the whole tile. These kernels find such tiles, and compute them again directly.
///
/// A pixel's energy is the sum of the squares of its channels, each scaled by the size of that channel's
/// weights. A tile is trusted only if its energy is finite, and each of its windows has a fair share of it.
namespace cleave::passes::winograd {

/// The scales of the channels, as [sets, channels]. A tile's energy is measured with the first set, and a
/// window's with the last, which leaves out each channel that a weight near zero could hide from some output.
/// There is nothing if those channels matter too much, or if a weight is not finite.
std::optional<Tensor> channel_gains(const Convolution& c, const Weights& weights);

/// Reads the image and the gains, and writes the energy of each input pixel for each set.
kernel::Kernel energy_kernel(const Convolution& c, DType image_type, std::int64_t sets);

/// Reads the energies, and writes for each output pixel whether it is in doubt. `c` may be a strip of
/// `whole`.
kernel::Kernel doubt_kernel(const Convolution& c, const Convolution& whole, std::int64_t sets);

/// The convolution's own kernel, needed only where there is doubt or no tile, or everywhere if `applies` is
/// 0. It reads the doubts, and then its own buffers.
kernel::Kernel repair_kernel(const Convolution& c, kernel::Kernel source, const Dim& applies);

}  // namespace cleave::passes::winograd
