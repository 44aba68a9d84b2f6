#include <cstdlib>
#include <cstring>
#include <sstream>

#include "codegen/gpu/cuda_stand_in/assembler.h"
#include "codegen/gpu/cuda_stand_in/internals.h"

namespace cleave::stand_in {

std::optional<std::string> source_of(const void* image) {
  const auto* text = static_cast<const char*>(image);
  if (std::strncmp(text, kCubinMagic, std::strlen(kCubinMagic)) != 0) return std::nullopt;
  if (std::strncmp(text + std::strlen(text) + 1, "\177ELF", 4) != 0) return std::nullopt;
  return text + std::strlen(kCubinMagic);
}

void assemble_for_others(const std::string& source) {
  const char* asked = std::getenv("CUDA_STAND_IN_ASSEMBLE");
  std::istringstream list(asked != nullptr ? asked : "");
  for (std::string architecture; list >> architecture;) {
    if (const std::string faults = assembly_faults(source, architecture); !faults.empty())
      violation(source + faults);
  }
}

}  // namespace cleave::stand_in
