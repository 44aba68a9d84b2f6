#include <algorithm>
#include <bit>

#include "codegen/gpu/schedule.h"

namespace cleave::codegen::gpu {
namespace {

using fmt::format;

bool changes_a_table(const Body& body, Symbol axis) {
  return std::ranges::any_of(body.kernel().exprs, [&](const kernel::Expr& expr) {
    return expr.as<kernel::Entry>() != nullptr && body.varies_with(expr.as<kernel::Entry>()->table, axis);
  });
}

/// With fewer points than threads, each point gets a team of its own, and neighbouring threads get
/// neighbouring points.
void write_short_row(Body& body, Axes inner, std::int64_t points) {
  const auto width = static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(points)));
  body.line("lane = thread / {};", width);
  // Every thread must reach the barriers, so those past the end repeat the last point and store nothing.
  body.let("place", format("thread % {}", width));
  body.bind(inner, format("(place < {} ? place : {})", points, points - 1));
  body.compute(body.results(), {.lanes = kGroupSize / width, .stride = width});
  body.block(format("if (lane == 0 && place < {})", points), [&] { body.store(); });
}

}  // namespace

std::optional<Schedule> schedule_tables(Body& body) {
  if (!has_table(body.kernel())) return std::nullopt;
  const Axes axes = body.kernel().axes;
  Axes outer = axes;
  while (!outer.empty() && !changes_a_table(body, outer.back().index)) outer = outer.first(outer.size() - 1);
  const Axes inner = axes.subspan(outer.size());
  return Schedule{kGroupSize, extent_of(outer) * min(extent_of(inner), 1), [=, &body] {
                    const Team group{.lanes = kGroupSize};
                    body.line("int lane = thread;");
                    body.bind(outer, "group");
                    body.compute(body.results(), group);
                    const std::int64_t points = extent_of(inner).constant().value_or(kGroupSize);
                    if (points <= kGroupSize / 2) return write_short_row(body, inner, points);
                    body.spread(inner, body.results(), group, [&] { body.store(); });
                  }};
}

}  // namespace cleave::codegen::gpu
