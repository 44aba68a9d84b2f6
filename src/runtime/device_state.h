#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "cleave/plugin.h"
#include "runtime/device.h"

namespace cleave::runtime {

/// What stands behind a Device: the plugin's handles, the lock that keeps calls on them apart, a pool of
/// buffers, and host memory to stage uploads in.
class DeviceState {
 public:
  DeviceState(const CleavePlugin& plugin, int index, DeviceInfo info);
  DeviceState(const DeviceState&) = delete;
  DeviceState& operator=(const DeviceState&) = delete;
  ~DeviceState();

  const DeviceInfo& info() const { return info_; }

  /// Calls a function of the plugin that takes the device first.
  template <typename Function, typename... Args>
  void call(Function CleaveDeviceApi::* function, Args... args) {
    const std::lock_guard lock(mutex_);
    check((api_.*function)(device_, args...));
  }
  /// Calls one that takes the device and a queue.
  template <typename Function, typename... Args>
  void enqueue(Function CleaveDeviceApi::* function, Args... args) {
    call(function, queue_, args...);
  }

  CleaveBuffer* allocate(std::int64_t size);
  void recycle(CleaveBuffer* buffer, std::int64_t size);
  void release(CleaveModule* module);
  void upload(CleaveBuffer* to, std::int64_t offset, const void* from, std::int64_t size);
  void finish();

 private:
  void check(CleaveStatus status) const;
  // These need the lock.
  CleaveStatus drain();
  void empty_pool();

  const CleavePlugin& plugin_;
  const CleaveDeviceApi& api_;
  DeviceInfo info_;
  std::mutex mutex_;
  CleaveDevice* device_ = nullptr;
  CleaveQueue* queue_ = nullptr;

  /// Idle buffers by capacity.
  std::map<std::int64_t, std::vector<CleaveBuffer*>> pool_;
  std::int64_t idle_bytes_ = 0;
  std::int64_t used_bytes_ = 0;
  std::int64_t peak_bytes_ = 0;

  void* staging_ = nullptr;
  /// The queue may not have read this much of `staging_` yet.
  std::int64_t staged_bytes_ = 0;
};

}  // namespace cleave::runtime
