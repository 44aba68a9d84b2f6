#include <algorithm>
#include <limits>
#include <numeric>

#include "ir/reference/evaluate.h"
#include "ir/reference/wide.h"
#include "support/error.h"

namespace cleave::ir::reference {
namespace {

/// Sums and products of integers wrap, which only unsigned types may do. A long sum of float64 would drift in
/// its own type.
template <typename Wide>
using Ring = std::conditional_t<std::is_floating_point_v<Wide>, long double, std::uint64_t>;

template <typename Wide>
Wide extreme_of(DType dtype, bool largest) {
  if constexpr (std::is_floating_point_v<Wide>) {
    return largest ? HUGE_VAL : -HUGE_VAL;
  } else {
    return dispatch(dtype, [&]<typename T>(T) {
      return convert<Wide>(largest ? std::numeric_limits<T>::max() : std::numeric_limits<T>::min());
    });
  }
}

template <typename Wide>
std::int64_t first_extreme(const std::vector<Wide>& row, bool largest) {
  std::int64_t best = 0;
  for (std::int64_t i = 0; i < std::ssize(row); ++i) {
    if (std::isnan(row[i])) return i;
    if (largest ? row[i] > row[best] : row[i] < row[best]) best = i;
  }
  return best;
}

template <typename Wide>
Wide reduce_row(ReduceOp op, const std::vector<Wide>& row, DType dtype) {
  if (op == ReduceOp::Sum || op == ReduceOp::Product) {
    Ring<Wide> total = op == ReduceOp::Sum ? 0 : 1;
    for (const Ring<Wide> element : row) total = op == ReduceOp::Sum ? total + element : total * element;
    return static_cast<Wide>(total);
  }
  const bool largest = op == ReduceOp::Max || op == ReduceOp::ArgMax;
  if (finds_position(op)) return static_cast<Wide>(first_extreme(row, largest));
  return row.empty() ? extreme_of<Wide>(dtype, !largest) : row[first_extreme(row, largest)];
}

int position_of(const std::vector<int>& labels, int label) {
  const auto found = std::ranges::find(labels, label);
  return found == labels.end() ? -1 : static_cast<int>(found - labels.begin());
}

/// A group holds the labels that have the same role in a batched matrix product.
struct Group {
  std::vector<int> labels;
  Extents extents;

  void add(int label, std::int64_t extent) {
    labels.push_back(label);
    extents.push_back(extent);
  }
  std::int64_t size() const { return element_count(extents); }
};

Group joined(Group a, const Group& b, const Group& c) {
  for (const Group* group : {&b, &c}) {
    for (std::size_t i = 0; i < group->labels.size(); ++i) a.add(group->labels[i], group->extents[i]);
  }
  return a;
}

Tensor arrange(const Tensor& data, const std::vector<int>& labels, const std::vector<int>& wanted) {
  std::vector<int> order;
  order.reserve(wanted.size());
  for (const int label : wanted) order.push_back(position_of(labels, label));
  return permute(data, order);
}

/// `c[batch, row, column] = sum(a[batch, row, k] * b[batch, column, k])`.
template <typename Sum>
void multiply(const Tensor& a, const Tensor& b, Tensor& c, const Extents& sizes) {
  const std::int64_t rows = sizes[1];
  const std::int64_t columns = sizes[2];
  const std::int64_t depth = sizes[3];
  std::vector<Sum> sums(columns);
  for (std::int64_t batch = 0; batch < sizes[0]; ++batch) {
    const std::vector<Sum> right = load<Sum>(b, batch * columns * depth, columns * depth);
    for (std::int64_t row = batch * rows; row < (batch + 1) * rows; ++row) {
      const std::vector<Sum> left = load<Sum>(a, row * depth, depth);
      for (std::int64_t column = 0; column < columns; ++column) {
        sums[column] =
            std::transform_reduce(left.begin(), left.end(), right.begin() + (column * depth), Sum{0});
      }
      store(c, row * columns, sums);
    }
  }
}

}  // namespace

Tensor reduce(const Reduce& op, const Tensor& data, const Extents& result) {
  std::vector<int> order;
  for (int axis = 0; axis < data.rank(); ++axis) {
    if (position_of(op.axes, axis) < 0) order.push_back(axis);
  }
  order.insert(order.end(), op.axes.begin(), op.axes.end());
  const Tensor rows = permute(data, order);
  Tensor output(finds_position(op.op) ? DType::I64 : data.dtype(), result);
  if (output.size() == 0) return output;
  const std::int64_t length = data.size() / output.size();
  dispatch_wide(data.dtype(), [&]<typename Wide>(Wide) {
    std::vector<Wide> values(output.size());
    for (std::int64_t i = 0; i < output.size(); ++i) {
      values[i] = reduce_row(op.op, load<Wide>(rows, i * length, length), data.dtype());
    }
    store(output, 0, values);
  });
  return output;
}

Tensor contract(const Contract& op, const Tensor& lhs, const Tensor& rhs, const Extents& result,
                DType dtype) {
  Group batch;
  Group rows;
  Group columns;
  Group depth;
  std::vector<int> result_labels(result.size());
  std::iota(result_labels.begin(), result_labels.end(), 0);
  for (const int label : result_labels) {
    const bool on_rhs = position_of(op.rhs, label) >= 0;
    (position_of(op.lhs, label) < 0 ? columns : on_rhs ? batch : rows).add(label, result[label]);
  }
  for (int axis = 0; axis < lhs.rank(); ++axis) {
    if (op.lhs[axis] >= std::ssize(result)) depth.add(op.lhs[axis], lhs.shape()[axis]);
  }
  const Tensor a = arrange(lhs, op.lhs, joined(batch, rows, depth).labels);
  const Tensor b = arrange(rhs, op.rhs, joined(batch, columns, depth).labels);
  const Group product = joined(batch, rows, columns);
  Tensor c(dtype, product.extents);
  const Extents sizes{batch.size(), rows.size(), columns.size(), depth.size()};
  if (c.dtype() == DType::F64) {
    multiply<long double>(a, b, c, sizes);
  } else if (is_float(c.dtype())) {
    multiply<double>(a, b, c, sizes);
  } else {
    multiply<std::uint64_t>(a, b, c, sizes);
  }
  return arrange(c, product.labels, result_labels);
}

}  // namespace cleave::ir::reference
