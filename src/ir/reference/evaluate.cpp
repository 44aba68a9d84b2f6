#include "ir/reference/evaluate.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "support/error.h"
#include "support/match.h"

namespace cleave::ir::reference {
namespace {

/// Where each index of a box lies in a tensor: `start + sum(strides[a] * i[a])`.
struct Window {
  std::int64_t start = 0;
  Extents strides;
};

Window whole(const Extents& extents) { return {0, row_major_strides(extents)}; }

/// Calls `row(a's offset, b's offset, length, a's stride, b's stride)` for each run along the last axis.
template <typename Row>
void for_each_row(const Extents& box, const Window& a, const Window& b, Row row) {
  if (element_count(box) == 0) return;
  if (box.empty()) return row(a.start, b.start, 1, 0, 0);
  const int last = static_cast<int>(box.size()) - 1;
  Extents index(last, 0);
  for (int axis = 0; axis >= 0;) {
    row(std::inner_product(index.begin(), index.end(), a.strides.begin(), a.start),
        std::inner_product(index.begin(), index.end(), b.strides.begin(), b.start), box[last],
        a.strides[last], b.strides[last]);
    for (axis = last - 1; axis >= 0 && ++index[axis] == box[axis]; --axis) index[axis] = 0;
  }
}

template <std::int64_t kBytes>
void copy_box(const Extents& box, std::byte* to, const Window& at, const std::byte* from, const Window& of) {
  for_each_row(box, at, of, [&](auto target, auto source, auto length, auto target_step, auto source_step) {
    for (std::int64_t i = 0; i < length; ++i) {
      std::memcpy(to + ((target + (i * target_step)) * kBytes),
                  from + ((source + (i * source_step)) * kBytes), kBytes);
    }
  });
}

void copy(const Extents& box, Tensor& to, const Window& at, const Tensor& from, const Window& of) {
  switch (size_of(to.dtype())) {
    case 1: return copy_box<1>(box, to.data(), at, from.data(), of);
    case 2: return copy_box<2>(box, to.data(), at, from.data(), of);
    case 4: return copy_box<4>(box, to.data(), at, from.data(), of);
    default: return copy_box<8>(box, to.data(), at, from.data(), of);
  }
}

Tensor read(const Tensor& data, const Window& window, const Extents& box) {
  Tensor result(data.dtype(), box);
  copy(box, result, whole(box), data, window);
  return result;
}

void copy_element(Tensor& to, std::int64_t target, const Tensor& from, std::int64_t source) {
  const std::int64_t bytes = size_of(to.dtype());
  std::memcpy(to.data() + (target * bytes), from.data() + (source * bytes), bytes);
}

Tensor view(const View& op, const Tensor& data, const Extents& box, std::span<const std::int64_t> symbols) {
  if (element_count(box) == 0) return {data.dtype(), box};
  const Extents strides = row_major_strides(data.shape());
  Window window{0, Extents(box.size(), 0)};
  for (int axis = 0; axis < data.rank(); ++axis) {
    const std::int64_t start = op.coordinates[axis].start.evaluate(symbols);
    std::int64_t lowest = start;
    std::int64_t highest = start;
    for (std::size_t a = 0; a < box.size(); ++a) {
      if (box[a] == 1) continue;
      const std::int64_t step = op.coordinates[axis].steps[a].evaluate(symbols);
      (step < 0 ? lowest : highest) += step * (box[a] - 1);
      window.strides[a] += step * strides[axis];
    }
    if (lowest < 0 || highest >= data.shape()[axis]) {
      bug("a view reads {} to {} along axis {} of {}", lowest, highest, axis, describe(data));
    }
    window.start += start * strides[axis];
  }
  return read(data, window, box);
}

Tensor pad(const Tensor& data, const Tensor& fill, const Extents& before, const Extents& extents) {
  Tensor result = read(fill, {0, Extents(extents.size(), 0)}, extents);
  Window target = whole(extents);
  Window source = whole(data.shape());
  Extents kept;
  for (int axis = 0; axis < data.rank(); ++axis) {
    const std::int64_t first = std::max<std::int64_t>(before[axis], 0);
    kept.push_back(std::min(extents[axis], before[axis] + data.shape()[axis]) - first);
    if (kept.back() <= 0) return result;
    target.start += first * target.strides[axis];
    source.start += (first - before[axis]) * source.strides[axis];
  }
  copy(kept, result, target, data, source);
  return result;
}

Tensor concat(std::span<const Tensor> parts, int axis, const Extents& extents) {
  Tensor result(parts[0].dtype(), extents);
  Window target = whole(extents);
  for (const Tensor& part : parts) {
    copy(part.shape(), result, target, part, whole(part.shape()));
    target.start += part.shape()[axis] * target.strides[axis];
  }
  return result;
}

/// For each index of the box, the element of the data that a Gather or Scatter addresses.
Extents addresses(const Tensor& data, const std::vector<int>& axes, std::span<const Tensor> indices,
                  const Extents& box) {
  const Extents strides = row_major_strides(data.shape());
  Extents offsets(element_count(box), 0);
  Window direct{0, Extents(box.size(), 0)};
  auto next_index = indices.begin();
  for (int axis = 0; axis < data.rank(); ++axis) {
    const std::int64_t size = data.shape()[axis];
    if (axes[axis] != kIndexed) {
      if (!offsets.empty() && box[axes[axis]] > size)
        bug("an index runs past axis {} of {}", axis, describe(data));
      direct.strides[axes[axis]] += strides[axis];
      continue;
    }
    auto offset = offsets.begin();
    for (const std::int64_t index : (next_index++)->elements<std::int64_t>()) {
      if (index < -size || index >= size) fail_run("index {} is out of range for a size of {}", index, size);
      *offset++ += (index < 0 ? index + size : index) * strides[axis];
    }
  }
  for_each_row(box, whole(box), direct, [&](auto position, auto offset, auto length, auto, auto step) {
    for (std::int64_t i = 0; i < length; ++i) offsets[position + i] += offset + (i * step);
  });
  return offsets;
}

Tensor gather(const Gather& op, std::span<const Tensor> operands, const Extents& extents) {
  Tensor result(operands[0].dtype(), extents);
  const Extents sources = addresses(operands[0], op.axes, operands.subspan(1), extents);
  for (std::int64_t i = 0; i < result.size(); ++i) copy_element(result, i, operands[0], sources[i]);
  return result;
}

Tensor scatter(const Scatter& op, std::span<const Tensor> operands) {
  Tensor result = operands[0].clone();
  const Tensor& updates = operands[1];
  const Extents targets = addresses(result, op.axes, operands.subspan(2), updates.shape());
  std::vector<Tensor> pair{Tensor(result.dtype(), {}), Tensor(result.dtype(), {})};
  for (std::int64_t i = 0; i < updates.size(); ++i) {
    copy_element(pair[0], 0, result, targets[i]);
    copy_element(pair[1], 0, updates, i);
    copy_element(result, targets[i], op.combine ? map(*op.combine, pair, result.dtype()) : pair[1], 0);
  }
  return result;
}

Tensor iota(const Extents& extents) {
  Tensor result(DType::I64, extents);
  const std::span<std::int64_t> elements = result.elements<std::int64_t>();
  std::iota(elements.begin(), elements.end(), std::int64_t{0});
  return result;
}

}  // namespace

Tensor permute(const Tensor& data, const std::vector<int>& order) {
  if (std::ranges::is_sorted(order)) return data;
  const Extents strides = row_major_strides(data.shape());
  Extents box;
  Window window;
  for (const int axis : order) {
    box.push_back(data.shape()[axis]);
    window.strides.push_back(strides[axis]);
  }
  return read(data, window, box);
}

Tensor stack(std::span<const Tensor> elements) {
  Extents extents = elements[0].shape();
  extents.insert(extents.begin(), std::ssize(elements));
  Tensor result(elements[0].dtype(), extents);
  std::byte* end = result.data();
  for (const Tensor& element : elements) {
    if (element.shape() != elements[0].shape()) {
      fail_run("a stacked value must keep its shape, but went from {} to {}", to_string(elements[0].shape()),
               to_string(element.shape()));
    }
    end = std::ranges::copy(element.bytes(), end).out;
  }
  return result;
}

Tensor evaluate(const Op& op, std::span<const Tensor> operands, const Type& result,
                std::span<const std::int64_t> symbols) {
  const Extents extents = cleave::evaluate(result.shape, symbols);
  return match(
      op, [&](const Constant& constant) { return constant.value; },
      [&](const Iota&) { return iota(extents); },
      [&](const Dims& dims) {
        return Tensor::from_integers(DType::I64, extents, cleave::evaluate(dims.values, symbols));
      },
      [&](const Map& each) { return map(each.op, operands, result.dtype); },
      [&](const View& each) { return view(each, operands[0], extents, symbols); },
      [&](const Reshape&) { return operands[0].reshaped(extents); },
      [&](const Pad& each) {
        return pad(operands[0], operands[1], cleave::evaluate(each.before, symbols), extents);
      },
      [&](const Concat& each) { return concat(operands, each.axis, extents); },
      [&](const Gather& each) { return gather(each, operands, extents); },
      [&](const Scatter& each) { return scatter(each, operands); },
      [&](const Reduce& each) { return reduce(each, operands[0], extents); },
      [&](const Contract& each) { return contract(each, operands[0], operands[1], extents, result.dtype); },
      [](const auto&) -> Tensor { bug("this primitive has no single result"); });
}

}  // namespace cleave::ir::reference
