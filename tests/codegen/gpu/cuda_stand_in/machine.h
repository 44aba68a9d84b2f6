#pragma once

#include <array>
#include <mutex>
#include <vector>

#include "codegen/gpu/cuda_stand_in/state.h"

/// The GPUs behind the driver's functions. One lock guards them all, and is held while their work runs.
namespace cleave::stand_in {

constexpr std::array kArchitectures = {90, 75, 35};

struct Machine {
  std::mutex mutex;
  bool is_initialised = false;
  bool fails_next_kernel = false;
  int spared_calls = -1;
  Counts counts{};
  std::size_t memory_bytes = kMemoryBytes;
  std::array<CUctx_st, kArchitectures.size()> contexts;
};

Machine& machine();

inline thread_local std::vector<CUcontext> current_contexts;

template <typename Action>
CUresult on_device(CUdevice device, Action action) {
  const std::lock_guard lock(machine().mutex);
  if (!machine().is_initialised) return CUDA_ERROR_NOT_INITIALIZED;
  if (device < 0 || device >= std::ssize(kArchitectures)) return CUDA_ERROR_INVALID_DEVICE;
  action(machine().contexts[device]);
  return CUDA_SUCCESS;
}

template <typename Action>
CUresult in_context(Action action) {
  const std::lock_guard lock(machine().mutex);
  if (current_contexts.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  CUctx_st& context = *current_contexts.back();
  return context.error != CUDA_SUCCESS ? context.error : action(context);
}

template <typename Action>
CUresult on_stream(CUstream stream, Action action) {
  return in_context([&](CUctx_st& context) {
    return context.streams.contains(stream) ? action(context) : CUDA_ERROR_INVALID_HANDLE;
  });
}

template <typename Objects, typename Handle>
CUresult destroy(Objects CUctx_st::* objects, Handle handle) {
  return in_context([&](CUctx_st& context) {
    if ((context.*objects).erase(handle) == 0) violation("a handle is released twice, or in another context");
    return CUDA_SUCCESS;
  });
}

CUresult enqueue_copy(CUstream stream, void* to, const void* from, std::size_t size,
                      const std::vector<Range>& ranges);

// These need the lock.

/// Whether this call is the one that a test has asked to fail.
bool is_refused();
/// Checks a launch as the driver does, and copies its arguments to `call`.
CUresult read_launch(const CUctx_st& context, const CUDA_KERNEL_NODE_PARAMS& launch, KernelCall& call);
CUresult enqueue_kernel(CUctx_st& context, CUstream stream, const KernelCall& call);
std::shared_ptr<const HostModule> compile_for_host(const std::string& source);
void close(CUctx_st& context);

}  // namespace cleave::stand_in
