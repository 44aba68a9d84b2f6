// This is the second method of Wu, Lin and Weng, "Probability Estimates for Multi-class Classification by
// Pairwise Coupling". It minimises p'Qp over the probabilities p, one coordinate at a time.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "runtime/routines/routines.h"

namespace cleave::runtime::routines {
namespace {

/// The search stops well short of the minimum. These are LIBSVM's limits, with which the models were fitted.
constexpr int kMostCouplingSweeps = 100;
constexpr double kCouplingTolerance = 0.005;

std::vector<double> coupling_matrix(const float* pairwise, std::int64_t classes) {
  std::vector<double> q(classes * classes);
  for (std::int64_t i = 0; i < classes; ++i) {
    for (std::int64_t j = 0; j < classes; ++j) {
      if (i == j) continue;
      const double loses = pairwise[(j * classes) + i];
      q[(i * classes) + i] += loses * loses;
      q[(i * classes) + j] = -loses * pairwise[(i * classes) + j];
    }
  }
  return q;
}

std::vector<double> couple_row(const float* pairwise, std::int64_t classes) {
  const std::vector<double> q = coupling_matrix(pairwise, classes);
  const double even = 1 / static_cast<double>(classes);
  std::vector<double> p(classes, even);
  std::vector<double> qp(classes);
  const auto times_p = [&](const double* row) { return std::inner_product(p.begin(), p.end(), row, 0.0); };
  for (std::int64_t i = 0; i < classes; ++i) qp[i] = times_p(&q[i * classes]);
  for (int sweep = 0; sweep < kMostCouplingSweeps; ++sweep) {
    const auto is_settled = [&, level = times_p(qp.data())](double slope) {
      return std::abs(slope - level) < kCouplingTolerance * even;
    };
    if (std::ranges::all_of(qp, is_settled)) break;
    for (std::int64_t i = 0; i < classes; ++i) {
      const double step = (times_p(qp.data()) - qp[i]) / q[(i * classes) + i];
      p[i] += step;
      for (std::int64_t j = 0; j < classes; ++j) {
        p[j] /= 1 + step;
        qp[j] = (qp[j] + (step * q[(i * classes) + j])) / (1 + step);
      }
    }
  }
  return p;
}

}  // namespace

Tensor couple_probabilities(const Tensor& pairwise) {
  const std::int64_t rows = pairwise.shape()[0];
  const std::int64_t classes = pairwise.shape()[1];
  Tensor result(DType::F32, {rows, classes});
  for (std::int64_t row = 0; row < rows; ++row) {
    std::ranges::transform(couple_row(&pairwise.elements<float>()[row * classes * classes], classes),
                           &result.elements<float>()[row * classes],
                           [](double probability) { return static_cast<float>(probability); });
  }
  return result;
}

}  // namespace cleave::runtime::routines
