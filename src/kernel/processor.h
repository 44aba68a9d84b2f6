#pragma once

#include <cstdint>

namespace cleave::kernel {

/// The figures of one core, by which the passes and the CPU's scheduler choose among ways to do the same
/// work. The defaults describe a core with AVX2.
struct Processor {
  std::int64_t l1_cache_bytes = 32 << 10;
  std::int64_t l2_cache_bytes = 1 << 20;
  /// The bytes that the core reads in a cycle from its second-level cache, and from beyond it.
  std::int64_t l2_bytes_per_cycle = 12;
  std::int64_t memory_bytes_per_cycle = 4;

  /// The float32 multiply-adds that it does in a cycle, in all lanes together.
  std::int64_t multiply_adds_per_cycle = 16;
  /// The vector multiply-adds, and the loads, that can start in one cycle.
  double multiply_add_ports = 2;
  double load_ports = 2;
  /// The cycles from one multiply-add to the next on the same sum, with a margin for stalls.
  double multiply_add_latency = 4.6;
  /// The cycles that a load costs even while the multipliers are busy.
  double load_overhead = 0.08;
  /// The cycles of a Winograd transform, for one channel at one place of a tile.
  double winograd_transform_cycles = 2.0 / 3;
};

}  // namespace cleave::kernel
