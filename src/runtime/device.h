#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "cleave/plugin.h"
#include "runtime/device_language.h"

namespace cleave::runtime {

struct DeviceInfo {
  /// "opencl:0". For a plugin that found no device at all, its name alone.
  std::string name;
  /// The maker's name for it.
  std::string description;
  /// Why it cannot be opened. Empty if it can.
  std::string unavailable;
  Language language = Language::OpenCL;
  /// False for a processor that stands in for one, as under PoCL.
  bool is_gpu = false;
  std::int64_t memory_bytes = 0;
};

/// An open device. Its buffers, modules and functions keep it open.
class DeviceState;

/// Memory on a device, with undefined contents at first. It may be dropped while queued work still uses it:
/// it returns to the device's pool, so allocating the same size again is cheap.
class DeviceBuffer {
 public:
  DeviceBuffer() = default;
  DeviceBuffer(DeviceBuffer&& other) noexcept { swap(other); }
  DeviceBuffer& operator=(DeviceBuffer&& other) noexcept {
    DeviceBuffer(std::move(other)).swap(*this);
    return *this;
  }
  ~DeviceBuffer();

  std::int64_t size() const { return size_; }
  explicit operator bool() const { return handle_ != nullptr; }

 private:
  friend class Device;
  void swap(DeviceBuffer& other) noexcept;

  std::shared_ptr<DeviceState> device_;
  CleaveBuffer* handle_ = nullptr;
  std::int64_t size_ = 0;
};

/// A compiled kernel. It keeps its module alive, and is cheap to copy.
class DeviceFunction {
 private:
  friend class Device;
  friend class DeviceModule;
  std::shared_ptr<CleaveFunction> handle_;
};

/// Compiled source. Cheap to copy.
class DeviceModule {
 public:
  DeviceFunction function(const std::string& name) const;

 private:
  friend class Device;
  std::shared_ptr<DeviceState> device_;
  std::shared_ptr<CleaveModule> handle_;
};

/// A plugin's device. Any thread may call it, and all its work runs in the order of the calls.
///
/// Sizes and offsets are in bytes, and a size may be 0. Failures are ErrorKind::RunFailed and name the
/// device. One in queued work surfaces in a later call.
class Device {
 public:
  /// See Plugins::open.
  Device(const CleavePlugin& plugin, int index, DeviceInfo info);

  const DeviceInfo& info() const;
  const std::string& name() const { return info().name; }
  Language language() const { return info().language; }

  DeviceBuffer allocate(std::int64_t size);
  /// `from` is free again on return.
  void upload(const DeviceBuffer& to, const void* from, std::int64_t size, std::int64_t to_offset = 0);
  /// Waits for the work queued before it.
  void download(void* to, const DeviceBuffer& from, std::int64_t size, std::int64_t from_offset = 0);
  /// The two ranges must not overlap.
  void copy(const DeviceBuffer& to, std::int64_t to_offset, const DeviceBuffer& from,
            std::int64_t from_offset, std::int64_t size);

  DeviceModule build(const std::string& source);
  /// The function's arguments are the buffers and then the scalars. With 0 groups, it does nothing.
  void launch(const DeviceFunction& function, std::int64_t groups, int group_size,
              std::span<const DeviceBuffer* const> buffers, std::span<const std::int64_t> scalars);

  /// Calls `done` on any thread when the work queued so far has ended, with whether it succeeded. `done` must
  /// be brief, and must neither throw, call the device, nor own anything of it.
  void notify(std::function<void(bool)> done);
  /// Waits for the work queued so far.
  void finish();

 private:
  std::shared_ptr<DeviceState> state_;
};

}  // namespace cleave::runtime
