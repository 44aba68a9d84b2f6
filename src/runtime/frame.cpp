#include "runtime/frame.h"

#include <algorithm>
#include <cstring>

#include "support/error.h"

namespace cleave::runtime {

Ref borrow(Pool& pool, const Tensor& tensor) {
  // An empty tensor may have no storage, and a null pointer would mean "not on the host".
  Ref ref = pool.allocate(0);
  ref->size = tensor.byte_size();
  if (ref->size != 0) ref->host.store(const_cast<std::byte*>(tensor.data()), std::memory_order_relaxed);
  ref->borrowed = true;
  return ref;
}

Frame::Frame(const Program& program, const Devices& devices, std::span<const Ref> constants)
    : program_(program),
      devices_(devices),
      slots_(constants.begin(), constants.end()),
      symbols_(program.symbol_count),
      statuses_(devices.size()) {}

Ref Frame::allocate(DeviceId device, std::int64_t size, std::int64_t capacity) {
  capacity = std::max(size, capacity);
  Ref ref = device == kHost ? pool_->allocate(capacity) : pool_->describe(size);
  ref->size = size;
  if (device != kHost) {
    ref->home = device;
    ref->capacity = capacity;
    ref->remote.resize(devices_.size());
    ref->remote[device] = devices_[device]->allocate(capacity);
  }
  return ref;
}

void Frame::borrow(Slot slot, const Tensor& tensor) { slots_[slot] = runtime::borrow(*pool_, tensor); }

Tensor Frame::take_out(Slot slot, Extents shape, bool last_use) {
  std::byte* bytes = on_host(slot);
  Ref owner;
  if (last_use && slots_[slot].is_exclusive()) {
    owner = std::move(slots_[slot]);
    owner->remote.clear();
  } else {
    owner = pool_->allocate(slots_[slot]->size);
    copy(slot, *owner, 0);
    bytes = owner->host;
  }
  struct Lease {
    std::shared_ptr<Pool> pool;
    Ref cell;
  };
  return {program_.slots[slot].dtype,
          std::move(shape),
          {std::make_shared<Lease>(Lease{pool_, std::move(owner)}), bytes}};
}

std::byte* Frame::download(Slot slot) {
  const std::lock_guard guard(slots_[slot]->mutex);
  return download_locked(slot);
}

std::byte* Frame::download_locked(Slot slot) {
  Cell& cell = *slots_[slot];
  if (cell.host == nullptr) {
    cell.download = pool_->allocate(cell.size);
    devices_[cell.home]->download(cell.download->host, cell.remote[cell.home], cell.size);
    check_status(cell.home);  // What a faulting kernel wrote must never steer the run.
    cell.host = cell.download->host.load();
    count_transfer(slot, cell.home, kHost);
  }
  return cell.host;
}

const DeviceBuffer& Frame::on_device(Slot slot, DeviceId device) {
  Cell& cell = *slots_[slot];
  const std::lock_guard guard(cell.mutex);
  cell.remote.resize(devices_.size());
  if (!cell.remote[device]) {
    const std::byte* bytes = download_locked(slot);
    DeviceBuffer buffer = devices_[device]->allocate(cell.size);
    devices_[device]->upload(buffer, bytes, cell.size);
    cell.remote[device] = std::move(buffer);
    count_transfer(slot, kHost, device);
  }
  return cell.remote[device];
}

void Frame::copy(Slot from, Cell& to, std::int64_t offset) {
  const std::int64_t size = slots_[from]->size;
  if (size == 0) return;
  if (to.home == kHost) {
    std::memcpy(to.host + offset, on_host(from), size);
  } else {
    devices_[to.home]->copy(to.remote[to.home], offset, on_device(from, to.home), 0, size);
  }
}

void Frame::resize(Slot slot, DeviceId device, std::int64_t size) {
  Ref& ref = slots_[slot];
  if (!ref.is_exclusive() || ref->home != device || ref->capacity < size) {
    const bool grows = size > ref->size;
    Ref moved = allocate(device, size, grows ? ref->size * 2 : 0);
    copy(slot, *moved, 0);
    ref = std::move(moved);
    return;
  }
  ref->size = size;
  for (DeviceId other = 0; other < std::ssize(ref->remote); ++other) {
    if (other != device) ref->remote[other] = {};
  }
  if (device != kHost) ref->host = nullptr;
}

const DeviceBuffer& Frame::status(DeviceId device) {
  Status& status = statuses_[device];
  const std::lock_guard guard(status.mutex);
  if (!status.buffer) {
    const std::int32_t none = 0;
    DeviceBuffer buffer = devices_[device]->allocate(sizeof none);
    devices_[device]->upload(buffer, &none, sizeof none);
    status.buffer = std::move(buffer);
  }
  return status.buffer;
}

void Frame::check_status(DeviceId device) {
  Status& status = statuses_[device];
  const std::lock_guard guard(status.mutex);
  if (!status.unread.exchange(false)) return;
  std::int32_t code = 0;
  devices_[device]->download(&code, status.buffer, sizeof code);
  if (code == 0) return;
  status.unread = true;  // Other tasks must not go on either.
  fail(code - 1);
}

void Frame::check_statuses() {
  for (DeviceId device = 1; device < std::ssize(devices_); ++device) check_status(device);
}

void Frame::fail(int fault) const { fail_run("{}", program_.faults.at(fault).render(symbols_)); }

void Frame::drain() {
  for (DeviceId device = 1; device < std::ssize(devices_); ++device) {
    try {
      devices_[device]->finish();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the run's first error is the one to report.
    }
  }
}

void Frame::count_launch(DeviceId device) {
  const std::lock_guard guard(tally_mutex_);
  ++tally->launches[device];
}

void Frame::count_time(const Tally::Work& work, double seconds, double operations) {
  const std::lock_guard guard(tally_mutex_);
  Tally::Time& time = tally->times[work];
  ++time.runs;
  time.seconds += seconds;
  time.operations += operations;
}

void Frame::count_transfer(Slot slot, DeviceId from, DeviceId to) {
  if (tally == nullptr) return;
  const std::lock_guard guard(tally_mutex_);
  Tally::Traffic& traffic = tally->transfers[{program_.slots[slot].name, from, to}];
  ++traffic.count;
  traffic.bytes += slots_[slot]->size;
}

}  // namespace cleave::runtime
