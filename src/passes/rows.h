#pragma once

#include <map>

#include "passes/rewrite.h"

/// Finding work that treats each position along some axis, each "row", apart, and doing it a few rows at a
/// time.
namespace cleave::passes {

/// For each value that is followed, the axis along which it holds the rows.
using RowAxes = std::map<ir::ValueId, int>;

enum class Flow : std::uint8_t {
  /// It reads no value that is followed.
  Apart,
  /// Its result is now followed too.
  KeepsRows,
  /// Its rows meet, or it is not on the host, or it is of a kind that is not followed.
  Stops,
};

Flow follow_rows(const ir::Function& function, const ir::Instruction& instruction, RowAxes& axes);

/// Whether it is a product with an operand that has no rows, and that each tile would read all over again.
bool shares_an_operand(const ir::Instruction& instruction, const RowAxes& axes);

/// Shrinks the followed values to `tile` rows, and has the instructions that make them read the other values'
/// rows from `first` on.
Instructions restrict_to_tile(ir::Function& function, Instructions instructions, const RowAxes& axes,
                              const Dim& first, std::int64_t tile);

/// A loop with no state, which threads can share, that stacks `tiles` and then joins them into `wholes` along
/// `axis`.
struct TileLoop {
  Symbol index;
  std::int64_t count = 0;
  Instructions body;
  std::vector<ir::ValueId> tiles;
  std::vector<ir::ValueId> wholes;
  int axis = 0;
  std::int32_t origin = -1;
};
void append_tile_loop(ir::Function& function, Instructions& into, TileLoop loop);

}  // namespace cleave::passes
