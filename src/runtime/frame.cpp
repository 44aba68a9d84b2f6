#include "runtime/frame.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/devices/arrival.h"
#include "support/error.h"

namespace cleave::runtime {

Frame::Frame(const Program& program, const Devices& devices, std::span<const Ref> constants,
             std::shared_ptr<Heap> heap)
    : dispatch(program, devices),
      program_(program),
      devices_(devices),
      pool_(std::make_shared<Pool>(std::move(heap))),
      slots_(constants.begin(), constants.end()),
      symbols_(program.symbol_count),
      statuses_(devices.size()) {}

void Frame::take_arena() {
  if (!arena_) arena_ = pool_->allocate(program_.arena_bytes);
  if (std::exchange(arena_start_, arena_->host) == arena_->host) return;
  for (Slot slot = 0; slot < std::ssize(slots_); ++slot) {
    const SlotInfo& info = program_.slots[slot];
    if (info.offset)
      slots_[slot] = runtime::borrow(*pool_, std::span(arena_start_ + *info.offset, info.bytes.offset()));
  }
}

void Frame::leave_arena() {
  constexpr std::int64_t kLargestKept = 4 << 20;
  if (program_.arena_bytes > kLargestKept) arena_.reset();
}

Ref Frame::allocate(DeviceId device, std::int64_t size, std::int64_t capacity) {
  capacity = std::max(size, capacity);
  Ref ref = device == kHost ? pool_->allocate(capacity) : adopt(device, devices_[device]->allocate(capacity));
  ref->size = size;
  return ref;
}

Ref Frame::adopt(DeviceId device, DeviceBuffer buffer) {
  Ref ref = pool_->describe(buffer.size());
  ref->home = device;
  ref->capacity = buffer.size();
  ref->remote.resize(devices_.size());
  ref->remote[device] = std::move(buffer);
  return ref;
}

void Frame::borrow(Slot slot, const Tensor& tensor) {
  slots_[slot] = runtime::borrow(*pool_, tensor.bytes());
}

std::shared_ptr<std::byte> Frame::take_out(Slot slot, bool last_use, BlockOrder order) {
  const std::byte* bytes = on_host(slot, {});
  Ref owner;
  if (!order.is_row_major()) {
    owner = pool_->allocate(slots_[slot]->size);
    order.to_row_major(std::span(bytes, owner->size), owner->host);
  } else if (last_use && slots_[slot].is_exclusive()) {
    owner = std::move(slots_[slot]);
    owner->remote.clear();
  } else {
    owner = pool_->allocate(slots_[slot]->size);
    copy(slot, *owner, 0, {});
  }
  return lease(pool_, std::move(owner));
}

Resident Frame::keep(Slot slot, BlockOrder order) {
  Ref cell = slots_[slot];
  if (cell->borrowed) {
    cell = pool_->allocate(cell->size);
    copy(slot, *cell, 0, {});
    // What has gone up in this call need not go up again in the next.
    const std::lock_guard guard(slots_[slot]->mutex);
    const std::vector<DeviceBuffer>& copies = slots_[slot]->remote;
    cell->remote.resize(copies.size());
    for (std::size_t device = 0; device < copies.size(); ++device) {
      if (!copies[device]) continue;
      cell->remote[device] = devices_[device]->allocate(cell->size);
      devices_[device]->copy(cell->remote[device], 0, copies[device], 0, cell->size);
    }
  }
  std::shared_ptr<Device> home = devices_[cell->home];
  return {std::move(cell), std::move(home), order};
}

void Frame::reorder(Slot slot, BlockOrder from, BlockOrder to) {
  if (from == to) return;
  const std::int64_t size = slots_[slot]->size;
  if (!from.is_row_major()) {
    Ref plain = allocate(kHost, size);
    from.to_row_major(std::span(on_host(slot, {}), size), plain->host);
    slots_[slot] = std::move(plain);
  }
  if (!to.is_row_major()) {
    Ref cache = allocate(kHost, size, size * 2);
    to.from_row_major(std::span(on_host(slot, {}), size), cache->host);
    slots_[slot] = std::move(cache);
  }
}

std::byte* Frame::download(Slot slot, const Context& context) {
  dispatch.flush();
  Cell& cell = *slots_[slot];
  if (!context.is_in_task) {
    bring_home(slot, context);
    return cell.host;
  }
  std::unique_lock lock(cell.mutex);
  const bool is_first = cell.arrival == nullptr;
  if (is_first) cell.arrival = std::make_shared<Arrival>();
  lock.unlock();
  if (!is_first) {
    cell.arrival->await();
    return cell.host;
  }
  try {
    bring_home(slot, context);
  } catch (...) {
    cell.arrival->announce(std::current_exception());
    throw;
  }
  cell.arrival->announce(nullptr);
  return cell.host;
}

void Frame::bring_home(Slot slot, const Context& context) {
  Cell& cell = *slots_[slot];
  DeviceTiming timing;
  cell.download = cell.pool->allocate(cell.size);  // A resident cell outlives this frame's pool.
  read(cell.home, cell.download->host, cell.at_home(), cell.size, context, is_timed() ? &timing : nullptr);
  check_status(cell.home, context);  // What a faulting kernel wrote must never steer the run.
  record_transfer(slot, cell.home, Lane::Download, context, timing);
  cell.host = cell.download->host.load();
}

void Frame::read(DeviceId device, void* to, const DeviceBuffer& from, std::int64_t size,
                 const Context& context, DeviceTiming* timing) {
  // A thread that has nothing else to do learns of the end sooner by waiting for it.
  if (!context.is_in_task) return devices_[device]->download(to, from, size, 0, timing);
  const auto arrival = std::make_shared<Arrival>();
  const DeviceRead read{to, &from, size, 0, timing};
  devices_[device]->start_download({&read, 1}).notify([arrival](std::exception_ptr failure) {
    arrival->announce(std::move(failure));
  });
  arrival->await();
}

const DeviceBuffer& Frame::on_device(Slot slot, DeviceId device, const Context& context) {
  Cell& cell = *slots_[slot];
  if (cell.home == device) return cell.at_home();
  const std::byte* bytes = on_host(slot, context);
  const std::lock_guard guard(cell.mutex);
  cell.remote.resize(devices_.size());
  if (!cell.remote[device]) {
    DeviceTiming timing;
    cell.remote[device] = devices_[device]->upload(bytes, cell.size, is_timed() ? &timing : nullptr);
    record_transfer(slot, device, Lane::Upload, context, timing);
  }
  return cell.remote[device];
}

void Frame::copy(Slot from, Cell& to, std::int64_t offset, std::int64_t size, const Context& context) {
  if (size == 0) return;
  if (to.home == kHost) {
    std::memcpy(to.host + offset, on_host(from, context), size);
  } else {
    devices_[to.home]->copy(to.remote[to.home], offset, on_device(from, to.home, context), 0, size);
  }
}

bool Frame::is_reusable(Slot slot, DeviceId device, std::int64_t size) const {
  const Ref& ref = slots_[slot];
  return ref.is_exclusive() && ref->home == device && ref->capacity >= size;
}

void Frame::resize(Slot slot, DeviceId device, std::int64_t size, const Context& context) {
  Ref& ref = slots_[slot];
  if (!is_reusable(slot, device, size)) {
    const bool grows = size > ref->size;
    Ref moved = allocate(device, size, grows ? ref->size * 2 : 0);
    copy(slot, *moved, 0, context);
    ref = std::move(moved);
    return;
  }
  ref->size = size;
  for (DeviceId other = 0; other < std::ssize(ref->remote); ++other) {
    if (other != device) ref->remote[other] = {};
  }
  if (device == kHost) return;
  ref->host = nullptr;
  ref->arrival = nullptr;
}

void Frame::append(Slot slot, DeviceId device, std::int64_t kept, std::int64_t size, const Context& context) {
  if (is_reusable(slot, device, size)) return resize(slot, device, size, context);
  Ref& ref = slots_[slot];
  Ref longer = ref->home == device && kept == ref->size ? extend(ref, size) : Ref();
  if (!longer) {
    longer = allocate(device, size, kept * 2);
    copy(slot, *longer, 0, kept, context);
  }
  ref = std::move(longer);
}

const DeviceBuffer& Frame::status(DeviceId device) {
  Status& status = statuses_[device];
  const std::lock_guard guard(status.mutex);
  const std::int32_t none = 0;
  if (!status.buffer) status.buffer = devices_[device]->upload(&none, sizeof none);
  return status.buffer;
}

void Frame::check_status(DeviceId device, const Context& context) {
  Status& status = statuses_[device];
  const std::int64_t expected = status.expected;
  if (status.passed >= expected) return;
  std::int32_t code = 0;
  read(device, &code, status.buffer, sizeof code, context, nullptr);
  if (code != 0) fail(code - 1);
  status.passed = expected;  // If that lowers it, the word is only read once more.
}

void Frame::check_statuses() {
  for (DeviceId device = 1; device < std::ssize(devices_); ++device) check_status(device, {});
}

void Frame::fail(int fault) const { fail_run("{}", program_.faults.at(fault).render(symbols_)); }

void Frame::drain() {
  for (DeviceId device = 1; device < std::ssize(devices_); ++device) {
    try {
      if (devices_[device]) devices_[device]->finish();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the run's first error is the one to report.
    }
  }
}

void Frame::record_transfer(Slot slot, DeviceId device, Lane lane, const Context& context,
                            const DeviceTiming& timing) {
  if (recorder == nullptr) return;
  const std::string& name = program_.slots[slot].name;
  const bool goes_up = lane == Lane::Upload;
  recorder->count_transfer({name, goes_up ? kHost : device, goes_up ? device : kHost}, slots_[slot]->size);
  if (!is_timed()) return;
  RunStats::Event event = Recorder::begin(context, device, name, slots_[slot]->size);
  event.lane = lane;
  recorder->end(std::move(event), timing);
}

}  // namespace cleave::runtime
