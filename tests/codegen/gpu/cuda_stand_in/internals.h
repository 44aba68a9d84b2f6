#pragma once

#include <cuda.h>

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "codegen/gpu/cuda_stand_in/stand_in.h"

/// What the stand-ins for the driver, NVRTC and cuBLAS share.
namespace cleave::stand_in {

/// Ends the process over something that a real driver would not even notice reliably.
[[noreturn]] void violation(const std::string& what);

void count(int Counts::* counter);

struct Range {
  CUdeviceptr address;
  std::size_t size;
};

/// Null if this thread has none.
CUcontext current_context();
int architecture_of(CUcontext context);
/// Queues work that may touch `ranges` and no other device memory, in the current context.
CUresult enqueue_work(CUstream stream, const std::vector<Range>& ranges, std::function<void()> work);
/// For an object that must be gone before its context is.
void count_library_handles(CUcontext context, int change);

/// A cubin of the stand-in for NVRTC starts with this, its source and a zero.
constexpr const char* kCubinMagic = "stand-in:";
/// What a cubin from this process's NVRTC was compiled from.
std::optional<std::string> source_of(const void* image);
/// Does what CUDA_STAND_IN_ASSEMBLE asks.
void assemble_for_others(const std::string& source);

}  // namespace cleave::stand_in
