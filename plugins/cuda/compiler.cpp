#include "cuda/compiler.h"

#include <nvrtc.h>

#include <algorithm>
#include <charconv>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <type_traits>
#include <vector>

#include "cuda/library.h"

namespace cleave::cuda {
namespace {

/// This option makes a product and a sum round separately, as the model says. Kernels call fma explicitly
/// where fusing is allowed.
constexpr const char* kNoFusing = "--fmad=false";

struct Nvrtc : Library {
  Nvrtc() : Library({"NVRTC", "libnvrtc.so." CUDA_MAJOR, "nvidia-cuda-nvrtc"}) {
    int major = 0;
    int minor = 0;
    nvrtcVersion(&major, &minor);
    version = std::to_string(major) + "." + std::to_string(minor);
    // NVRTC opens this by name, and does not look in its own folder.
    open_neighbour("libnvrtc-builtins.so." + version);
  }

  CLEAVE_IMPORT(nvrtcVersion);
  CLEAVE_IMPORT(nvrtcGetErrorString);
  CLEAVE_IMPORT(nvrtcGetNumSupportedArchs);
  CLEAVE_IMPORT(nvrtcGetSupportedArchs);
  CLEAVE_IMPORT(nvrtcCreateProgram);
  CLEAVE_IMPORT(nvrtcDestroyProgram);
  CLEAVE_IMPORT(nvrtcCompileProgram);
  CLEAVE_IMPORT(nvrtcGetProgramLogSize);
  CLEAVE_IMPORT(nvrtcGetProgramLog);
  CLEAVE_IMPORT(nvrtcGetCUBINSize);
  CLEAVE_IMPORT(nvrtcGetCUBIN);
  CLEAVE_IMPORT(nvrtcGetPTXSize);
  CLEAVE_IMPORT(nvrtcGetPTX);

  std::string version;
};

const Nvrtc& nvrtc() {
  static const Nvrtc kNvrtc;
  return kNvrtc;
}

void check(nvrtcResult code, const char* call) {
  if (code != NVRTC_SUCCESS) {
    throw std::runtime_error(std::string(call) + " failed with " + nvrtc().nvrtcGetErrorString(code));
  }
}

/// The newest architecture that NVRTC knows and that is no newer than the GPU's, or 0.
int target_for(int architecture) {
  int count = 0;
  check(nvrtc().nvrtcGetNumSupportedArchs(&count), "nvrtcGetNumSupportedArchs");
  std::vector<int> known(count);
  check(nvrtc().nvrtcGetSupportedArchs(known.data()), "nvrtcGetSupportedArchs");
  std::erase_if(known, [&](int candidate) { return candidate > architecture; });
  return known.empty() ? 0 : std::ranges::max(known);
}

template <typename GetSize, typename Get>
std::string read(nvrtcProgram program, GetSize get_size, Get get) {
  std::size_t size = 0;
  check(get_size(program, &size), "reading NVRTC's output");
  std::string bytes(size, '\0');
  check(get(program, bytes.data()), "reading NVRTC's output");
  return bytes;
}

std::vector<std::string> compile_forms(const char* source, int architecture) {
  nvrtcProgram program = nullptr;
  check(nvrtc().nvrtcCreateProgram(&program, source, "cleave.cu", 0, nullptr, nullptr), "nvrtcCreateProgram");
  const auto destroy = [](nvrtcProgram owned) { nvrtc().nvrtcDestroyProgram(&owned); };
  const std::unique_ptr<std::remove_pointer_t<nvrtcProgram>, decltype(destroy)> owner(program, destroy);

  const int target = target_for(architecture);
  const bool is_exact = target == architecture;
  const std::string machine = (is_exact ? "-arch=sm_" : "-arch=compute_") + std::to_string(target);
  const char* options[] = {machine.c_str(), kNoFusing};
  if (nvrtc().nvrtcCompileProgram(program, std::size(options), options) != NVRTC_SUCCESS) {
    throw std::runtime_error("the kernels do not compile:\n" +
                             read(program, nvrtc().nvrtcGetProgramLogSize, nvrtc().nvrtcGetProgramLog));
  }
  std::vector<std::string> forms;
  if (is_exact) forms.push_back(read(program, nvrtc().nvrtcGetCUBINSize, nvrtc().nvrtcGetCUBIN));
  forms.push_back(read(program, nvrtc().nvrtcGetPTXSize, nvrtc().nvrtcGetPTX));
  return forms;
}

}  // namespace

std::string why_no_compiler() {
  try {
    nvrtc();
    return "";
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

std::string why_unsupported(int architecture) {
  if (target_for(architecture) != 0) return "";
  return "CUDA " + nvrtc().version + " cannot compile for sm_" + std::to_string(architecture) +
         ". Build with an older toolkit";
}

std::string describe_compiler(int architecture) {
  return "NVRTC " + nvrtc().version + " " + kNoFusing + " for sm_" + std::to_string(architecture);
}

std::string compile(const char* source, int architecture) {
  return compile_forms(source, architecture).front();
}

std::vector<std::string> compile_portably(const char* source, std::string_view architecture) {
  int number = 0;
  const char* end = architecture.data() + architecture.size();
  if (!architecture.starts_with("sm_") || std::from_chars(&architecture[2] + 1, end, number).ptr != end ||
      target_for(number) == 0) {
    throw std::runtime_error("NVRTC knows no such architecture; one is named like sm_90");
  }
  return compile_forms(source, number);
}

}  // namespace cleave::cuda
