#include "opencl/platform.h"

#include <algorithm>
#include <array>

#include "boundary.h"
#include "uuid.h"

namespace cleave::opencl {
namespace {

/// The largest group that cleave launches.
constexpr std::size_t kGroupSize = 256;
/// This is NVIDIA's number on the PCI bus.
constexpr cl_uint kNvidiaVendor = 0x10de;
/// This is CL_DEVICE_UUID_KHR, which older headers lack.
constexpr cl_device_info kDeviceUuid = 0x106a;

std::string name_of(cl_int code) {
  switch (code) {
    case CL_DEVICE_NOT_AVAILABLE: return "CL_DEVICE_NOT_AVAILABLE";
    case CL_MEM_OBJECT_ALLOCATION_FAILURE: return "CL_MEM_OBJECT_ALLOCATION_FAILURE";
    case CL_OUT_OF_RESOURCES: return "CL_OUT_OF_RESOURCES";
    case CL_OUT_OF_HOST_MEMORY: return "CL_OUT_OF_HOST_MEMORY";
    case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST: return "CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST";
    case CL_INVALID_VALUE: return "CL_INVALID_VALUE";
    case CL_INVALID_KERNEL_NAME: return "CL_INVALID_KERNEL_NAME";
    case CL_INVALID_WORK_GROUP_SIZE: return "CL_INVALID_WORK_GROUP_SIZE";
    case CL_INVALID_BUFFER_SIZE: return "CL_INVALID_BUFFER_SIZE";
    default: return "OpenCL error " + std::to_string(code);
  }
}

template <typename T>
T property(cl_device_id device, cl_device_info which) {
  T value{};
  check(clGetDeviceInfo(device, which, sizeof value, &value, nullptr), "clGetDeviceInfo");
  return value;
}

std::string text_property(cl_device_id device, cl_device_info which) {
  std::size_t size = 0;
  check(clGetDeviceInfo(device, which, 0, nullptr, &size), "clGetDeviceInfo");
  std::vector<char> text(size + 1);
  check(clGetDeviceInfo(device, which, size, text.data(), nullptr), "clGetDeviceInfo");
  return text.data();
}

std::string why_unavailable(cl_device_id device) {
  if (property<cl_bool>(device, CL_DEVICE_AVAILABLE) == CL_FALSE) return "its driver reports it unavailable";
  if (property<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE) == CL_FALSE) return "it has no compiler";
  const std::string version = text_property(device, CL_DEVICE_VERSION);
  if (version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1")) {
    return "it has " + version + ", and cleave needs 1.2";
  }
  const auto group_size = property<std::size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE);
  if (group_size < kGroupSize) {
    return "its groups hold " + std::to_string(group_size) + " work-items, and cleave needs " +
           std::to_string(kGroupSize);
  }
  return "";
}

std::string uuid_of(cl_device_id device) {
  using Uuid = std::array<char, 16>;
  if (text_property(device, CL_DEVICE_EXTENSIONS).find("cl_khr_device_uuid") == std::string::npos) return "";
  const auto uuid = property<Uuid>(device, kDeviceUuid);
  return uuid == Uuid{} ? "" : plugin::uuid_text(uuid);
}

Hardware inspect(cl_platform_id platform, cl_device_id device) {
  // Without correct rounding, a quotient may be off by 2.5 units in the last place, so that floor(6 / 3) is
  // 1.
  const bool rounds_correctly = (property<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG) &
                                 CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  // A simulator claims to be every type of device at once.
  const auto type = property<cl_device_type>(device, CL_DEVICE_TYPE);
  return {.platform = platform,
          .id = device,
          .description = text_property(device, CL_DEVICE_NAME),
          .unavailable = why_unavailable(device),
          .build_options = rounds_correctly ? "-w -cl-fp32-correctly-rounded-divide-sqrt" : "-w",
          .memory_bytes = property<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE),
          .largest_buffer = property<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
          .is_gpu = (type & CL_DEVICE_TYPE_GPU) != 0 && (type & CL_DEVICE_TYPE_CPU) == 0,
          .is_nvidia = property<cl_uint>(device, CL_DEVICE_VENDOR_ID) == kNvidiaVendor,
          .uuid = uuid_of(device)};
}

std::vector<Hardware> find_hardware() {
  cl_uint count = 0;
  if (clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || count == 0) {
    throw std::runtime_error("no OpenCL driver is installed (pocl-opencl-icd is one for the CPU)");
  }
  std::vector<cl_platform_id> platforms(count);
  check(clGetPlatformIDs(count, platforms.data(), nullptr), "clGetPlatformIDs");

  std::vector<Hardware> found;
  for (cl_platform_id platform : platforms) {
    // A driver whose hardware is absent must not hide the others.
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS || count == 0)
      continue;
    std::vector<cl_device_id> devices(count);
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, devices.data(), nullptr), "clGetDeviceIDs");
    for (cl_device_id device : devices) found.push_back(inspect(platform, device));
  }
  if (found.empty()) throw std::runtime_error("no OpenCL driver found a device");
  std::ranges::stable_partition(found, &Hardware::is_gpu);
  return found;
}

}  // namespace

void check(cl_int code, const char* call) {
  if (code == CL_SUCCESS) return;
  const std::string message = std::string(call) + " failed with " + name_of(code);
  if (code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY ||
      code == CL_INVALID_BUFFER_SIZE) {
    throw plugin::OutOfMemory(message);
  }
  throw std::runtime_error(message);
}

const std::vector<Hardware>& hardware() {
  static const std::vector<Hardware> kFound = find_hardware();
  return kFound;
}

}  // namespace cleave::opencl
