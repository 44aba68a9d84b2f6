#include "runtime/devices/device.h"

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/custom_ops/arguments.h"
#include "runtime/devices/build.h"
#include "runtime/devices/pool.h"
#include "runtime/devices/staging.h"
#include "support/small_array.h"

namespace cleave::runtime {

struct DeviceState {
  explicit DeviceState(std::shared_ptr<SharedDevice> opened) : shared(std::move(opened)) {}
  DeviceState(const DeviceState&) = delete;
  DeviceState& operator=(const DeviceState&) = delete;
  ~DeviceState() { queues.drain(); }

  /// It waits, since the caller may free its memory as soon as the run returns.
  void exchange(decltype(&CleaveDeviceApi::copy_in) copy, const DeviceQueues::Work& work,
                const DeviceBlock& own, ForeignMemory theirs, std::int64_t size) {
    if (link.api().*copy == nullptr)
      unsupported("the plugin of {} cannot reach a caller's memory; copy it to the host", link.info().name);
    queues.wait(queues.submit(work, [&](CleaveQueue* queue) {
      return link.call(copy, queue, own.handle, theirs.handle, theirs.offset, size);
    }));
  }

  std::shared_ptr<SharedDevice> shared;
  DeviceLink& link = shared->link;
  DeviceQueues queues{link};
  DevicePool pool{*shared, queues};
  Uploader uploader{link, queues};
  Downloader downloader{link, queues};
};

DeviceBuffer::~DeviceBuffer() {
  if (block_ != nullptr) device_->pool.give_back(std::unique_ptr<DeviceBlock>(block_));
}

void DeviceBuffer::swap(DeviceBuffer& other) noexcept {
  std::swap(device_, other.device_);
  std::swap(block_, other.block_);
  std::swap(size_, other.size_);
}

DeviceFunction DeviceModule::function(const std::string& name) const {
  CleaveFunction* handle = nullptr;
  device_->link.require(&CleaveDeviceApi::find_function, handle_.get(), name.c_str(), &handle);
  DeviceFunction function;
  function.handle_ = std::shared_ptr<CleaveFunction>(handle_, handle);
  return function;
}

DeviceTiming& DeviceTiming::operator=(DeviceTiming other) noexcept {
  std::swap(device_, other.device_);
  std::swap(begin_, other.begin_);
  std::swap(end_, other.end_);
  return *this;
}

std::optional<DeviceTiming::Interval> DeviceTiming::read() const {
  if (!begin_) return std::nullopt;
  return device_->queues.interval(begin_, end_);
}

DeviceDownload::DeviceDownload(std::shared_ptr<DeviceState> device, std::unique_ptr<DownloadJob> job)
    : device_(std::move(device)), job_(std::move(job)) {}

DeviceDownload::DeviceDownload(DeviceDownload&& other) noexcept = default;

DeviceDownload::~DeviceDownload() {
  if (job_) device_->downloader.abandon(*job_);
}

void DeviceDownload::wait() { device_->downloader.collect(*std::exchange(job_, nullptr)); }

void DeviceDownload::notify(Done done) { device_->downloader.notify(std::move(job_), std::move(done)); }

Device::Device(std::shared_ptr<SharedDevice> shared)
    : state_(std::make_shared<DeviceState>(std::move(shared))) {}

Device::Device(const CleavePlugin& plugin, int index, DeviceInfo info)
    : Device(std::make_shared<SharedDevice>(plugin, index, std::move(info))) {}

const DeviceInfo& Device::info() const { return state_->link.info(); }

std::vector<std::string> Device::warnings() const {
  std::vector<std::string> found;
  if (state_->link.api().warning == nullptr) return found;
  while (const char* text = state_->link.call_unlocked(&CleaveDeviceApi::warning, found.size()))
    found.push_back(fmt::format("{}: {}", name(), text));
  return found;
}

void Device::limit_memory(std::int64_t bytes) { state_->pool.set_limit(bytes); }

std::int64_t Device::memory_limit() const { return state_->pool.limit(); }

DeviceBuffer Device::allocate(std::int64_t size) {
  return own(state_->pool.take(size, false).release(), size);
}

void Device::upload(const DeviceBuffer& to, const void* from, std::int64_t size, std::int64_t to_offset,
                    DeviceTiming* timing) {
  flush();  // The device can work while the host copies to the staging memory.
  state_->uploader.upload({block_of(to, to_offset, size), to_offset, size},
                          static_cast<const std::byte*>(from), adopt(timing));
}

DeviceBuffer Device::upload(const void* from, std::int64_t size, DeviceTiming* timing) {
  DeviceBuffer buffer = own(state_->pool.take(size, true).release(), size);
  upload(buffer, from, size, 0, timing);
  return buffer;
}

void Device::download(void* to, const DeviceBuffer& from, std::int64_t size, std::int64_t from_offset,
                      DeviceTiming* timing) {
  const DeviceRead read{to, &from, size, from_offset, timing};
  start_download({&read, 1}).wait();
}

DeviceDownload Device::start_download(std::span<const DeviceRead> reads) {
  DeviceDownload download(state_, std::make_unique<DownloadJob>());
  for (const auto& [to, from, size, offset, timing] : reads) {
    state_->downloader.add(*download.job_, static_cast<std::byte*>(to),
                           {block_of(*from, offset, size), offset, size}, adopt(timing));
  }
  return download;
}

void Device::copy(const DeviceBuffer& to, std::int64_t to_offset, const DeviceBuffer& from,
                  std::int64_t from_offset, std::int64_t size, DeviceTiming* timing) {
  if (size == 0) return;
  DeviceBlock* const target = block_of(to, to_offset, size);
  DeviceBlock* const source = block_of(from, from_offset, size);
  state_->queues.submit({Lane::Compute, {&source, 1}, {&target, 1}, adopt(timing)}, [&](CleaveQueue* queue) {
    return state_->link.call(&CleaveDeviceApi::copy, queue, target->handle, to_offset, source->handle,
                             from_offset, size);
  });
}

DeviceBuffer Device::copy_in(ForeignMemory from, std::int64_t size) {
  DeviceBuffer buffer = allocate(size);
  if (size == 0) return buffer;
  DeviceBlock* const target = block_of(buffer, 0, size);
  state_->exchange(&CleaveDeviceApi::copy_in, {Lane::Compute, {}, {&target, 1}}, *target, from, size);
  return buffer;
}

void Device::copy_out(ForeignMemory to, const DeviceBuffer& from, std::int64_t size) {
  if (size == 0) return;
  DeviceBlock* const source = block_of(from, 0, size);
  state_->exchange(&CleaveDeviceApi::copy_out, {Lane::Compute, {&source, 1}}, *source, to, size);
}

DeviceModule Device::build(const std::string& source, std::span<const std::string> binaries) {
  DeviceModule module;
  module.device_ = state_;
  module.handle_ = {build_module(state_->link, source, binaries), [device = state_](CleaveModule* built) {
                      device->queues.drain();
                      device->link.call(&CleaveDeviceApi::release_module, built);
                    }};
  return module;
}

void Device::launch(const DeviceFunction& function, std::int64_t groups, int group_size,
                    DeviceBuffers buffers, std::span<const std::int64_t> scalars,
                    std::optional<DeviceBuffers> written, DeviceTiming* timing) {
  if (groups == 0) return;
  const auto blocks_of = [&](DeviceBuffers given) {
    SmallArray<DeviceBlock*> blocks(given.size());
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (given[i]->device_ != state_) bug("argument {} of a launch is not on {}", i, name());
      blocks.data()[i] = given[i]->block_;
    }
    return blocks;
  };
  SmallArray<DeviceBlock*> reads = blocks_of(buffers);
  SmallArray<DeviceBlock*> writes = blocks_of(written.value_or(buffers));
  SmallArray<CleaveBuffer*> handles(buffers.size());
  std::ranges::transform(reads.span(), handles.data(), &DeviceBlock::handle);
  const CleaveLaunch launch{.struct_size = sizeof(CleaveLaunch),
                            .function = function.handle_.get(),
                            .groups = groups,
                            .group_size = group_size,
                            .buffers = handles.data(),
                            .buffer_count = buffers.size(),
                            .scalars = scalars.data(),
                            .scalar_count = scalars.size()};
  state_->queues.launch({Lane::Compute, reads.span(), writes.span(), adopt(timing)}, launch);
}

void Device::flush() { state_->queues.flush(); }

void Device::expect_read() {
  state_->queues.expect_wait(Lane::Compute);
  flush();
}

std::int64_t Device::lost_runs() const { return state_->queues.lost_runs(); }

std::string Device::last_refusal() const { return state_->queues.last_refusal(); }

bool Device::can_multiply(DType factors) {
  return state_->link.api().multiply != nullptr &&
         state_->link.call(&CleaveDeviceApi::can_multiply, code_of(factors)) != 0;
}

void Device::multiply(CleaveProduct product, const DeviceBuffer& left, const DeviceBuffer& right,
                      const DeviceBuffer& result, DeviceTiming* timing) {
  const std::array factors = {block_of(left, 0, left.size()), block_of(right, 0, right.size())};
  DeviceBlock* const target = block_of(result, 0, result.size());
  product.left.buffer = factors[0]->handle;
  product.right.buffer = factors[1]->handle;
  product.result.buffer = target->handle;
  state_->queues.submit({Lane::Compute, factors, {&target, 1}, adopt(timing)}, [&](CleaveQueue* queue) {
    return state_->link.call(&CleaveDeviceApi::multiply, queue, &product);
  });
}

void Device::finish() {
  state_->downloader.finish();
  state_->queues.finish();
}

std::int64_t Device::waits() const { return state_->queues.waits(); }

DeviceBuffer Device::own(DeviceBlock* block, std::int64_t size) const {
  DeviceBuffer buffer;
  buffer.device_ = state_;
  buffer.block_ = block;
  buffer.size_ = size;
  return buffer;
}

DeviceBlock* Device::block_of(const DeviceBuffer& buffer, std::int64_t offset, std::int64_t size) const {
  if (size != 0 && (buffer.device_ != state_ || offset < 0 || size < 0 || size > buffer.size() - offset)) {
    bug("a copy of {} bytes at offset {} on {} leaves a device buffer of {} bytes", size, offset, name(),
        buffer.size());
  }
  return buffer.block_;
}

DeviceTiming* Device::adopt(DeviceTiming* timing) const {
  if (timing == nullptr) return nullptr;
  if (timing->device_ && timing->device_ != state_) bug("one timing is used on two devices");
  timing->device_ = state_;
  return timing;
}

}  // namespace cleave::runtime
