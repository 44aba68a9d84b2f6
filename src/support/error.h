#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace cleave {

enum class ErrorKind : std::uint8_t {
  Invalid,      ///< The model, config, inputs or flags are wrong.
  Unsupported,  ///< They are valid, but cleave cannot handle them.
  RunFailed,    ///< A device, an index, memory, a write or the clock failed the run.
  Interrupted,
  Bug,  ///< cleave broke one of its own rules.
};

/// The one exception that cleave throws.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const { return kind_; }
  /// The status with which the command line exits.
  int exit_code() const;
  /// The same error, with "PLACE: " before its message.
  Error at(std::string_view place) const;

 private:
  ErrorKind kind_;
};

[[noreturn]] void throw_error(ErrorKind kind, fmt::string_view format, fmt::format_args args);

/// Reports a user's mistake. Say what was found and what would work.
template <typename... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(ErrorKind::Invalid, format, fmt::make_format_args(args...));
}

template <typename... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(ErrorKind::Unsupported, format, fmt::make_format_args(args...));
}

template <typename... Args>
[[noreturn]] void fail_run(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(ErrorKind::RunFailed, format, fmt::make_format_args(args...));
}

template <typename... Args>
[[noreturn]] void bug(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(ErrorKind::Bug, format, fmt::make_format_args(args...));
}

/// Calls `action`, and names `place` in any Error that it throws.
template <typename Action>
decltype(auto) located(std::string_view place, Action&& action) {
  try {
    return std::forward<Action>(action)();
  } catch (const Error& error) {
    throw error.at(place);
  }
}

}  // namespace cleave
