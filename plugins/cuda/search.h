#pragma once

#include <string>
#include <vector>

namespace cleave::cuda {

/// Lists the copies of a library, such as "libnvrtc.so.13", that the loader may not know of: the CUDA
/// Toolkit's, and then those of NVIDIA's pip packages.
std::vector<std::string> find_nvidia_library(const std::string& file);

}  // namespace cleave::cuda
