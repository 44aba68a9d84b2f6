#include <algorithm>
#include <bit>
#include <vector>

#include "codegen/gpu/collisions.h"
#include "codegen/gpu/schedule.h"

namespace cleave::codegen::gpu {
namespace {

using fmt::format;

/// About as many threads as keep a large GPU busy. Beyond that, splitting rows only adds barriers.
constexpr double kEnoughThreads = 1 << 17;
/// A row shorter than this is done sooner by one thread than a team can merge its results.
constexpr double kShortRow = 16;
/// The threads that read memory together.
constexpr int kWarp = 32;

int power_of_two_below(double limit) {
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp<double>(limit, 1, kGroupSize))));
}

/// The longest loop that a team could share.
double row_length(const Body& body, Axes inner) {
  double length = likely_volume(inner);
  for (ExprId id = 0; id < std::ssize(body.kernel().exprs); ++id) {
    const auto* reduction = body.kernel().exprs[id].as<kernel::Reduction>();
    const auto varies = [&](const kernel::Axis& axis) { return body.varies_with(id, axis.index); };
    if (reduction != nullptr && reduction->form == kernel::Reduction::Form::Plain &&
        std::ranges::none_of(inner, varies)) {
      length = std::max(length, likely_volume(reduction->axes));
    }
  }
  return length;
}

/// Whether neighbouring rows read neighbouring elements, as in a sum over columns or a vector times a matrix.
bool rows_are_adjacent(const kernel::Kernel& kernel) {
  constexpr std::int64_t kLargestStep = 2;  // A strided window still uses most of what is fetched.
  const Symbol last = kernel.axes.back().index;
  return std::ranges::all_of(kernel.exprs, [&](const kernel::Expr& expr) {
    const auto* load = expr.as<kernel::Load>();
    if (load == nullptr) return true;
    const std::optional<Dim> step = load->offset.coefficient(last);
    return step && step->is_constant() && step->offset() >= -kLargestStep && step->offset() <= kLargestStep;
  });
}

/// Gives neighbouring threads neighbouring elements: those of different rows, or those of one row.
Team choose_team(const Body& body, Axes outer, Axes inner) {
  const double rows = likely_volume(outer);
  const double length = row_length(body, inner);
  if (length < kShortRow) return {};
  if (inner.empty() && rows > 1 && rows_are_adjacent(body.kernel())) {
    const int fewest_rows = power_of_two_below(std::min<double>(2 * likely_volume(outer.last(1)) - 1, kWarp));
    const int lanes =
        std::min(power_of_two_below(std::min(length / 4, kEnoughThreads / rows)), kGroupSize / fewest_rows);
    return {.lanes = lanes, .stride = group_size_for(extent_of(outer) * lanes) / lanes};
  }
  // A few elements for each lane pay for the merge, unless lanes would otherwise be idle.
  return {.lanes = power_of_two_below(rows * length > kEnoughThreads ? length / 8 : length / 2)};
}

/// The size of a team where threads would otherwise be idle.
int most_lanes(const Body& body, Axes inner) {
  const double length = row_length(body, inner);
  return length < kShortRow ? 1 : power_of_two_below(length / 2);
}

void write_thread_per_row(Body& body, Axes outer, Axes inner, int group_size) {
  body.let("row", format("group * {} + thread", group_size));
  body.line("if (row >= {}) return;", body.index()(extent_of(outer)));
  body.bind(outer, "row");
  body.visit(inner, body.results(), [&] { body.store(); });
}

void write_team_per_row(Body& body, Axes outer, Axes inner, Team team, int rows_per_group) {
  const std::string rows = body.index()(extent_of(outer));
  const bool lanes_first = team.stride == 1;
  body.let("lane", lanes_first ? format("thread % {}", team.lanes) : format("thread / {}", team.stride));
  body.let("place", format("group * {} + thread {}", rows_per_group,
                           lanes_first ? format("/ {}", team.lanes) : format("% {}", team.stride)));
  // Every thread must reach the barriers, so those past the end repeat the last row and store nothing.
  body.let("row", format("place < {0} ? place : {0} - 1", rows));
  body.bind(outer, "row");
  body.compute(body.results(), team);
  body.block(format("if (place < {})", rows),
             [&] { body.spread(inner, body.results(), team, [&] { body.store(); }); });
}

/// The thread at the start of a segment goes through all of it, and the others do nothing.
void write_thread_per_segment(Body& body, const kernel::Segments& segments, int group_size) {
  const Axes axes = body.kernel().axes;
  const Axes along(std::ranges::find(axes, segments.axis, &kernel::Axis::index), 1);
  const auto key_at = [&](const std::string& position) {
    body.bind(along, position);
    body.compute(Exprs(&segments.key, 1));
    return Body::name(segments.key);
  };
  body.let("row", format("group * {} + thread", group_size));
  body.line("if (row >= {}) return;", body.index()(extent_of(axes)));
  body.bind(axes, "row");
  body.let("start", body.index()(segments.axis));
  body.compute(Exprs(&segments.key, 1));
  body.line("const i64 key = {};", Body::name(segments.key));
  body.block("if (start > 0)", [&] { body.line("if ({} == key) return;", key_at("start - 1")); });
  body.loop("next", "start", along[0].extent, 1, [&] {
    body.line("if ({} != key) break;", key_at("next"));
    body.compute(body.results());
    body.store();
  });
}

}  // namespace

int group_size_for(const Dim& threads) {
  const std::int64_t needed =
      std::clamp<std::int64_t>(threads.constant().value_or(kGroupSize), 1, kGroupSize);
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(needed)));
}

Schedule schedule_rows(Body& body) {
  const Axes axes = body.kernel().axes;
  const Axes outer = axes.first(body.parallel_prefix(axes, body.results()));
  const Axes inner = axes.subspan(outer.size());
  const Team team = choose_team(body, outer, inner);
  const int group_size = std::max(group_size_for(extent_of(outer) * team.lanes), team.lanes);
  const int rows_per_group = group_size / team.lanes;
  return {group_size, ceil_div(extent_of(outer), rows_per_group) * min(extent_of(inner), 1), [=, &body] {
            if (team.lanes == 1) {
              write_thread_per_row(body, outer, inner, group_size);
            } else {
              write_team_per_row(body, outer, inner, team, rows_per_group);
            }
          }};
}

int threads_in_one_group(const kernel::Kernel& kernel) {
  if (kernel.serial) return 1;
  Source unwritten;
  const Body body(kernel, Language::Cuda, unwritten);
  const Axes axes = kernel.axes;
  const std::size_t prefix = body.parallel_prefix(axes, body.results());
  return group_size_for(extent_of(axes.first(prefix)) * most_lanes(body, axes.subspan(prefix)));
}

void write_in_one_group(Body& body, int group_size) {
  const Axes axes = body.kernel().axes;
  const auto store_all = [&](Axes rest) { body.visit(rest, body.results(), [&] { body.store(); }); };
  if (extent_of(axes) == 0) return;
  if (body.kernel().serial) return body.block("if (thread == 0)", [&] { store_all(axes); });

  const Axes outer = axes.first(body.parallel_prefix(axes, body.results()));
  const Axes inner = axes.subspan(outer.size());
  const std::int64_t rows = extent_of(outer).offset();
  const int lanes = std::min(most_lanes(body, inner), power_of_two_below(group_size / likely_volume(outer)));
  if (lanes > 1) {
    const bool interleaves = inner.empty() && rows > 1 && rows_are_adjacent(body.kernel());
    body.let("group", "0");
    return write_team_per_row(body, outer, inner, {lanes, interleaves ? group_size / lanes : 1},
                              group_size / lanes);
  }
  const auto write_row = [&](std::string_view row) {
    body.let("row", row);
    body.block(format("if (row < {})", rows), [&] {
      body.bind(outer, "row");
      store_all(inner);
    });
  };
  if (rows <= group_size) return write_row("thread");
  body.loop("first_row", "0", rows, group_size, [&] { write_row("first_row + thread"); });
}

Schedule schedule_serial(Body& body) {
  const kernel::Kernel& kernel = body.kernel();
  if (kernel.segments) {
    const int group_size = group_size_for(extent_of(kernel.axes));
    return {group_size, ceil_div(extent_of(kernel.axes), group_size),
            [=, &body] { write_thread_per_segment(body, *body.kernel().segments, group_size); }};
  }
  const bool has_reduction = std::ranges::any_of(kernel.exprs, &kernel::Expr::as<kernel::Reduction>);
  std::vector<kernel::Axis> apart;
  std::vector<kernel::Axis> ordered;
  for (const kernel::Axis& axis : kernel.axes) {
    (!has_reduction && keeps_stores_apart(kernel, axis.index) ? apart : ordered).push_back(axis);
  }
  const int group_size = group_size_for(extent_of(apart));
  return {group_size, ceil_div(extent_of(apart), group_size) * min(extent_of(ordered), 1),
          [=, &body] { write_thread_per_row(body, apart, ordered, group_size); }};
}

}  // namespace cleave::codegen::gpu
