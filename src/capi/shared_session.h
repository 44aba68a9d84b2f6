#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string>

#include "session/session.h"
#include "support/fork.h"

namespace cleave::capi {

/// This is the session that a handle and its streams share, and that a child of `fork` may inherit.
///
/// The child loses the session if it had opened a device, or if the fork did not wait for one of its calls.
/// Using or destroying a lost session would wait for threads that are gone. So using it is an error, and it
/// is never destroyed.
class SharedSession {
 public:
  /// Code must hold a Use while it takes a lock of the session or of one of its streams.
  class Use {
   public:
    explicit Use(SharedSession& shared);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use() { --shared_.uses_; }

   private:
    Activity running_{Activity::Kind::Running};
    SharedSession& shared_;
  };

  explicit SharedSession(std::shared_ptr<session::Session> session);

  bool is_lost() const { return why_lost(uses_) != nullptr; }
  /// Lists the warnings of the session's devices, in the order in which they were first seen. It returns null
  /// for an index past the last. A text lives as long as the session.
  const char* device_warning(std::size_t index);

 private:
  const char* why_lost(std::uint64_t uses) const;

  std::shared_ptr<session::Session> session_;
  /// The lower half counts the uses in progress. The upper half is the `fork_generation` of their process.
  std::atomic<std::uint64_t> uses_;
  std::mutex warnings_mutex_;
  std::deque<std::string> warnings_;
};

/// Deletes a session's or a stream's handle, unless its session is lost.
template <typename Handle>
void release(Handle* handle) {
  if (handle == nullptr) return;
  const Activity running(Activity::Kind::Running);
  if (!handle->shared->is_lost()) delete handle;
}

}  // namespace cleave::capi
