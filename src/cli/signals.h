#pragma once

namespace cleave::cli {

/// From now on Ctrl-C ends the process at once with status 130, even inside generated code or a driver.
void handle_signals();

/// Puts off the end while it lives, so that no half-written file is left. A second Ctrl-C is not put off.
class Uninterrupted {
 public:
  Uninterrupted();
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;
  ~Uninterrupted();
};

}  // namespace cleave::cli
