#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/dispatch.h"
#include "runtime/fetch.h"
#include "runtime/memory/carry.h"
#include "runtime/memory/memory.h"
#include "runtime/program.h"
#include "runtime/recorder.h"
#include "runtime/threads/threading_tuner.h"

namespace cleave::runtime {

/// The values of one call, wherever they are. Tasks may use it at once, as long as they write different
/// slots. A function that takes a Context may copy between devices, and a task may then go on in another
/// thread.
class Frame {
 public:
  /// `constants` is by slot, and is shared with other frames so that each weight is uploaded once.
  Frame(const Program& program, const Devices& devices, std::span<const Ref> constants,
        std::shared_ptr<Heap> heap);

  /// These two stand around each call. Between calls a large arena is left to the heap.
  void take_arena();
  void leave_arena();

  Ref& operator[](Slot slot) { return slots_[slot]; }
  std::span<std::int64_t> symbols() { return symbols_; }
  std::int64_t evaluate(const Dim& dim) const { return dim.evaluate(symbols_); }
  Device& device(DeviceId id) const { return *devices_[id]; }

  /// A value of `size` uninitialised bytes, with room for at least `capacity`.
  Ref allocate(DeviceId device, std::int64_t size, std::int64_t capacity = 0);
  /// A value that fills the buffer.
  Ref adopt(DeviceId device, DeviceBuffer buffer);
  /// Puts a caller's tensor in a slot, without copying it.
  void borrow(Slot slot, const Tensor& tensor);
  /// Returns the slot's value in memory that nothing else holds. At the value's last use, it may hand over
  /// the slot's own memory instead of a copy. The slot has this `order`, and what is returned is row-major.
  std::shared_ptr<std::byte> take_out(Slot slot, bool last_use, BlockOrder order = {});
  /// Keeps the slot's value for a later call, on the device that has it.
  Resident keep(Slot slot, BlockOrder order = {});
  /// Replaces the slot's value by a copy in another order, on the host, unless the orders are the same.
  void reorder(Slot slot, BlockOrder from, BlockOrder to);

  /// The slot's bytes on the host, copied there if need be.
  std::byte* on_host(Slot slot, const Context& context) {
    std::byte* bytes = slots_[slot]->host.load(std::memory_order_acquire);
    return bytes != nullptr ? bytes : download(slot, context);
  }
  const DeviceBuffer& on_device(Slot slot, DeviceId device, const Context& context);
  /// Copies the slot's bytes into `to`, on the device that made `to`.
  void copy(Slot from, Cell& to, std::int64_t offset, const Context& context) {
    copy(from, to, offset, slots_[from]->size, context);
  }
  /// Makes the slot's value `size` bytes long, keeping those that it has, as a value that only this slot
  /// holds and only `device` has.
  void resize(Slot slot, DeviceId device, std::int64_t size, const Context& context);
  /// Makes the slot's value `size` bytes long on `device`, keeping its first `kept` bytes. Only the bytes
  /// after those may then be written.
  void append(Slot slot, DeviceId device, std::int64_t kept, std::int64_t size, const Context& context);

  /// Where a device's kernels report faults. Call `expect_status` after queueing one that can.
  const DeviceBuffer& status(DeviceId device) { return statuses_[device].on(*devices_[device]); }
  void expect_status(DeviceId device) { statuses_[device].expect(); }
  /// Queues reads, for `finish` to wait for. That fails the run if a kernel queued before them has faulted.
  std::unique_ptr<Fetch> start_fetch(DeviceId device, std::vector<DeviceRead> reads);
  void finish(Fetch& fetch, const Context& context) const;
  /// Tells the statistics of such a read of the slot's value.
  void count_download(Slot slot, const Cell& cell) const;
  /// Brings these slots' values to the host with one wait for each device, and with them its status and the
  /// counts that it holds. Call this when no task is running.
  void settle(std::span<const Slot> slots);
  /// Adds the int64 in `times` to a counter of the recorder, by the time that the call is settled.
  void count(int counter, Slot times, const Context& context);
  [[noreturn]] void fail(int fault) const;

  /// After a failure: waits for the work in flight, whatever becomes of it.
  void drain();

  /// The tuner learns from the calls that have used this frame whether threads speed them up.
  ThreadingTuner tuner;
  Dispatch dispatch;

  /// Null unless the call is counted.
  Recorder* recorder = nullptr;
  bool is_timed() const { return recorder != nullptr && recorder->is_timed(); }

 private:
  void copy(Slot from, Cell& to, std::int64_t offset, std::int64_t size, const Context& context);
  /// Whether the slot's value can become `size` bytes long where it lies, and be overwritten there.
  bool is_reusable(Slot slot, DeviceId device, std::int64_t size) const;
  std::byte* download(Slot slot, const Context& context);
  /// Reads those of the slots' values and of the counts that `device` has made.
  void bring_home(DeviceId device, std::span<const Slot> slots, std::span<const LateCount> counts,
                  const Context& context);
  void record_transfer(Slot slot, DeviceId device, Lane lane, const Context& context,
                       const DeviceTiming& timing);

  const Program& program_;
  const Devices& devices_;
  std::shared_ptr<Pool> pool_;
  /// Holds the slots that have an offset.
  Ref arena_;
  /// Where those slots point.
  const std::byte* arena_start_ = nullptr;
  std::vector<Ref> slots_;
  std::vector<std::int64_t> symbols_;
  std::vector<StatusBuffer> statuses_;
};

}  // namespace cleave::runtime
