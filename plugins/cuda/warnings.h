#pragma once

#include <deque>
#include <mutex>
#include <string>
#include <utility>

namespace cleave::cuda {

/// A device's list for `CleaveDeviceApi.warning`. Any thread may use it.
class Warnings {
 public:
  void add(std::string text) {
    const std::lock_guard guard(mutex_);
    texts_.push_back(std::move(text));
  }
  const char* at(std::size_t index) {
    const std::lock_guard guard(mutex_);
    return index < texts_.size() ? texts_[index].c_str() : nullptr;
  }

 private:
  std::mutex mutex_;
  std::deque<std::string> texts_;
};

}  // namespace cleave::cuda
