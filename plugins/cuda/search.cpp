#include "cuda/search.h"

#include <dlfcn.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <string_view>

namespace cleave::cuda {
namespace {

namespace fs = std::filesystem;
using Folders = std::vector<fs::path>;

/// Adds the folders in a variable, with `tail` after each. Relative ones are left out, so that no library is
/// taken from whatever the working folder is.
void add_listed(Folders& folders, const char* variable, const char* tail) {
  const char* value = std::getenv(variable);
  std::istringstream list(value != nullptr ? value : "");
  for (std::string folder; std::getline(list, folder, ':');) {
    if (folder.starts_with('/')) folders.push_back(fs::path(folder) / tail);
  }
}

Folders children_of(const fs::path& folder, std::string_view prefix = "") {
  Folders children;
  std::error_code unreadable;
  for (fs::directory_iterator entry(folder, unreadable), end; entry != end; entry.increment(unreadable)) {
    if (entry->path().filename().string().starts_with(prefix)) children.push_back(entry->path());
  }
  std::ranges::sort(children);
  return children;
}

Folders toolkit_folders() {
  Folders folders;
  for (const char* variable : {"CUDA_PATH", "CUDA_HOME"}) {
    for (const char* tail : {"lib64", "lib"}) add_listed(folders, variable, tail);
  }
  return folders.empty() ? Folders{fs::path(NVRTC_LIBRARY).parent_path(), "/usr/local/cuda/lib64"} : folders;
}

/// The roots of the Python installations that the user may mean. A virtual environment need not be active to
/// run this program.
Folders python_prefixes() {
  Folders prefixes;
  if (const fs::path program = program_invocation_name; program.has_parent_path())
    prefixes.push_back(program.parent_path() / "..");
  add_listed(prefixes, "VIRTUAL_ENV", "");
  add_listed(prefixes, "CONDA_PREFIX", "");
  add_listed(prefixes, "HOME", ".local");
  add_listed(prefixes, "PATH", "..");
  return prefixes;
}

/// The folders into which pip installs packages.
Folders python_sites() {
  Folders sites;
  // The wheel has this plugin in cleave/lib/cleave.
  if (Dl_info own{}; dladdr(reinterpret_cast<void*>(&python_sites), &own) != 0)
    sites.push_back(fs::path(own.dli_fname).parent_path() / "../../..");
  add_listed(sites, "PYTHONPATH", "");
  for (const fs::path& prefix : python_prefixes()) {
    for (const fs::path& python : children_of(prefix / "lib", "python3")) {
      for (const char* site : {"site-packages", "dist-packages"}) sites.push_back(python / site);
    }
  }
  return sites;
}

}  // namespace

std::vector<std::string> find_nvidia_library(const std::string& file) {
  Folders folders = toolkit_folders();
  // CUDA 13's packages share nvidia/cu13. Earlier ones have a folder each, such as nvidia/cublas.
  for (const fs::path& site : python_sites()) {
    for (const fs::path& package : children_of(site / "nvidia")) folders.push_back(package / "lib");
  }
  std::vector<std::string> found;
  for (const fs::path& folder : folders) {
    if (std::error_code unreadable; fs::exists(folder / file, unreadable)) found.push_back(folder / file);
  }
  return found;
}

}  // namespace cleave::cuda
