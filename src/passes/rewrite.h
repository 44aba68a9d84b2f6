#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "ir/ir.h"

/// What the passes that restructure loops share.
namespace cleave::passes {

using Instructions = std::vector<ir::Instruction>;

/// Gives the bytes that a value of this type takes, if that is a constant.
std::optional<std::int64_t> bytes_of(const ir::Type& type);

/// A new value with the element type and name of `like`.
ir::ValueId add_value(ir::Function& function, ir::ValueId like, Shape shape);

/// Appends an instruction on the host, and returns its one result.
ir::ValueId append_instruction(ir::Function& function, Instructions& into, ir::Op op,
                               std::vector<ir::ValueId> operands, ir::Type type);

/// Does the same with the origin and the device of `like`.
ir::ValueId append_like(ir::Function& function, Instructions& into, const ir::Instruction& like, ir::Op op,
                        std::vector<ir::ValueId> operands, ir::Type type);

/// Reads each axis of a value of this rank as it is.
ir::View identity_view(int rank);

/// Appends a View, on the host, of `count` elements from `first` along one axis.
ir::ValueId append_slice(ir::Function& function, Instructions& into, ir::ValueId value, int axis,
                         const Dim& first, const Dim& count);

/// Appends the predicate of a loop that always runs its trip count.
ir::ValueId append_true(ir::Function& function, Instructions& into);

/// A loop with no state, which threads can share. The values `tiles` of its iterations, one after another,
/// make up `wholes`.
struct TileLoop {
  Symbol index;
  Dim count;
  Instructions body;
  std::vector<ir::ValueId> tiles;
  std::vector<ir::ValueId> wholes;
  std::int32_t origin = -1;
  /// On another device, the tiles are made one after another.
  ir::DeviceId device = ir::kHost;
};
void append_tile_loop(ir::Function& function, Instructions& into, TileLoop loop);

/// The constants that are a true predicate.
std::set<ir::ValueId> find_true_constants(const ir::Block& block);

/// Whether it is a loop that always runs its trip count.
bool is_counted(const ir::Instruction& instruction, const std::set<ir::ValueId>& true_constants);

}  // namespace cleave::passes
