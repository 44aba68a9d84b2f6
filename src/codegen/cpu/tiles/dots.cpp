#include <algorithm>

#include "codegen/cpu/tiles/dot_sum.h"
#include "codegen/cpu/tiles/sums.h"

namespace cleave::codegen::cpu {
namespace {

class DotLoops {
 public:
  DotLoops(const TiledKernel& tiled, std::span<const Scope> rows, const Panel& panel)
      : tiled_(tiled), code_(tiled.code), panel_(panel), axes_(tiled.terms()), sums_(rows.size()) {
    if (!tiled.load(tiled.tiling.vectors.load).offset.mentions(axes_.front().index)) {
      codes_ = axes_.front();
      axes_ = axes_.subspan(1);
    }
    for (std::size_t row = 0; row < rows.size(); ++row) {
      starts_.push_back(tiled.start_of(tiled.tiling.scalars.load, rows[row]));
      for (int vector = 0; vector < panel.vector_count(); ++vector)
        sums_[row].emplace_back(code_, panel.lanes(), tiled.tiling.steps_in_16_bits);
    }
    const int signed_operands = are_rows_signed() ? static_cast<int>(rows.size()) : panel.vector_count();
    for (int i = 0; code_.target().dot == Dot::Sdot && i < signed_operands; ++i)
      excess_.emplace_back(code_, panel.lanes(), 0);
    emit_loops(axes_, rows[0]);
  }

  Tile sums() const {
    Tile tile(sums_.size());
    for (std::size_t row = 0; row < sums_.size(); ++row) {
      for (std::size_t vector = 0; vector < sums_[row].size(); ++vector) {
        const Val sum = sums_[row][vector].get();
        tile[row].push_back(excess_.empty() ? sum : sum - excess_[are_rows_signed() ? row : vector].get());
      }
    }
    return tile;
  }

 private:
  /// Where the operands of a step lie. Those of the next few steps are at constant distances from there.
  struct Place {
    Scope point;
    std::vector<Pointer> rows;
    Pointer vectors;
  };

  Place place_of(const Scope& point) const {
    const Val at = tiled_.evaluator.number(tiled_.along_terms(tiled_.tiling.scalars.load), point);
    Place place{point, {}, panel_.stored_at(point)};
    for (const Pointer start : starts_) place.rows.push_back(code_.advance(start, at));
    return place;
  }

  void emit_loops(std::span<const kernel::Axis> axes, const Scope& scope) {
    const kernel::Axis& axis = axes.front();
    const std::int64_t extent = axis.extent.offset();
    if (axes.size() > 1) {
      return code_.loop(code_.integer(0), code_.integer(extent), 1,
                        [&](Val index) { emit_loops(axes.subspan(1), scope.with(axis.index, index)); });
    }
    if (tiled_.tiling.usual_steps > 0 && sums_.size() > 1) return emit_usual_runs(scope, extent);
    const std::int64_t codes = codes_ ? codes_->extent.offset() : 1;
    const std::int64_t stride = kDotTerms * std::max<std::int64_t>(tiled_.tiling.steps_in_16_bits / codes, 1);
    const std::int64_t looped = extent / stride * stride;
    code_.loop(code_.integer(0), code_.integer(looped), stride, [&](Val first) {
      emit_run(scope, first, stride);
      panel_.advance(stride);
    });
    if (looped == extent) return;
    emit_run(scope, code_.integer(looped), extent - looped);
    panel_.advance(extent - looped);
  }

  /// Sums each run in 16 bits, unless its weights are outliers.
  void emit_usual_runs(const Scope& scope, std::int64_t extent) {
    const int steps = tiled_.tiling.usual_steps;
    const std::int64_t stride = kDotTerms * steps;
    const std::int64_t runs = (extent + kDotTerms - 1) / kDotTerms / steps;
    const auto emit_usual_run = [&](Val run) {
      const Place place = place_of(scope.with(axes_.back().index, run * code_.integer(stride)));
      const auto add_each = [&] {
        for (int step = 0; step < steps; ++step) add_terms(place, step, kDotTerms);
      };
      code_.when_rarely(panel_.is_outlier(scope, runs, run), add_each, [&] { add_in_16_bits(place, steps); });
    };
    // A run is over in ten cycles, so two share the work of the loop and of prefetching.
    const std::int64_t together = extent / stride % 2 == 0 ? 2 : 1;
    code_.loop(code_.integer(0), code_.integer(extent / stride), together, [&](Val run) {
      for (std::int64_t i = 0; i < together; ++i) emit_usual_run(run + code_.integer(i));
      panel_.advance(together * stride);
    });
    if (extent % stride != 0) emit_run(scope, code_.integer(extent / stride * stride), extent % stride);
  }

  void add_in_16_bits(const Place& place, int steps) {
    const auto of_all_steps = [&](FunctionRef<Val(int)> load) {
      Val all = load(0);
      for (int step = 1; step < steps; ++step) all = code_.concat(all, load(step));
      return all;
    };
    emit_step(
        static_cast<int>(sums_.size()), panel_.vector_count(),
        [&](int row) {
          return of_all_steps([&](int step) { return broadcast_terms(place.rows[row], step, kDotTerms); });
        },
        [&](int vector) {
          return of_all_steps([&](int step) { return decoded_terms(place, step, vector); });
        },
        [&](int row, int vector, Val a, Val b) {
          const int bytes = a.lanes / steps;
          Val sum;
          for (int at = 0; at < a.lanes; at += bytes) {
            const Val pairs = code_.multiply_pairs(code_.slice(a, at, bytes), code_.slice(b, at, bytes));
            sum = sum ? sum + pairs : pairs;
          }
          sums_[row][vector].add_pairs(sum);
        });
  }

  /// Emits one run, of `count` terms of the innermost axis. Its steps stay in a loop: if they were written
  /// out, LLVM would finish one sum after another, and spill their operands.
  void emit_run(const Scope& scope, Val first, std::int64_t count) {
    const auto emit_group = [&](Val offset, int terms) {
      const Scope point = scope.with(axes_.back().index, first + offset);
      if (!codes_) add_terms(place_of(point), 0, terms);
      for (std::int64_t code = 0; codes_ && code < codes_->extent.offset(); ++code)
        add_terms(place_of(point.with(codes_->index, code_.integer(code))), 0, terms);
    };
    for (const std::vector<DotSum>& row : sums_) std::ranges::for_each(row, &DotSum::begin_run);
    const int rest = static_cast<int>(count % kDotTerms);
    code_.loop(code_.integer(0), code_.integer(count - rest), kDotTerms,
               [&](Val offset) { emit_group(offset, kDotTerms); });
    if (rest != 0) emit_group(code_.integer(count - rest), rest);
    for (const std::vector<DotSum>& row : sums_) std::ranges::for_each(row, &DotSum::end_run);
  }

  void add_terms(const Place& place, int step, int terms) {
    emit_step(
        static_cast<int>(sums_.size()), panel_.vector_count(),
        [&](int row) { return broadcast_terms(place.rows[row], step, terms); },
        [&](int vector) { return decoded_terms(place, step, vector); },
        [&](int row, int vector, Val a, Val b) {
          sums_[row][vector].add(a, b);
          if (!excess_.empty()) add_excess(row, vector, a, b);
        });
  }

  bool are_rows_signed() const { return starts_[0].element == DType::I8; }

  /// `sdot` sums `(u - 128) * s`, which exceeds the wanted sum by what it gives where each `u` is 0. That
  /// depends only on the signed operand, so a whole row or column of the tile shares it.
  void add_excess(int row, int vector, Val a, Val b) {
    if ((are_rows_signed() ? vector : row) != 0) return;
    excess_[are_rows_signed() ? row : vector].add(code_.splat(code_.integer(0, DType::U8), a.lanes),
                                                  are_rows_signed() ? a : b);
  }

  /// Fills each lane with a row's terms for one step. Zeros stand for those past the end.
  Val broadcast_terms(Pointer start, int step, int terms) const {
    const Val at = code_.integer(step * kDotTerms);
    Val word = code_.integer(0, DType::U32);
    if (terms == kDotTerms) word = code_.reinterpret(code_.load(start, at, kDotTerms), DType::U32);
    for (int i = 0; i < terms % kDotTerms; ++i)
      word = word | (code_.cast(code_.load({start.raw, DType::U8}, at + code_.integer(i)), DType::U32)
                     << word.like(8 * i));
    return code_.reinterpret(code_.splat(word, panel_.lanes()), start.element);
  }

  /// Returns what a packed panel would hold for one step.
  Val gathered_terms(const Scope& point, int vector) const {
    const kernel::Load& load = tiled_.load(tiled_.tiling.vectors.load);
    const Pointer buffer = tiled_.operands.buffers[load.buffer];
    const Val first = tiled_.evaluator.number(load.offset, point);
    const Val stride = tiled_.evaluator.number(*stride_of(load, tiled_.kernel.axes.back()), point);
    Val words;
    for (int lane = 0; lane < panel_.lanes(); ++lane) {
      const Val at = first + stride * code_.integer((vector * panel_.lanes()) + lane);
      const Val word = code_.reinterpret(code_.load(buffer, at, kDotTerms), DType::U32);
      words = words ? code_.concat(words, word) : word;
    }
    return code_.reinterpret(words, buffer.element);
  }

  /// Returns the factor's bytes, before they are widened.
  Val decoded_terms(const Place& place, int step, int vector) const {
    const int bytes = panel_.lanes() * kDotTerms;
    Scope point = place.point;
    const auto [value, load] = tiled_.tiling.vectors;
    point.values[load] =
        tiled_.tiling.gathers
            ? gathered_terms(point, vector)
            : code_.load(place.vectors, code_.integer(((step * panel_.vector_count()) + vector) * bytes),
                         bytes);
    return tiled_.evaluator.value(tiled_.kernel.exprs[value].as<kernel::Apply>()->operands[0], point);
  }

  const TiledKernel& tiled_;
  Code& code_;
  const Panel& panel_;
  /// The axes along which the vectors are stored, and the one that picks among the codes of a byte.
  std::span<const kernel::Axis> axes_;
  std::optional<kernel::Axis> codes_;
  std::vector<Pointer> starts_;
  std::vector<std::vector<DotSum>> sums_;
  std::vector<DotSum> excess_;
};

}  // namespace

Tile sum_dots(const TiledKernel& tiled, std::span<const Scope> rows, const Panel& panel) {
  return DotLoops(tiled, rows, panel).sums();
}

}  // namespace cleave::codegen::cpu
