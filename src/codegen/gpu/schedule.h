#pragma once

#include <functional>
#include <optional>

#include "codegen/gpu/body.h"

namespace cleave::codegen::gpu {

/// One way to share a kernel's points out among threads.
struct Schedule {
  int group_size = 1;
  Dim groups;
  /// Writes the function's inside, where `group` and `thread` say which thread runs it.
  std::function<void()> write;
};

/// This schedule serves any kernel that is not serial. A team of threads takes each row: a point of the axes
/// that the outermost Reduction is inside of. With no Reduction, that is a thread for each point.
Schedule schedule_rows(Body& body);

/// Gives each tile of the result to one group, if Kernel::product has the rows and columns to fill a tile.
std::optional<Schedule> schedule_tiles(Body& body);

/// Gives each row to one group, if the kernel has tables. They hold the row's scores in attention.
std::optional<Schedule> schedule_tables(Body& body);

/// This schedule serves a serial kernel. Points run in parallel only where their stores cannot collide.
Schedule schedule_serial(Body& body);

/// Writes a small kernel of constant sizes for the one group of a larger function, which has defined
/// `thread`. All its threads must get here, and none leaves early.
void write_in_one_group(Body& body, int group_size);
/// The most threads that this has work for.
int threads_in_one_group(const kernel::Kernel& kernel);

/// The size of a group whose threads take `threads` items in all: no larger than it needs to be.
int group_size_for(const Dim& threads);

}  // namespace cleave::codegen::gpu
