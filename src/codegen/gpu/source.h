#pragma once

#include <fmt/core.h>

#include <set>
#include <string>
#include <string_view>

#include "runtime/devices/language.h"

namespace cleave::codegen::gpu {

using runtime::Language;

/// The few words in which the two languages differ.
struct Spelling {
  /// This starts a kernel's declaration. Its "{}" stands for the group's size.
  std::string_view kernel;
  std::string_view global;
  std::string_view shared;
  /// This qualifies a pointer into shared memory.
  std::string_view to_shared;
  std::string_view unaliased;
  std::string_view group;
  std::string_view thread;
  /// After the first, threads see what the others wrote to shared memory, and after the second to any memory.
  std::string_view barrier;
  std::string_view full_barrier;
  /// Ends the name of a math function of float32.
  std::string_view float_suffix;
};

const Spelling& spelling_of(Language language);

/// Indented lines of C.
class Source {
 public:
  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_.append(2 * depth_, ' ');
    text_ += fmt::vformat(format, fmt::make_format_args(args...));
    text_ += '\n';
  }

  /// Writes `header {`, then what `inside` writes, and then `}`.
  template <typename Inside>
  void block(std::string_view header, const Inside& inside) {
    line("{}{}{{", header, header.empty() ? "" : " ");
    ++depth_;
    inside();
    --depth_;
    line("}}");
  }

  /// Makes this the place for declarations. OpenCL allows those of shared memory only outside any block.
  void declare_here() { declarations_end_ = text_.size(); }
  /// Adds a line at that place, unless it is there.
  void declare(const std::string& declaration) {
    if (!declared_.insert(declaration).second) return;
    const std::string indented = fmt::format("  {}\n", declaration);
    text_.insert(declarations_end_, indented);
    declarations_end_ += indented.size();
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  std::size_t depth_ = 0;
  std::set<std::string> declared_;
  std::size_t declarations_end_ = 0;
};

}  // namespace cleave::codegen::gpu
