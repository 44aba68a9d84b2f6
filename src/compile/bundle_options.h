#pragma once

#include <string>
#include <vector>

namespace cleave::compile {

/// What a bundle's calls will ask for.
struct BundleOptions {
  /// If this is not empty, the bundle has only these outputs, and its state.
  std::vector<std::string> outputs;
  /// Calls can iterate over these values of the loops' bodies.
  std::vector<std::string> loop_values;
};

}  // namespace cleave::compile
