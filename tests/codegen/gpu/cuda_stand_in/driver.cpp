#include <array>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <thread>
#include <utility>

#include "codegen/gpu/cuda_stand_in/machine.h"

using namespace cleave::stand_in;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, readability-identifier-naming): NVIDIA's
// names.

CUresult cuGetErrorName(CUresult error, const char** name) {
  *name = error == CUDA_ERROR_OUT_OF_MEMORY             ? "CUDA_ERROR_OUT_OF_MEMORY"
          : error == CUDA_ERROR_LAUNCH_FAILED           ? "CUDA_ERROR_LAUNCH_FAILED"
          : error == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES ? "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"
                                                        : nullptr;
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult, const char** text) {
  *text = nullptr;
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuInit(unsigned flags) {
  const std::lock_guard lock(machine().mutex);
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  machine().is_initialised = true;
  return CUDA_SUCCESS;
}

/// NVRTC asks any driver that it finds for its cache of compiled code. A table starts with its size.
CUresult cuGetExportTable(const void** table, const CUuuid*) {
  static constexpr std::size_t kEmpty = sizeof(std::size_t);
  *table = &kEmpty;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  return on_device(0, [&](CUctx_st&) { *count = kArchitectures.size(); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return on_device(ordinal, [&](CUctx_st&) { *device = ordinal; });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return on_device(device,
                   [&](CUctx_st&) { std::snprintf(name, size, "stand-in sm_%d", kArchitectures[device]); });
}

/// Each of a UUID's bytes is its GPU's architecture.
CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return on_device(device, [&](CUctx_st&) { std::memset(uuid, kArchitectures[device], sizeof *uuid); });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  const bool is_major = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
  if (!is_major && which != CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) return CUDA_ERROR_INVALID_VALUE;
  return on_device(device, [&](CUctx_st&) {
    *value = is_major ? kArchitectures[device] / 10 : kArchitectures[device] % 10;
  });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return on_device(device, [&](CUctx_st&) { *bytes = machine().memory_bytes; });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* result, CUdevice device) {
  return on_device(device, [&](CUctx_st& context) {
    ++context.retains;
    *result = &context;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return on_device(device, [&](CUctx_st& context) {
    if (context.retains == 0) violation("a context is released more often than it was retained");
    if (!current_contexts.empty()) violation("a context was left current");
    if (--context.retains == 0) close(context);
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  const std::lock_guard lock(machine().mutex);
  if (context == nullptr || context->retains == 0) return CUDA_ERROR_INVALID_CONTEXT;
  current_contexts.push_back(context);
  ++machine().counts.context_pushes;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (current_contexts.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  *context = current_contexts.back();
  current_contexts.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return in_context([&](CUctx_st& context) {
    if (size == 0) return CUDA_ERROR_INVALID_VALUE;
    if (is_refused() || context.used_bytes + size > machine().memory_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
    const auto allocation = std::make_shared<Allocation>(size);
    *address = allocation->address();
    context.memory[*address] = allocation;
    context.used_bytes += size;
    ++machine().counts.allocations;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return in_context([&](CUctx_st& context) {
    const auto freed = context.memory.extract(address);
    if (!freed) violation("memory is freed twice, or in another context");
    context.used_bytes -= freed.mapped()->size();
    return CUDA_SUCCESS;
  });
}

CUresult cuMemAllocHost(void** memory, size_t size) {
  return in_context([&](CUctx_st& context) {
    if (is_refused()) return CUDA_ERROR_OUT_OF_MEMORY;
    const auto bytes = std::make_shared<std::vector<char>>(size);
    *memory = bytes->data();
    context.pinned[*memory] = bytes;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFreeHost(void* memory) { return destroy(&CUctx_st::pinned, memory); }

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  return enqueue_copy(stream, std::bit_cast<void*>(to), from, size, {{to, size}});
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  return enqueue_copy(stream, to, std::bit_cast<void*>(from), size, {{from, size}});
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  if (to < from + size && from < to + size) violation("a copy overlaps itself");
  return enqueue_copy(stream, std::bit_cast<void*>(to), std::bit_cast<void*>(from), size,
                      {{to, size}, {from, size}});
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const std::optional<std::string> source = source_of(image);
  return in_context([&](CUctx_st& context) {
    if (!source) return CUDA_ERROR_INVALID_IMAGE;
    if (is_refused()) return CUDA_ERROR_OUT_OF_MEMORY;
    *module = enter(context.modules, std::make_shared<CUmod_st>(CUmod_st{compile_for_host(*source)}));
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleUnload(CUmodule module) { return destroy(&CUctx_st::modules, module); }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return in_context([&](CUctx_st& context) {
    if (!context.modules.contains(module)) return CUDA_ERROR_INVALID_HANDLE;
    const HostKernel* kernel = module->code->find(name);
    if (kernel == nullptr) return CUDA_ERROR_NOT_FOUND;
    *function =
        enter(context.functions, std::make_shared<CUfunc_st>(CUfunc_st{kernel, context.modules[module]}));
    return CUDA_SUCCESS;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                        unsigned threads, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** arguments, void** extra) {
  const CUDA_KERNEL_NODE_PARAMS launch{function, blocks,  grid_y,       grid_z,    threads,
                                       block_y,  block_z, shared_bytes, arguments, extra};
  return on_stream(stream, [&](CUctx_st& context) {
    KernelCall call;
    if (const CUresult fault = read_launch(context, launch, call)) return fault;
    if (is_refused()) return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    ++machine().counts.launches;
    return enqueue_kernel(context, stream, call);
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  return in_context([&](CUctx_st& context) {
    if (is_refused()) return CUDA_ERROR_OUT_OF_MEMORY;
    *stream = enter(context.streams, std::make_shared<CUstream_st>());
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return on_stream(stream, [&](CUctx_st& context) {
    stream->run_until(stream->queued());
    context.streams.erase(stream);
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  return on_stream(stream, [&](CUctx_st& context) {
    if (!context.events.contains(event)) return CUDA_ERROR_INVALID_HANDLE;
    stream->pending.emplace_back([awaited = *event] { awaited.wait(); });
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  count(&Counts::spinning_waits);
  return on_stream(stream, [&](CUctx_st& context) {
    stream->run_until(stream->queued());
    return context.error;
  });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return in_context([&](CUctx_st& context) {
    if (is_refused()) return CUDA_ERROR_OUT_OF_MEMORY;
    *event = enter(context.events, std::make_shared<CUevent_st>());
    (*event)->blocks = (flags & CU_EVENT_BLOCKING_SYNC) != 0;
    if ((flags & CU_EVENT_DISABLE_TIMING) == 0)
      (*event)->time = std::make_shared<std::chrono::steady_clock::time_point>();
    return CUDA_SUCCESS;
  });
}

CUresult cuEventDestroy(CUevent event) { return destroy(&CUctx_st::events, event); }

CUresult cuEventRecord(CUevent event, CUstream stream) {
  count(&Counts::recorded_events);
  // Nothing can be queued on the default stream here, so the event has happened at once.
  if (stream == CU_STREAM_LEGACY) {
    return in_context([&](CUctx_st& context) {
      if (!context.events.contains(event)) return CUDA_ERROR_INVALID_HANDLE;
      event->stream = nullptr;
      return CUDA_SUCCESS;
    });
  }
  return on_stream(stream, [&](CUctx_st& context) {
    if (!context.events.contains(event)) return CUDA_ERROR_INVALID_HANDLE;
    if (event->time)
      stream->pending.emplace_back([time = event->time] { *time = std::chrono::steady_clock::now(); });
    *event = {context.streams[stream], stream->queued(), event->time, event->blocks};
    return CUDA_SUCCESS;
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return in_context([&](CUctx_st& context) {
    if (!context.events.contains(event)) return CUDA_ERROR_INVALID_HANDLE;
    if (!event->blocks) ++machine().counts.spinning_waits;
    event->wait();
    return context.error;
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent from, CUevent to) {
  return in_context([&](CUctx_st& context) {
    for (CUevent event : {from, to}) {
      if (!context.events.contains(event) || !event->time || !event->stream) return CUDA_ERROR_INVALID_HANDLE;
      if (event->stream->done < event->position) return CUDA_ERROR_NOT_READY;
    }
    *milliseconds = std::chrono::duration<float, std::milli>(*to->time - *from->time).count();
    return CUDA_SUCCESS;
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name, readability-identifier-naming)
