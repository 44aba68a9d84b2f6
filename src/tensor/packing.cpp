#include "tensor/packing.h"

#include <algorithm>
#include <span>
#include <type_traits>

#include "tensor/half.h"

namespace cleave {
namespace {

template <typename Action>
void for_each_offset(std::span<const Packing::Loop> loops, std::int64_t offset, const Action& action) {
  if (loops.empty()) return action(offset);
  for (std::int64_t i = 0; i < loops[0].extent; ++i)
    for_each_offset(loops.subspan(1), offset + (i * loops[0].stride), action);
}

/// The places of a column's elements, from that of its first.
std::vector<std::int64_t> places_in_column(const Packing& packing) {
  std::vector<std::int64_t> places;
  std::int64_t count = 0;
  for_each_offset(packing.depth, 0, [&](std::int64_t place) {
    places.push_back(place);
    if (++count % packing.run != 0) return;
    while (std::ssize(places) % packing.group != 0) places.push_back(place);
  });
  return places;
}

/// Calls `action` with each element's place in the row-major form and its place in the packed form, in the
/// order of the latter.
template <typename Action>
void for_each_place(const Packing& packing, const Action& action) {
  constexpr std::int64_t kUsualGroup = 4;
  const std::vector<std::int64_t> rows = places_in_column(packing);
  // A store of a byte may change anything in memory, so the inner loops work on copies.
  const auto visit_panel = [&](std::int64_t first, std::int64_t to, auto group) {
    const Action visit = action;
    const std::int64_t stride = packing.columns.stride;
    const std::int64_t width = packing.panel_width;
    const std::int64_t count = group;
    for (const std::int64_t *row = rows.data(), *end = row + rows.size(); row != end; row += count) {
      for (std::int64_t column = 0; column < width; ++column) {
#pragma GCC unroll 4
        for (std::int64_t i = 0; i < count; ++i) visit(first + (column * stride) + row[i], to++);
      }
    }
  };
  std::int64_t done = 0;
  for_each_offset(packing.outer, packing.start, [&](std::int64_t matrix) {
    for (std::int64_t panel = 0; panel < packing.panel_count(); ++panel, done += packing.panel_size()) {
      const std::int64_t column =
          std::min(panel * packing.panel_width, packing.columns.extent - packing.panel_width);
      const std::int64_t first = matrix + (column * packing.columns.stride);
      if (packing.group == 1) {
        visit_panel(first, done, std::integral_constant<std::int64_t, 1>());
      } else if (packing.group == kUsualGroup) {
        visit_panel(first, done, std::integral_constant<std::int64_t, kUsualGroup>());
      } else {
        visit_panel(first, done, packing.group);
      }
    }
  });
}

template <typename T>
T shifted(T element, int by) {
  if constexpr (sizeof(T) == 1 && std::is_integral_v<T>) return static_cast<T>(element + by);
  return element;
}

/// Calls `action` with an element of the plain form's type and one of the packed form's.
template <typename Action>
void with_types(DType plain, const Packing& packing, const Action& action) {
  if (packing.halved == DType::F16) return action(float{}, Float16{});
  if (packing.halved == DType::BF16) return action(float{}, BFloat16{});
  dispatch(plain, [&](auto element) { action(element, element); });
}

}  // namespace

std::optional<DType> exact_half_type(const Tensor& plain) {
  if (plain.dtype() != DType::F32) return std::nullopt;
  const auto fits = [&]<typename Half>(Half) {
    return std::ranges::all_of(plain.elements<float>(),
                               [](float element) { return static_cast<float>(Half(element)) == element; });
  };
  if (fits(BFloat16{})) return DType::BF16;
  return fits(Float16{}) ? std::optional(DType::F16) : std::nullopt;
}

std::int64_t Packing::panel_size() const {
  std::int64_t rows = 1;
  for (const Loop& loop : depth) rows *= loop.extent;
  return rows / run * ((run + group - 1) / group) * group * panel_width;
}

std::int64_t Packing::size() const {
  std::int64_t count = panel_count() * panel_size();
  for (const Loop& loop : outer) count *= loop.extent;
  return count;
}

std::vector<Packing::Loop> simplified(const std::vector<Packing::Loop>& loops) {
  std::vector<Packing::Loop> result;
  for (const Packing::Loop& loop : loops) {
    if (loop.extent == 1) continue;
    if (!result.empty() && result.back().stride == loop.extent * loop.stride) {
      result.back() = {result.back().extent * loop.extent, loop.stride};
    } else {
      result.push_back(loop);
    }
  }
  return result;
}

Tensor pack(const Tensor& plain, const Packing& packing) {
  Tensor packed(packing.halved.value_or(plain.dtype()), {packing.size()});
  with_types(plain.dtype(), packing, [&]<typename T, typename Packed>(T, Packed) {
    for_each_place(packing, [to = packed.elements<Packed>().data(), from = plain.elements<T>().data(),
                             by = -packing.subtracted](std::int64_t at, std::int64_t place) {
      to[place] = static_cast<Packed>(shifted(from[at], by));
    });
  });
  return packed;
}

void unpack(const Tensor& packed, const Packing& packing, Tensor& plain) {
  with_types(plain.dtype(), packing, [&]<typename T, typename Packed>(T, Packed) {
    for_each_place(packing, [to = plain.elements<T>().data(), from = packed.elements<Packed>().data(),
                             by = packing.subtracted](std::int64_t at, std::int64_t place) {
      to[at] = shifted(static_cast<T>(from[place]), by);
    });
  });
}

bool packs_all(const Packing& packing, std::int64_t size) {
  std::vector<Packing::Loop> loops = packing.outer;
  loops.insert(loops.end(), packing.depth.begin(), packing.depth.end());
  loops.push_back(packing.columns);
  std::ranges::sort(loops, std::greater(), &Packing::Loop::stride);
  return packing.start == 0 && simplified(loops) == std::vector<Packing::Loop>{{size, 1}};
}

bool pack_all(std::span<const Packing> packings, std::int64_t size) {
  if (std::ranges::any_of(packings, [&](const Packing& each) { return packs_all(each, size); })) return true;
  std::int64_t packed_size = 0;
  for (const Packing& packing : packings) packed_size += packing.size();
  if (packed_size < size) return false;
  std::vector<bool> is_packed(size);
  for (const Packing& packing : packings)
    for_each_place(packing, [&](std::int64_t at, std::int64_t) { is_packed[at] = true; });
  return std::ranges::find(is_packed, false) == is_packed.end();
}

bool overlap(std::span<const Packing> packings, std::int64_t size) {
  if (packings.size() < 2) return false;
  std::vector<bool> is_packed(size);
  bool is_shared = false;
  for (const Packing& packing : packings) {
    // One packing may repeat its own columns, so it is compared before it is marked.
    for_each_place(packing, [&](std::int64_t at, std::int64_t) { is_shared = is_shared || is_packed[at]; });
    if (is_shared) return true;
    for_each_place(packing, [&](std::int64_t at, std::int64_t) { is_packed[at] = true; });
  }
  return false;
}

}  // namespace cleave
