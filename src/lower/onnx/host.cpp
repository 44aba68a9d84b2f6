// Ops that call a routine. Most of them run only on the host.

#include <algorithm>
#include <memory>

#include "ir/builder/fold.h"
#include "lower/onnx/rules.h"
#include "runtime/routines/library.h"
#include "support/error.h"

namespace cleave::lower::onnx {
namespace {

Exprs call_routine(const Site& s, std::string_view name, const Exprs& operands,
                   const std::vector<ir::Type>& types, std::vector<Symbol> symbols = {}) {
  for (const Expr operand : operands) {
    if (is_narrow(operand.dtype())) unsupported("{} is not supported here", name_of(operand.dtype()));
  }
  return call(s.builder, runtime::routines::find(name).value(), operands, types, std::move(symbols));
}

/// Whether a routine that has kernels should use them. One on constants is left to be folded, and one on
/// sizes stays on the host, which has them.
bool uses_kernels(const Site& s, const Exprs& operands) {
  const auto is_constant = [](Expr operand) { return constant_of(operand).has_value(); };
  const auto is_of_sizes = [&](Expr operand) { return s.builder.known(operand.id()).contents.has_value(); };
  return s.builder.source.device != ir::kHost && !is_narrow(operands[0].dtype()) &&
         !is_of_sizes(operands[0]) && !std::ranges::all_of(operands, is_constant);
}

/// Calls a routine on the node's own device. passes/fusion/routine_kernels.h says what it asks of the
/// operands.
Expr call_here(const Site& s, std::string_view name, const Exprs& operands, const ir::Type& type) {
  if (!uses_kernels(s, operands)) return call_routine(s, name, operands, {type})[0];
  return s.builder.emit(ir::Call{std::make_shared<const Routine>(runtime::routines::find(name).value())},
                        operands, type);
}

Expr flag_operand(const Site& s, std::string_view name, bool fallback = false) {
  return scalar(s.builder, DType::Bool, s.flag(name, fallback) ? 1 : 0);
}

Outputs top_k(const Site& s) {
  const Expr x = s[0];
  const int axis = s.axis(x, -1);
  const Dim k = read_sizes(s.has("k") ? integer(s.builder, s.integer("k")) : reshape(s[1], {}))[0];
  s.builder.require(less_equal(k, x.size(axis)), say("k is {}, but the axis has size {}", {k, x.size(axis)}));
  const Expr rows = move_axis(x, axis, -1);
  const Expr found = call_here(s, "top_k", {rows, integer(s.builder, k), flag_operand(s, "largest", true)},
                               {DType::I64, chain(sizes_of(rows, 0, x.rank() - 1), Shape{k})});
  const Expr indices = move_axis(found, -1, axis);
  Axes axes = axis_range(0, x.rank());
  axes[axis] = ir::kIndexed;
  return {gather(x, axes, {indices}, indices.shape()), indices};
}

Expr nonzero(const Site& s, Expr x) {
  // A scalar counts as a vector, as in ONNX Runtime.
  const Expr mask = cast(x.rank() == 0 ? unsqueeze(x, 0) : x, DType::Bool);
  if (uses_kernels(s, {mask})) {
    // The host must learn the count before the kernels can be launched.
    const Dim count = read_sizes(sum(cast(mask, DType::I64), axis_range(0, mask.rank())))[0];
    return call_here(s, "nonzero", {mask}, {DType::I64, {mask.rank(), count}});
  }
  const Symbol count = s.builder.symbol();
  return call_routine(s, "nonzero", {mask}, {{DType::I64, {mask.rank(), count}}}, {count})[0];
}

Outputs compress(const Site& s) {
  const Expr indices = pick(nonzero(s, flatten(s[1])), 0, 0);
  return s.has("axis") ? take(s[0], indices, s.axis(s[0])) : take(flatten(s[0]), indices, 0);
}

Outputs unique(const Site& s) {
  const Expr x = s.has("axis") ? s[0] : flatten(s[0]);
  const int axis = s.axis(x, 0);
  const Expr rows = merge_axes(move_axis(x, axis, 0), 1, x.rank() - 1);
  const Symbol count = s.builder.symbol();
  const Exprs found =
      call_routine(s, "unique_rows", {rows, flag_operand(s, "sorted", true)},
                   {{DType::I64, {count}}, {DType::I64, {x.size(axis)}}, {DType::I64, {count}}}, {count});
  return chain(Exprs{take(x, found[0], axis)}, found);
}

Outputs accumulate(const Site& s, std::string_view routine, bool logarithmic = false) {
  if (logarithmic ? !is_float(s[0].dtype()) : s[0].dtype() == DType::Bool)
    reject("it is not defined on {}", name_of(s[0].dtype()));
  const Expr axis = logarithmic ? integer(s.builder, s.axis(s[0], 0)) : reshape(s[1], {});
  return call_routine(s, routine, {s[0], axis, flag_operand(s, "exclusive"), flag_operand(s, "reverse")},
                      {s[0].type()});
}

/// Kernels need a constant axis, so the data is seen as [outer, length, inner] if the axis is not one.
Outputs cumulative_sum(const Site& s) {
  const Expr x = s[0];
  if (x.dtype() == DType::Bool || !uses_kernels(s, {x, s[1]})) return accumulate(s, "running_sum");
  const auto along = [&](Expr data, std::int64_t axis) {
    return call_here(
        s, "running_sum",
        {data, integer(s.builder, axis), flag_operand(s, "exclusive"), flag_operand(s, "reverse")},
        data.type());
  };
  const Dim axis = wrap_index(s.builder, read_scalar(s[1]), x.rank(), "axis");
  if (axis.is_constant()) return along(x, axis.offset());
  Shape parts(3);
  for (int i = 0; i < x.rank(); ++i) {
    const Dim is_it = indicator(s.builder, equal(axis, i));
    parts[0] = parts[0] + (is_it * product(sizes_of(x, 0, i)));
    parts[1] = parts[1] + (is_it * x.size(i));
    parts[2] = parts[2] + (is_it * product(sizes_of(x, i + 1, x.rank())));
  }
  for (Dim& part : parts) part = s.builder.abbreviate(max(part, 0));
  return reshape(along(reshape(x, parts), 1), x.shape());
}

Outputs det(const Site& s) {
  const Expr x = s[0];
  s.builder.require(equal(x.size(-1), x.size(-2)),
                    say("the matrices of shape {} are not square", {x.shape()}));
  return call_routine(s, "determinant", {x}, {{x.dtype(), sizes_of(x, 0, x.rank() - 2)}});
}

Outputs bit_cast(const Site& s) {
  const DType dtype = dtype_of(s.integer("to"));
  if (packed_bits(dtype) != packed_bits(s[0].dtype()))
    reject("{} and {} differ in width", name_of(s[0].dtype()), name_of(dtype));
  if (is_narrow(dtype) || is_narrow(s[0].dtype())) {
    const Expr bytes = is_narrow(s[0].dtype()) ? relabel(s[0], DType::U8) : cast(s[0], DType::U8);
    return is_narrow(dtype) ? relabel(bytes, dtype) : cast(bytes, dtype);
  }
  return call_routine(s, "bit_cast", {s[0], scalar(s.builder, dtype, 0)}, {{dtype, s[0].shape()}});
}

Outputs non_max_suppression(const Site& s) {
  const Expr boxes = conform(cast(s[0], DType::F32), {s[0].size(0), s[0].size(1), 4}, "boxes");
  const Expr scores = conform(cast(s[1], DType::F32), {boxes.size(0), s[1].size(1), boxes.size(1)}, "scores");
  Exprs operands{boxes, scores, flag_operand(s, "center_point_box"),
                 reshape(s.input_or(2, DType::I64, 0), {}), reshape(s.input_or(3, DType::F32, 0), {})};
  if (s.has(4)) operands.push_back(reshape(s[4], {}));
  const Symbol count = s.builder.symbol();
  return call_routine(s, "non_max_suppression", operands, {{DType::I64, {count, 3}}}, {count});
}

Outputs max_roi_pool(const Site& s) {
  const Extents pooled = s.integers("pooled_shape", 2, 0);
  if (s[0].rank() != 4 || std::ranges::min(pooled) < 1)
    reject("it needs an input of rank 4 and a positive pooled_shape");
  const Expr regions = conform(s[1], {s[1].size(0), 5}, "rois");
  return call_routine(s, "max_roi_pool",
                      {s[0], regions, integers(s.builder, to_shape(pooled)),
                       scalar(s.builder, DType::F64, s.real("spatial_scale", 1))},
                      {{s[0].dtype(), {regions.size(0), s[0].size(1), pooled[0], pooled[1]}}});
}

Outputs tf_idf_vectorizer(const Site& s) {
  const Extents pool = s.integers("pool_int64s");
  const Extents starts = chain(s.integers("ngram_counts"), Extents{std::ssize(pool)});
  const Extents columns = s.integers("ngram_indexes");
  if (columns.empty() || std::ranges::min(columns) < 0 || starts[0] < 0 || !std::ranges::is_sorted(starts)) {
    reject("ngram_counts or ngram_indexes does not fit the pool");
  }
  const std::int64_t width = (Dim(std::ranges::max(columns)) + 1).offset();  // A Dim refuses to overflow.
  const Extents lengths{s.integer("min_gram_length"), s.integer("max_gram_length"),
                        s.integer("max_skip_count")};
  const Shape batch = sizes_of(s[0], 0, s[0].rank() - 1);
  Exprs operands{reshape(s[0], {product(batch), s[0].size(-1)})};
  for (const Extents& list : {pool, starts, columns, lengths})
    operands.push_back(s.builder.constant(Tensor::from_integers(DType::I64, {std::ssize(list)}, list)));
  const Expr counts = call_routine(s, "count_ngrams", operands, {{DType::F32, {product(batch), width}}})[0];
  const std::string mode = s.choice("mode", {"TF", "IDF", "TFIDF"});
  Expr y = mode == "IDF" ? minimum(counts, 1) : counts;
  if (mode != "TF" && s.has("weights"))
    y = y * s.builder.constant(Tensor::from_doubles(DType::F32, {width}, s.reals("weights")));
  return reshape(y, chain(batch, Shape{width}));
}

}  // namespace

Rules host_rules() {
  constexpr auto kHost = Rule::kHost;
  constexpr auto kAnywhere = Rule::kHostOrKernels;
  return {
      {"BitCast", bit_cast, "to", kHost},
      {"Compress", compress, "axis", kAnywhere},
      {"CumProd", [](const Site& s) { return accumulate(s, "running_product"); }, "exclusive reverse", kHost},
      {"CumSum", cumulative_sum, "exclusive reverse", kAnywhere},
      {"Det", det, "", kHost},
      {"LogCumSumExp", [](const Site& s) { return accumulate(s, "running_log_sum_exp", true); }, "axis",
       kHost},
      {"MaxRoiPool", max_roi_pool, "pooled_shape spatial_scale", kHost},
      {"NonMaxSuppression", non_max_suppression, "center_point_box", kHost},
      {"NonZero", [](const Site& s) -> Outputs { return nonzero(s, s[0]); }, "", kAnywhere},
      {"TfIdfVectorizer", tf_idf_vectorizer,
       "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s weights",
       kHost},
      {"TopK", top_k, "axis k largest sorted", kAnywhere},
      {"Unique", unique, "axis sorted", kHost},
  };
}

}  // namespace cleave::lower::onnx
