#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace cleave::runtime {

/// The host memory of a session's large values. A block takes the lowest gap that it fits, and gaps that
/// touch are joined, so the pages in use follow the live values and not the number of different sizes.
///
/// Pages stay for the next call, which then touches no fresh one. Beyond a small reserve they stay only while
/// two recent calls have needed them, so what one huge call took goes back to the system when it ends. Any
/// thread may use the heap.
class Heap {
 public:
  /// A call holds one of these while it runs. It fails the run if the weights alone are over the limit.
  class Call {
   public:
    explicit Call(Heap& heap);
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call();

   private:
    Heap& heap_;
  };

  /// The blocks and the bytes that `charge` names may together take `limit` bytes.
  explicit Heap(std::int64_t limit = INT64_MAX);
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  ~Heap();

  /// Fails the run if the limit or the system does not allow it. `size` is a multiple of a cache line.
  std::byte* allocate(std::int64_t size);
  void free(std::byte* block, std::int64_t size);
  /// Says how many bytes the weights take beside the heap.
  void charge(std::int64_t weight_bytes);

 private:
  class Chunk;

  std::int64_t resident_bytes() const;
  void trim();

  const std::int64_t limit_;
  /// Guards the members below.
  std::mutex mutex_;
  std::vector<std::unique_ptr<Chunk>> chunks_;
  std::int64_t used_ = 0;
  std::int64_t weight_bytes_ = 0;
  int running_calls_ = 0;
};

}  // namespace cleave::runtime
