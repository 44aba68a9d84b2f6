#pragma once

#include <CL/cl.h>

#include <cstdint>
#include <string>
#include <vector>

namespace cleave::opencl {

/// Throws unless `code`, which `call` returned, means success.
void check(cl_int code, const char* call);

struct Hardware {
  cl_platform_id platform = nullptr;
  cl_device_id id = nullptr;
  std::string description;
  /// This says why the device cannot be used. It is empty if it can.
  std::string unavailable;
  std::string build_options;
  std::uint64_t memory_bytes = 0;
  std::uint64_t largest_buffer = 0;
  bool is_gpu = false;
  bool is_nvidia = false;
  /// This is empty if the driver gives none.
  std::string uuid;
};

/// Returns the devices of every platform, with real GPUs first. It throws if there is no device.
const std::vector<Hardware>& hardware();

}  // namespace cleave::opencl
