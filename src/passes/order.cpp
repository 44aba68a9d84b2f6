#include "passes/order.h"

#include <algorithm>
#include <numeric>
#include <span>

namespace cleave::passes {
namespace {

/// A run of axes that a Reshape turns into another run with as many elements.
struct AxisRun {
  int from_end = 0;
  int to_begin = 0;
  int to_end = 0;
};

/// Cuts both shapes wherever the axes before the cut, or those after it, have as many elements in each.
std::vector<AxisRun> matching_runs(std::span<const Dim> from, std::span<const Dim> to) {
  std::vector<AxisRun> runs;
  int begin = 0;
  for (int i = 1; i < std::ssize(from); ++i) {
    for (int j = begin; j <= std::ssize(to); ++j) {
      if (product(from.first(i)) != product(to.first(j)) &&
          product(from.subspan(i)) != product(to.subspan(j)))
        continue;
      runs.push_back({i, begin, j});
      begin = j;
      break;
    }
  }
  runs.push_back({static_cast<int>(from.size()), begin, static_cast<int>(to.size())});
  return runs;
}

}  // namespace

Order row_major(int rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Order significant_axes(const Shape& shape, const Order& order) {
  Order axes = order;
  std::erase_if(axes, [&](int axis) { return shape[axis] == 1; });
  return axes;
}

std::optional<Order> order_after_reshape(const Shape& from, const Order& order, const Shape& to) {
  const Order axes = significant_axes(from, order);
  if (std::ranges::is_sorted(axes)) return row_major(static_cast<int>(to.size()));
  const std::vector<AxisRun> runs = matching_runs(from, to);
  // The axes of a run that has only one element may lie anywhere.
  std::vector<int> place_of_axis(to.size(), -1);
  std::vector<bool> has_begun(runs.size());
  std::ptrdiff_t last_run = -1;
  for (int place = 0; place < std::ssize(axes); ++place) {
    const std::ptrdiff_t run =
        std::ranges::upper_bound(runs, axes[place], {}, &AxisRun::from_end) - runs.begin();
    if (run == last_run ? axes[place] < axes[place - 1] : has_begun[run]) return std::nullopt;
    has_begun[last_run = run] = true;
    std::fill(place_of_axis.begin() + runs[run].to_begin, place_of_axis.begin() + runs[run].to_end, place);
  }
  Order result = row_major(static_cast<int>(to.size()));
  std::ranges::stable_sort(result, {}, [&](int axis) { return place_of_axis[axis]; });
  return result;
}

}  // namespace cleave::passes
