#include "runtime/device_state.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "support/error.h"
#include "support/text.h"

namespace cleave::runtime {
namespace {

constexpr std::int64_t kStagingBytes = 4 << 20;
/// Above this, copying the bytes once more costs more than waiting for the queue.
constexpr std::int64_t kLargestStagedUpload = kStagingBytes / 4;
constexpr std::int64_t kSmallestCapacity = 256;
/// No device has as much, and rounding it up cannot overflow.
constexpr std::int64_t kLargestSize = std::int64_t{1} << 60;
/// A pool this small is not worth a wait to empty.
constexpr std::int64_t kNegligiblePool = 64 << 20;

/// Eight capacities per doubling, so that a growing tensor often finds a buffer, and at most an eighth is
/// waste.
std::int64_t capacity_for(std::int64_t size) {
  const auto octave = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(size)));
  const std::int64_t step = std::max(octave / 8, kSmallestCapacity);
  return std::max((size + step - 1) / step * step, kSmallestCapacity);
}

}  // namespace

DeviceState::DeviceState(const CleavePlugin& plugin, int index, DeviceInfo info)
    : plugin_(plugin), api_(*plugin.devices), info_(std::move(info)) {
  check(api_.open(index, &device_));
  try {
    check(api_.create_queue(device_, &queue_));
  } catch (const Error&) {
    api_.close(device_);
    throw;
  }
}

DeviceState::~DeviceState() {
  empty_pool();
  if (staging_ != nullptr) api_.release_host(device_, staging_);
  api_.release_queue(device_, queue_);
  api_.close(device_);
}

CleaveBuffer* DeviceState::allocate(std::int64_t size) {
  if (size < 0) bug("a device buffer of {} bytes", size);
  if (size > kLargestSize) fail_run("{}: out of memory: cannot allocate {}", info_.name, format_bytes(size));
  const std::int64_t capacity = capacity_for(size);
  const std::lock_guard lock(mutex_);
  CleaveBuffer* buffer = nullptr;
  if (const auto idle = pool_.find(capacity); idle != pool_.end() && !idle->second.empty()) {
    buffer = idle->second.back();
    idle->second.pop_back();
    idle_bytes_ -= capacity;
  } else {
    // Sizes that keep changing would otherwise leave buffers of every capacity behind.
    if (idle_bytes_ > std::max(4 * peak_bytes_, kNegligiblePool)) empty_pool();
    CleaveStatus status = api_.allocate(device_, capacity, &buffer);
    if (status == CLEAVE_OUT_OF_MEMORY && idle_bytes_ > 0) {
      empty_pool();
      status = api_.allocate(device_, capacity, &buffer);
    }
    if (status == CLEAVE_OUT_OF_MEMORY) {
      fail_run("{}: out of memory: cannot allocate {} with {} of {} in use ({})", info_.name,
               format_bytes(size), format_bytes(used_bytes_), format_bytes(info_.memory_bytes),
               plugin_.last_error());
    }
    check(status);
  }
  used_bytes_ += capacity;
  peak_bytes_ = std::max(peak_bytes_, used_bytes_);
  return buffer;
}

void DeviceState::recycle(CleaveBuffer* buffer, std::int64_t size) {
  const std::int64_t capacity = capacity_for(size);
  const std::lock_guard lock(mutex_);
  pool_[capacity].push_back(buffer);
  idle_bytes_ += capacity;
  used_bytes_ -= capacity;
}

void DeviceState::release(CleaveModule* module) {
  const std::lock_guard lock(mutex_);
  drain();
  api_.release_module(device_, module);
}

void DeviceState::upload(CleaveBuffer* to, std::int64_t offset, const void* from, std::int64_t size) {
  if (size > kLargestStagedUpload) {
    enqueue(&CleaveDeviceApi::upload, to, offset, from, size);
    finish();
    return;
  }
  const std::lock_guard lock(mutex_);
  if (staging_ == nullptr) check(api_.allocate_host(device_, kStagingBytes, &staging_));
  if (staged_bytes_ + size > kStagingBytes) check(drain());
  std::byte* staged = static_cast<std::byte*>(staging_) + staged_bytes_;
  std::memcpy(staged, from, size);
  staged_bytes_ += capacity_for(size);
  check(api_.upload(device_, queue_, to, offset, staged, size));
}

void DeviceState::finish() {
  CleaveEvent* event = nullptr;
  enqueue(&CleaveDeviceApi::record_event, &event);
  // Without the lock, so that other threads can go on queueing work.
  const CleaveStatus status = api_.wait_event(device_, event);
  const std::string failure = status == CLEAVE_OK ? "" : plugin_.last_error();
  const std::lock_guard lock(mutex_);
  api_.release_event(device_, event);
  if (status != CLEAVE_OK) fail_run("{}: {}", info_.name, failure);
}

void DeviceState::check(CleaveStatus status) const {
  if (status != CLEAVE_OK) fail_run("{}: {}", info_.name, plugin_.last_error());
}

CleaveStatus DeviceState::drain() {
  CleaveEvent* event = nullptr;
  CleaveStatus status = api_.record_event(device_, queue_, &event);
  if (status != CLEAVE_OK) return status;
  status = api_.wait_event(device_, event);
  api_.release_event(device_, event);
  staged_bytes_ = 0;
  return status;
}

void DeviceState::empty_pool() {
  // A device that has failed runs nothing more, so its buffers are idle too.
  drain();
  for (const auto& [capacity, buffers] : pool_) {
    for (CleaveBuffer* buffer : buffers) api_.release_buffer(device_, buffer);
  }
  pool_.clear();
  idle_bytes_ = 0;
}

}  // namespace cleave::runtime
