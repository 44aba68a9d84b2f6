// OpenCL 1.2 devices. Buffers, functions and events are OpenCL's own handles.

#include <map>
#include <memory>
#include <span>
#include <utility>

#include "boundary.h"
#include "opencl/platform.h"

struct CleaveDevice {
  const cleave::opencl::Hardware& hardware;
  std::shared_ptr<_cl_context> context;
  /// This queue commits and maps buffers, so that doing so never waits behind other work.
  std::shared_ptr<_cl_command_queue> service;
  /// These are the buffers behind the pinned memory, by the address at which each is mapped.
  std::map<void*, std::shared_ptr<_cl_mem>> pinned;
};

struct CleaveQueue {
  cl_command_queue handle;
  bool is_timed = false;
};

struct CleaveModule {
  CleaveModule() = default;
  CleaveModule(const CleaveModule&) = delete;
  CleaveModule& operator=(const CleaveModule&) = delete;
  ~CleaveModule() {
    for (cl_kernel kernel : kernels) clReleaseKernel(kernel);
    if (program != nullptr) clReleaseProgram(program);
  }

  cl_program program = nullptr;
  std::vector<cl_kernel> kernels;
};

namespace cleave::opencl {
namespace {

using plugin::with_status;
using std::size_t;

cl_mem native(CleaveBuffer* buffer) { return reinterpret_cast<cl_mem>(buffer); }
cl_kernel native(CleaveFunction* function) { return reinterpret_cast<cl_kernel>(function); }
cl_command_queue native(CleaveQueue* queue) { return queue->handle; }
cl_event native(CleaveEvent* event) { return reinterpret_cast<cl_event>(event); }

/// Calls one of the functions that return an object, and their status through a last argument.
template <typename Function, typename... Args>
auto create(const char* call, Function function, Args... args) {
  cl_int code = CL_SUCCESS;
  auto* object = function(args..., &code);
  check(code, call);
  return object;
}

/// A driver may hold commands back until it is told to submit them.
void submit(CleaveQueue* queue) { check(clFlush(native(queue)), "clFlush"); }

void count(std::int32_t* result) { *result = static_cast<std::int32_t>(hardware().size()); }

void describe(std::int32_t index, CleaveDeviceInfo* info) {
  const Hardware& device = hardware().at(index);
  info->description = device.description.c_str();
  info->unavailable = device.unavailable.empty() ? nullptr : device.unavailable.c_str();
  info->memory_bytes = device.memory_bytes;
  info->language = CLEAVE_LANGUAGE_OPENCL;
  info->is_gpu = device.is_gpu ? 1 : 0;
  if (!CLEAVE_HAS_FIELD(CleaveDeviceInfo, info, build_may_overlap)) return;
  info->uuid = device.uuid.empty() ? nullptr : device.uuid.c_str();
  info->preferred_plugin = device.is_nvidia ? "cuda" : nullptr;
  info->largest_buffer = device.largest_buffer;
  info->build_may_overlap = 1;
}

void open(std::int32_t index, CleaveDevice** result) {
  const Hardware& device = hardware().at(index);
  const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                              reinterpret_cast<cl_context_properties>(device.platform), 0};
  const std::shared_ptr<_cl_context> context(
      create("clCreateContext", clCreateContext, properties, 1, &device.id, nullptr, nullptr),
      clReleaseContext);
  const std::shared_ptr<_cl_command_queue> service(
      create("clCreateCommandQueue", clCreateCommandQueue, context.get(), device.id, 0),
      clReleaseCommandQueue);
  *result = new CleaveDevice{device, context, service};
}

/// A driver may put off finding the memory until a command uses the buffer, so one does that here.
void allocate(CleaveDevice* device, size_t size, CleaveBuffer** result) {
  cl_mem buffer =
      create("clCreateBuffer", clCreateBuffer, device->context.get(), CL_MEM_READ_WRITE, size, nullptr);
  cl_int code = clEnqueueMigrateMemObjects(device->service.get(), 1, &buffer,
                                           CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, nullptr, nullptr);
  if (code == CL_SUCCESS) code = clFinish(device->service.get());
  if (code != CL_SUCCESS) clReleaseMemObject(buffer);
  // Memory is the only resource that this command needs.
  check(code == CL_OUT_OF_RESOURCES ? CL_MEM_OBJECT_ALLOCATION_FAILURE : code, "clEnqueueMigrateMemObjects");
  *result = reinterpret_cast<CleaveBuffer*>(buffer);
}

/// Drivers pin a buffer that they allocate on the host, and copy straight from and to where it is mapped.
void allocate_host(CleaveDevice* device, size_t size, void** result) {
  const std::shared_ptr<_cl_mem> buffer(create("clCreateBuffer", clCreateBuffer, device->context.get(),
                                               CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, size, nullptr),
                                        clReleaseMemObject);
  *result = create("clEnqueueMapBuffer", clEnqueueMapBuffer, device->service.get(), buffer.get(), CL_TRUE,
                   CL_MAP_READ | CL_MAP_WRITE, 0, size, 0, nullptr, nullptr);
  device->pinned[*result] = buffer;
}

void release_host(CleaveDevice* device, void* memory) {
  clEnqueueUnmapMemObject(device->service.get(), device->pinned[memory].get(), memory, 0, nullptr, nullptr);
  clFinish(device->service.get());
  device->pinned.erase(memory);
}

std::string build_log(const CleaveDevice& device, cl_program program) {
  size_t size = 0;
  clGetProgramBuildInfo(program, device.hardware.id, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
  std::vector<char> log(size + 1);
  clGetProgramBuildInfo(program, device.hardware.id, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
  return log.data();
}

void build(CleaveDevice* device, const char* source, CleaveModule** result) {
  auto module = std::make_unique<CleaveModule>();
  module->program = create("clCreateProgramWithSource", clCreateProgramWithSource, device->context.get(), 1,
                           &source, nullptr);
  const cl_int code = clBuildProgram(module->program, 1, &device->hardware.id,
                                     device->hardware.build_options.c_str(), nullptr, nullptr);
  if (code == CL_BUILD_PROGRAM_FAILURE) {
    throw std::runtime_error("the kernels do not compile:\n" + build_log(*device, module->program));
  }
  check(code, "clBuildProgram");
  *result = module.release();
}

void find_function(CleaveDevice*, CleaveModule* module, const char* name, CleaveFunction** result) {
  const std::string call = std::string("clCreateKernel(") + name + ")";
  module->kernels.push_back(create(call.c_str(), clCreateKernel, module->program, name));
  *result = reinterpret_cast<CleaveFunction*>(module->kernels.back());
}

void create_queue(CleaveDevice* device, CleaveQueue** result) {
  *result = new CleaveQueue{
      create("clCreateCommandQueue", clCreateCommandQueue, device->context.get(), device->hardware.id, 0)};
}

void release_queue(CleaveDevice*, CleaveQueue* queue) {
  clReleaseCommandQueue(native(queue));
  delete queue;
}

void upload(CleaveDevice*, CleaveQueue* queue, CleaveBuffer* to, size_t offset, const void* from,
            size_t size) {
  check(clEnqueueWriteBuffer(native(queue), native(to), CL_FALSE, offset, size, from, 0, nullptr, nullptr),
        "clEnqueueWriteBuffer");
  submit(queue);
}

void download(CleaveDevice*, CleaveQueue* queue, void* to, CleaveBuffer* from, size_t offset, size_t size) {
  check(clEnqueueReadBuffer(native(queue), native(from), CL_FALSE, offset, size, to, 0, nullptr, nullptr),
        "clEnqueueReadBuffer");
  submit(queue);
}

void copy(CleaveDevice*, CleaveQueue* queue, CleaveBuffer* to, size_t to_offset, CleaveBuffer* from,
          size_t from_offset, size_t size) {
  check(clEnqueueCopyBuffer(native(queue), native(from), native(to), from_offset, to_offset, size, 0, nullptr,
                            nullptr),
        "clEnqueueCopyBuffer");
  submit(queue);
}

/// OpenCL cannot copy between contexts, so the caller's buffer is mapped by a queue in that buffer's context.
template <bool inward>
void exchange(CleaveDevice* device, CleaveQueue* queue, CleaveBuffer* buffer, void* memory,
              std::int64_t offset, size_t size) {
  auto* theirs = static_cast<cl_mem>(memory);
  cl_context context = nullptr;
  check(clGetMemObjectInfo(theirs, CL_MEM_CONTEXT, sizeof(cl_context), static_cast<void*>(&context), nullptr),
        "clGetMemObjectInfo");
  const std::unique_ptr<_cl_command_queue, decltype(&clReleaseCommandQueue)> mapper(
      create("clCreateCommandQueue", clCreateCommandQueue, context, device->hardware.id, 0),
      clReleaseCommandQueue);
  void* bytes =
      create("clEnqueueMapBuffer", clEnqueueMapBuffer, mapper.get(), theirs, CL_TRUE,
             inward ? CL_MAP_READ : CL_MAP_WRITE_INVALIDATE_REGION, offset, size, 0, nullptr, nullptr);
  const cl_int copied =
      inward
          ? clEnqueueWriteBuffer(native(queue), native(buffer), CL_TRUE, 0, size, bytes, 0, nullptr, nullptr)
          : clEnqueueReadBuffer(native(queue), native(buffer), CL_TRUE, 0, size, bytes, 0, nullptr, nullptr);
  check(clEnqueueUnmapMemObject(mapper.get(), theirs, bytes, 0, nullptr, nullptr), "clEnqueueUnmapMemObject");
  check(clFinish(mapper.get()), "clFinish");
  check(copied, inward ? "clEnqueueWriteBuffer" : "clEnqueueReadBuffer");
}

void enqueue(CleaveQueue* queue, const CleaveLaunch* work) {
  cl_kernel kernel = native(work->function);
  cl_uint position = 0;
  for (size_t i = 0; i < work->buffer_count; ++i) {
    cl_mem buffer = native(work->buffers[i]);
    check(clSetKernelArg(kernel, position++, sizeof(cl_mem), static_cast<void*>(&buffer)), "clSetKernelArg");
  }
  for (size_t i = 0; i < work->scalar_count; ++i) {
    check(clSetKernelArg(kernel, position++, sizeof(cl_long), &work->scalars[i]), "clSetKernelArg");
  }
  const size_t local = work->group_size;
  const size_t global = work->groups * local;
  check(clEnqueueNDRangeKernel(native(queue), kernel, 1, nullptr, &global, &local, 0, nullptr, nullptr),
        "clEnqueueNDRangeKernel");
}

void launch_run(CleaveDevice*, CleaveQueue* queue, const CleaveLaunch* const* launches, size_t count) {
  for (const CleaveLaunch* work : std::span(launches, count)) enqueue(queue, work);
  submit(queue);
}

void launch(CleaveDevice* device, CleaveQueue* queue, const CleaveLaunch* work) {
  launch_run(device, queue, &work, 1);
}

void record_event(CleaveDevice*, CleaveQueue* queue, CleaveEvent** result) {
  cl_event event = nullptr;
  check(clEnqueueMarkerWithWaitList(native(queue), 0, nullptr, &event), "clEnqueueMarkerWithWaitList");
  submit(queue);
  *result = reinterpret_cast<CleaveEvent*>(event);
}

void order_after(CleaveDevice*, CleaveQueue* queue, CleaveEvent* event) {
  cl_event awaited = native(event);
  check(clEnqueueBarrierWithWaitList(native(queue), 1, &awaited, nullptr), "clEnqueueBarrierWithWaitList");
}

void wait_event(CleaveDevice*, CleaveEvent* event) {
  cl_event awaited = native(event);
  check(clWaitForEvents(1, &awaited), "clWaitForEvents");
}

/// Only a profiling queue records times, and profiling slows every command. A profiling queue therefore
/// replaces the plain one when a time is first needed.
void record_timed_event(CleaveDevice* device, CleaveQueue* queue, CleaveEvent** result) {
  if (!queue->is_timed) {
    check(clFinish(native(queue)), "clFinish");
    clReleaseCommandQueue(std::exchange(
        queue->handle, create("clCreateCommandQueue", clCreateCommandQueue, device->context.get(),
                              device->hardware.id, CL_QUEUE_PROFILING_ENABLE)));
    queue->is_timed = true;
  }
  record_event(device, queue, result);
}

void elapsed(CleaveDevice*, CleaveEvent* from, CleaveEvent* to, std::int64_t* nanoseconds) {
  const auto time_of = [](CleaveEvent* event) {
    cl_ulong time = 0;
    check(clGetEventProfilingInfo(native(event), CL_PROFILING_COMMAND_END, sizeof time, &time, nullptr),
          "clGetEventProfilingInfo");
    return time;
  };
  *nanoseconds = static_cast<std::int64_t>(time_of(to) - time_of(from));
}

constexpr CleaveDeviceApi kDevices{
    .struct_size = sizeof(CleaveDeviceApi),
    .count = with_status<count>,
    .describe = with_status<describe>,
    .open = with_status<open>,
    .close = [](CleaveDevice* device) { delete device; },
    .allocate = with_status<allocate>,
    .release_buffer = [](CleaveDevice*, CleaveBuffer* buffer) { clReleaseMemObject(native(buffer)); },
    .allocate_host = with_status<allocate_host>,
    .release_host = release_host,
    .build = with_status<build>,
    .release_module = [](CleaveDevice*, CleaveModule* module) { delete module; },
    .find_function = with_status<find_function>,
    .create_queue = with_status<create_queue>,
    .release_queue = release_queue,
    .upload = with_status<upload>,
    .download = with_status<download>,
    .copy = with_status<copy>,
    .launch = with_status<launch>,
    .record_event = with_status<record_event>,
    .release_event = [](CleaveDevice*, CleaveEvent* event) { clReleaseEvent(native(event)); },
    .order_after = with_status<order_after>,
    .wait_event = with_status<wait_event>,
    .record_timed_event = with_status<record_timed_event>,
    .elapsed = with_status<elapsed>,
    .copy_in = with_status<exchange<true>>,
    .copy_out = with_status<exchange<false>>,
    .launch_run = with_status<launch_run>,
};

constexpr CleavePlugin kPlugin{sizeof(CleavePlugin), CLEAVE_ABI_VERSION, "opencl", plugin::last_error,
                               &kDevices};

}  // namespace
}  // namespace cleave::opencl

const CleavePlugin* cleave_plugin() { return &cleave::opencl::kPlugin; }
