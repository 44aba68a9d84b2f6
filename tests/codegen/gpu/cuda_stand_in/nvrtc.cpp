// A cubin cannot run here. So the real NVRTC's are given a header with their source, which they keep in a
// cache.

#include <algorithm>
#include <string>

#include "codegen/gpu/cuda_stand_in/internals.h"
#include "codegen/gpu/cuda_stand_in/real_nvrtc.h"

namespace {

/// The magic, the source that this thread compiled last, and a zero.
thread_local std::string header;

}  // namespace

using namespace cleave::stand_in;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, readability-identifier-naming): NVIDIA's
// names.

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name, int header_count,
                               const char* const* headers, const char* const* header_names) {
  header = std::string(kCubinMagic) + source + '\0';
  return REAL_NVRTC(nvrtcCreateProgram)(program, source, name, header_count, headers, header_names);
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  const nvrtcResult result = REAL_NVRTC(nvrtcGetCUBINSize)(program, size);
  *size += header.size();
  return result;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  count(&Counts::compilations);
  return REAL_NVRTC(nvrtcGetCUBIN)(program, std::ranges::copy(header, cubin).out);
}

const char* nvrtcGetErrorString(nvrtcResult result) { return REAL_NVRTC(nvrtcGetErrorString)(result); }

nvrtcResult nvrtcVersion(int* major, int* minor) { return REAL_NVRTC(nvrtcVersion)(major, minor); }

nvrtcResult nvrtcGetNumSupportedArchs(int* count) { return REAL_NVRTC(nvrtcGetNumSupportedArchs)(count); }

nvrtcResult nvrtcGetSupportedArchs(int* architectures) {
  return REAL_NVRTC(nvrtcGetSupportedArchs)(architectures);
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) { return REAL_NVRTC(nvrtcDestroyProgram)(program); }

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  return REAL_NVRTC(nvrtcCompileProgram)(program, count, options);
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return REAL_NVRTC(nvrtcGetProgramLogSize)(program, size);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  return REAL_NVRTC(nvrtcGetProgramLog)(program, log);
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) {
  return REAL_NVRTC(nvrtcGetPTXSize)(program, size);
}

nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* ptx) { return REAL_NVRTC(nvrtcGetPTX)(program, ptx); }

// NOLINTEND(readability-inconsistent-declaration-parameter-name, readability-identifier-naming)
