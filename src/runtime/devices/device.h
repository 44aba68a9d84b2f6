#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cleave/plugin.h"
#include "runtime/devices/lane.h"
#include "runtime/devices/language.h"
#include "tensor/dtype.h"

namespace cleave::runtime {

struct DeviceInfo {
  /// This is a name such as "opencl:0". For a plugin that found no device at all, it is the plugin's name
  /// alone.
  std::string name;
  /// This is the maker's name for the device.
  std::string description;
  /// This says why the device cannot be opened. It is empty if it can.
  std::string unavailable;
  Language language = Language::OpenCL;
  /// This is false for a device that runs on the CPU, as PoCL's does.
  bool is_gpu = false;
  std::int64_t memory_bytes = 0;
  /// This names the target for compiling without the device, such as "sm_90". It is empty if that is not
  /// possible.
  std::string architecture;
  /// A delegate is another engine, which takes whole regions and no kernels. It cannot be opened as a Device.
  bool is_delegate = false;
  /// GPUs with the same UUID are one card, reached through different drivers. It is empty if it is not known.
  std::string uuid;
  /// This names another plugin that is made for the card, or is empty.
  std::string preferred_plugin;
  /// No one buffer may be larger than this.
  std::int64_t largest_buffer = INT64_MAX;
  /// If this is set, the device can be opened for a bundle's code although it is `unavailable`.
  bool lacks_only_compiler = false;
  /// See CleaveDeviceInfo.
  bool build_may_overlap = false;
};

/// A place in memory that a caller has on a device. See CleaveDeviceApi::copy_in.
struct ForeignMemory {
  void* handle = nullptr;
  std::int64_t offset = 0;
};

/// An open device. Its buffers, modules and functions keep it open.
struct DeviceState;
struct DeviceBlock;
struct DeviceEvent;
struct DownloadJob;
struct SharedDevice;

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
  explicit operator bool() const { return block_ != nullptr; }

 private:
  friend class Device;
  void swap(DeviceBuffer& other) noexcept;

  std::shared_ptr<DeviceState> device_;
  DeviceBlock* block_ = nullptr;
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

using DeviceBuffers = std::span<const DeviceBuffer* const>;

/// A timing records when work ran, by the device's own clock. Pass one to the calls that queue the work, and
/// read it later. If several calls on one lane get the same timing, it spans them all. It keeps its device
/// open.
class DeviceTiming {
 public:
  struct Interval {
    Lane lane;
    std::chrono::steady_clock::time_point begin;
    std::chrono::steady_clock::time_point end;
  };

  DeviceTiming() = default;
  DeviceTiming(const DeviceTiming&) = default;
  /// Assignment swaps, because the events must be released before their device.
  DeviceTiming& operator=(DeviceTiming other) noexcept;
  ~DeviceTiming() = default;

  /// Waits for all the device's work, unless another read has done so since this work was queued. It returns
  /// nothing if there was no work, or if the device has no clock.
  std::optional<Interval> read() const;

 private:
  friend class Device;
  friend class DeviceQueues;
  std::shared_ptr<DeviceState> device_;
  std::shared_ptr<const DeviceEvent> begin_;
  std::shared_ptr<const DeviceEvent> end_;
};

/// Part of a device's buffer, and where it goes on the host.
struct DeviceRead {
  void* to = nullptr;
  const DeviceBuffer* from = nullptr;
  std::int64_t size = 0;
  std::int64_t offset = 0;
  DeviceTiming* timing = nullptr;
};

/// Reads that have been queued. Call one of the two functions, once. A download that is dropped instead waits
/// for the device, and leaves its targets undefined.
class DeviceDownload {
 public:
  /// This callback takes the failure, or null. It must be brief. It must not throw, call the device, or own
  /// any of the device's objects.
  using Done = std::function<void(std::exception_ptr)>;

  DeviceDownload(DeviceDownload&& other) noexcept;
  DeviceDownload& operator=(DeviceDownload&&) = delete;
  ~DeviceDownload();

  /// Waits for the bytes, and not for work that was queued after the reads.
  void wait();
  /// Has `done` called on another thread when the bytes are there. The targets must live until then.
  void notify(Done done);

 private:
  friend class Device;
  DeviceDownload(std::shared_ptr<DeviceState> device, std::unique_ptr<DownloadJob> job);

  std::shared_ptr<DeviceState> device_;
  std::unique_ptr<DownloadJob> job_;
};

/// This is one session's use of a plugin's open device, with queues of its own. Any thread may call it.
///
/// Work gives the same results as if it ran in the order of the calls. But it waits only for earlier work on
/// its lane, for work that wrote what it reads, and for work that used what it writes. Launches are
/// held back and given to the plugin as a run, when something needs their results or `flush` is called.
/// Events are recorded only when they are needed, so work may also wait for more of another lane than it
/// must.
///
/// Sizes and offsets are in bytes, and a size may be 0. Failures are ErrorKind::RunFailed and name the
/// device. A failure in queued work is thrown by a later call.
class Device {
 public:
  /// See Plugins::open.
  explicit Device(std::shared_ptr<SharedDevice> shared);
  /// Opens the plugin's device for this object alone.
  Device(const CleavePlugin& plugin, int index, DeviceInfo info);

  const DeviceInfo& info() const;
  const std::string& name() const { return info().name; }
  Language language() const { return info().language; }

  /// Says why the device is slower than it could be. The list may grow when the device compiles or runs.
  std::vector<std::string> warnings() const;

  DeviceBuffer allocate(std::int64_t size);
  /// From now on, an allocation fails if the buffers would together take more than this.
  void limit_memory(std::int64_t bytes);
  std::int64_t memory_limit() const;
  /// The caller may reuse `from` as soon as this returns.
  void upload(const DeviceBuffer& to, const void* from, std::int64_t size, std::int64_t to_offset = 0,
              DeviceTiming* timing = nullptr);
  /// Uploads into a new buffer. Prefer this to `allocate`, which may return a buffer that queued kernels
  /// still use, so that the copy would wait for them.
  DeviceBuffer upload(const void* from, std::int64_t size, DeviceTiming* timing = nullptr);
  /// Waits for the bytes.
  void download(void* to, const DeviceBuffer& from, std::int64_t size, std::int64_t from_offset = 0,
                DeviceTiming* timing = nullptr);
  /// Queues reads without waiting for them. Small ones then cost the host one wait together.
  DeviceDownload start_download(std::span<const DeviceRead> reads);
  /// The two ranges must not overlap.
  void copy(const DeviceBuffer& to, std::int64_t to_offset, const DeviceBuffer& from,
            std::int64_t from_offset, std::int64_t size, DeviceTiming* timing = nullptr);
  /// Copies into a new buffer. This function and the next wait for the copy.
  DeviceBuffer copy_in(ForeignMemory from, std::int64_t size);
  void copy_out(ForeignMemory to, const DeviceBuffer& from, std::int64_t size);

  /// Takes the code from the disk cache, if the plugin allows that. If the device can load one of `binaries`,
  /// nothing is compiled.
  DeviceModule build(const std::string& source, std::span<const std::string> binaries = {});
  /// The function's arguments are the buffers and then the scalars. With 0 groups, nothing is launched.
  /// `written` lists the buffers that the function may change. Without it, all are assumed to change.
  void launch(const DeviceFunction& function, std::int64_t groups, int group_size, DeviceBuffers buffers,
              std::span<const std::int64_t> scalars, std::optional<DeviceBuffers> written = std::nullopt,
              DeviceTiming* timing = nullptr);

  /// Starts the launches that were held back. Call it before the host turns to other work, and at the same
  /// places in each call, so that the runs recur.
  void flush();
  /// Flushes, and notes that the host will read what was just launched. That read then waits for no later
  /// launch.
  void expect_read();
  /// Counts the runs that the plugin has refused. A run may hold the launches of several threads, and only
  /// one of them is thrown the failure. So a result is sound only if this has not changed while it was made.
  std::int64_t lost_runs() const;
  /// The message of the latest such failure.
  std::string last_refusal() const;

  /// Returns whether the device has a library that multiplies matrices of this type. Asking may load that
  /// library.
  bool can_multiply(DType factors);
  /// Sets the buffers of `product`, and queues it.
  void multiply(CleaveProduct product, const DeviceBuffer& left, const DeviceBuffer& right,
                const DeviceBuffer& result, DeviceTiming* timing = nullptr);

  /// Waits for the work queued so far, and for the `done` of each download. It does so even if it throws.
  void finish();
  /// How often the host has blocked on the device since it was opened.
  std::int64_t waits() const;

 private:
  DeviceBuffer own(DeviceBlock* block, std::int64_t size) const;
  DeviceBlock* block_of(const DeviceBuffer& buffer, std::int64_t offset, std::int64_t size) const;
  DeviceTiming* adopt(DeviceTiming* timing) const;

  std::shared_ptr<DeviceState> state_;
};

}  // namespace cleave::runtime
