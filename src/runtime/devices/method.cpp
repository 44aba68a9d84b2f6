#include "runtime/devices/method.h"

#include <algorithm>

#include "runtime/custom_ops/arguments.h"
#include "support/small_array.h"

namespace cleave::runtime {
namespace {

using Arguments = std::span<const std::int64_t>;

CleaveMatrices evaluate(const DeviceMatrices& matrices, Arguments arguments) {
  return {.offset = matrices.offset.evaluate(arguments),
          .pitch = matrices.pitch.evaluate(arguments),
          .stride = matrices.stride.evaluate(arguments),
          .by_columns = matrices.by_columns ? 1 : 0,
          .dtype = code_of(matrices.dtype)};
}

CleaveProduct evaluate(const DeviceProduct& product, Arguments arguments) {
  return {.struct_size = sizeof(CleaveProduct),
          .batch = product.batch.evaluate(arguments),
          .rows = product.rows.evaluate(arguments),
          .columns = product.columns.evaluate(arguments),
          .terms = product.terms.evaluate(arguments),
          .left = evaluate(product.left, arguments),
          .right = evaluate(product.right, arguments),
          .result = evaluate(product.result, arguments)};
}

}  // namespace

void find_functions(DeviceMethods& methods, const DeviceModule& module) {
  for (DeviceMethod& method : methods) {
    for (DevicePass& pass : method.passes) pass.function = module.function(pass.name);
  }
}

const DeviceMethod* choose_method(const DeviceMethods& methods, std::span<const std::int64_t> scalars) {
  const auto found = std::ranges::find_if(
      methods, [&](const DeviceMethod& method) { return method.applies.evaluate(scalars.subspan(1)) > 0; });
  return found == methods.end() ? nullptr : &*found;
}

void run_method(const DeviceMethod& method, Device& device, DeviceBuffers buffers,
                std::span<const std::int64_t> scalars, DeviceTiming* timing, const DeviceBuffer* gate) {
  const Arguments arguments = scalars.subspan(1);
  std::vector<DeviceBuffer> scratch;
  scratch.reserve(method.scratch.size());
  for (const Dim& bytes : method.scratch) scratch.push_back(device.allocate(bytes.evaluate(arguments)));
  const auto buffer = [&](int number) {
    if (number == kGateBuffer) return gate;
    return number < std::ssize(buffers) ? buffers[number] : &scratch[number - buffers.size()];
  };

  if (const std::optional<DeviceProduct>& product = method.product) {
    device.multiply(evaluate(*product, arguments), *buffer(product->left.buffer),
                    *buffer(product->right.buffer), *buffer(product->result.buffer), timing);
  }
  for (const DevicePass& pass : method.passes) {
    SmallArray<const DeviceBuffer*> used(pass.buffers.size());
    SmallArray<const DeviceBuffer*> written(pass.written.size());
    std::ranges::transform(pass.buffers, used.data(), buffer);
    std::ranges::transform(pass.written, written.data(), buffer);
    device.launch(pass.function, pass.groups.evaluate(arguments), pass.group_size, used.span(), scalars,
                  written.span(), timing);
  }
}

}  // namespace cleave::runtime
