#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "runtime/memory/heap.h"
#include "runtime/memory/memory.h"
#include "tensor/tensor.h"

namespace cleave::runtime {

/// The memory that all the programs of a session share: their constants, each of which goes to a device once,
/// and the heap of their calls. Any thread may use it.
class Store {
 public:
  /// The heap and the constants that the host reads may together take `host_limit` bytes.
  explicit Store(std::int64_t host_limit = INT64_MAX) : heap_(std::make_shared<Heap>(host_limit)) {}

  const std::shared_ptr<Heap>& heap() const { return heap_; }

  /// Returns the constant's cell, which holds its copies on the devices. The store must outlive the result.
  Ref cell_of(const Tensor& constant, bool host_reads);
  /// Drops the constants whose cells nothing else holds.
  void drop_unused();

 private:
  struct Entry {
    Tensor constant;
    Ref cell;
    std::int64_t charged_bytes = 0;
  };

  std::shared_ptr<Heap> heap_;
  Pool pool_;
  /// Guards the members below.
  std::mutex mutex_;
  /// The key is the place and the size of the bytes.
  std::map<std::pair<const std::byte*, std::int64_t>, Entry> entries_;
  std::int64_t bytes_ = 0;
};

}  // namespace cleave::runtime
