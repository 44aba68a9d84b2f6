// Ops that call a routine on the host.

#include <algorithm>

#include "lower/onnx/rules.h"
#include "lower/routines/routines.h"
#include "support/error.h"

namespace cleave::lower::onnx {
namespace {

using Inputs = std::span<const Tensor>;
using routines::Accumulation;

/// A routine with one result.
template <typename Compute>
Expr call_one(const Site& s, const Exprs& operands, ir::Type type, const Compute& compute,
              std::vector<Symbol> symbols = {}) {
  Routine routine{s.node.op, [compute](Inputs in) { return std::vector<Tensor>{compute(in)}; }};
  return call(s.builder, std::move(routine), operands, {std::move(type)}, std::move(symbols))[0];
}

Outputs top_k(const Site& s) {
  const Expr x = s[0];
  const int axis = s.axis(x, -1);
  const Dim k = read_sizes(s.has("k") ? integer(s.builder, s.integer("k")) : reshape(s[1], {}))[0];
  s.builder.require(less_equal(k, x.size(axis)), say("k is {}, but the axis has size {}", {k, x.size(axis)}));
  const Expr rows = move_axis(x, axis, -1);
  const Expr found = call_one(s, {rows, integer(s.builder, k)},
                              {DType::I64, chain(sizes_of(rows, 0, x.rank() - 1), Shape{k})},
                              [largest = s.flag("largest", true)](Inputs in) {
                                return routines::top_k(in[0], in[1].integer_at(0), largest);
                              });
  const Expr indices = move_axis(found, -1, axis);
  Axes axes = axis_range(0, x.rank());
  axes[axis] = ir::kIndexed;
  return {gather(x, axes, {indices}, indices.shape()), indices};
}

Expr nonzero(const Site& s, Expr x) {
  const Symbol count = s.builder.symbol();
  // A scalar counts as a vector, as in ONNX Runtime.
  const Expr mask = cast(x.rank() == 0 ? unsqueeze(x, 0) : x, DType::Bool);
  return call_one(s, {mask}, {DType::I64, {mask.rank(), count}},
                  [](Inputs in) { return routines::nonzero(in[0]); }, {count});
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
  Routine routine{"Unique", [sorted = s.flag("sorted", true)](Inputs in) {
                    return routines::unique_rows(in[0], sorted);
                  }};
  const Exprs found =
      call(s.builder, std::move(routine), {rows},
           {{DType::I64, {count}}, {DType::I64, {x.size(axis)}}, {DType::I64, {count}}}, {count});
  return chain(Exprs{take(x, found[0], axis)}, found);
}

template <Accumulation kOp>
Outputs accumulate(const Site& s) {
  const bool logarithmic = kOp == Accumulation::LogSumExp;
  if (logarithmic ? !is_float(s[0].dtype()) : s[0].dtype() == DType::Bool)
    reject("it is not defined on {}", name_of(s[0].dtype()));
  const Expr axis = logarithmic ? integer(s.builder, s.axis(s[0], 0)) : reshape(s[1], {});
  return call_one(s, {s[0], axis}, s[0].type(),
                  [exclusive = s.flag("exclusive"), backwards = s.flag("reverse")](Inputs in) {
                    return routines::accumulate(kOp, in[0], in[1].integer_at(0), exclusive, backwards);
                  });
}

Outputs det(const Site& s) {
  const Expr x = s[0];
  s.builder.require(equal(x.size(-1), x.size(-2)),
                    say("the matrices of shape {} are not square", {x.shape()}));
  return call_one(s, {x}, {x.dtype(), sizes_of(x, 0, x.rank() - 2)},
                  [](Inputs in) { return routines::determinant(in[0]); });
}

Outputs bit_cast(const Site& s) {
  const DType dtype = dtype_of(s.integer("to"));
  if (size_of(dtype) != size_of(s[0].dtype()))
    reject("{} and {} differ in width", name_of(s[0].dtype()), name_of(dtype));
  return call_one(s, {s[0]}, {dtype, s[0].shape()},
                  [dtype](Inputs in) { return Tensor::from_bytes(dtype, in[0].shape(), in[0].bytes()); });
}

Outputs non_max_suppression(const Site& s) {
  const Expr boxes = conform(cast(s[0], DType::F32), {s[0].size(0), s[0].size(1), 4}, "boxes");
  const Expr scores = conform(cast(s[1], DType::F32), {boxes.size(0), s[1].size(1), boxes.size(1)}, "scores");
  Exprs operands{boxes, scores, reshape(s.input_or(2, DType::I64, 0), {}),
                 reshape(s.input_or(3, DType::F32, 0), {})};
  if (s.has(4)) operands.push_back(reshape(s[4], {}));
  const Symbol count = s.builder.symbol();
  const auto suppress = [centred = s.flag("center_point_box")](Inputs in) {
    routines::Suppression options{in[2].integer_at(0), static_cast<float>(in[3].double_at(0)), {}, centred};
    if (in.size() > 4) options.score_threshold = static_cast<float>(in[4].double_at(0));
    return routines::non_max_suppression(in[0], in[1], options);
  };
  return call_one(s, operands, {DType::I64, {count, 3}}, suppress, {count});
}

Outputs max_roi_pool(const Site& s) {
  const Extents pooled = s.integers("pooled_shape", 2, 0);
  if (s[0].rank() != 4 || std::ranges::min(pooled) < 1)
    reject("it needs an input of rank 4 and a positive pooled_shape");
  const Expr regions = conform(s[1], {s[1].size(0), 5}, "rois");
  return call_one(s, {s[0], regions}, {s[0].dtype(), {regions.size(0), s[0].size(1), pooled[0], pooled[1]}},
                  [pooled, scale = s.real("spatial_scale", 1)](Inputs in) {
                    return routines::max_roi_pool(in[0], in[1], pooled, scale);
                  });
}

routines::NGrams ngrams_of(const Site& s) {
  const Extents pool = s.integers("pool_int64s");
  const Extents starts = chain(s.integers("ngram_counts"), Extents{std::ssize(pool)});
  const Extents columns = s.integers("ngram_indexes");
  if (columns.empty() || std::ranges::min(columns) < 0 || starts[0] < 0 || !std::ranges::is_sorted(starts)) {
    reject("ngram_counts or ngram_indexes does not fit the pool");
  }
  routines::NGrams ngrams{{},
                          std::ranges::max(columns) + 1,
                          s.integer("min_gram_length"),
                          s.integer("max_gram_length"),
                          s.integer("max_skip_count")};
  auto column = columns.begin();
  for (std::int64_t n = 1; n < std::ssize(starts); ++n) {
    for (std::int64_t at = starts[n - 1]; at + n <= starts[n] && column != columns.end(); at += n) {
      ngrams.columns[{pool.begin() + at, pool.begin() + at + n}] = *column++;
    }
  }
  return ngrams;
}

Outputs tf_idf_vectorizer(const Site& s) {
  const routines::NGrams ngrams = ngrams_of(s);
  const Shape batch = sizes_of(s[0], 0, s[0].rank() - 1);
  const Expr counts = call_one(s, {reshape(s[0], {product(batch), s[0].size(-1)})},
                               {DType::F32, {product(batch), ngrams.width}},
                               [ngrams](Inputs in) { return routines::count_ngrams(in[0], ngrams); });
  const std::string mode = s.choice("mode", {"TF", "IDF", "TFIDF"});
  Expr y = mode == "IDF" ? minimum(counts, 1) : counts;
  if (mode != "TF" && s.has("weights"))
    y = y * s.builder.constant(Tensor::from_doubles(DType::F32, {ngrams.width}, s.reals("weights")));
  return reshape(y, chain(batch, Shape{ngrams.width}));
}

}  // namespace

Rules host_rules() {
  constexpr auto kHost = Rule::kHost;
  return {
      {"BitCast", bit_cast, "to", kHost},
      {"Compress", compress, "axis", kHost},
      {"CumProd", accumulate<Accumulation::Product>, "exclusive reverse", kHost},
      {"CumSum", accumulate<Accumulation::Sum>, "exclusive reverse", kHost},
      {"Det", det, "", kHost},
      {"LogCumSumExp", accumulate<Accumulation::LogSumExp>, "axis", kHost},
      {"MaxRoiPool", max_roi_pool, "pooled_shape spatial_scale", kHost},
      {"NonMaxSuppression", non_max_suppression, "center_point_box", kHost},
      {"NonZero", [](const Site& s) -> Outputs { return nonzero(s, s[0]); }, "", kHost},
      {"TfIdfVectorizer", tf_idf_vectorizer,
       "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s weights",
       kHost},
      {"TopK", top_k, "axis k largest sorted", kHost},
      {"Unique", unique, "axis sorted", kHost},
  };
}

}  // namespace cleave::lower::onnx
