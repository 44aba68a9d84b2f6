/* The C ABI between cleave and its plugins.
 *
 * A plugin is a shared library that exports `cleave_plugin`. The ABI only ever grows: a struct that crosses
 * it starts with its own size, new fields go at its end, and neither side touches a field beyond the size
 * that the other gave (see CLEAVE_HAS_FIELD). A new kind of extension is a new table at the end of
 * CleavePlugin.
 *
 * Any function may be called from any thread, but the calls on one open device never overlap, except for
 * `wait_event`, `compile`, `warning`, and `build` if the device allows it. No function may throw. */
#ifndef CLEAVE_PLUGIN_H
#define CLEAVE_PLUGIN_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Adding a field does not change this version. A plugin with another version is refused. */
#define CLEAVE_ABI_VERSION 1

/* Whether the struct at `pointer`, which the other side made, is new enough to have `field`. No struct here
 * ends in padding, so a field that starts inside one is all there. */
#define CLEAVE_HAS_FIELD(type, pointer, field) ((pointer)->struct_size > offsetof(type, field))

/* Any status but CLEAVE_OK is a failure, which `CleavePlugin.last_error` explains. */
typedef int32_t CleaveStatus;
enum { CLEAVE_OK = 0, CLEAVE_FAILED = 1, CLEAVE_OUT_OF_MEMORY = 2 };

typedef int32_t CleaveLanguage;
enum { CLEAVE_LANGUAGE_OPENCL = 1, CLEAVE_LANGUAGE_CUDA = 2 };

/* A bool is one byte, 0 or 1. An array of byte strings is uint8 with one more axis, padded with zeros. */
typedef int32_t CleaveDType;
enum {
  CLEAVE_BOOL = 1,
  CLEAVE_INT8 = 2,
  CLEAVE_INT16 = 3,
  CLEAVE_INT32 = 4,
  CLEAVE_INT64 = 5,
  CLEAVE_UINT8 = 6,
  CLEAVE_UINT16 = 7,
  CLEAVE_UINT32 = 8,
  CLEAVE_UINT64 = 9,
  CLEAVE_FLOAT16 = 10,
  CLEAVE_BFLOAT16 = 11,
  CLEAVE_FLOAT32 = 12,
  CLEAVE_FLOAT64 = 13
};

/* These handles are opaque to cleave. Each plugin decides what they point to. */
typedef struct CleaveDevice CleaveDevice;
typedef struct CleaveBuffer CleaveBuffer;
typedef struct CleaveModule CleaveModule;
typedef struct CleaveFunction CleaveFunction;
typedef struct CleaveQueue CleaveQueue;
typedef struct CleaveEvent CleaveEvent;

/* cleave zeroes this struct and sets its size, and the plugin fills in the rest. The texts must live as long
 * as the plugin. */
typedef struct CleaveDeviceInfo {
  size_t struct_size;
  /* This is the maker's name for the device. */
  const char* description;
  /* This says why the device cannot be opened, or is NULL if it can. */
  const char* unavailable;
  uint64_t memory_bytes;
  CleaveLanguage language;
  /* This is 0 for a device that runs on the CPU, as PoCL's does. */
  int32_t is_gpu;
  /* What `compile_ahead` takes for this device, such as "sm_90", or NULL. */
  const char* architecture;
  /* This is the card's UUID in lower-case hexadecimal, or NULL. It shows when two drivers reach one card. */
  const char* uuid;
  /* If another plugin is made for this card, this is its name. Otherwise it is NULL. */
  const char* preferred_plugin;
  /* No one buffer may be larger than this, unless it is 0. */
  uint64_t largest_buffer;
  /* Set this if the device is `unavailable` only for lack of a compiler. It is then opened all the same for
   * code that was compiled ahead. */
  int32_t lacks_only_compiler;
  /* Set this if `build` may overlap with the other calls on the device. */
  int32_t build_may_overlap;
} CleaveDeviceInfo;

/* A one-dimensional launch. The function's arguments are the buffers and then the scalars. */
typedef struct CleaveLaunch {
  size_t struct_size;
  CleaveFunction* function;
  /* The next two numbers are positive. */
  int64_t groups;
  int64_t group_size;
  CleaveBuffer* const* buffers;
  size_t buffer_count;
  const int64_t* scalars;
  size_t scalar_count;
} CleaveLaunch;

/* This describes a batch of matrices. Offsets and distances count elements, not bytes. */
typedef struct CleaveMatrices {
  CleaveBuffer* buffer;
  int64_t offset;
  /* This is the distance from one row to the next, or from one column to the next if `by_columns` is set. It
   * is at least the length of that row or column. */
  int64_t pitch;
  /* This is the distance from one matrix to the next. */
  int64_t stride;
  int32_t by_columns;
  CleaveDType dtype;
} CleaveMatrices;

/* `result = left * right`, for each of a batch. Sizes are positive, and they and the pitches fit an int32.
 *
 * Both factors have the same float type. Sums are taken in float32, or in float64 for float64 factors. The
 * result is stored by rows, and has the type of either the factors or the sums. */
typedef struct CleaveProduct {
  size_t struct_size;
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t terms;
  CleaveMatrices left;
  CleaveMatrices right;
  CleaveMatrices result;
} CleaveProduct;

/* A sink receives bytes, which last only until it returns. */
typedef void (*CleaveSink)(void* context, const void* bytes, size_t size);

/* A family of devices, which users name "PLUGIN:INDEX". Sizes are in bytes, and never 0.
 *
 * Work on one queue runs in order, at any time after the call that queued it. What it uses, host memory too,
 * must live until then. Everything made from a device is released before the device is closed. The sessions
 * of a process share one open device, and each has queues of its own. */
typedef struct CleaveDeviceApi {
  size_t struct_size;

  /* Fails, saying why, if there is no driver or no device. */
  CleaveStatus (*count)(int32_t* count);
  CleaveStatus (*describe)(int32_t index, CleaveDeviceInfo* info);
  CleaveStatus (*open)(int32_t index, CleaveDevice** device);
  void (*close)(CleaveDevice* device);

  /* A lack of memory must show here, and not when the buffer is first used. */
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

  /* Makes an event that happens when the work queued so far has ended. */
  CleaveStatus (*record_event)(CleaveDevice* device, CleaveQueue* queue, CleaveEvent** event);
  /* cleave may call this before the event has happened. */
  void (*release_event)(CleaveDevice* device, CleaveEvent* event);
  /* Holds the queue's later work back until the event, which is of the same device. */
  CleaveStatus (*order_after)(CleaveDevice* device, CleaveQueue* queue, CleaveEvent* event);
  /* Blocks until the event. Fails if the work before it did. */
  CleaveStatus (*wait_event)(CleaveDevice* device, CleaveEvent* event);

  /* Each group below is optional: all of its functions are there, or all are NULL. */

  /* Does what `record_event` does, but the event also records the time at which it happens. */
  CleaveStatus (*record_timed_event)(CleaveDevice* device, CleaveQueue* queue, CleaveEvent** event);
  /* The time between two timed events that have happened, on any of the device's queues. */
  CleaveStatus (*elapsed)(CleaveDevice* device, CleaveEvent* from, CleaveEvent* to, int64_t* nanoseconds);

  /* `build` in two steps, so that cleave can keep the code in between. `compiler` names all that the code
   * depends on besides the source, in a text that lives as long as the device. */
  const char* (*compiler)(CleaveDevice* device);
  CleaveStatus (*compile)(CleaveDevice* device, const char* source, CleaveSink sink, void* context);
  CleaveStatus (*load)(CleaveDevice* device, const void* code, size_t size, CleaveModule** module);

  /* Matrix products by the maker's library. `can_multiply` is 0 if that is missing, or lacks the type. */
  int32_t (*can_multiply)(CleaveDevice* device, CleaveDType factors);
  CleaveStatus (*multiply)(CleaveDevice* device, CleaveQueue* queue, const CleaveProduct* product);

  /* Compiles for a device that need not be here, and so opens no driver. It calls `sink` for each form of the
   * code that `load` may take, the best first. */
  CleaveStatus (*compile_ahead)(const char* architecture, const char* source, CleaveSink sink, void* context);

  /* Copy from and to a caller's memory on this device, which is what DLPack has as `data`: a CUDA address, or
   * a cl_mem of any context. `buffer` is used from its start. They may wait. */
  CleaveStatus (*copy_in)(CleaveDevice* device, CleaveQueue* queue, CleaveBuffer* buffer, void* memory,
                          int64_t offset, size_t size);
  CleaveStatus (*copy_out)(CleaveDevice* device, CleaveQueue* queue, CleaveBuffer* buffer, void* memory,
                           int64_t offset, size_t size);

  /* Does what `launch` would do for each of a run of launches in turn. A model that is called again usually
   * gives the same runs again, with the same buffers. After a failure, any first part of it may be queued. */
  CleaveStatus (*launch_run)(CleaveDevice* device, CleaveQueue* queue, const CleaveLaunch* const* launches,
                             size_t count);

  /* Lists what the user should know, such as why the device is slower than it could be. It gives NULL for an
   * index past the last. The list only grows, and its texts live as long as the device. */
  const char* (*warning)(CleaveDevice* device, size_t index);
} CleaveDeviceApi;

/* The room in the shape of an output that a type rule fills in. */
#define CLEAVE_MAX_RANK 32
#define CLEAVE_UNKNOWN_SIZE (-1)

/* Dense and row-major. */
typedef struct CleaveTensor {
  size_t struct_size;
  CleaveDType dtype;
  int32_t rank;
  int64_t* shape;
  /* This is set only in a `run`, and in attributes. An output's elements are undefined at first. */
  void* data;
} CleaveTensor;

/* One of the four pointers is set, unless it is an empty list. A single value is a list of one. */
typedef struct CleaveAttribute {
  size_t struct_size;
  const char* name;
  size_t count;
  const int64_t* integers;
  const double* reals;
  const char* const* texts;
  const CleaveTensor* tensor;
} CleaveAttribute;

typedef void (*CleaveRangeBody)(void* context, int64_t begin, int64_t end);

/* One use of an op. All of it belongs to cleave, and lasts until the op's function returns. */
typedef struct CleaveCall {
  size_t struct_size;
  const CleaveTensor* const* inputs;
  size_t input_count;
  CleaveTensor* const* outputs;
  size_t output_count;
  const CleaveAttribute* const* attributes;
  size_t attribute_count;
  /* In `run`, for an op with a resource: where the plugin's object is kept. */
  void** resource;
  /* In `run`: calls `body` on ranges that cover 0 to `count`, and returns when all have ended. It uses the
   * session's threads if `cycles`, a guess at the work for one index, makes that worthwhile. */
  void (*parallel_for)(const struct CleaveCall* call, int64_t count, int64_t cycles, CleaveRangeBody body,
                       void* context);
  /* This is private to cleave. */
  void* host;
} CleaveCall;

/* A kind of state that lives as long as a session: a table, a counter, an open file. A graph names one by a
 * handle, an int64 scalar. While an op changes a resource, no other op runs on it. */
typedef struct CleaveResourceKind {
  size_t struct_size;
  const char* name;
  void (*destroy)(void* resource);
} CleaveResourceKind;

/* Any op but a pure one runs on the CPU, is never removed, and keeps its order on its resource. */
typedef int32_t CleaveEffect;
enum {
  /* Its outputs depend on its inputs alone. It may be dropped if nothing reads them. */
  CLEAVE_EFFECT_PURE = 0,
  /* Its first output is a handle, which cleave types and writes. `run` sets `*resource` if that is NULL. A
   * node gives the same resource each time, and so do all whose attribute `shared_name` is the same. */
  CLEAVE_EFFECT_CREATES = 1,
  /* With this effect and the next two, the op's first input is a handle. This one only reads the resource. */
  CLEAVE_EFFECT_READS = 2,
  /* Running the op again would change nothing, so if it depends on no input it runs once, in `init`. */
  CLEAVE_EFFECT_FILLS = 3,
  /* It changes the resource each time. */
  CLEAVE_EFFECT_UPDATES = 4,
  /* It acts outside the model, as printing does. All such ops keep their order. */
  CLEAVE_EFFECT_EXTERNAL = 5
};

#define CLEAVE_MAX_SCALARS 32

/* A one-dimensional launch of an op's kernel, whose arguments are a pointer for each input, one for each
 * output, and then the scalars, as 64-bit integers. */
typedef struct CleaveGrid {
  size_t struct_size;
  /* If this is 0, nothing is launched. */
  int64_t groups;
  /* This is 256 unless the plugin changes it. */
  int64_t group_size;
  size_t scalar_count;
  int64_t scalars[CLEAVE_MAX_SCALARS];
} CleaveGrid;

/* A custom op. Nothing is fused into it, and it takes the place of any op of cleave's with its name. */
typedef struct CleaveOp {
  size_t struct_size;
  /* The name is "domain.Op", or just "Op" to match that op in any domain. */
  const char* name;
  /* This lists the attributes that the op understands, with spaces between them, or is NULL. A node with any
   * other attribute is refused. */
  const char* attributes;
  /* A count of -1 accepts any number. */
  int32_t input_count;
  int32_t output_count;
  CleaveEffect effect;
  /* This must be 0. */
  int32_t reserved;
  /* This is the kind of resource that the op creates, reads, fills or updates. Otherwise it is NULL. */
  const CleaveResourceKind* resource;

  /* The type rule: checks the inputs and attributes, and sets each output's dtype, rank and shape.
   *
   * While a model is compiled, a negative size stands for one that is not known yet. The rule may copy it to
   * an output, and gives CLEAVE_UNKNOWN_SIZE for what it would compute from it. The rule is called again with
   * the real sizes before each `run` or `grid`, so those need not repeat its checks. */
  CleaveStatus (*infer)(const CleaveCall* call);
  /* Writes all of the outputs, on the CPU, and leaves the inputs as they are. Calls may overlap. */
  CleaveStatus (*run)(const CleaveCall* call);

  /* A pure op may give source that defines the kernel `kernel_name`. If the source in a device's language is
   * NULL, the op runs on the CPU instead. */
  const char* cuda_source;
  const char* opencl_source;
  const char* kernel_name;
  CleaveStatus (*grid)(const CleaveCall* call, CleaveGrid* grid);
} CleaveOp;

/* A region that a delegate is to run. It lasts until `open` returns, and its file until `close`. */
typedef struct CleaveRegion {
  size_t struct_size;
  const char* name;
  /* The region as a model that runs alone. */
  const char* file;
  const char* const* inputs;
  size_t input_count;
  const char* const* outputs;
  size_t output_count;
} CleaveRegion;

/* A tensor sink copies the tensor that it is given. */
typedef void (*CleaveTensorSink)(void* context, const CleaveTensor* tensor);

/* Another engine, which runs whole regions. Users name it as they do a device, by the plugin's name. */
typedef struct CleaveDelegateApi {
  size_t struct_size;
  /* cleave calls this once for each region, when a session starts. */
  CleaveStatus (*open)(const CleaveRegion* region, void** state);
  /* Leaves the inputs as they are, and calls `give` on each output in order. Both are in host memory. The
   * calls on one state never overlap. */
  CleaveStatus (*run)(void* state, const CleaveTensor* const* inputs, size_t input_count,
                      CleaveTensorSink give, void* context);
  void (*close)(void* state);
} CleaveDelegateApi;

typedef struct CleavePlugin {
  size_t struct_size;
  uint32_t abi_version;
  const char* name;
  /* Explains this thread's latest failure. The text lasts until the next. */
  const char* (*last_error)(void);
  /* This is NULL if the plugin has no devices. */
  const CleaveDeviceApi* devices;
  /* This list ends with NULL. The pointer itself is NULL if the plugin has no ops. */
  const CleaveOp* const* ops;
  /* This is NULL unless the plugin is a delegate. A delegate has no devices. */
  const CleaveDelegateApi* delegate;
} CleavePlugin;

/* The one symbol that a plugin exports. It should open no driver: `count` does that. */
__attribute__((visibility("default"))) const CleavePlugin* cleave_plugin(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
