/* The C ABI between cleave and its plugins.
 *
 * A plugin is a shared library that exports `cleave_plugin`. The ABI only ever grows: a struct that crosses
 * it starts with its own size, new fields go at its end, and neither side touches a field beyond the size
 * that the other gave (see CLEAVE_HAS_FIELD). A new kind of extension is a new table at the end of
 * CleavePlugin.
 *
 * Any function may be called from any thread, but the calls on one open device never overlap, except for
 * `wait_event`. No function may throw. */
#ifndef CLEAVE_PLUGIN_H
#define CLEAVE_PLUGIN_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Adding a field does not change it. A plugin with another version is refused. */
#define CLEAVE_ABI_VERSION 1

/* Whether the struct at `pointer`, which the other side made, is new enough to have `field`. No struct here
 * ends in padding, so a field that starts inside one is all there. */
#define CLEAVE_HAS_FIELD(type, pointer, field) ((pointer)->struct_size > offsetof(type, field))

/* Any status but CLEAVE_OK is a failure, which `CleavePlugin.last_error` explains. */
typedef int32_t CleaveStatus;
enum { CLEAVE_OK = 0, CLEAVE_FAILED = 1, CLEAVE_OUT_OF_MEMORY = 2 };

typedef int32_t CleaveLanguage;
enum { CLEAVE_LANGUAGE_OPENCL = 1, CLEAVE_LANGUAGE_CUDA = 2 };

/* Each plugin gives these its own meaning. */
typedef struct CleaveDevice CleaveDevice;
typedef struct CleaveBuffer CleaveBuffer;
typedef struct CleaveModule CleaveModule;
typedef struct CleaveFunction CleaveFunction;
typedef struct CleaveQueue CleaveQueue;
typedef struct CleaveEvent CleaveEvent;

/* cleave zeroes it and sets its size, and the plugin fills in the rest. The texts live as long as the plugin.
 */
typedef struct CleaveDeviceInfo {
  size_t struct_size;
  /* The maker's name for it. */
  const char* description;
  /* Why it cannot be opened, or NULL. */
  const char* unavailable;
  uint64_t memory_bytes;
  CleaveLanguage language;
  /* 0 for a processor that stands in for one. */
  int32_t is_gpu;
} CleaveDeviceInfo;

/* A one-dimensional launch. The function's arguments are the buffers and then the scalars. */
typedef struct CleaveLaunch {
  size_t struct_size;
  CleaveFunction* function;
  /* Both are positive. */
  int64_t groups;
  int64_t group_size;
  CleaveBuffer* const* buffers;
  size_t buffer_count;
  const int64_t* scalars;
  size_t scalar_count;
} CleaveLaunch;

/* Runs on any thread. It must be brief, and must not call the plugin. */
typedef void (*CleaveCallback)(void* context, CleaveStatus status);

/* A family of devices, which users name "PLUGIN:INDEX". Sizes are in bytes, and never 0.
 *
 * Work on one queue runs in order, at any time after the call that queued it. What it uses, host memory too,
 * must live until then. Everything made from a device is released before the device is closed. */
typedef struct CleaveDeviceApi {
  size_t struct_size;

  /* Fails, saying why, if there is no driver or no device. */
  CleaveStatus (*count)(int32_t* count);
  CleaveStatus (*describe)(int32_t index, CleaveDeviceInfo* info);
  CleaveStatus (*open)(int32_t index, CleaveDevice** device);
  void (*close)(CleaveDevice* device);

  CleaveStatus (*allocate)(CleaveDevice* device, size_t size, CleaveBuffer** buffer);
  void (*release_buffer)(CleaveDevice* device, CleaveBuffer* buffer);
  /* Host memory that the device copies from and to without the driver's help: pinned, where that exists. */
  CleaveStatus (*allocate_host)(CleaveDevice* device, size_t size, void** memory);
  void (*release_host)(CleaveDevice* device, void* memory);

  /* Compiles source in the device's language. A failure's text holds the compiler's log. */
  CleaveStatus (*build)(CleaveDevice* device, const char* source, CleaveModule** module);
  void (*release_module)(CleaveDevice* device, CleaveModule* module);
  /* The function lives as long as its module. */
  CleaveStatus (*find_function)(CleaveDevice* device, CleaveModule* module, const char* name,
                                CleaveFunction** function);

  CleaveStatus (*create_queue)(CleaveDevice* device, CleaveQueue** queue);
  void (*release_queue)(CleaveDevice* device, CleaveQueue* queue);
  CleaveStatus (*upload)(CleaveDevice* device, CleaveQueue* queue, CleaveBuffer* to, size_t to_offset,
                         const void* from, size_t size);
  CleaveStatus (*download)(CleaveDevice* device, CleaveQueue* queue, void* to, CleaveBuffer* from,
                           size_t from_offset, size_t size);
  /* The two ranges do not overlap. */
  CleaveStatus (*copy)(CleaveDevice* device, CleaveQueue* queue, CleaveBuffer* to, size_t to_offset,
                       CleaveBuffer* from, size_t from_offset, size_t size);
  /* Reads `launch` and its arrays before it returns. */
  CleaveStatus (*launch)(CleaveDevice* device, CleaveQueue* queue, const CleaveLaunch* launch);
  /* Calls `callback` once, when the work queued so far has ended or failed. Never, if this call fails. */
  CleaveStatus (*notify)(CleaveDevice* device, CleaveQueue* queue, CleaveCallback callback, void* context);

  /* Makes an event that happens when the work queued so far has ended. */
  CleaveStatus (*record_event)(CleaveDevice* device, CleaveQueue* queue, CleaveEvent** event);
  /* Allowed before the event has happened. */
  void (*release_event)(CleaveDevice* device, CleaveEvent* event);
  /* Holds the queue's later work back until the event, which is of the same device. */
  CleaveStatus (*order_after)(CleaveDevice* device, CleaveQueue* queue, CleaveEvent* event);
  /* Blocks until the event. Fails if the work before it did. */
  CleaveStatus (*wait_event)(CleaveDevice* device, CleaveEvent* event);
} CleaveDeviceApi;

typedef struct CleavePlugin {
  size_t struct_size;
  uint32_t abi_version;
  const char* name;
  /* Explains this thread's latest failure. The text lasts until the next. */
  const char* (*last_error)(void);
  /* NULL if it has none. */
  const CleaveDeviceApi* devices;
} CleavePlugin;

/* The one symbol that a plugin exports. It should open no driver: `count` does that. */
__attribute__((visibility("default"))) const CleavePlugin* cleave_plugin(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
