// This plugin runs NVIDIA GPUs through the driver API. Every handle is CUDA's own, except for those of
// devices and events.

#include <array>
#include <bit>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "boundary.h"
#include "cuda/blas.h"
#include "cuda/compiler.h"
#include "cuda/driver.h"
#include "cuda/launcher.h"
#include "cuda/variables.h"
#include "uuid.h"

struct CleaveEvent {
  CUevent handle = nullptr;
  bool is_timed = false;
};

struct CleaveDevice {
  CUdevice id = 0;
  int architecture = 0;
  /// This is the primary context, so that memory can be shared with other libraries in the process.
  CUcontext context = nullptr;
  std::string compiler;
  cleave::cuda::Warnings warnings;
  cleave::cuda::Launcher launcher{warnings};
  /// cuBLAS is opened when it is first needed, and is tried only once.
  bool may_open_blas = !cleave::cuda::variable_is("CLEAVE_CUBLAS", "0");
  std::optional<cleave::cuda::Blas> blas;
  /// Recording an old event is cheaper than making one.
  std::vector<std::unique_ptr<CleaveEvent>> spare_events;
};

namespace cleave::cuda {
namespace {

using plugin::with_status;
using std::size_t;

CUdeviceptr native(CleaveBuffer* buffer) { return std::bit_cast<CUdeviceptr>(buffer); }
CUmodule native(CleaveModule* module) { return reinterpret_cast<CUmodule>(module); }
CUstream native(CleaveQueue* queue) { return reinterpret_cast<CUstream>(queue); }
CUevent native(CleaveEvent* event) { return event->handle; }

/// This makes the device's context current, and later restores the thread's earlier context, which may belong
/// to the embedding program.
class Current {
 public:
  explicit Current(const CleaveDevice* device) {
    check(driver().cuCtxPushCurrent(device->context), "cuCtxPushCurrent");
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    CUcontext popped = nullptr;
    driver().cuCtxPopCurrent(&popped);
  }
};

/// This never throws. A release fails only if the context is lost, and the resource is then gone anyway.
template <typename Destroy, typename... Handle>
void release(CleaveDevice* device, Destroy destroy, Handle... handle) {
  if (driver().cuCtxPushCurrent(device->context) != CUDA_SUCCESS) return;
  destroy(handle...);
  CUcontext popped = nullptr;
  driver().cuCtxPopCurrent(&popped);
}

struct Hardware {
  CUdevice id = 0;
  int architecture = 0;
  std::string architecture_name;
  size_t memory_bytes = 0;
  std::array<char, 256> name{};
  std::string uuid;
  std::string unavailable;
  bool lacks_compiler = false;
};

int attribute(CUdevice device, CUdevice_attribute which) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, device), "cuDeviceGetAttribute");
  return value;
}

Hardware inspect(int index) {
  Hardware gpu;
  check(driver().cuDeviceGet(&gpu.id, index), "cuDeviceGet");
  check(driver().cuDeviceGetName(gpu.name.data(), static_cast<int>(gpu.name.size()), gpu.id),
        "cuDeviceGetName");
  check(driver().cuDeviceTotalMem(&gpu.memory_bytes, gpu.id), "cuDeviceTotalMem");
  gpu.architecture = 10 * attribute(gpu.id, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                     attribute(gpu.id, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  gpu.architecture_name = "sm_" + std::to_string(gpu.architecture);
  CUuuid uuid{};
  check(driver().cuDeviceGetUuid(&uuid, gpu.id), "cuDeviceGetUuid");
  gpu.uuid = plugin::uuid_text(uuid.bytes);
  const std::string missing = why_no_compiler();
  gpu.lacks_compiler = !missing.empty();
  gpu.unavailable =
      gpu.lacks_compiler ? "it can run only bundles, since " + missing : why_unsupported(gpu.architecture);
  return gpu;
}

std::vector<Hardware> find_hardware() {
  check(driver().cuInit(0), "cuInit");
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "cuDeviceGetCount");
  if (count == 0) throw std::runtime_error("the NVIDIA driver found no GPU");
  std::vector<Hardware> found(count);
  for (int index = 0; index < count; ++index) found[index] = inspect(index);
  return found;
}

const std::vector<Hardware>& hardware() {
  static const std::vector<Hardware> kFound = find_hardware();
  return kFound;
}

void count(std::int32_t* result) { *result = static_cast<std::int32_t>(hardware().size()); }

void describe(std::int32_t index, CleaveDeviceInfo* info) {
  const Hardware& gpu = hardware().at(index);
  info->description = gpu.name.data();
  info->unavailable = gpu.unavailable.empty() ? nullptr : gpu.unavailable.c_str();
  info->memory_bytes = gpu.memory_bytes;
  info->language = CLEAVE_LANGUAGE_CUDA;
  info->is_gpu = 1;
  if (CLEAVE_HAS_FIELD(CleaveDeviceInfo, info, architecture))
    info->architecture = gpu.architecture_name.c_str();
  if (!CLEAVE_HAS_FIELD(CleaveDeviceInfo, info, lacks_only_compiler)) return;
  info->uuid = gpu.uuid.c_str();
  info->lacks_only_compiler = gpu.lacks_compiler ? 1 : 0;
}

void open(std::int32_t index, CleaveDevice** result) {
  const Hardware& gpu = hardware().at(index);
  auto device = std::make_unique<CleaveDevice>();
  device->id = gpu.id;
  device->architecture = gpu.architecture;
  if (!gpu.lacks_compiler) device->compiler = describe_compiler(gpu.architecture) + ", " + gpu.name.data();
  check(driver().cuDevicePrimaryCtxRetain(&device->context, gpu.id), "cuDevicePrimaryCtxRetain");
  *result = device.release();
}

void close(CleaveDevice* device) {
  release(device, [&] { device->blas.reset(); });
  for (const auto& event : device->spare_events) release(device, driver().cuEventDestroy, event->handle);
  driver().cuDevicePrimaryCtxRelease(device->id);
  delete device;
}

void allocate(CleaveDevice* device, size_t size, CleaveBuffer** result) {
  const Current current(device);
  CUdeviceptr address = 0;
  check(driver().cuMemAlloc(&address, size), "cuMemAlloc");
  *result = std::bit_cast<CleaveBuffer*>(address);
}

void allocate_host(CleaveDevice* device, size_t size, void** result) {
  const Current current(device);
  check(driver().cuMemAllocHost(result, size), "cuMemAllocHost");
}

void compile_for(CleaveDevice* device, const char* source, CleaveSink sink, void* context) {
  const std::string code = compile(source, device->architecture);
  sink(context, code.data(), code.size());
}

void compile_ahead(const char* architecture, const char* source, CleaveSink sink, void* context) {
  for (const std::string& code : compile_portably(source, architecture))
    sink(context, code.data(), code.size());
}

/// A cubin holds its own size, and PTX ends in a zero.
void load(CleaveDevice* device, const void* code, size_t /*size*/, CleaveModule** result) {
  const Current current(device);
  CUmodule module = nullptr;
  check(driver().cuModuleLoadData(&module, code), "cuModuleLoadData");
  *result = reinterpret_cast<CleaveModule*>(module);
}

void build(CleaveDevice* device, const char* source, CleaveModule** result) {
  const std::string code = compile(source, device->architecture);
  load(device, code.data(), code.size(), result);
}

void find_function(CleaveDevice* device, CleaveModule* module, const char* name, CleaveFunction** result) {
  const Current current(device);
  CUfunction function = nullptr;
  check(driver().cuModuleGetFunction(&function, native(module), name),
        std::string("cuModuleGetFunction(") + name + ")");
  *result = reinterpret_cast<CleaveFunction*>(function);
}

void create_queue(CleaveDevice* device, CleaveQueue** result) {
  const Current current(device);
  CUstream stream = nullptr;
  check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
  *result = reinterpret_cast<CleaveQueue*>(stream);
}

void upload(CleaveDevice* device, CleaveQueue* queue, CleaveBuffer* to, size_t offset, const void* from,
            size_t size) {
  const Current current(device);
  check(driver().cuMemcpyHtoDAsync(native(to) + offset, from, size, native(queue)), "cuMemcpyHtoDAsync");
}

void download(CleaveDevice* device, CleaveQueue* queue, void* to, CleaveBuffer* from, size_t offset,
              size_t size) {
  const Current current(device);
  check(driver().cuMemcpyDtoHAsync(to, native(from) + offset, size, native(queue)), "cuMemcpyDtoHAsync");
}

void copy(CleaveDevice* device, CleaveQueue* queue, CleaveBuffer* to, size_t to_offset, CleaveBuffer* from,
          size_t from_offset, size_t size) {
  const Current current(device);
  check(driver().cuMemcpyDtoDAsync(native(to) + to_offset, native(from) + from_offset, size, native(queue)),
        "cuMemcpyDtoDAsync");
}

void launch_run(CleaveDevice* device, CleaveQueue* queue, const CleaveLaunch* const* launches, size_t count) {
  const Current current(device);
  device->launcher.launch(native(queue), {launches, count});
}

void launch(CleaveDevice* device, CleaveQueue* queue, const CleaveLaunch* work) {
  launch_run(device, queue, &work, 1);
}

void open_blas(CleaveDevice* device) {
  const Current current(device);
  device->blas.emplace();
}

std::int32_t can_multiply(CleaveDevice* device, CleaveDType factors) {
  if (!Blas::takes(factors, device->architecture)) return 0;
  if (std::exchange(device->may_open_blas, false) && with_status<open_blas>(device) != CLEAVE_OK) {
    device->warnings.add("large matrix products use cleave's own kernels instead of cuBLAS, since " +
                         plugin::last_error_text());
  }
  return device->blas ? 1 : 0;
}

void multiply(CleaveDevice* device, CleaveQueue* queue, const CleaveProduct* product) {
  if (can_multiply(device, product->left.dtype) == 0 || !device->blas)
    throw std::runtime_error("cuBLAS is not available");
  const Current current(device);
  device->blas->multiply(native(queue), *product);
}

void release_event(CleaveDevice* device, CleaveEvent* released) {
  std::unique_ptr<CleaveEvent> event(released);
  // The event can be reused, since recording it again does not change what a stream was already told to wait
  // for.
  if (!event->is_timed) return device->spare_events.push_back(std::move(event));
  release(device, driver().cuEventDestroy, event->handle);
}

template <bool is_timed>
void record_event(CleaveDevice* device, CleaveQueue* queue, CleaveEvent** result) {
  const Current current(device);
  std::unique_ptr<CleaveEvent> event;
  if (is_timed || device->spare_events.empty()) {
    event = std::make_unique<CleaveEvent>(CleaveEvent{.is_timed = is_timed});
    // Without the first flag a wait spins, and takes a core from the regions on the CPU.
    const unsigned flags = CU_EVENT_BLOCKING_SYNC | (is_timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING);
    check(driver().cuEventCreate(&event->handle, flags), "cuEventCreate");
  } else {
    event = std::move(device->spare_events.back());
    device->spare_events.pop_back();
  }
  const CUresult code = driver().cuEventRecord(event->handle, native(queue));
  if (code != CUDA_SUCCESS) release_event(device, event.release());
  check(code, "cuEventRecord");
  *result = event.release();
}

void elapsed(CleaveDevice* device, CleaveEvent* from, CleaveEvent* to, std::int64_t* nanoseconds) {
  const Current current(device);
  float milliseconds = 0;
  check(driver().cuEventElapsedTime(&milliseconds, native(from), native(to)), "cuEventElapsedTime");
  *nanoseconds = static_cast<std::int64_t>(1e6 * milliseconds);
}

void order_after(CleaveDevice* device, CleaveQueue* queue, CleaveEvent* event) {
  const Current current(device);
  check(driver().cuStreamWaitEvent(native(queue), native(event), 0), "cuStreamWaitEvent");
}

/// A DLPack producer orders its work before the default stream. This plugin's streams do not wait for that
/// stream by themselves.
template <bool inward>
void exchange(CleaveDevice* device, CleaveQueue* queue, CleaveBuffer* buffer, void* memory,
              std::int64_t offset, size_t size) {
  const Current current(device);
  CleaveEvent* produced = nullptr;
  record_event<false>(device, reinterpret_cast<CleaveQueue*>(CU_STREAM_LEGACY), &produced);
  const CUresult ordered = driver().cuStreamWaitEvent(native(queue), native(produced), 0);
  release_event(device, produced);
  check(ordered, "cuStreamWaitEvent");
  const CUdeviceptr own = native(buffer);
  const CUdeviceptr theirs = std::bit_cast<CUdeviceptr>(memory) + offset;
  check(driver().cuMemcpyDtoDAsync(inward ? own : theirs, inward ? theirs : own, size, native(queue)),
        "cuMemcpyDtoDAsync");
}

void wait_event(CleaveDevice* device, CleaveEvent* event) {
  const Current current(device);
  check(driver().cuEventSynchronize(native(event)), "cuEventSynchronize");
}

void release_buffer(CleaveDevice* device, CleaveBuffer* buffer) {
  release(device, driver().cuMemFree, native(buffer));
}
void release_host(CleaveDevice* device, void* memory) { release(device, driver().cuMemFreeHost, memory); }
void release_module(CleaveDevice* device, CleaveModule* module) {
  release(device, [&] { device->launcher.forget(); });
  release(device, driver().cuModuleUnload, native(module));
}
void release_queue(CleaveDevice* device, CleaveQueue* queue) {
  if (device->blas) release(device, [&] { device->blas->forget(native(queue)); });
  release(device, driver().cuStreamDestroy, native(queue));
}

constexpr CleaveDeviceApi kDevices{
    .struct_size = sizeof(CleaveDeviceApi),
    .count = with_status<count>,
    .describe = with_status<describe>,
    .open = with_status<open>,
    .close = close,
    .allocate = with_status<allocate>,
    .release_buffer = release_buffer,
    .allocate_host = with_status<allocate_host>,
    .release_host = release_host,
    .build = with_status<build>,
    .release_module = release_module,
    .find_function = with_status<find_function>,
    .create_queue = with_status<create_queue>,
    .release_queue = release_queue,
    .upload = with_status<upload>,
    .download = with_status<download>,
    .copy = with_status<copy>,
    .launch = with_status<launch>,
    .record_event = with_status<record_event<false>>,
    .release_event = release_event,
    .order_after = with_status<order_after>,
    .wait_event = with_status<wait_event>,
    .record_timed_event = with_status<record_event<true>>,
    .elapsed = with_status<elapsed>,
    .compiler = [](CleaveDevice* device) { return device->compiler.c_str(); },
    .compile = with_status<compile_for>,
    .load = with_status<load>,
    .can_multiply = can_multiply,
    .multiply = with_status<multiply>,
    .compile_ahead = with_status<compile_ahead>,
    .copy_in = with_status<exchange<true>>,
    .copy_out = with_status<exchange<false>>,
    .launch_run = with_status<launch_run>,
    .warning = [](CleaveDevice* device, size_t index) { return device->warnings.at(index); },
};

constexpr CleavePlugin kPlugin{sizeof(CleavePlugin), CLEAVE_ABI_VERSION, "cuda", plugin::last_error,
                               &kDevices};

}  // namespace
}  // namespace cleave::cuda

const CleavePlugin* cleave_plugin() { return &cleave::cuda::kPlugin; }
