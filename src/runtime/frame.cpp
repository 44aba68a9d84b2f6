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
    bring_home(cell.home, {&slot, 1}, {}, context);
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
    bring_home(cell.home, {&slot, 1}, {}, context);
  } catch (...) {
    cell.arrival->announce(std::current_exception());
    throw;
  }
  cell.arrival->announce(nullptr);
  return cell.host;
}

void Frame::bring_home(DeviceId device, std::span<const Slot> slots, std::span<const LateCount> counts,
                       const Context& context) {
  std::vector<DeviceRead> reads;
  std::vector<Slot> missing;
  std::vector<DeviceTiming> timings(slots.size());
  for (const Slot slot : slots) {
    Cell& cell = *slots_[slot];
    const auto is_same = [&](Slot other) { return &*slots_[other] == &cell; };
    if (cell.home != device || cell.host != nullptr || std::ranges::any_of(missing, is_same)) continue;
    cell.download = cell.pool->allocate(cell.size);  // A resident cell outlives this frame's pool.
    reads.push_back({cell.download->host, &cell.at_home(), cell.size, 0,
                     is_timed() ? &timings[missing.size()] : nullptr});
    missing.push_back(slot);
  }
  std::vector<std::int64_t> times(counts.size());
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (counts[i].times->home == device)
      reads.push_back({&times[i], &counts[i].times->at_home(), sizeof times[i]});
  }
  if (reads.empty() && !statuses_[device].is_unread()) return;
  finish(*start_fetch(device, std::move(reads)), context);

  for (std::size_t i = 0; i < missing.size(); ++i) {
    record_transfer(missing[i], device, Lane::Download, context, timings[i]);
    slots_[missing[i]]->host = slots_[missing[i]]->download->host.load();
  }
  for (std::size_t i = 0; i < counts.size(); ++i) recorder->count(counts[i].counter, times[i]);
}

std::unique_ptr<Fetch> Frame::start_fetch(DeviceId device, std::vector<DeviceRead> reads) {
  dispatch.flush();
  return std::make_unique<Fetch>(*devices_[device], statuses_[device], std::move(reads));
}

void Frame::finish(Fetch& fetch, const Context& context) const {
  dispatch.flush();  // What was launched after the reads keeps the device busy meanwhile.
  const DeviceStatus& status = fetch.finish(context.is_in_task);
  if (status.code == 0) return;
  if (status.has_quotes == 0) fail(status.code - 1);
  Message message = program_.faults.at(status.code - 1);
  for (std::size_t i = 0; i < message.values.size(); ++i) message.values[i] = status.quotes.at(i);
  fail_run("{}", message.render({}));
}

void Frame::settle(std::span<const Slot> slots) {
  const std::vector<LateCount> counts =
      recorder != nullptr ? recorder->take_late_counts() : std::vector<LateCount>();
  for (DeviceId device = 1; device < std::ssize(devices_); ++device) bring_home(device, slots, counts, {});
}

void Frame::count(int counter, Slot times, const Context& context) {
  // Each count that waits keeps a buffer on its device.
  constexpr std::size_t kMostLateCounts = 1024;
  if (slots_[times]->home == kHost) {
    std::int64_t value = 0;
    std::memcpy(&value, slots_[times]->host, sizeof value);
    return recorder->count(counter, value);
  }
  if (recorder->count_late({counter, slots_[times]}) < kMostLateCounts) return;
  const std::vector<LateCount> counts = recorder->take_late_counts();
  for (DeviceId device = 1; device < std::ssize(devices_); ++device) bring_home(device, {}, counts, context);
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
  Ref& ref = slots_[slot];
  // A library's product ignores its gate, so it must not be given the bytes that a pin keeps.
  if (is_reusable(slot, device, size) && (kept == ref->size || !ref.is_pinned()))
    return resize(slot, device, size, context);
  Ref longer = ref->home == device && kept == ref->size ? extend(ref, size) : Ref();
  if (!longer) {
    longer = allocate(device, size, kept * 2);
    copy(slot, *longer, 0, kept, context);
  }
  ref = std::move(longer);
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

void Frame::count_download(Slot slot, const Cell& cell) const {
  if (recorder != nullptr) recorder->count_transfer({program_.slots[slot].name, cell.home, kHost}, cell.size);
}

void Frame::record_transfer(Slot slot, DeviceId device, Lane lane, const Context& context,
                            const DeviceTiming& timing) {
  const std::string& name = program_.slots[slot].name;
  if (recorder == nullptr || name.empty()) return;
  const bool goes_up = lane == Lane::Upload;
  recorder->count_transfer({name, goes_up ? kHost : device, goes_up ? device : kHost}, slots_[slot]->size);
  if (!is_timed()) return;
  RunStats::Event event = Recorder::begin(context, device, name, slots_[slot]->size);
  event.lane = lane;
  recorder->end(std::move(event), timing);
}

}  // namespace cleave::runtime
