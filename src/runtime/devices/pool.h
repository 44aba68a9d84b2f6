#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "runtime/devices/queues.h"

namespace cleave::runtime {

/// This is one session's part of the memory that a device keeps for reuse. A block keeps its marks, so it can
/// be handed out again while queued work still uses it. Once that work has ended, other sessions may take it
/// too. The link's lock guards the pool.
///
/// The choice of a block depends on which are idle, and not on the order in which they came back. A call that
/// repeats an earlier one therefore gets the same addresses, and its launches can be replayed.
class DevicePool {
 public:
  DevicePool(SharedDevice& shared, DeviceQueues& queues);
  DevicePool(const DevicePool&) = delete;
  DevicePool& operator=(const DevicePool&) = delete;
  ~DevicePool();

  /// This session's blocks in use and its idle ones may from now on take this many bytes together.
  void set_limit(std::int64_t bytes) { limit_ = bytes; }
  std::int64_t limit() const { return limit_; }

  std::unique_ptr<DeviceBlock> take(std::int64_t size, bool is_for_upload);
  void give_back(std::unique_ptr<DeviceBlock> block);

 private:
  /// Blocks are grouped by their capacity, and by whether they are for uploads.
  using Kind = std::pair<std::int64_t, bool>;
  /// The block with the lowest number comes last, and is taken first.
  using Shelf = std::vector<std::unique_ptr<DeviceBlock>>;

  std::unique_ptr<DeviceBlock> reuse(Kind kind);
  std::unique_ptr<DeviceBlock> remove(Shelf& shelf, const Shelf::reverse_iterator& position);
  void make_room(Kind kind, std::int64_t size);
  std::unique_ptr<DeviceBlock> take_from_others(Kind kind);
  std::unique_ptr<DeviceBlock> allocate(Kind kind, std::int64_t size);
  void release_idle();

  SharedDevice& shared_;
  DeviceLink& link_;
  DeviceQueues& queues_;
  std::map<Kind, Shelf> idle_;
  std::int64_t idle_bytes_ = 0;
  std::int64_t used_bytes_ = 0;
  std::int64_t peak_bytes_ = 0;
  /// Blocks of these kinds were freed. Those that then had to be allocated again add up to
  /// `regretted_bytes_`.
  std::set<Kind> freed_;
  std::int64_t regretted_bytes_ = 0;
  std::int64_t limit_ = INT64_MAX;
};

}  // namespace cleave::runtime
