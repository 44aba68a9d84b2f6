#pragma once

#include <array>
#include <string>

#include "codegen/gpu/cuda_stand_in/real_nvrtc.h"

namespace cleave::stand_in {

/// Compiles generated source with the real NVRTC. Gives "", or what is wrong: it does not compile, or a tiled
/// product does not stay in registers. CUDA 12 need not know sm_120.
inline std::string assembly_faults(const std::string& source, const std::string& architecture) {
  int major = 0;
  int minor = 0;
  REAL_NVRTC(nvrtcVersion)(&major, &minor);
  if (architecture == "sm_120" && major < 13) return "";

  nvrtcProgram program = nullptr;
  REAL_NVRTC(nvrtcCreateProgram)(&program, source.c_str(), "test.cu", 0, nullptr, nullptr);
  const std::string machine = "-arch=" + architecture;
  const std::array options = {machine.c_str(), "--fmad=false", "--ptxas-options=-v"};
  const bool compiles =
      REAL_NVRTC(nvrtcCompileProgram)(program, options.size(), options.data()) == NVRTC_SUCCESS;
  std::size_t size = 0;
  REAL_NVRTC(nvrtcGetProgramLogSize)(program, &size);
  std::string log(size, '\0');
  REAL_NVRTC(nvrtcGetProgramLog)(program, log.data());
  REAL_NVRTC(nvrtcDestroyProgram)(&program);
  if (!compiles) return architecture + ": " + log;

  std::string faults;
  for (std::size_t at = source.find("left_next["); at != std::string::npos;) {
    const std::size_t start = source.find('\n', source.rfind("__launch_bounds__", at)) + 1;
    const std::string name = source.substr(start, source.find('(', start) - start);
    const std::size_t heading = log.find("Function properties for " + name + "\n");
    const std::size_t line = log.find('\n', heading) + 1;
    const std::string report =
        heading == std::string::npos ? "" : log.substr(line, log.find('\n', line) - line);
    if (report.find(" 0 bytes spill stores, 0 bytes spill loads") == std::string::npos ||
        report.find(" 0 bytes stack frame") == std::string::npos) {
      faults.append(architecture).append(": ").append(name).append(":").append(report).append("\n");
    }
    at = source.find("left_next[", source.find("__launch_bounds__", at));
  }
  return faults;
}

}  // namespace cleave::stand_in
