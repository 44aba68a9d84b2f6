#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "kernel/kernel.h"
#include "kernel/processor.h"
#include "passes/winograd/transforms.h"
#include "tensor/tensor.h"

/// Finds the convolution in a kernel, and cuts it into tiles. Its channels and filters are constants, but the
/// batch and the size of the image may be parameters. A 1-D convolution is an image of one row, with one row
/// of taps.
namespace cleave::passes::winograd {

inline std::int64_t size_of(const kernel::Axis& axis) { return axis.extent.offset(); }
Dim stride(const kernel::Load& load, const kernel::Axis& axis);

/// How the window slides along one axis of the image.
///
/// The pixels of a tile are `dilation` apart, so that many tiles interleave in a block of neighbouring
/// outputs. A window that is too long for one transform is cut into pieces as long as a tile, and the last is
/// filled with zeros. Each piece then needs the transformed inputs of one block further on than the piece
/// before it, so the inputs are transformed only once.
struct Slide {
  kernel::Axis position, tap;
  std::int64_t dilation = 1;
  /// The last block is moved back until it is whole. Otherwise the tiles leave out the last few outputs.
  bool covers_all = true;
  /// If this is not 0, the axis is cut into strips of so many blocks, and the tiles leave out what remains.
  std::int64_t strip_blocks = 0;
  Transform transform{size_of(tap) > Transform::kMostTaps ? 4 : size_of(tap)};

  std::int64_t pieces() const { return (size_of(tap) + transform.taps() - 1) / transform.taps(); }
  std::int64_t block_size() const { return transform.outputs() * dilation; }
  /// The number of pixels that a tile mixes, in all its pieces.
  std::int64_t span() const { return transform.outputs() + (pieces() * transform.taps()) - 1; }
  /// The pixels of the padded image that the outputs read.
  Dim inputs() const { return position.extent + ((size_of(tap) - 1) * dilation); }
  /// The pixels beyond the last output's window that the zeros of the last piece meet.
  std::int64_t overreach() const { return ((pieces() * transform.taps()) - size_of(tap)) * dilation; }
  /// The number of blocks that fit in the image without overlapping, in whole strips if there are any.
  Dim whole_blocks() const;
  Dim blocks() const { return covers_all ? ceil_div(position.extent, block_size()) : whole_blocks(); }
  bool overlaps() const { return covers_all && !exact_div(position.extent, block_size()); }
  /// The number of outputs that the tiles give.
  Dim covered() const { return covers_all ? position.extent : blocks() * block_size(); }
  /// The number of tiles whose inputs are transformed.
  Dim tiles() const { return (blocks() + (pieces() - 1)) * dilation; }
};

/// Only the columns may be dilated or cut into pieces.
struct Convolution {
  kernel::Axis batch, filter, channel;
  Slide row, column;
  kernel::Load image;
  kernel::Load weights;

  /// The parameters of the convolution's kernel, which those made from it take too.
  int parameter_count = 0;
  /// If this stands for one strip, it starts here in the kernel's batch and columns.
  Dim first_item, first_column;

  bool is_line() const { return size_of(row.tap) == 1; }
  std::int64_t taps() const { return size_of(row.tap) * size_of(column.tap); }
  std::int64_t places() const { return row.transform.places() * column.transform.places(); }
  Dim tiles() const { return batch.extent * row.tiles() * column.tiles(); }
  Dim input_pixels() const { return batch.extent * row.inputs() * column.inputs(); }
  Dim output_pixels() const { return batch.extent * row.position.extent * column.position.extent; }
  /// Returns a kernel that has these buffers and the parameters, but no work yet.
  kernel::Kernel new_kernel(std::vector<DType> buffers, int input_count) const {
    return {std::move(buffers), input_count, parameter_count, parameter_count};
  }
  /// A Dim of the convolution's kernel, at the first tap of another pixel. `depth` is its channel or filter.
  Dim at(const Dim& dim, const Dim& item, const Dim& y, const Dim& x, const Dim& depth) const;
};

/// The kernel's product, if that is a float32 convolution of stride 1 with its channels last. Its window must
/// be 3x3, or else one-dimensional.
std::optional<Convolution> match_convolution(const kernel::Kernel& kernel,
                                             const kernel::Processor& processor);

/// Returns the convolution of one strip, whose sizes are all constants.
Convolution strip_of(Convolution whole, const Dim& item, const Dim& strip);

/// A convolution's constant weights, in whichever order they are stored.
class Weights {
 public:
  Weights(const Convolution& c, const Tensor& stored);

  /// The taps are counted row by row.
  double at(std::int64_t channel, std::int64_t filter, std::int64_t tap) const {
    return values_[taps_[tap] + (channel * channel_stride_) + (filter * filter_stride_)];
  }

 private:
  Tensor plain_;
  const float* values_;
  std::int64_t channel_stride_;
  std::int64_t filter_stride_;
  std::vector<std::int64_t> taps_;
};

/// Gives a kernel one more loop, inside those that it has, and returns the index. A loop of one step is left
/// out.
Dim add_loop(kernel::Kernel& kernel, const Dim& extent);

/// The loops of a kernel over tiles and channels.
struct TileLoops {
  enum class Over : std::uint8_t { Inputs, Outputs };

  Dim batch, top, left, channel;
  /// The tile's number, counted through the whole batch.
  Dim tile;

  /// Tiles that overlap give results that differ in rounding, so `in_order` keeps them on one thread.
  TileLoops(kernel::Kernel& kernel, const Convolution& c, Over over, std::int64_t channels, bool in_order);

  Dim x(const Convolution& c, std::int64_t j) const { return left + (j * c.column.dilation); }
  /// A Dim of the convolution's kernel, at row `i` and column `j` of the tile.
  Dim place(const Dim& dim, const Convolution& c, std::int64_t i, std::int64_t j) const {
    return c.at(dim, batch, top + i, x(c, j), channel);
  }
};

}  // namespace cleave::passes::winograd
