#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace cleave::codegen::cpu {

struct Linked {
  /// The code is unloaded when this goes.
  std::shared_ptr<void> owner;
  std::vector<void*> addresses;
};

/// Loads object files into this process, and finds the functions called `names`.
Linked link(std::span<const std::string> objects, std::span<const std::string> names);

}  // namespace cleave::codegen::cpu
