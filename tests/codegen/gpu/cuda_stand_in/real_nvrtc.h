#pragma once

#include <dlfcn.h>
#include <nvrtc.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>

namespace cleave::stand_in {

/// Opens the toolkit's NVRTC by its path, since a stand-in may have its name. Where that toolkit is absent,
/// as beside the kit of scripts/gpu-check, the loader is asked for its name instead.
inline void* open_real_nvrtc() {
  std::error_code absent;
  const std::filesystem::path file = std::filesystem::canonical(NVRTC_LIBRARY, absent);
  void* library = dlopen(absent ? "libnvrtc.so." CUDA_MAJOR : file.c_str(), RTLD_NOW);
  if (library == nullptr) {
    std::fprintf(stderr, "%s\n", dlerror());
    std::abort();
  }
  int major = 0;
  int minor = 0;
  reinterpret_cast<decltype(&nvrtcVersion)>(dlsym(library, "nvrtcVersion"))(&major, &minor);
  const std::string builtins = "libnvrtc-builtins.so." + std::to_string(major) + "." + std::to_string(minor);
  dlopen((file.parent_path() / builtins).c_str(), RTLD_NOW);
  return library;
}

inline void* find_in_real_nvrtc(const char* name) {
  static void* const kLibrary = open_real_nvrtc();
  return dlsym(kLibrary, name);
}

}  // namespace cleave::stand_in

// NOLINTNEXTLINE(bugprone-macro-parentheses): it names a function.
#define REAL_NVRTC(name) reinterpret_cast<decltype(&::name)>(cleave::stand_in::find_in_real_nvrtc(#name))
