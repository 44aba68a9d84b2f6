#pragma once

#include <cstddef>

/// A CUDA driver without a GPU. It runs the source that was given to the real NVRTC, compiled for the host.
///
/// It is strict. The host cannot touch device memory, and a stream runs only when something waits for it.
/// What the real driver refuses gets the same error. What it leaves undefined ends the process: use after
/// free, a copy out of bounds, a barrier that some threads miss, signed overflow in a kernel, and also a
/// leak.
///
/// It has three GPUs: sm_90, sm_75, and sm_35, which is too old for NVRTC.
namespace cleave::stand_in {

constexpr std::size_t kMemoryBytes = std::size_t{6} << 30;

// Tests find these with dlsym, since the library is preloaded and not linked.
extern "C" {
/// Gives each GPU this much memory.
void stand_in_set_memory(std::size_t bytes);
/// The next kernel fails when it runs. As on hardware, its context then fails every call until it is closed.
void stand_in_fail_next_kernel();
}

}  // namespace cleave::stand_in
