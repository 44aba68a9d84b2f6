#pragma once

#include <string>
#include <string_view>
#include <vector>

/// These functions compile with NVRTC. An architecture is a compute capability times ten: 90 for an H100.
namespace cleave::cuda {

/// Explains why NVRTC cannot be loaded. The text is empty if it can. Without it, compiling throws that text.
std::string why_no_compiler();

/// Explains why NVRTC, which must be there, cannot compile for this GPU. The text is empty if it can.
std::string why_unsupported(int architecture);

/// Describes all that the result of `compile` depends on, besides the source.
std::string describe_compiler(int architecture);

/// Returns a cubin. If NVRTC does not know the GPU, it returns PTX for the nearest older one, which the
/// driver then compiles.
std::string compile(const char* source, int architecture);

/// Returns a cubin if NVRTC knows the GPU, and then PTX, which serves later GPUs too. `architecture` is a
/// name such as "sm_90".
std::vector<std::string> compile_portably(const char* source, std::string_view architecture);

}  // namespace cleave::cuda
