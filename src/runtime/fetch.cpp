#include "runtime/fetch.h"

#include <memory>
#include <utility>

#include "runtime/devices/arrival.h"

namespace cleave::runtime {

const DeviceBuffer& StatusBuffer::on(Device& device) {
  const std::lock_guard guard(mutex_);
  const DeviceStatus none;
  if (!buffer_) buffer_ = device.upload(&none, sizeof none);
  return buffer_;
}

Fetch::Fetch(Device& device, StatusBuffer& status, std::vector<DeviceRead> reads)
    : source_(status), expected_(status.expected_) {
  if (status.passed_ < expected_) reads.push_back({&status_, &status.buffer_, sizeof status_});
  download_.emplace(device.start_download(reads));
}

const DeviceStatus& Fetch::finish(bool is_in_task) {
  if (is_in_task) {
    const auto arrival = std::make_shared<Arrival>();
    download_->notify([arrival](std::exception_ptr failure) { arrival->announce(std::move(failure)); });
    arrival->await();
  } else {
    // A thread that has nothing else to do learns of the end sooner by waiting for it.
    download_->wait();
  }
  // If this lowers the count, the status is only read once more.
  if (status_.code == 0) source_.passed_ = expected_;
  return status_;
}

}  // namespace cleave::runtime
