#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "runtime/frame.h"
#include "runtime/memory/store.h"
#include "runtime/program.h"
#include "runtime/threads/workers.h"

namespace cleave::runtime {

/// A program that is ready to run, with the frames that its calls reuse. Several threads may call it at once.
class Executable {
 public:
  /// The program's code must be loaded.
  Executable(Program program, Devices devices, std::shared_ptr<Store> store = std::make_shared<Store>());

  /// The inputs must have the types of the program's parameters. No output shares memory with anything else.
  /// It throws Stopped soon after `stop` is set, and adds what ran to `run_stats` unless that is null.
  /// An output's memory returns to the pool that it came from when its last copy is destroyed.
  std::vector<Tensor> run(std::span<const Tensor> inputs, Workers& workers, const std::atomic<bool>& stop,
                          RunStats* run_stats, Carries* carries = nullptr, Ports* ports = nullptr);

 private:
  std::unique_ptr<Frame> acquire_frame();
  void pass_in(Frame& frame, std::span<const Tensor> inputs, const Carries& carries,
               const Ports& ports) const;
  std::vector<Tensor> pass_out(Frame& frame, Carries& carries, Ports& ports) const;

  Program program_;
  Devices devices_;
  std::shared_ptr<Store> store_;
  std::vector<Ref> constants_;
  /// For each result, whether no later result is the same slot.
  std::vector<bool> last_uses_;
  SpinLock frames_lock_;
  std::vector<std::unique_ptr<Frame>> idle_frames_;
};

}  // namespace cleave::runtime
