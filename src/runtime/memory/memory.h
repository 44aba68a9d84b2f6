#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "runtime/devices/device.h"
#include "runtime/memory/heap.h"
#include "runtime/threads/spin_lock.h"

namespace cleave::runtime {

class Arrival;
class Pool;
struct Cell;

/// A counted reference to a Cell. The last one returns it to its pool.
class Ref {
 public:
  Ref() = default;
  Ref(const Ref& other);
  Ref(Ref&& other) noexcept : cell_(std::exchange(other.cell_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(cell_, other.cell_);
    return *this;
  }
  ~Ref() { reset(); }

  Cell* operator->() const { return cell_; }
  Cell& operator*() const { return *cell_; }
  explicit operator bool() const { return cell_ != nullptr; }
  /// Whether its memory may be overwritten or given away, if no pin holds it.
  bool is_exclusive() const;
  bool is_pinned() const;
  void reset();

 private:
  friend class Pin;
  friend class Pool;
  Cell* cell_ = nullptr;
};

/// Keeps a value for a loop that may have to return to it. Unlike a Ref, a pin does not stop kernels on a
/// device from updating the value in place, because they do nothing in the iterations that are taken back.
class Pin {
 public:
  explicit Pin(const Ref& value);
  Pin(Pin&& other) noexcept
      : cell_(std::exchange(other.cell_, nullptr)), size_(other.size_), weight_(other.weight_) {}
  Pin& operator=(Pin&&) = delete;
  ~Pin();

  /// Gives the value, with the size that it had when it was pinned.
  Ref restore() const;
  bool lies_in(const Cell& memory) const;

 private:
  Cell* cell_;
  std::int64_t size_;
  /// What it adds to the cell's references.
  std::int64_t weight_;
};

/// The bytes of one value, on each device that has them.
struct alignas(64) Cell {
  /// A pin on a device's value counts this much, so that one load tells the two kinds of holders apart.
  static constexpr std::int64_t kPin = std::int64_t{1} << 32;

  std::atomic<std::int64_t> references = 0;
  int size_class = 0;
  Pool* pool = nullptr;
  Cell* next_free = nullptr;

  std::int64_t size = 0;
  /// How large it could grow where it was made.
  std::int64_t capacity = 0;
  /// Null while the value is only on other devices.
  std::atomic<std::byte*> host = nullptr;
  /// The device that made it.
  std::int32_t home = 0;
  /// The host's bytes belong to a caller or a constant.
  bool borrowed = false;
  /// If this is set, the value was made by appending to another that was still held. On the device that made
  /// it, it lies in the memory of this cell.
  Ref owner;
  /// This is the size of the longest value that was appended in this cell's memory.
  std::atomic<std::int64_t> longest = 0;

  /// Guards the members below, and the making of copies.
  std::mutex mutex;
  /// By device. Empty if the value has never left the host.
  std::vector<DeviceBuffer> remote;
  /// Holds the host's copy of a value that was made elsewhere.
  Ref download;
  /// Made by the first task that needs that copy.
  std::shared_ptr<Arrival> arrival;

  /// While a caller holds the bytes as an output, `self` and `keeper` keep the cell and its pool alive, and
  /// `lease` holds the control block of the caller's shared pointer.
  Ref self;
  std::shared_ptr<Pool> keeper;
  alignas(8) std::array<std::byte, 48> lease;

  /// Returns its memory on the device that made it, which is not the host.
  const DeviceBuffer& at_home() const { return owner ? owner->remote[home] : remote[home]; }
};

/// Hands out cells. Small ones are kept in lists by size, and the one freed last is handed out first, while
/// it is still in cache. Large ones come from the heap, as small ones do once the lists own a few MiB. Any
/// thread may use a pool, and it must outlive its cells.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  explicit Pool(std::shared_ptr<Heap> heap = std::make_shared<Heap>()) : heap_(std::move(heap)) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  /// A cell with `size` uninitialised bytes on the host.
  Ref allocate(std::int64_t size);
  /// A cell for bytes that lie elsewhere, which the caller supplies.
  Ref describe(std::int64_t size);

 private:
  friend class Pin;
  friend class Ref;
  /// The last class holds 64 KiB.
  static constexpr int kClassCount = 37;

  void recycle(Cell* cell);

  std::shared_ptr<Heap> heap_;
  SpinLock lock_;
  std::array<Cell*, kClassCount> free_{};
  /// The bytes of all cells that return to the lists.
  std::int64_t listed_bytes_ = 0;
};

/// Makes a cell that refers to `bytes` without owning them, so they are never overwritten or given to a
/// caller.
Ref borrow(Pool& pool, std::span<const std::byte> bytes);

/// Makes a value of `size` bytes that starts with `value`, in the same memory. It gives nothing if there is
/// no room, or if another value was appended there first.
Ref extend(const Ref& value, std::int64_t size);

/// Lends a caller the host bytes of a cell that nothing else holds. The cell returns to `pool` when the last
/// copy of the pointer is destroyed, and the pool lives until then. This allocates nothing.
std::shared_ptr<std::byte> lease(std::shared_ptr<Pool> pool, Ref cell);

inline Ref::Ref(const Ref& other) : cell_(other.cell_) {
  if (cell_ != nullptr) cell_->references.fetch_add(1, std::memory_order_relaxed);
}

inline bool Ref::is_exclusive() const {
  return !cell_->borrowed && !cell_->owner &&
         cell_->references.load(std::memory_order_acquire) % Cell::kPin == 1;
}

inline bool Ref::is_pinned() const { return cell_->references >= Cell::kPin; }

inline void Ref::reset() {
  Cell* cell = std::exchange(cell_, nullptr);
  if (cell != nullptr && cell->references.fetch_sub(1, std::memory_order_acq_rel) == 1)
    cell->pool->recycle(cell);
}

}  // namespace cleave::runtime
