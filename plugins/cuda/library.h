#pragma once

#include <string>

namespace cleave::cuda {

/// A library that is opened at run time, so that one build works with and without it. A struct derives from
/// it, and names each function with CLEAVE_IMPORT. It throws if anything is missing.
class Library {
 public:
  struct Identity {
    /// Messages call the library by this name.
    std::string title;
    const char* file;
    /// This is the pip package that has the library. It is empty for the driver, which no toolkit has either.
    std::string package;
  };

 protected:
  /// Looks where the loader does, then in the CUDA Toolkit, and then in NVIDIA's pip packages.
  explicit Library(Identity identity);

  void* find(const char* name) const;
  /// Opens a file in this library's folder if it is there, so that the library finds it by name.
  void open_neighbour(const std::string& file) const;

 private:
  Identity identity_;
  void* handle_ = nullptr;
};

/// Writes a version in the form of CUDA_VERSION as people do, such as "13.0".
std::string version_text(int version);

}  // namespace cleave::cuda

// NVIDIA's headers rename many functions to their latest version, so a name is expanded before it is quoted.
#define CLEAVE_QUOTE(name) #name
// NOLINTBEGIN(bugprone-macro-parentheses): it declares a member.
#define CLEAVE_IMPORT(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(find(CLEAVE_QUOTE(name)))
// NOLINTEND(bugprone-macro-parentheses)
