#pragma once

#include <optional>

#include "lower/item.h"

namespace cleave::lower::onnx {

/// Distinct axes of a tensor. ONNX lets them be an input, so they may be known only at run time. The answers
/// are Dims that are constants whenever the axes are, which lets one formula serve both cases.
class AxisList {
 public:
  /// Checks the axes, which count from the end if negative.
  AxisList(Builder& builder, const Shape& axes, int rank);

  int size() const { return static_cast<int>(axes_.size()); }
  std::optional<Axes> constant() const;

  /// For each axis of the tensor: 1 if it is listed, else 0.
  Shape mask() const { return scatter(Shape(axes_.size(), 1), Shape(rank_, 0)); }
  /// For each axis of the tensor: its entry of `listed` if it is listed, else its entry of `others`.
  Shape scatter(const Shape& listed, Shape others) const;
  /// The sizes of the axes that are not listed.
  Shape drop_from(const Shape& shape) const;
  /// The listed axes with size 1, and the others with these sizes.
  Shape insert_into(const Shape& rest) const;

 private:
  /// For each axis of the tensor: its place among those that are not listed, or -1.
  Shape places() const;

  Builder& builder_;
  Shape axes_;
  int rank_;
};

}  // namespace cleave::lower::onnx
