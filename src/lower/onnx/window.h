#pragma once

#include "lower/formulas/window.h"
#include "lower/site.h"

namespace cleave::lower::onnx {

/// The window that a node's strides, dilations, pads and auto_pad describe, over spatial axes of these sizes.
Window window_of(const Site& s, const Shape& sizes, const Shape& taps);

/// The window of Conv, and of its quantised forms.
Window convolution_window(const Site& s, Expr x, Expr weights);

}  // namespace cleave::lower::onnx
