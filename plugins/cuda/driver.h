#pragma once

#include <cuda.h>

#include <string_view>

#include "cuda/library.h"

namespace cleave::cuda {

/// This rejects a driver of an earlier major version, before a missing function could hide that cause.
struct CheckedDriver : Library {
  CheckedDriver();

  CLEAVE_IMPORT(cuDriverGetVersion);
};

struct Driver : CheckedDriver {
  CLEAVE_IMPORT(cuGetErrorName);
  CLEAVE_IMPORT(cuGetErrorString);
  CLEAVE_IMPORT(cuInit);
  CLEAVE_IMPORT(cuDeviceGetCount);
  CLEAVE_IMPORT(cuDeviceGet);
  CLEAVE_IMPORT(cuDeviceGetName);
  CLEAVE_IMPORT(cuDeviceGetUuid);
  CLEAVE_IMPORT(cuDeviceGetAttribute);
  CLEAVE_IMPORT(cuDeviceTotalMem);
  CLEAVE_IMPORT(cuDevicePrimaryCtxRetain);
  CLEAVE_IMPORT(cuDevicePrimaryCtxRelease);
  CLEAVE_IMPORT(cuCtxPushCurrent);
  CLEAVE_IMPORT(cuCtxPopCurrent);
  CLEAVE_IMPORT(cuMemAlloc);
  CLEAVE_IMPORT(cuMemFree);
  CLEAVE_IMPORT(cuMemAllocHost);
  CLEAVE_IMPORT(cuMemFreeHost);
  CLEAVE_IMPORT(cuMemcpyHtoDAsync);
  CLEAVE_IMPORT(cuMemcpyDtoHAsync);
  CLEAVE_IMPORT(cuMemcpyDtoDAsync);
  CLEAVE_IMPORT(cuModuleLoadData);
  CLEAVE_IMPORT(cuModuleUnload);
  CLEAVE_IMPORT(cuModuleGetFunction);
  CLEAVE_IMPORT(cuLaunchKernel);
  CLEAVE_IMPORT(cuStreamCreate);
  CLEAVE_IMPORT(cuStreamDestroy);
  CLEAVE_IMPORT(cuStreamWaitEvent);
  CLEAVE_IMPORT(cuEventCreate);
  CLEAVE_IMPORT(cuEventDestroy);
  CLEAVE_IMPORT(cuEventRecord);
  CLEAVE_IMPORT(cuEventSynchronize);
  CLEAVE_IMPORT(cuEventElapsedTime);
  CLEAVE_IMPORT(cuGraphCreate);
  CLEAVE_IMPORT(cuGraphDestroy);
  CLEAVE_IMPORT(cuGraphAddKernelNode);
  CLEAVE_IMPORT(cuGraphInstantiateWithFlags);
  CLEAVE_IMPORT(cuGraphLaunch);
  CLEAVE_IMPORT(cuGraphExecDestroy);
};

/// Throws if no CUDA driver is installed, or if it is too old.
const Driver& driver();

/// Throws unless `code`, which `call` returned, means success.
void check(CUresult code, std::string_view call);

}  // namespace cleave::cuda
