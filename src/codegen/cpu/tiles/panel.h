#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "codegen/cpu/evaluate.h"
#include "codegen/cpu/schedule.h"

namespace cleave::codegen::cpu {

constexpr std::int64_t kCacheLine = 64;

/// What the parts of the emitter for a tiled product share.
struct TiledKernel {
  Code& code;
  const kernel::Kernel& kernel;
  const Tiling& tiling;
  const Operands& operands;
  Evaluator& evaluator;

  const std::vector<kernel::Axis>& terms() const {
    return kernel.exprs[tiling.sum].as<kernel::Reduction>()->axes;
  }
  const kernel::Load& load(kernel::ExprId id) const { return *kernel.exprs[id].as<kernel::Load>(); }
  /// The part of a Load's offset that the terms add.
  Dim along_terms(kernel::ExprId id) const;
  /// Where a Load's terms start.
  Pointer start_of(kernel::ExprId id, const Scope& scope) const;
};

/// The values of one tile, by row and then by vector.
using Tile = std::vector<std::vector<Val>>;

/// Emits one step of a tile: calls `multiply(row, vector, scalars, vectors)` for each of its registers. The
/// smaller set of operands stays in registers, and the other passes through one at a time.
void emit_step(int rows, int vectors, FunctionRef<Val(int)> load_row, FunctionRef<Val(int)> load_vector,
               FunctionRef<void(int, int, Val, Val)> multiply);

/// The columns of the vectors' factor that one task multiplies with.
class Panel {
 public:
  /// `scope` has the panel's columns as its vector. `index` counts the panels of all batches.
  Panel(const TiledKernel& tiled, const Scope& scope, Val index, int lanes);

  int vector_count() const { return vector_count_; }
  int lanes() const { return lanes_; }

  /// Returns the scope of one of the panel's vectors, in which the packed Loads that can be have been made.
  Scope narrowed(const Scope& point, int vector) const;
  /// Returns the decoded factor at a point of the sum.
  Val factor(const Scope& point, int vector) const;
  /// Returns where the stored vectors of a point of the sum start.
  Pointer stored_at(const Scope& point) const;

  /// Returns whether the weights of this run of steps may overflow 16 bits. Each line of steps has `runs`.
  Val is_outlier(const Scope& line, std::int64_t runs, Val run) const;

  /// From here on, the factor is read from `copy`, where its terms lie one after another.
  void read_from(Pointer copy);
  Val place_in_copy(const Scope& point) const;

  /// Starts to fetch what is read next, spread over this many tiles.
  void look_ahead(Val tiles);
  /// Notes that a tile has read this many stored elements of each column.
  void advance(std::int64_t elements) const;

 private:
  /// The weights that will be needed next, and how many of their bytes have been asked for.
  struct Lookahead {
    Pointer start;
    Variable bytes;
    Val tiles;
  };

  const TiledKernel& tiled_;
  Val index_;
  int lanes_;
  int vector_count_;
  /// Where the panel starts for each packed Load, or else for the vectors' Load.
  std::vector<Pointer> starts_;
  std::optional<Pointer> copy_;
  std::optional<Lookahead> ahead_;
};

}  // namespace cleave::codegen::cpu
