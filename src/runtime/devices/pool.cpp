#include "runtime/devices/pool.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "support/text.h"

namespace cleave::runtime {
namespace {

constexpr std::int64_t kSmallestCapacity = 256;
/// No device has this much memory, and rounding a size up to it cannot overflow.
constexpr std::int64_t kLargestSize = std::int64_t{1} << 60;
/// Emptying a pool smaller than this is not worth the wait.
constexpr std::int64_t kNegligiblePool = 64 << 20;
/// An upload of this size takes some tens of microseconds, so overlapping it with kernels is worth an event.
constexpr std::int64_t kLongUpload = 256 << 10;

/// There are eight capacities for each doubling, so that a growing tensor often finds a buffer, and at most
/// an eighth of a buffer is wasted.
std::int64_t capacity_for(std::int64_t size) {
  const auto octave = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(size)));
  const std::int64_t step = std::max(octave / 8, kSmallestCapacity);
  return std::max((size + step - 1) / step * step, kSmallestCapacity);
}

}  // namespace

DevicePool::DevicePool(SharedDevice& shared, DeviceQueues& queues)
    : shared_(shared), link_(shared.link), queues_(queues) {
  const auto guard = link_.lock();
  shared_.pools.push_back(this);
}

DevicePool::~DevicePool() {
  const auto guard = link_.lock();
  std::erase(shared_.pools, this);
  release_idle();
}

std::unique_ptr<DeviceBlock> DevicePool::take(std::int64_t size, bool is_for_upload) {
  if (size < 0) bug("a device buffer of {} bytes", size);
  const DeviceInfo& info = link_.info();
  if (size > info.largest_buffer) {
    fail_run("{}: out of memory: a value needs {}, but the driver allows only {} in one buffer", info.name,
             format_bytes(size), format_bytes(info.largest_buffer));
  }
  if (size > kLargestSize) fail_run("{}: out of memory: cannot allocate {}", info.name, format_bytes(size));
  const Kind kind{std::min(capacity_for(size), info.largest_buffer), is_for_upload};
  const auto guard = link_.lock();
  std::unique_ptr<DeviceBlock> block = reuse(kind);
  if (!block) {
    make_room(kind, size);
    block = take_from_others(kind);
  }
  if (!block) block = allocate(kind, size);
  used_bytes_ += block->capacity;
  peak_bytes_ = std::max(peak_bytes_, used_bytes_);
  return block;
}

void DevicePool::give_back(std::unique_ptr<DeviceBlock> block) {
  const auto guard = link_.lock();
  idle_bytes_ += block->capacity;
  used_bytes_ -= block->capacity;
  if (block->is_for_uploads && block->capacity >= kLongUpload)
    queues_.expect_wait({Lane::Compute, block->used[Lane::Compute]});
  Shelf& shelf = idle_[{block->capacity, block->is_for_uploads}];
  const auto place = std::ranges::lower_bound(shelf, block->number, std::greater(), &DeviceBlock::number);
  shelf.insert(place, std::move(block));
}

std::unique_ptr<DeviceBlock> DevicePool::reuse(Kind kind) {
  Shelf& shelf = idle_[kind];
  if (shelf.empty()) return nullptr;
  if (!kind.second) return remove(shelf, shelf.rbegin());
  // An upload should not wait for the kernels that read its block. If they may still run, uploads take turns
  // between two blocks or more.
  const auto last_read = [](const auto& block) { return block->used[Lane::Compute]; };
  const auto unread = std::find_if(shelf.rbegin(), shelf.rend(), [&](const auto& block) {
    return queues_.has_ended({Lane::Compute, last_read(block)});
  });
  if (unread != shelf.rend()) return remove(shelf, unread);
  if (shelf.size() == 1) return nullptr;
  return remove(shelf, std::ranges::min_element(shelf.rbegin(), shelf.rend(), {}, last_read));
}

std::unique_ptr<DeviceBlock> DevicePool::remove(Shelf& shelf, const Shelf::reverse_iterator& position) {
  std::unique_ptr<DeviceBlock> block = std::move(*position);
  shelf.erase(std::next(position).base());
  idle_bytes_ -= block->capacity;
  return block;
}

void DevicePool::make_room(Kind kind, std::int64_t size) {
  const std::int64_t room = limit_ - used_bytes_ - kind.first;
  if (room < 0) {
    fail_run("out of memory: --memory allows {} on {}, but a value needs {} beside {} in use",
             format_bytes(limit_), link_.info().name, format_bytes(size), format_bytes(used_bytes_));
  }
  // Sizes that keep changing would leave buffers of every capacity behind, so idle ones are freed once they
  // exceed the peak. If the same kinds are then needed again, the calls are steady, and more may stay idle.
  if (freed_.contains(kind))
    regretted_bytes_ = std::min(regretted_bytes_ + kind.first, link_.info().memory_bytes / 2);
  if (idle_bytes_ > std::min(std::max(peak_bytes_, kNegligiblePool) + regretted_bytes_, room)) release_idle();
}

std::unique_ptr<DeviceBlock> DevicePool::take_from_others(Kind kind) {
  for (DevicePool* other : shared_.pools) {
    const auto found = other->idle_.find(kind);
    if (other == this || found == other->idle_.end()) continue;
    Shelf& shelf = found->second;
    const auto unused = std::find_if(shelf.rbegin(), shelf.rend(), [&](const auto& block) {
      return other->queues_.has_ended(block->used);
    });
    if (unused == shelf.rend()) continue;
    std::unique_ptr<DeviceBlock> block = other->remove(shelf, unused);
    // Its marks name work in the other session's queues.
    block->written = {};
    block->used = {};
    return block;
  }
  return nullptr;
}

std::unique_ptr<DeviceBlock> DevicePool::allocate(Kind kind, std::int64_t size) {
  CleaveBuffer* buffer = nullptr;
  CleaveStatus status = link_.call(&CleaveDeviceApi::allocate, kind.first, &buffer);
  std::int64_t used_by_all = 0;
  for (DevicePool* pool : shared_.pools) {
    used_by_all += pool->used_bytes_;
    if (status != CLEAVE_OUT_OF_MEMORY || pool->idle_bytes_ == 0) continue;
    pool->release_idle();
    status = link_.call(&CleaveDeviceApi::allocate, kind.first, &buffer);
  }
  if (status == CLEAVE_OUT_OF_MEMORY) {
    fail_run("{}: out of memory: cannot allocate {} with {} of {} in use ({})", link_.info().name,
             format_bytes(size), format_bytes(used_by_all), format_bytes(link_.info().memory_bytes),
             link_.last_error());
  }
  link_.check(status);
  return std::make_unique<DeviceBlock>(DeviceBlock{buffer, kind.first, kind.second, ++shared_.block_count});
}

void DevicePool::release_idle() {
  queues_.drain();
  for (const auto& [kind, shelf] : idle_) {
    for (const auto& block : shelf) link_.call(&CleaveDeviceApi::release_buffer, block->handle);
    if (!shelf.empty()) freed_.insert(kind);
  }
  idle_.clear();
  idle_bytes_ = 0;
}

}  // namespace cleave::runtime
