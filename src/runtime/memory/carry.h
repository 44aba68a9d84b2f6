#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "runtime/memory/block_order.h"
#include "runtime/memory/memory.h"
#include "runtime/program.h"
#include "tensor/tensor.h"

namespace cleave::runtime {

/// The bytes of a value between calls, on each device that has them.
class Resident {
 public:
  Resident() = default;
  /// `home` is the device that made the cell, or null for the host.
  Resident(Ref cell, std::shared_ptr<Device> home, BlockOrder order = {});
  Resident(Resident&&) = default;
  /// This swaps the two, because a cell must be released before its pool.
  Resident& operator=(Resident&& other) noexcept;
  ~Resident() = default;

  explicit operator bool() const { return static_cast<bool>(cell_); }
  /// Returns a reference to the value, for a call that reads it.
  Ref lend() const;
  BlockOrder order() const { return order_; }
  /// Copies it into a tensor of its size, in row-major order.
  void read(Tensor& to) const;
  /// Copies it within the device that made it, which is not the host.
  void copy_out(ForeignMemory to) const;

 private:
  std::shared_ptr<Pool> pool_;
  std::shared_ptr<Device> home_;
  Ref cell_;
  BlockOrder order_;
};

/// An output that a later call takes as an input.
struct Carry {
  std::size_t input = 0;
  std::size_t output = 0;
  /// If there is one, it stands for the input, whose tensor gives only the type.
  const Resident* given = nullptr;
  /// Set by the call.
  Resident made;
};

struct Carries {
  std::vector<Carry> list;
  /// Whether the call also returns the carried outputs. If not, their tensors hold only types, and no memory.
  bool are_returned = false;
};

/// The inputs that a caller has on the program's devices, and the outputs that it wants there.
struct Ports {
  /// Its tensor gives only the type.
  struct Input {
    std::size_t index = 0;
    DeviceId device = kHost;
    ForeignMemory memory;
  };
  struct Output {
    std::size_t index = 0;
    DeviceId device = kHost;
    /// Set by the call if that device made it. Its tensor then gives only the type.
    Resident kept;
  };

  std::vector<Input> inputs;
  std::vector<Output> outputs;
  /// The number of the graph's outputs. If the program has more results, those describe sequences or
  /// optionals, and the call then returns every output on the host.
  std::size_t output_count = 0;
};

}  // namespace cleave::runtime
