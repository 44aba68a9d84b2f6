/* Preloaded, this makes PoCL's device pose as the first GPU of the stand-in for CUDA's driver.
 *
 * No buffer may exceed CARD_LARGEST_BUFFER bytes. One that exceeds CARD_FREE_BYTES is created, and fails when
 * it is first used, as OpenCL allows. A copy to or from memory that is not pinned ends the process. */

#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier, readability-identifier-naming) */
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name) */

#define REAL(name) (__extension__(__typeof__(&(name))) dlsym(RTLD_NEXT, #name))

enum { kDeviceUuid = 0x106a, kMostPinned = 256 };

static struct {
  const char* start;
  size_t size;
} pinned[kMostPinned];
static int pinned_count;

static cl_ulong setting(const char* name) {
  const char* text = getenv(name);
  return text != NULL ? strtoull(text, NULL, 10) : 1U << 28;
}

static cl_int answer(const void* known, size_t known_size, size_t room, void* value, size_t* size) {
  if (value != NULL && room < known_size) return CL_INVALID_VALUE;
  if (value != NULL) memcpy(value, known, known_size);
  if (size != NULL) *size = known_size;
  return CL_SUCCESS;
}

static int lacks_memory(cl_mem buffer) {
  size_t size = 0;
  clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof size, &size, NULL);
  return size > setting("CARD_FREE_BYTES");
}

static void require_pinned(const char* memory, size_t size) {
  for (int i = 0; i < pinned_count; ++i) {
    if (memory >= pinned[i].start && memory + size <= pinned[i].start + pinned[i].size) return;
  }
  fputs("a copy uses memory that is not pinned\n", stderr);
  abort();
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info which, size_t room, void* value, size_t* size) {
  const cl_device_type type = CL_DEVICE_TYPE_GPU;
  const cl_uint vendor = 0x10de;
  const cl_ulong largest = setting("CARD_LARGEST_BUFFER");
  const char name[] = "stand-in card";
  const char extensions[] = "cl_khr_fp64 cl_khr_device_uuid";
  char uuid[16];
  memset(uuid, 90, sizeof uuid);
  switch (which) {
    case CL_DEVICE_TYPE: return answer(&type, sizeof type, room, value, size);
    case CL_DEVICE_VENDOR_ID: return answer(&vendor, sizeof vendor, room, value, size);
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE: return answer(&largest, sizeof largest, room, value, size);
    case CL_DEVICE_NAME: return answer(name, sizeof name, room, value, size);
    case CL_DEVICE_EXTENSIONS: return answer(extensions, sizeof extensions, room, value, size);
    case kDeviceUuid: return answer(uuid, sizeof uuid, room, value, size);
    default: return REAL(clGetDeviceInfo)(device, which, room, value, size);
  }
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* memory, cl_int* code) {
  if (size <= setting("CARD_LARGEST_BUFFER")) return REAL(clCreateBuffer)(context, flags, size, memory, code);
  *code = CL_INVALID_BUFFER_SIZE;
  return NULL;
}

void* clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, cl_map_flags use,
                         size_t offset, size_t size, cl_uint count, const cl_event* awaited, cl_event* event,
                         cl_int* code) {
  void* memory =
      REAL(clEnqueueMapBuffer)(queue, buffer, blocks, use, offset, size, count, awaited, event, code);
  cl_mem_flags flags = 0;
  clGetMemObjectInfo(buffer, CL_MEM_FLAGS, sizeof flags, &flags, NULL);
  if ((flags & CL_MEM_ALLOC_HOST_PTR) != 0 && pinned_count < kMostPinned) {
    pinned[pinned_count].start = memory;
    pinned[pinned_count++].size = size;
  }
  return memory;
}

cl_int clEnqueueMigrateMemObjects(cl_command_queue queue, cl_uint buffer_count, const cl_mem* buffers,
                                  cl_mem_migration_flags flags, cl_uint count, const cl_event* awaited,
                                  cl_event* event) {
  if (lacks_memory(buffers[0])) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
  return REAL(clEnqueueMigrateMemObjects)(queue, buffer_count, buffers, flags, count, awaited, event);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size,
                            const void* from, cl_uint count, const cl_event* awaited, cl_event* event) {
  require_pinned(from, size);
  if (lacks_memory(buffer)) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
  return REAL(clEnqueueWriteBuffer)(queue, buffer, blocks, offset, size, from, count, awaited, event);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size,
                           void* to, cl_uint count, const cl_event* awaited, cl_event* event) {
  require_pinned(to, size);
  return REAL(clEnqueueReadBuffer)(queue, buffer, blocks, offset, size, to, count, awaited, event);
}

/* NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name) */
