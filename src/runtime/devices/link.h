#pragma once

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>
#include <vector>

#include "cleave/plugin.h"
#include "runtime/devices/device.h"
#include "support/error.h"

namespace cleave::runtime {

/// A link holds a plugin's open device, and the lock that keeps calls on it from overlapping.
class DeviceLink {
 public:
  DeviceLink(const CleavePlugin& plugin, int index, DeviceInfo info)
      : plugin_(plugin), info_(std::move(info)) {
    // The functions that an older plugin lacks stay null.
    std::memcpy(&api_, plugin.devices, std::min(plugin.devices->struct_size, sizeof api_));
    check(api_.open(index, &device_));
  }
  DeviceLink(const DeviceLink&) = delete;
  DeviceLink& operator=(const DeviceLink&) = delete;
  ~DeviceLink() { api_.close(device_); }

  const DeviceInfo& info() const { return info_; }
  const CleaveDeviceApi& api() const { return api_; }
  const char* last_error() const { return plugin_.last_error(); }

  /// The lock is recursive, because an event is released wherever its last owner is destroyed.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> lock() { return std::unique_lock(mutex_); }

  /// Calls a function of the plugin that takes the device first, and gives its result.
  template <typename Function, typename... Args>
  auto call(Function CleaveDeviceApi::* function, Args... args) {
    const auto guard = lock();
    return call_unlocked(function, args...);
  }
  /// Does the same without the lock. It is for the slow functions that the ABI lets overlap with others.
  template <typename Function, typename... Args>
  auto call_unlocked(Function CleaveDeviceApi::* function, Args... args) const {
    return (api_.*function)(device_, args...);
  }
  /// Calls a function that returns a status, and fails the run if that is a failure.
  template <typename Function, typename... Args>
  void require(Function CleaveDeviceApi::* function, Args... args) {
    check(call(function, args...));
  }
  void check(CleaveStatus status) const {
    if (status != CLEAVE_OK) fail_run("{}: {}", info_.name, last_error());
  }

 private:
  const CleavePlugin& plugin_;
  CleaveDeviceApi api_{};
  DeviceInfo info_;
  std::recursive_mutex mutex_;
  CleaveDevice* device_ = nullptr;
};

class DevicePool;

/// This is what the sessions on one device share. The link's lock guards it.
struct SharedDevice {
  SharedDevice(const CleavePlugin& plugin, int index, DeviceInfo info)
      : link(plugin, index, std::move(info)) {}

  DeviceLink link;
  /// Each session has a part of the device's pool.
  std::vector<DevicePool*> pools;
  std::uint64_t block_count = 0;
};

}  // namespace cleave::runtime
