#include "capi/shared_session.h"

#include <algorithm>
#include <utility>

#include "support/error.h"

namespace cleave::capi {
namespace {

constexpr std::uint64_t kOneGeneration = 1ULL << 32U;

bool is_inherited(std::uint64_t uses) { return uses / kOneGeneration != fork_generation(); }

std::uint64_t no_uses() { return fork_generation() * kOneGeneration; }

}  // namespace

SharedSession::SharedSession(std::shared_ptr<session::Session> session)
    : session_(std::move(session)), uses_(no_uses()) {}

const char* SharedSession::why_lost(std::uint64_t uses) const {
  if (!is_inherited(uses)) return nullptr;
  if (uses % kOneGeneration != 0)
    return "it was in the middle of a long call when this process was forked. Open a new session here";
  if (session_->has_opened_devices()) {
    return "it opened a device before this process was forked, and drivers do not survive a fork. Open it "
           "only after the fork, or start a new program instead, as Python's 'spawn' does";
  }
  return nullptr;
}

const char* SharedSession::device_warning(std::size_t index) {
  if (!session_->has_opened_devices() || is_lost()) return nullptr;
  // This is no `Use`, which might wait for a fork. A child loses a session with a device in any case.
  const std::lock_guard guard(warnings_mutex_);
  for (std::string& warning : session_->device_warnings()) {
    if (std::ranges::count(warnings_, warning) == 0) warnings_.push_back(std::move(warning));
  }
  return index < warnings_.size() ? warnings_[index].c_str() : nullptr;
}

SharedSession::Use::Use(SharedSession& shared) : shared_(shared) {
  std::uint64_t uses = shared.uses_;
  do {
    if (const char* reason = shared.why_lost(uses)) fail_run("the session cannot be used: {}", reason);
  } while (!shared.uses_.compare_exchange_weak(uses, (is_inherited(uses) ? no_uses() : uses) + 1));
}

}  // namespace cleave::capi
