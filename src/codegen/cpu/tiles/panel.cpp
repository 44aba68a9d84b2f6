#include "codegen/cpu/tiles/panel.h"

#include <algorithm>

namespace cleave::codegen::cpu {

Dim TiledKernel::along_terms(kernel::ExprId id) const { return offset_along(load(id), terms()); }

Pointer TiledKernel::start_of(kernel::ExprId id, const Scope& scope) const {
  return code.advance(operands.buffers[load(id).buffer],
                      evaluator.number(load(id).offset - along_terms(id), scope));
}

void emit_step(int rows, int vectors, FunctionRef<Val(int)> load_row, FunctionRef<Val(int)> load_vector,
               FunctionRef<void(int, int, Val, Val)> multiply) {
  std::vector<Val> of_rows(rows);
  std::vector<Val> of_vectors(vectors);
  const bool by_rows = rows >= vectors;
  for (int i = 0; i < rows * vectors; ++i) {
    const int row = by_rows ? i / vectors : i % rows;
    const int vector = by_rows ? i % vectors : i / rows;
    if (!of_rows[row]) of_rows[row] = load_row(row);
    if (!of_vectors[vector]) of_vectors[vector] = load_vector(vector);
    multiply(row, vector, of_rows[row], of_vectors[vector]);
  }
}

Panel::Panel(const TiledKernel& tiled, const Scope& scope, Val index, int lanes)
    : tiled_(tiled), index_(index), lanes_(lanes), vector_count_(scope.lanes / lanes) {
  for (const auto& [load, size] : tiled.tiling.packed) {
    starts_.push_back(tiled.code.advance(tiled.operands.buffers[tiled.load(load).buffer],
                                         index * tiled.code.integer(size)));
  }
  const kernel::ExprId load = tiled.tiling.vectors.load;
  if (tiled.tiling.gathers) starts_.push_back(tiled.operands.buffers[tiled.load(load).buffer]);
  if (starts_.empty()) starts_.push_back(tiled.start_of(load, scope));
}

Scope Panel::narrowed(const Scope& point, int vector) const {
  Code& code = tiled_.code;
  const Symbol column = *point.vector_axis;
  const Val first = code.integer(vector * lanes_);
  Scope scope = point.with_vector(column, point.symbols[column.id] + first, lanes_);
  const auto bind = [&](kernel::ExprId load, Pointer start, const Dim& offset) {
    if (std::ranges::all_of(offset.symbols(),
                            [&](Symbol index) { return static_cast<bool>(point.symbols[index.id]); }))
      scope.values[load] = code.load(start, tiled_.evaluator.number(offset, point) + first, lanes_);
  };
  const Tiling& tiling = tiled_.tiling;
  if (tiling.packed.empty() && !tiling.gathers)
    bind(tiling.vectors.load, starts_[0], tiled_.along_terms(tiling.vectors.load));
  for (std::size_t i = 0; i < tiling.packed.size(); ++i)
    bind(tiling.packed[i].load, starts_[i], tiled_.load(tiling.packed[i].load).offset);
  return scope;
}

Val Panel::factor(const Scope& point, int vector) const {
  Code& code = tiled_.code;
  if (copy_) return code.load(*copy_, place_in_copy(point) + code.integer(vector * lanes_), lanes_);
  Scope scope = narrowed(point, vector);
  return tiled_.evaluator.value(tiled_.tiling.vectors.value, scope);
}

Pointer Panel::stored_at(const Scope& point) const {
  return tiled_.code.advance(starts_[0],
                             tiled_.evaluator.number(tiled_.load(tiled_.tiling.vectors.load).offset, point));
}

Val Panel::is_outlier(const Scope& line, std::int64_t runs, Val run) const {
  Code& code = tiled_.code;
  Val number = index_;
  for (const kernel::Axis& axis : std::span(tiled_.terms()).first(tiled_.terms().size() - 1))
    number = number * code.integer(axis.extent.offset()) + line.symbols[axis.index.id];
  return code.load(code.advance(tiled_.operands.buffers[tiled_.tiling.outliers], number * code.integer(runs)),
                   run);
}

void Panel::read_from(Pointer copy) { copy_ = copy; }

Val Panel::place_in_copy(const Scope& point) const {
  Dim place = 0;
  for (const kernel::Axis& axis : tiled_.terms()) place = (place * axis.extent) + axis.index;
  return tiled_.evaluator.number(place * (vector_count_ * lanes_), point);
}

void Panel::look_ahead(Val tiles) {
  if (!tiled_.tiling.prefetches) return;
  // A panel that only one tile reads is simply streamed, this many bytes ahead.
  constexpr std::int64_t kStreamingLead = 2048;
  const std::int64_t lead = tiles.constant() == 1 ? kStreamingLead / size_of(starts_[0].element)
                                                  : tiled_.tiling.packed[0].panel_size;
  Code& code = tiled_.code;
  ahead_ = {code.advance(starts_[0], code.integer(lead)), code.variable(code.integer(0)), tiles};
}

void Panel::advance(std::int64_t elements) const {
  if (!ahead_) return;
  Code& code = tiled_.code;
  const std::int64_t read = elements * vector_count_ * lanes_ * size_of(ahead_->start.element);
  // The tiles share the work of fetching. Where they turn out few, each takes more, up to whole lines.
  const std::int64_t most_tiles = ahead_->tiles.constant().value_or(tiled_.tiling.block_tiles);
  const std::int64_t lines = (read + (most_tiles * kCacheLine) - 1) / (most_tiles * kCacheLine);
  const Val fetched = ahead_->bytes.get();
  for (std::int64_t line = 0; line < lines; ++line)
    code.prefetch(code.advance({ahead_->start.raw, DType::U8}, fetched + code.integer(line * kCacheLine)),
                  Cache::Second);
  const Val share = quotient(code.integer(read - 1), ahead_->tiles) + code.integer(1);
  ahead_->bytes.set(fetched + smaller(share, code.integer(lines * kCacheLine)));
}

}  // namespace cleave::codegen::cpu
