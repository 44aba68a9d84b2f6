/* The OpenCL plugin under the name `faulty`. Its compiler takes each tanh for a sinh, and it takes a cos for
 * a sin in a kernel that also rounds. */

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "cleave/plugin.h"

static const CleaveDeviceApi* real;

static void spoil_rounding_kernels(char* source) {
  for (char* kernel = strstr(source, "__kernel"); kernel != NULL;) {
    char* next = strstr(kernel + 1, "__kernel");
    const char* rounding = strstr(kernel, "rint(");
    char* call = strstr(kernel, "cos(");
    if (rounding != NULL && call != NULL && (next == NULL || (rounding < next && call < next))) {
      call[0] = 's';
      call[1] = 'i';
      call[2] = 'n';
    }
    kernel = next;
  }
}

static CleaveStatus build(CleaveDevice* device, const char* source, CleaveModule** module) {
  char* changed = strdup(source);
  for (char* call = strstr(changed, "tanh("); call != NULL; call = strstr(call, "tanh(")) {
    call[0] = 's';
    call[1] = 'i';
  }
  spoil_rounding_kernels(changed);
  const CleaveStatus status = real->build(device, changed, module);
  free(changed);
  return status;
}

const CleavePlugin* cleave_plugin(void) {
  static CleavePlugin plugin;
  static CleaveDeviceApi api;
  const CleavePlugin* (*entry)(void) = NULL;
  *(void**)&entry = dlsym(dlopen(OPENCL_PLUGIN, RTLD_NOW), "cleave_plugin");
  plugin = *entry();
  real = plugin.devices;
  api = *real;
  api.build = build;
  api.compiler = NULL;
  api.compile = NULL;
  api.load = NULL;
  plugin.name = "faulty";
  plugin.devices = &api;
  return &plugin;
}
