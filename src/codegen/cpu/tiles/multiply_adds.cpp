#include <algorithm>

#include "codegen/cpu/runs.h"
#include "codegen/cpu/tiles/sums.h"

namespace cleave::codegen::cpu {
namespace {

using Step = FunctionRef<void(const Scope&)>;

/// The loops over the terms. The innermost does `most_unrolled` steps at a time, if its extent is known.
struct TermLoops {
  const TiledKernel& tiled;
  const Panel& panel;
  std::int64_t most_unrolled = 2;
  std::optional<TileRuns> runs;
  /// The steps that go together lie in as many distant parts of the axis. The processor then prefetches
  /// several streams, which is faster than one, and faster than with prefetch instructions.
  bool in_streams = false;

  void emit(std::span<const kernel::Axis> axes, const Scope& scope, Step step) const {
    if (axes.empty()) return step(scope);
    Code& code = tiled.code;
    const kernel::Axis& axis = axes.front();
    const auto inner = [&](Val index) { emit(axes.subspan(1), scope.with(axis.index, index), step); };
    const Val extent = tiled.evaluator.number(axis.extent, scope);
    if (axes.size() > 1) return code.loop(code.integer(0), extent, 1, inner);

    // What the loop leaves of a known extent, or all of a short one, is written out after it.
    const std::optional<std::int64_t> count = axis.extent.constant();
    const std::int64_t unroll = count ? most_unrolled : 1;
    const std::int64_t rest = !count ? 0 : *count <= 2 * unroll ? *count : *count % unroll;
    const Val looped = extent - code.integer(rest);
    const auto emit_steps = [&](Val first, Val end) {
      if (in_streams) {
        const Val part = quotient(end - first, code.integer(unroll));
        code.loop(first, first + part, 1, [&](Val index) {
          for (std::int64_t i = 0; i < unroll; ++i) inner(index + part * code.integer(i));
        });
        return;
      }
      code.loop(first, end, unroll, [&](Val index) {
        for (std::int64_t i = 0; i < unroll; ++i) inner(index + code.integer(i));
        panel.advance(unroll);
      });
    };
    if (runs) {
      code.loop(code.integer(0), looped, kernel::kProductRun, [&](Val first) {
        const Val end = smaller(first + code.integer(kernel::kProductRun), looped);
        emit_steps(first, end);
        runs->count(end - first);
      });
    } else {
      emit_steps(code.integer(0), looped);
    }
    for (std::int64_t i = 0; i < rest; ++i) inner(looped + code.integer(i));
    if (runs && rest == count) runs->count(extent);
  }
};

/// The sums of one tile, by row and then by vector.
using Sums = std::vector<std::vector<Variable>>;

/// A small tile would wait for each multiply-add before the next, so its steps take turns among this many
/// partial sums.
int count_parts(std::int64_t registers, const kernel::Axis& innermost) {
  constexpr std::int64_t kBusyRegisters = 6;
  constexpr int kMostParts = 4;
  constexpr std::int64_t kFewestSteps = 4;
  const std::int64_t steps = innermost.extent.constant().value_or(0);
  // The codes of one byte are a loop of their own, in which each has a sum.
  if (steps == 2 && registers < kBusyRegisters) return 2;
  int parts = 1;
  while (registers * parts < kBusyRegisters && parts < kMostParts && steps >= kFewestSteps * 2 * parts)
    parts *= 2;
  return parts;
}

/// Whether one row would do little but read long runs of weights that no cache holds.
bool waits_for_memory(const TiledKernel& tiled) {
  constexpr std::int64_t kLongRunBytes = 16 << 10;
  const Tiling& tiling = tiled.tiling;
  const std::int64_t step_bytes =
      tiling.width() * size_of(tiled.kernel.buffers[tiled.load(tiling.vectors.load).buffer]);
  return tiling.prefetches && tiling.vectors.value == tiling.vectors.load &&
         is_nonnegative((tiled.terms().back().extent * step_bytes) - kLongRunBytes);
}

Val scalar_of(const TiledKernel& tiled, const Scope& row, Pointer start, const Scope& point) {
  const auto [value, load] = tiled.tiling.scalars;
  const Val stored = tiled.code.load(start, tiled.evaluator.number(tiled.along_terms(load), point));
  if (value == load) return stored;
  Scope scope = row;
  for (const kernel::Axis& axis : tiled.terms()) scope.symbols[axis.index.id] = point.symbols[axis.index.id];
  scope.values[load] = stored;
  return tiled.evaluator.value(value, scope);
}

}  // namespace

Tile sum_products(const TiledKernel& tiled, std::span<const Scope> rows, const Panel& panel) {
  Code& code = tiled.code;
  const DType type = tiled.kernel.exprs[tiled.tiling.sum].type;
  const Val zeros = code.splat(is_float(type) ? code.real(0, type) : code.integer(0, type), panel.lanes());
  const std::size_t vector_count = panel.vector_count();
  std::vector<Pointer> starts;
  for (const Scope& row : rows) starts.push_back(tiled.start_of(tiled.tiling.scalars.load, row));
  std::vector<Sums> parts(count_parts(std::ssize(rows) * panel.vector_count(), tiled.terms().back()),
                          Sums(rows.size()));
  std::vector<Variable> all;
  for (Sums& sums : parts) {
    for (std::vector<Variable>& row : sums) {
      while (row.size() < vector_count) all.push_back(row.emplace_back(code.variable(zeros)));
    }
  }
  TermLoops loops{tiled, panel, std::max<std::int64_t>(std::ssize(parts), 2)};
  loops.in_streams = rows.size() == 1 && waits_for_memory(tiled);
  if (const Dim terms = extent_of(tiled.terms()); kernel::needs_runs(type, terms, kernel::kProductRun))
    loops.runs.emplace(std::move(all), tiled.evaluator.number(terms, rows[0]));

  std::size_t steps = 0;
  loops.emit(tiled.terms(), rows[0], [&](const Scope& point) {
    const Sums& sums = parts[steps++ % parts.size()];
    emit_step(
        static_cast<int>(rows.size()), panel.vector_count(),
        [&](int row) { return code.splat(scalar_of(tiled, rows[row], starts[row], point), panel.lanes()); },
        [&](int vector) { return panel.factor(point, vector); },
        [&](int row, int vector, Val a, Val b) {
          sums[row][vector].set(code.multiply_add(a, b, sums[row][vector].get()));
        });
  });
  if (loops.runs) loops.runs->finish();

  Tile tile(rows.size(), std::vector<Val>(vector_count));
  for (std::size_t row = 0; row < rows.size(); ++row) {
    for (std::size_t vector = 0; vector < vector_count; ++vector) {
      Val& sum = tile[row][vector];
      for (const Sums& sums : parts) sum = sum ? sum + sums[row][vector].get() : sums[row][vector].get();
    }
  }
  return tile;
}

void copy_panel(const TiledKernel& tiled, const Scope& scope, Panel& panel) {
  Code& code = tiled.code;
  const DType type = tiled.kernel.exprs[tiled.tiling.sum].type;
  const Pointer copy =
      code.stack_memory(type, extent_of(tiled.terms()).offset() * scope.lanes * size_of(type));
  TermLoops{tiled, panel}.emit(tiled.terms(), scope, [&](const Scope& point) {
    for (int vector = 0; vector < panel.vector_count(); ++vector)
      code.store(copy, panel.place_in_copy(point) + code.integer(vector * panel.lanes()),
                 panel.factor(point, vector));
  });
  panel.read_from(copy);
}

}  // namespace cleave::codegen::cpu
