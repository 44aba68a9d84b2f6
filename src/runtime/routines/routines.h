#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "tensor/tensor.h"

/// Plain code for the ops that are rare, sequential, or give sizes that depend on the data. Their callers
/// have checked ranks and sizes. Where they can, they give positions, and compiled code moves the elements.
namespace cleave::runtime::routines {

/// The positions of the `k` largest or smallest along the last axis, best first. The earlier wins a tie, and
/// NaN is the largest.
Tensor top_k(const Tensor& x, std::int64_t k, bool largest);

/// Returns the index of each true element, as a matrix of [rank, count].
Tensor nonzero(const Tensor& mask);

/// Finds the distinct rows of a matrix. It returns where each distinct row first occurs, which distinct row
/// each row equals, and how often each distinct row occurs.
std::vector<Tensor> unique_rows(const Tensor& matrix, bool sorted);

enum class Accumulation : std::uint8_t { Sum, Product, LogSumExp };

/// Running totals. Fails the run if the axis, which may count from the end, is out of range.
Tensor accumulate(Accumulation op, const Tensor& x, std::int64_t axis, bool exclusive, bool backwards);

/// Returns the determinants of the square matrices in the last two axes.
Tensor determinant(const Tensor& x);

/// Gives the probability of each class, from those of each class against each other one. `pairwise` is
/// float32[rows, classes, classes], and its diagonals are ignored.
Tensor couple_probabilities(const Tensor& pairwise);

struct Suppression {
  std::int64_t most_per_class = 0;
  float iou_threshold = 0;
  std::optional<float> score_threshold;
  /// If this is set, a box is given by its centre and size, and not by two corners.
  bool centred = false;
};

/// Rows of batch, class and box. `boxes` is float32[batch, box, 4], and `scores` float32[batch, class, box].
Tensor non_max_suppression(const Tensor& boxes, const Tensor& scores, const Suppression& options);

/// `x` is [batch, channels, height, width], and each region is a row of image, x1, y1, x2, y2.
Tensor max_roi_pool(const Tensor& x, const Tensor& regions, const Extents& pooled, double scale);

struct NGrams {
  /// This maps each n-gram to the column of the result that counts it.
  std::map<Extents, std::int64_t> columns;
  std::int64_t width = 0;
  std::int64_t shortest = 1;
  std::int64_t longest = 1;
  std::int64_t most_skipped = 0;
};

/// float32[rows, width]: how often each n-gram occurs in each row of a matrix of tokens.
Tensor count_ngrams(const Tensor& tokens, const NGrams& ngrams);

}  // namespace cleave::runtime::routines
