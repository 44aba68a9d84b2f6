#include "runtime/device.h"

#include <tuple>
#include <utility>
#include <vector>

#include "runtime/device_state.h"
#include "support/error.h"

namespace cleave::runtime {
namespace {

void check_range(const DeviceBuffer& buffer, std::int64_t offset, std::int64_t size) {
  if (!buffer || offset < 0 || size < 0 || size > buffer.size() - offset) {
    bug("a copy of {} bytes at offset {} leaves a device buffer of {} bytes", size, offset, buffer.size());
  }
}

}  // namespace

DeviceBuffer::~DeviceBuffer() {
  if (handle_ != nullptr) device_->recycle(handle_, size_);
}

void DeviceBuffer::swap(DeviceBuffer& other) noexcept {
  std::swap(device_, other.device_);
  std::swap(handle_, other.handle_);
  std::swap(size_, other.size_);
}

DeviceFunction DeviceModule::function(const std::string& name) const {
  CleaveFunction* handle = nullptr;
  device_->call(&CleaveDeviceApi::find_function, handle_.get(), name.c_str(), &handle);
  DeviceFunction function;
  function.handle_ = std::shared_ptr<CleaveFunction>(handle_, handle);
  return function;
}

Device::Device(const CleavePlugin& plugin, int index, DeviceInfo info)
    : state_(std::make_shared<DeviceState>(plugin, index, std::move(info))) {}

const DeviceInfo& Device::info() const { return state_->info(); }

DeviceBuffer Device::allocate(std::int64_t size) {
  DeviceBuffer buffer;
  buffer.handle_ = state_->allocate(size);
  buffer.device_ = state_;
  buffer.size_ = size;
  return buffer;
}

void Device::upload(const DeviceBuffer& to, const void* from, std::int64_t size, std::int64_t to_offset) {
  if (size == 0) return;
  check_range(to, to_offset, size);
  state_->upload(to.handle_, to_offset, from, size);
}

void Device::download(void* to, const DeviceBuffer& from, std::int64_t size, std::int64_t from_offset) {
  if (size != 0) {
    check_range(from, from_offset, size);
    state_->enqueue(&CleaveDeviceApi::download, to, from.handle_, from_offset, size);
  }
  finish();
}

void Device::copy(const DeviceBuffer& to, std::int64_t to_offset, const DeviceBuffer& from,
                  std::int64_t from_offset, std::int64_t size) {
  if (size == 0) return;
  check_range(to, to_offset, size);
  check_range(from, from_offset, size);
  state_->enqueue(&CleaveDeviceApi::copy, to.handle_, to_offset, from.handle_, from_offset, size);
}

DeviceModule Device::build(const std::string& source) {
  CleaveModule* handle = nullptr;
  state_->call(&CleaveDeviceApi::build, source.c_str(), &handle);
  DeviceModule module;
  module.device_ = state_;
  module.handle_ = {handle, [device = state_](CleaveModule* built) { device->release(built); }};
  return module;
}

void Device::launch(const DeviceFunction& function, std::int64_t groups, int group_size,
                    std::span<const DeviceBuffer* const> buffers, std::span<const std::int64_t> scalars) {
  if (groups == 0) return;
  // Kept between calls, so that a launch allocates nothing.
  thread_local std::vector<CleaveBuffer*> handles;
  handles.clear();
  for (const DeviceBuffer* buffer : buffers) {
    if (buffer->device_ != state_) bug("argument {} of a launch is not on {}", handles.size(), name());
    handles.push_back(buffer->handle_);
  }
  const CleaveLaunch launch{.struct_size = sizeof(CleaveLaunch),
                            .function = function.handle_.get(),
                            .groups = groups,
                            .group_size = group_size,
                            .buffers = handles.data(),
                            .buffer_count = handles.size(),
                            .scalars = scalars.data(),
                            .scalar_count = scalars.size()};
  state_->enqueue(&CleaveDeviceApi::launch, &launch);
}

void Device::notify(std::function<void(bool)> done) {
  using Done = std::function<void(bool)>;
  const CleaveCallback call_once = [](void* context, CleaveStatus status) {
    (*std::unique_ptr<Done>(static_cast<Done*>(context)))(status == CLEAVE_OK);
  };
  auto owned = std::make_unique<Done>(std::move(done));
  state_->enqueue(&CleaveDeviceApi::notify, call_once, owned.get());
  std::ignore = owned.release();
}

void Device::finish() { state_->finish(); }

}  // namespace cleave::runtime
