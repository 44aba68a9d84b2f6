#include "cuda/library.h"

#include <cuda.h>
#include <dlfcn.h>
#include <link.h>

#include <filesystem>
#include <stdexcept>
#include <utility>

#include "cuda/search.h"

namespace cleave::cuda {
namespace {

void* open_file(const std::string& file) { return dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL); }

}  // namespace

Library::Library(Identity identity) : identity_(std::move(identity)), handle_(open_file(identity_.file)) {
  if (handle_ != nullptr) return;
  std::string failure = dlerror();
  if (identity_.package.empty())
    throw std::runtime_error("no " + identity_.title + " is installed (" + failure + ")");
  for (const std::string& file : find_nvidia_library(identity_.file)) {
    handle_ = open_file(file);
    if (handle_ != nullptr) return;
    failure = dlerror();
  }
  // Before CUDA 13, a package's name ended in its version.
  const std::string major = CUDA_MAJOR;
  const std::string requirement =
      identity_.package + (CUDA_VERSION < 13000 ? "-cu" + major : "==" + major + ".*");
  throw std::runtime_error(identity_.title + " cannot be loaded (" + failure + "). Run `pip install '" +
                           requirement + "'`, or set CUDA_PATH to a CUDA " + major + " Toolkit");
}

void* Library::find(const char* name) const {
  if (void* function = dlsym(handle_, name)) return function;
  throw std::runtime_error("the " + identity_.title + " is older than CUDA " + version_text(CUDA_VERSION) +
                           ", which cleave was built with, and lacks " + name +
                           ". Update it, or build with an older toolkit");
}

void Library::open_neighbour(const std::string& file) const {
  link_map* map = nullptr;
  if (dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0)
    open_file(std::filesystem::path(map->l_name).replace_filename(file));
}

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

}  // namespace cleave::cuda
