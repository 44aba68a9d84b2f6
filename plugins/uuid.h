#pragma once

#include <span>
#include <string>

namespace cleave::plugin {

/// Writes a UUID as `CleaveDeviceInfo.uuid` has it.
inline std::string uuid_text(std::span<const char, 16> bytes) {
  constexpr const char* kDigits = "0123456789abcdef";
  std::string text;
  for (const char byte : bytes) {
    text += kDigits[static_cast<unsigned char>(byte) / 16];
    text += kDigits[static_cast<unsigned char>(byte) % 16];
  }
  return text;
}

}  // namespace cleave::plugin
