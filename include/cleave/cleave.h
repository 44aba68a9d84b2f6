/* cleave's C API, which is all that its libraries export. cleave.hpp wraps it for C++.
 *
 * The API only ever grows. Options and the forms of reports are named by strings, so new ones need no new
 * function. A struct that the caller makes either starts with its own size or never changes. A struct that
 * the library makes may gain fields at its end.
 *
 * A function that can fail returns NULL on success, or else an error that the caller must release. It writes
 * its result to its last parameter, which it leaves alone on failure. Options may be NULL, and so may the
 * argument of a `release` function. Handles may be released in any order. Several threads may use a handle at
 * once, but options must not change while they are read. Texts are UTF-8, and a text that a handle gives
 * lives as long as the handle does.
 *
 * libcleave-runtime opens only bundles, and lacks the functions under "Models and plans". */
#ifndef CLEAVE_CLEAVE_H
#define CLEAVE_CLEAVE_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this is C. */
#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct CleaveError CleaveError;
typedef struct CleaveOptions CleaveOptions;
typedef struct CleaveModel CleaveModel;
typedef struct CleavePlan CleavePlan;
typedef struct CleaveSession CleaveSession;
typedef struct CleaveStream CleaveStream;
typedef struct CleaveIteration CleaveIteration;
typedef struct CleaveCancel CleaveCancel;

/* Returns a version such as "0.1.0". */
const char* cleave_version(void);

/* Errors */

typedef int32_t CleaveErrorKind;
enum {
  /* The model, config, inputs or options are wrong. */
  CLEAVE_ERROR_INVALID = 1,
  /* They are valid, but cleave cannot handle them. */
  CLEAVE_ERROR_UNSUPPORTED = 2,
  /* A device, an index, memory, a delegate or the clock failed the run. */
  CLEAVE_ERROR_RUN_FAILED = 3,
  CLEAVE_ERROR_INTERRUPTED = 4,
  CLEAVE_ERROR_BUG = 5
};

/* A delegate calls this to report a failure. It copies the message. */
CleaveError* cleave_error_create(CleaveErrorKind kind, const char* message);
CleaveErrorKind cleave_error_kind(const CleaveError* error);
const char* cleave_error_message(const CleaveError* error);
void cleave_error_release(CleaveError* error);

/* Texts and tensors */

/* A zero byte follows the `size` bytes. A picture may also have zero bytes among them. */
typedef struct CleaveText {
  const char* bytes;
  size_t size;
} CleaveText;

void cleave_text_release(CleaveText* text);

/* Gives a line for each device that can be opened here, such as "cpu" or "cuda:0". It starts no driver in
 * this process, so a child that is forked afterwards can use them all. */
CleaveError* cleave_devices(CleaveText** names);

/* DLPack's kDLBool, which its headers before 0.8 lack. Such an element has 8 bits. */
#define CLEAVE_DLPACK_BOOL 6

/* DLPack's codes for floats of 8 bits, which its headers before 1.1 lack. */
#define CLEAVE_DLPACK_FLOAT8_E4M3FN 10
#define CLEAVE_DLPACK_FLOAT8_E4M3FNUZ 11
#define CLEAVE_DLPACK_FLOAT8_E5M2 12
#define CLEAVE_DLPACK_FLOAT8_E5M2FNUZ 13
#define CLEAVE_DLPACK_FLOAT8_E8M0FNU 14

/* DLPack packs elements of 2 and 4 bits, but cleave takes and gives each in the lowest bits of a byte. Such
 * tensors therefore have these codes of cleave's own, and 8 bits. */
#define CLEAVE_DLPACK_INT2 128
#define CLEAVE_DLPACK_UINT2 129
#define CLEAVE_DLPACK_INT4 130
#define CLEAVE_DLPACK_UINT4 131
#define CLEAVE_DLPACK_FLOAT4_E2M1FN 132

/* A caller's tensor, which is used only until the function that takes it returns. It may have any
 * strides. Dense, row-major elements in the host's memory are read where they are. A run's inputs and buffers
 * may also lie on a CUDA or OpenCL device. Other work on them must have ended, or be on CUDA's default
 * stream. */
typedef struct CleaveNamedTensor {
  const char* name;
  const DLTensor* tensor;
} CleaveNamedTensor;

/* Dense, row-major tensors in the host's memory, which nothing overwrites. To keep one beyond the release,
 * set its place in `tensors` to NULL, and call its deleter later. */
typedef struct CleaveOutputs {
  size_t count;
  const char* const* names;
  DLManagedTensor** tensors;
} CleaveOutputs;

void cleave_outputs_release(CleaveOutputs* outputs);

/* Options */

CleaveError* cleave_options_create(CleaveOptions** options);
/* docs/guides/embedding.md lists the names, which are those of the command line: "threads" for --threads. */
CleaveError* cleave_options_set(CleaveOptions* options, const char* name, const char* value);
/* Makes an input constant, as "fix" does. It copies the elements. */
CleaveError* cleave_options_fix(CleaveOptions* options, const char* input, const DLTensor* value);
void cleave_options_release(CleaveOptions* options);

/* This describes a region that is saved as a model of its own. The struct lasts until `open` returns, and the
 * file lasts until `close`. */
typedef struct CleaveRegionFile {
  const char* name;
  const char* path;
  const char* const* inputs;
  size_t input_count;
  const char* const* outputs;
  size_t output_count;
} CleaveRegionFile;

#define CLEAVE_MOST_INFERRED_AXES 16

/* What an engine knows of an output before it runs. cleave sets every field to unknown first. */
typedef struct CleaveInferredType {
  /* This is NumPy's name for the element type, or empty if that is unknown. */
  char dtype[32];
  /* The rank and each size are -1 if they are unknown. */
  int32_t rank;
  int64_t sizes[CLEAVE_MOST_INFERRED_AXES];
} CleaveInferredType;

/* Another engine, which runs the regions that are placed on it. Any thread may call it, but the runs of one
 * region never overlap. */
typedef struct CleaveEngine {
  size_t struct_size;
  void* context;
  /* cleave calls this once for each region, and passes what it stores in `region` to `run` and `close`. */
  CleaveError* (*open)(void* context, const CleaveRegionFile* file, void** region);
  /* Tensors are in the order of the file's names, and `inputs` last until it returns. It fills `outputs`,
   * which starts as NULLs. cleave copies each and calls its deleter, also after a failure. */
  CleaveError* (*run)(void* region, const DLTensor* inputs, DLManagedTensor** outputs);
  /* This may be NULL. */
  void (*close)(void* region);
  /* This may be NULL. It is called when nothing needs `context` any more. */
  void (*release)(void* context);
  /* This may be NULL. If the engine is the "fallback", cleave asks it for the types that the model does not
   * state, with a file that has those values as its outputs. That file lasts until it returns. */
  CleaveError* (*infer_types)(void* context, const CleaveRegionFile* file, CleaveInferredType* outputs);
} CleaveEngine;

/* Makes `device` a name for the engine. If it fails, the context stays the caller's. */
CleaveError* cleave_options_delegate(CleaveOptions* options, const char* device, const CleaveEngine* engine);

/* Sessions and streams */

/* A source is a file of any kind that cleave reads, or a decoder's folder. If `bytes` is not NULL, they are
 * read in place of the file. The path then only names them in errors, and locates the files that they refer
 * to. */
typedef struct CleaveSource {
  const char* path;
  const void* bytes;
  size_t size;
} CleaveSource;

/* Opens a model or a bundle, with any options. It refuses a model with ops that cannot run. A model is
 * compiled when it is prepared or called. */
CleaveError* cleave_session_open(const CleaveSource* source, const CleaveOptions* options,
                                 CleaveSession** session);
void cleave_session_release(CleaveSession* session);

/* What the model declares of an input or output. */
typedef struct CleaveValueInfo {
  const char* name;
  /* This is NumPy's name for the element type, such as "float32", or NULL if it is unknown. */
  const char* dtype;
  /* This is -1 if the rank is unknown. */
  int32_t rank;
  /* For each axis: its size or -1, and its symbol or NULL. */
  const int64_t* sizes;
  const char* const* symbols;
  /* A sequence's tensors are passed as NAME.0, NAME.1 and so on. */
  int32_t is_sequence;
  /* This is set if the value may be absent, which includes an input that has a default or takes the state. */
  int32_t is_optional;
} CleaveValueInfo;

/* Each gives NULL for an index past the last. */
const CleaveValueInfo* cleave_session_input(const CleaveSession* session, size_t index);
const CleaveValueInfo* cleave_session_output(const CleaveSession* session, size_t index);
/* A device may add a warning in any run, so this list can grow. */
const char* cleave_session_warning(const CleaveSession* session, size_t index);

/* What ran so far, as JSON. `form` is "stats" or "trace", and the option of that name must be set. */
CleaveError* cleave_session_report(const CleaveSession* session, const char* form, CleaveText** text);

/* Once a cancellation is requested, each call that is given it ends with CLEAVE_ERROR_INTERRUPTED. A signal
 * handler must not request one. */
CleaveError* cleave_cancel_create(CleaveCancel** cancel);
void cleave_cancel_request(CleaveCancel* cancel);
void cleave_cancel_release(CleaveCancel* cancel);

typedef struct CleaveRun {
  size_t struct_size;
  const CleaveNamedTensor* inputs;
  size_t input_count;
  /* Buffers that take the outputs of their names, and have exactly their types and shapes. Those outputs are
   * left out of the result. A call that fails writes to none. */
  const CleaveNamedTensor* buffers;
  size_t buffer_count;
  /* This may be NULL. */
  const CleaveCancel* cancel;
  /* Unless this is NULL, the call computes and returns only the outputs of these names. */
  const char* const* output_names;
  size_t output_count;
} CleaveRun;

/* Compiles now for every size that the model leaves open, and reports the ops that cannot run. The code is
 * for calls that ask for these outputs, or for all if `output_names` is NULL. */
CleaveError* cleave_session_prepare(CleaveSession* session, const char* const* output_names,
                                    size_t output_count);

/* Runs on the session's own stream. */
CleaveError* cleave_session_run(CleaveSession* session, const CleaveRun* run, CleaveOutputs** outputs);

/* A stream is a series of calls with a state of its own. It shares the session's code and weights. */
CleaveError* cleave_stream_create(CleaveSession* session, CleaveStream** stream);
CleaveError* cleave_stream_run(CleaveStream* stream, const CleaveRun* run, CleaveOutputs** outputs);
/* Fetches a copy of the state, under the names of the outputs that made it. A run leaves those out. */
CleaveError* cleave_stream_state(CleaveStream* stream, CleaveOutputs** state);
CleaveError* cleave_stream_reset(CleaveStream* stream);
void cleave_stream_release(CleaveStream* stream);

/* An iteration is a call that gives one value of a loop's body each time that it computes it, and then pauses
 * until the next is asked for. `run` has only inputs, which are copied. Bundles cannot be iterated. */
CleaveError* cleave_session_iterate(CleaveSession* session, const CleaveRun* run, const char* value,
                                    CleaveIteration** iteration);
CleaveError* cleave_stream_iterate(CleaveStream* stream, const CleaveRun* run, const char* value,
                                   CleaveIteration** iteration);
/* Gives one tensor, or none once the call has ended or failed. `cancel` may be NULL. */
CleaveError* cleave_iteration_next(CleaveIteration* iteration, const CleaveCancel* cancel,
                                   CleaveOutputs** value);
/* A call that has not ended is cancelled, and leaves the state as it was. */
void cleave_iteration_release(CleaveIteration* iteration);

/* Models and plans
 *
 * Loading takes the options "function", "suffix", "weights", "shape" and "fix". What is made from a model
 * takes the others. */

CleaveError* cleave_model_load(const CleaveSource* source, const CleaveOptions* options, CleaveModel** model);
void cleave_model_release(CleaveModel* model);

CleaveError* cleave_session_create(const CleaveModel* model, const CleaveOptions* options,
                                   CleaveSession** session);

/* Cuts the model into regions, and gives each its device from the options. The devices need not be here. */
CleaveError* cleave_partition(const CleaveModel* model, const CleaveOptions* options, CleavePlan** plan);
/* Does the same, and gives FLOPs and bytes for the largest of `calls`. */
CleaveError* cleave_partition_for(const CleaveModel* model, const CleaveOptions* options,
                                  const CleaveRun* const* calls, size_t call_count, CleavePlan** plan);
/* Chooses by cost the devices that the options leave open. `calls` holds the inputs of typical calls. If
 * there are none, it estimates from the declared shapes. */
CleaveError* cleave_place(const CleaveModel* model, const CleaveOptions* options,
                          const CleaveRun* const* calls, size_t call_count, CleavePlan** plan);
void cleave_plan_release(CleavePlan* plan);

typedef struct CleaveRegionInfo {
  const char* name;
  /* "entry", "condition", "branch", "body", "continuation" or "init". */
  const char* kind;
  const char* device;
  const char* reason;
} CleaveRegionInfo;

/* Each gives NULL for an index past the last. */
const CleaveRegionInfo* cleave_plan_region(const CleavePlan* plan, size_t index);
const char* cleave_plan_warning(const CleavePlan* plan, size_t index);

/* `form` is "text", "json" (that of plan.json), "modules" (a JSON list), or for a plan of `cleave_place`,
 * "config". */
CleaveError* cleave_plan_write(const CleavePlan* plan, const char* form, CleaveText** text);
/* `format` is "dot", "svg", "png" or "pdf", and `level` is "overview", "regions", "modules" or "nodes". */
CleaveError* cleave_plan_draw(const CleavePlan* plan, const char* format, const char* level,
                              CleaveText** picture);
/* Writes plan.json, and each region as a model that runs alone. */
CleaveError* cleave_plan_save(const CleavePlan* plan, const char* folder);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
