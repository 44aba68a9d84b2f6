#include <numbers>

#include "lower/formulas/fourier.h"
#include "lower/onnx/axis_list.h"
#include "lower/onnx/rules.h"
#include "support/error.h"

namespace cleave::lower::onnx {
namespace {

/// The last axis holds the real part, and perhaps the imaginary one.
Complex as_complex(Expr x) {
  const std::int64_t parts = x.builder().pin(x.size(-1), "whether the signal is complex");
  if (parts != 1 && parts != 2)
    reject("the signal's last axis has size {}, but must have size 1 or 2", parts);
  return {pick(x, -1, 0), parts == 2 ? std::optional(pick(x, -1, 1)) : std::nullopt};
}

/// Gives the imaginary parts of a real signal's spectrum, with the signs that ONNX Runtime's have.
///
/// The first and the middle bin are real, so a negative one has a phase of pi or -pi. The sign of its
/// imaginary part decides which, and a vocoder that takes the phase sounds different with the other. In ONNX
/// Runtime that part is a rounding error whose sign follows from the signal. In the first bin it is mostly
/// opposite to the bin, or 0 if the length is a power of two. In the middle bin it goes with the sum of the
/// odd samples. The parts given here are far smaller than the rounding errors of any other bin.
Expr imaginary_parts_of(const Complex& spectrum, const Dim& length) {
  constexpr double kTiny = 0x1p-40;
  const Expr real = spectrum.real;
  const Expr bin = iota(real.builder(), real.size(-1));
  const Expr n = bin * 0 + Operand::size(length);
  const Expr is_first = is_equal(bin, 0) & ((n & (n - 1)) > 0);
  const Expr is_middle = is_equal(bin * 2, n);
  const Expr leaning = select(is_first, 0, slice(real, real.rank() - 1, 0, 1)) - real;
  return select((is_first | is_middle) & (real < 0), leaning * kTiny, *spectrum.imaginary);
}

/// Gives the first `bins` of the signal's transform, as pairs.
Expr spectrum_of(Expr signal, const Dim& bins, bool inverse) {
  const Complex x = as_complex(signal);
  Complex y = fourier(x, bins, inverse);
  if (!x.imaginary && !inverse && signal.dtype() == DType::F32)
    y.imaginary = imaginary_parts_of(y, x.real.size(-1));
  return ir::stack({y.real, *y.imaginary}, -1);
}

/// Cuts axis 2 of a tensor of rank 4 to a length, or fills it up with zeros.
Expr with_length(Expr x, const Dim& length) {
  return pad(x, Shape(4), {0, 0, length - x.size(2), 0}, scalar(x.builder(), x.dtype(), 0));
}

/// Returns the real signal that has this half spectrum. Each bin except the first and the middle one also
/// stands for its mirror image.
Expr inverse_of_half(Expr half, const Dim& length) {
  const Expr bins = unsqueeze(iota(half.builder(), length), 1);
  const Expr doubled = (bins > 0) & (bins * 2 < Operand::size(length));
  const Expr spectrum = with_length(with_length(half, floor_div(length, 2) + 1), length);
  return unsqueeze(fourier(as_complex(select(doubled, spectrum * 2, spectrum)), length, true).real, 3);
}

Outputs dft(const Site& s) {
  Builder& b = s.builder;
  const Expr x = s[0];
  const Dim stated = s.has(2) ? read_scalar(s[2]) : s.integer("axis", s.opset < 20 ? 1 : -2);
  const Dim axis = wrap_index(b, stated, x.rank(), "axis");
  const AxisList listed(b, {axis}, x.rank() - 1);
  // The axis may be known only at run time, so the transform sees [before, after, along, parts].
  Shape folded{1, 1, 1, x.size(-1)};
  for (int a = 0; a < x.rank() - 1; ++a) {
    folded[0] = folded[0] * choose(b, less(a, axis), x.size(a), 1);
    folded[1] = folded[1] * choose(b, equal(a, axis), x.size(a), 1);
    folded[2] = folded[2] * choose(b, less(axis, a), x.size(a), 1);
  }
  const Expr signal = move_axis(reshape(x, folded), 1, 2);
  const bool inverse = s.flag("inverse");
  const bool half = s.flag("onesided");
  const Dim length = s.has(1)          ? read_sizes(reshape(s[1], {}))[0]
                     : inverse && half ? 2 * (folded[1] - 1)
                                       : folded[1];
  b.require(less(0, length), say("the length of the transform is {}", {length}));
  const Dim bins = half && !inverse ? floor_div(length, 2) + 1 : length;
  Expr y = half && inverse ? inverse_of_half(signal, length)
                           : spectrum_of(with_length(signal, length), bins, inverse);
  if (inverse) y = y / Operand::size(length);
  return reshape(move_axis(y, 2, 1),
                 chain(listed.scatter({bins}, sizes_of(x, 0, x.rank() - 1)), Shape{y.size(3)}));
}

Outputs stft(const Site& s) {
  const Expr x = s[0].rank() == 2 ? unsqueeze(s[0], 2) : s[0];
  if (x.rank() != 3) reject("the signal has rank {}, but must have rank 3", x.rank());
  const Dim step = read_sizes(reshape(s[1], {}))[0];
  const Dim length = s.has(2) ? s[2].size(0) : s.has(3) ? read_sizes(reshape(s[3], {}))[0] : x.size(1);
  const Message message =
      say("frames of {} in steps of {} do not fit a signal of {}", {length, step, x.size(1)});
  for (const Condition& each : {less(0, step), less(0, length), less_equal(length, x.size(1))})
    s.builder.require(each, message);
  if (s.has(2) && s.has(3))
    s.builder.require(equal(read_scalar(s[3]), length), say("frame_length is not the window's"));
  Expr frames = view(x, {x.size(0), floor_div(x.size(1) - length, step) + 1, length, x.size(2)},
                     {ir::along(0, 4), {0, {0, step, 1, 0}}, ir::along(3, 4)});
  if (s.has(2)) frames = frames * spread(s[2], frames.shape(), {2});
  return spectrum_of(frames, s.flag("onesided", true) ? floor_div(length, 2) + 1 : length, false);
}

/// `a - b cos(t) + c cos(2t)` over one turn.
Expr cosine_window(const Site& s, double a, double b, double c) {
  const DType dtype = dtype_of(s.integer("output_datatype", 1));
  const Dim size = read_sizes(reshape(s[0], {}))[0];
  const Expr at = cast(iota(s.builder, size), dtype == DType::F64 ? dtype : DType::F32);
  const Expr angles = at * (2 * std::numbers::pi) / Operand::size(s.flag("periodic", true) ? size : size - 1);
  const Expr two_terms = a - (b * cos(angles));
  return cast(c == 0 ? two_terms : two_terms + (c * cos(2 * angles)), dtype);
}

Outputs hamming_window(const Site& s) {
  if (s.opset < 29) return cosine_window(s, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(s, s.real("alpha", 0.54), s.real("beta", 0.46), 0);
}

Outputs mel_weight_matrix(const Site& s) {
  const Dim bands = read_sizes(reshape(s[0], {}))[0];
  const Dim length = read_sizes(reshape(s[1], {}))[0];
  const auto number = [&](std::size_t input) { return cast(reshape(s[input], {}), DType::F64); };
  // The mel scale is a multiple of log(1 + f / 700), and the multiple cancels.
  const Expr low = log(1 + (number(3) / 700));
  const Expr step = (log(1 + (number(4) / 700)) - low) / Operand::size(bands + 2);
  const Expr hertz = 700 * (exp(low + (step * cast(iota(s.builder, bands + 2), DType::F64))) - 1);
  const Expr edges = floor(hertz * Operand::size(length + 1) / number(2));
  const Expr left = slice(edges, 0, 0, bands);
  const Expr centre = slice(edges, 0, 1, bands);
  const Expr right = slice(edges, 0, 2, bands);
  const Expr bin = unsqueeze(cast(iota(s.builder, floor_div(length, 2) + 1), DType::F64), 1);
  const Expr slope = select(bin < centre, (bin - left) / (centre - left), (right - bin) / (right - centre));
  return cast(select(is_equal(bin, centre), 1, maximum(slope, 0)), dtype_of(s.integer("output_datatype", 1)));
}

}  // namespace

Rules signal_rules() {
  using S = const Site&;
  return {
      {"BlackmanWindow", [](S s) -> Outputs { return cosine_window(s, 0.42, 0.5, 0.08); },
       "output_datatype periodic"},
      {"DFT", dft, "axis inverse onesided", Rule::kWide},
      {"HammingWindow", hamming_window, "alpha beta output_datatype periodic"},
      {"HannWindow", [](S s) -> Outputs { return cosine_window(s, 0.5, 0.5, 0); },
       "output_datatype periodic"},
      {"MelWeightMatrix", mel_weight_matrix, "output_datatype"},
      {"STFT", stft, "onesided", Rule::kWide},
  };
}

}  // namespace cleave::lower::onnx
