#pragma once

#include <cstdlib>
#include <string_view>

namespace cleave::cuda {

inline bool variable_is(const char* name, std::string_view value) {
  const char* found = std::getenv(name);
  return found != nullptr && found == value;
}

}  // namespace cleave::cuda
