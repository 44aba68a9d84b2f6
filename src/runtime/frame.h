#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/governor.h"
#include "runtime/memory.h"
#include "runtime/program.h"
#include "runtime/tally.h"

namespace cleave::runtime {

using Devices = std::vector<std::shared_ptr<Device>>;

/// The values of one call, wherever they are. Tasks may use it at once, as long as they write different
/// slots.
class Frame {
 public:
  /// `constants` is by slot, and is shared with other frames so that each weight is uploaded once.
  Frame(const Program& program, const Devices& devices, std::span<const Ref> constants);

  Ref& operator[](Slot slot) { return slots_[slot]; }
  std::span<std::int64_t> symbols() { return symbols_; }
  std::int64_t evaluate(const Dim& dim) const { return dim.evaluate(symbols_); }
  Device& device(DeviceId id) const { return *devices_[id]; }

  /// A value of `size` uninitialised bytes, with room for at least `capacity`.
  Ref allocate(DeviceId device, std::int64_t size, std::int64_t capacity = 0);
  /// Puts a caller's tensor in a slot, without copying it.
  void borrow(Slot slot, const Tensor& tensor);
  /// The slot's value as a tensor with memory of its own. At its last use, that may be the slot's.
  Tensor take_out(Slot slot, Extents shape, bool last_use);

  /// The slot's bytes on the host, copied there if need be.
  std::byte* on_host(Slot slot) {
    std::byte* bytes = slots_[slot]->host.load(std::memory_order_acquire);
    return bytes != nullptr ? bytes : download(slot);
  }
  const DeviceBuffer& on_device(Slot slot, DeviceId device);
  /// Copies the slot's bytes into `to`, on the device that made `to`.
  void copy(Slot from, Cell& to, std::int64_t offset);
  /// Makes the slot's value `size` bytes long, keeping those that it has, as a value that only this slot
  /// holds and only `device` has.
  void resize(Slot slot, DeviceId device, std::int64_t size);

  /// Where a device's kernels report faults. Call `expect_status` after queueing one that can.
  const DeviceBuffer& status(DeviceId device);
  void expect_status(DeviceId device) { statuses_[device].unread = true; }
  /// Waits for the kernels that could fault, and fails the run if one did.
  void check_statuses();
  [[noreturn]] void fail(int fault) const;

  /// After a failure: waits for the work in flight, whatever becomes of it.
  void drain();

  /// Learns from the calls that have used this frame.
  Governor governor;

  /// Null unless the call is counted.
  Tally* tally = nullptr;
  void count_launch(DeviceId device);
  void count_time(const Tally::Work& work, double seconds, double operations);

 private:
  struct Status {
    std::mutex mutex;
    DeviceBuffer buffer;
    std::atomic<bool> unread = false;
  };

  std::byte* download(Slot slot);
  std::byte* download_locked(Slot slot);
  void check_status(DeviceId device);
  void count_transfer(Slot slot, DeviceId from, DeviceId to);

  const Program& program_;
  const Devices& devices_;
  std::shared_ptr<Pool> pool_ = std::make_shared<Pool>();
  std::vector<Ref> slots_;
  std::vector<std::int64_t> symbols_;
  std::vector<Status> statuses_;
  std::mutex tally_mutex_;
};

/// A cell that shows a tensor's bytes, and never writes them.
Ref borrow(Pool& pool, const Tensor& tensor);

}  // namespace cleave::runtime
