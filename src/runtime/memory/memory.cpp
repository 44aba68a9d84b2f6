#include "runtime/memory/memory.h"

#include <bit>
#include <new>

#include "support/error.h"
#include "support/pages.h"

namespace cleave::runtime {
namespace {

constexpr std::int64_t kLine = 64;
constexpr std::int64_t kHeader = sizeof(Cell);
/// A pool keeps its listed cells for good, and the heap's limit does not count them.
constexpr std::int64_t kMostListedBytes = 4 << 20;

// Classes count cache lines as a float with two fraction bits does: 0 to 7, then 8, 10, 12, 14, 16, 20, ...
// So at most a fifth of a block is wasted, and a value that keeps growing is seldom moved.
int class_of(std::int64_t size) {
  const auto lines = static_cast<std::uint64_t>((size + kLine - 1) / kLine);
  if (lines < 8) return static_cast<int>(lines);
  const int shift = static_cast<int>(std::bit_width(lines)) - 3;
  return (4 * shift) + static_cast<int>((lines - 1) >> shift) + 1;
}

std::int64_t capacity_of(int size_class) {
  if (size_class < 8) return size_class * kLine;
  return (std::int64_t{4 + (size_class % 4)} << (size_class / 4 - 1)) * kLine;
}

/// Keeps a shared pointer's counts in its cell, and frees the cell in their place.
template <typename T>
struct InCell {
  using value_type = T;

  explicit InCell(Cell* cell) : cell(cell) {}
  template <typename Other>
  InCell(const InCell<Other>& other) : cell(other.cell) {}

  T* allocate(std::size_t /*count*/) {
    static_assert(sizeof(T) <= sizeof(Cell::lease));
    return reinterpret_cast<T*>(cell->lease.data());
  }
  void deallocate(T* /*counts*/, std::size_t /*count*/) {
    const std::shared_ptr<Pool> pool = std::move(cell->keeper);
    cell->self.reset();
  }

  Cell* cell;
};

}  // namespace

Pin::Pin(const Ref& value)
    : cell_(value.cell_), size_(value->size), weight_(value->home == 0 ? 1 : Cell::kPin) {
  cell_->references += weight_;
}

Pin::~Pin() {
  if (cell_ != nullptr && cell_->references.fetch_sub(weight_) == weight_) cell_->pool->recycle(cell_);
}

Ref Pin::restore() const {
  // Only a value that nothing else holds can have changed its size. Other threads may be reading the rest.
  if (cell_->size != size_) cell_->size = size_;
  ++cell_->references;
  Ref value;
  value.cell_ = cell_;
  return value;
}

bool Pin::lies_in(const Cell& memory) const { return &memory == (cell_->owner ? &*cell_->owner : cell_); }

Ref borrow(Pool& pool, std::span<const std::byte> bytes) {
  // An empty tensor may have no storage, and a null pointer would mean "not on the host".
  Ref ref = pool.allocate(0);
  ref->size = std::ssize(bytes);
  if (!bytes.empty()) ref->host.store(const_cast<std::byte*>(bytes.data()), std::memory_order_relaxed);
  ref->borrowed = true;
  return ref;
}

Ref extend(const Ref& value, std::int64_t size) {
  const Ref& owner = value->owner ? value->owner : value;
  std::int64_t longest = owner->longest;
  if (owner->borrowed || size > owner->capacity || longest > value->size ||
      !owner->longest.compare_exchange_strong(longest, size))
    return {};
  // The owner may be a stream's state, whose pool outlives that of the call.
  Ref longer = owner->pool->describe(size);
  longer->home = owner->home;
  if (owner->home == 0) longer->host = owner->host.load();
  longer->owner = owner;
  return longer;
}

std::shared_ptr<std::byte> lease(std::shared_ptr<Pool> pool, Ref cell) {
  Cell& held = *cell;
  held.keeper = std::move(pool);
  held.self = std::move(cell);
  return {held.host.load(), [](std::byte*) {}, InCell<std::byte>(&held)};
}

Pool::~Pool() {
  for (Cell* cell : free_) {
    while (cell != nullptr) {
      Cell* next = cell->next_free;
      const std::int64_t size = kHeader + capacity_of(cell->size_class);
      cell->~Cell();
      free_bytes(reinterpret_cast<std::byte*>(cell), size);
      cell = next;
    }
  }
}

Ref Pool::allocate(std::int64_t size) {
  if (size < 0 || size > std::int64_t{1} << 60) fail_run("out of memory: a tensor needs {} bytes", size);
  const int size_class = class_of(size);
  bool is_listed = size_class < kClassCount;
  const std::int64_t capacity = is_listed ? capacity_of(size_class) : (size + kLine - 1) / kLine * kLine;
  Cell* cell = nullptr;
  if (is_listed) {
    const std::lock_guard guard(lock_);
    cell = free_[size_class];
    if (cell != nullptr) {
      free_[size_class] = cell->next_free;
    } else {
      is_listed = listed_bytes_ < kMostListedBytes;
      if (is_listed) listed_bytes_ += kHeader + capacity;
    }
  }
  if (cell == nullptr) {
    cell = new (is_listed ? allocate_bytes(kHeader + capacity) : heap_->allocate(kHeader + capacity)) Cell;
    cell->size_class = is_listed ? size_class : kClassCount;
    cell->pool = this;
  }
  cell->references.store(1, std::memory_order_relaxed);
  cell->size = size;
  cell->capacity = capacity;
  cell->host.store(reinterpret_cast<std::byte*>(cell) + kHeader, std::memory_order_relaxed);
  cell->home = 0;
  cell->borrowed = false;
  cell->longest.store(0, std::memory_order_relaxed);
  Ref ref;
  ref.cell_ = cell;
  return ref;
}

Ref Pool::describe(std::int64_t size) {
  Ref ref = allocate(0);
  ref->size = size;
  ref->host.store(nullptr, std::memory_order_relaxed);
  return ref;
}

void Pool::recycle(Cell* cell) {
  if (cell->size_class >= kClassCount) {
    const std::int64_t size = kHeader + cell->capacity;
    cell->~Cell();
    return heap_->free(reinterpret_cast<std::byte*>(cell), size);
  }
  cell->remote.clear();
  cell->owner.reset();
  cell->download.reset();
  cell->arrival.reset();
  const std::lock_guard guard(lock_);
  cell->next_free = std::exchange(free_[cell->size_class], cell);
}

}  // namespace cleave::runtime
