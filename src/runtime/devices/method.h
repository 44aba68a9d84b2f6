#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/devices/device.h"
#include "tensor/dim.h"

/// A method is one way to run a kernel on a device: a library's product, launches, or both. Its Dims are
/// functions of the kernel's arguments. Buffers are numbered in this order: the kernel's own, the status,
/// and the scratch buffers. A launch's gate has the number kGateBuffer.
namespace cleave::runtime {

constexpr int kGateBuffer = -1;

/// Where kernels report the first fault of a call.
struct DeviceStatus {
  static constexpr int kMostQuotes = 4;

  /// This is 0, or one more than the number of the fault.
  std::int32_t code = 0;
  /// If this is not 0, `quotes` holds the values of the fault's message, which the host cannot know.
  std::int32_t has_quotes = 0;
  std::array<std::int64_t, kMostQuotes> quotes{};
};

/// A pass is one launch.
struct DevicePass {
  /// This is the name of the function in the device's source.
  std::string name;
  DeviceFunction function;
  int group_size = 1;
  Dim groups;
  std::vector<int> buffers;
  /// These are the buffers that the launch may change.
  std::vector<int> written;
};

/// See CleaveMatrices.
struct DeviceMatrices {
  int buffer = 0;
  DType dtype = DType::F32;
  Dim offset;
  Dim pitch;
  Dim stride;
  bool by_columns = false;
};

/// See CleaveProduct.
struct DeviceProduct {
  Dim batch;
  Dim rows;
  Dim columns;
  Dim terms;
  DeviceMatrices left;
  DeviceMatrices right;
  DeviceMatrices result;
};

struct DeviceMethod {
  /// This is positive for the sizes at which the method can be used, and is worthwhile.
  Dim applies;
  /// This holds the size in bytes of each temporary buffer, which lasts only while the method runs.
  std::vector<Dim> scratch;
  /// If this is set, the device's library computes the product before the passes run.
  std::optional<DeviceProduct> product;
  std::vector<DevicePass> passes;
};

/// The methods are in order of preference.
using DeviceMethods = std::vector<DeviceMethod>;

/// Gives each pass its function.
void find_functions(DeviceMethods& methods, const DeviceModule& module);

/// Returns the first method that applies, or null if there is nothing to do. `scalars` holds the number of
/// the kernel's first fault, and then its arguments.
const DeviceMethod* choose_method(const DeviceMethods& methods, std::span<const std::int64_t> scalars);

/// Queues the method's work. `buffers` are the kernel's inputs, its outputs and the status. A library's
/// product ignores the gate.
void run_method(const DeviceMethod& method, Device& device, DeviceBuffers buffers,
                std::span<const std::int64_t> scalars, DeviceTiming* timing = nullptr,
                const DeviceBuffer* gate = nullptr);

}  // namespace cleave::runtime
