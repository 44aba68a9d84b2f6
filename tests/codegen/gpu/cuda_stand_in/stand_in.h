#pragma once

#include <cstddef>

/// A CUDA driver and a cuBLAS without a GPU. They run the source that was given to the real NVRTC, compiled
/// for the host.
///
/// It is strict. The host cannot touch device memory, and a stream runs only when something waits for it.
/// What the real driver refuses gets the same error. What it leaves undefined ends the process: use after
/// free, a copy out of bounds, a barrier that some threads miss, signed overflow in a kernel, and also a
/// leak.
///
/// Graphs take only kernel nodes. Nodes run in the last order that their edges allow, so a missing edge
/// shows.
///
/// It has three GPUs: sm_90, sm_75, and sm_35, which is too old for NVRTC.
///
/// With CUDA_STAND_IN_ASSEMBLE set to a list such as "sm_75 sm_120", each module must also compile for those,
/// with no register spilled in a tiled product.
namespace cleave::stand_in {

constexpr std::size_t kMemoryBytes = std::size_t{6} << 30;

struct Counts {
  /// Since the process began.
  int compilations;
  int products;
  int tf32_products;
  int allocations;
  int context_pushes;
  int recorded_events;
  /// These are the waits in which a real driver would keep a core busy.
  int spinning_waits;
  /// The first counts the calls of cuLaunchKernel, and not the kernels that graphs launch.
  int launches;
  int instantiated_graphs;
  int graph_launches;
  /// Now, on all GPUs.
  std::size_t used_bytes;
  int open_contexts;
  int live_graphs;
};

// Tests find these with dlsym, since the library is preloaded and not linked.
extern "C" {
Counts stand_in_counts();
/// Gives each GPU this much memory.
void stand_in_set_memory(std::size_t bytes);
/// The next kernel fails when it runs. As on hardware, its context then fails every call until it is closed.
void stand_in_fail_next_kernel();
/// Of the calls that make something or queue work, the one after `spared` others fails for lack of memory or
/// resources, and does no other harm. A negative number spares all. Gives whether an earlier such failure was
/// still to come.
bool stand_in_refuse_call(int spared);
/// Says whether cuBLAS fails to start from now on.
void stand_in_break_cublas(bool is_broken);
}

}  // namespace cleave::stand_in
