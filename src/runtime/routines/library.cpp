#include "runtime/routines/library.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <mutex>
#include <random>

#include "runtime/routines/forest.h"
#include "runtime/routines/routines.h"

namespace cleave::runtime::routines {
namespace {

using Inputs = std::span<const Tensor>;
using Outputs = std::vector<Tensor>;
using Run = decltype(Routine::run);

bool flag(const Tensor& scalar) { return scalar.integer_at(0) != 0; }

/// The operands are x, axis, exclusive and backwards.
template <Accumulation kOp>
Outputs running_totals(Inputs in) {
  return {accumulate(kOp, in[0], in[1].integer_at(0), flag(in[2]), flag(in[3]))};
}

/// The operands are boxes, scores, centred, the most boxes for each class, the IoU threshold, and optionally
/// the score threshold.
Outputs run_suppression(Inputs in) {
  Suppression options{in[3].integer_at(0), static_cast<float>(in[4].double_at(0)), {}, flag(in[2])};
  if (in.size() > 5) options.score_threshold = static_cast<float>(in[5].double_at(0));
  return {non_max_suppression(in[0], in[1], options)};
}

/// The operands are the rows, the four tables of a Forest, the number of targets, and the aggregation.
Outputs run_forest(Inputs in, Workers* workers) {
  const Forest forest{
      in[1], in[2], in[3], in[4], in[5].integer_at(0), static_cast<Aggregation>(in[6].integer_at(0))};
  return {evaluate_forest(forest, in[0], workers)};
}

/// The operands after the tokens are: the pool of n-grams; where the n-grams of each length start in it, and
/// where it ends; their columns; the shortest and the longest length; and the most tokens that may be
/// skipped.
NGrams ngrams_of(Inputs in) {
  const Extents pool = in[1].to_integers();
  const Extents starts = in[2].to_integers();
  const Extents columns = in[3].to_integers();
  NGrams ngrams{
      {}, std::ranges::max(columns) + 1, in[4].integer_at(0), in[4].integer_at(1), in[4].integer_at(2)};
  auto column = columns.begin();
  for (std::int64_t n = 1; n < std::ssize(starts); ++n) {
    for (std::int64_t at = starts[n - 1]; at + n <= starts[n] && column != columns.end(); at += n)
      ngrams.columns[{pool.begin() + at, pool.begin() + at + n}] = *column++;
  }
  return ngrams;
}

/// The operands after the tokens are constants, so they are indexed once.
Run ngram_counter() {
  struct Index {
    std::once_flag made;
    NGrams ngrams;
  };
  return [index = std::make_shared<Index>()](Inputs in) {
    std::call_once(index->made, [&] { index->ngrams = ngrams_of(in); });
    return Outputs{count_ngrams(in[0], index->ngrams)};
  };
}

/// A generator that continues from call to call. Its first call may give it a float64 seed.
class Generator {
 public:
  template <typename Draw>
  Outputs use(Inputs seed, const Draw& draw) {
    const std::lock_guard guard(mutex_);
    if (!engine_)
      engine_.emplace(seed.empty() ? std::random_device()()
                                   : std::bit_cast<std::uint64_t>(seed[0].double_at(0)));
    return {draw(*engine_)};
  }

 private:
  std::mutex mutex_;
  std::optional<std::mt19937_64> engine_;
};

/// The only operand is the optional seed. The result is a uint64 scalar.
Run key_stream() {
  return [generator = std::make_shared<Generator>()](Inputs in) {
    return generator->use(in, [](std::mt19937_64& engine) {
      return Tensor::from_integers(DType::U64, {}, {static_cast<std::int64_t>(engine())});
    });
  };
}

/// Only the bundles of earlier releases call this. The operands are the shape, a scalar of the result's type,
/// and optionally the seed.
template <typename Distribution>
Run random_stream() {
  return [generator = std::make_shared<Generator>()](Inputs in) {
    return generator->use(in.subspan(2), [&](std::mt19937_64& engine) {
      const Extents extents = in[0].to_integers();
      std::vector<double> values(element_count(extents));
      Distribution distribution;
      for (double& value : values) value = distribution(engine);
      return Tensor::from_doubles(in[1].dtype(), extents, values);
    });
  };
}

}  // namespace

std::optional<Routine> find(std::string_view name) {
  const std::vector<Routine> library{
      // The operands are x and a scalar of the result's type.
      {"bit_cast",
       [](Inputs in) { return Outputs{Tensor::from_bytes(in[1].dtype(), in[0].shape(), in[0].bytes())}; }},
      {"count_ngrams", ngram_counter()},
      {"couple_probabilities", [](Inputs in) { return Outputs{couple_probabilities(in[0])}; }},
      {"determinant", [](Inputs in) { return Outputs{determinant(in[0])}; }},
      {"forest", Divisible{run_forest}},
      // The operands are x, the regions, the pooled shape and the scale.
      {"max_roi_pool",
       [](Inputs in) {
         return Outputs{max_roi_pool(in[0], in[1], in[2].to_integers(), in[3].double_at(0))};
       }},
      {"non_max_suppression", run_suppression},
      {"nonzero", [](Inputs in) { return Outputs{nonzero(in[0])}; }},
      {"normal", random_stream<std::normal_distribution<double>>(), /*has_effects=*/true},
      {"random_key", key_stream(), /*has_effects=*/true},
      {"running_log_sum_exp", running_totals<Accumulation::LogSumExp>},
      {"running_product", running_totals<Accumulation::Product>},
      {"running_sum", running_totals<Accumulation::Sum>},
      // The operands are x, k and largest.
      {"top_k", [](Inputs in) { return Outputs{top_k(in[0], in[1].integer_at(0), flag(in[2]))}; }},
      {"uniform", random_stream<std::uniform_real_distribution<float>>(), /*has_effects=*/true},
      // The operands are the rows and sorted.
      {"unique_rows", [](Inputs in) { return unique_rows(in[0], flag(in[1])); }},
  };
  const auto found = std::ranges::find(library, name, &Routine::name);
  return found != library.end() ? std::optional(*found) : std::nullopt;
}

}  // namespace cleave::runtime::routines
