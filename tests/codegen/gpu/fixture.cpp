#include "codegen/gpu/fixture.h"

#include <random>

#include "codegen/gpu/build.h"
#include "testing/devices.h"

namespace cleave {

Dim Sketch::parameter(std::int64_t value) {
  parameters.push_back(value);
  ++kernel.parameter_count;
  return Symbol{kernel.symbol_count++, value >= 0};
}

Symbol Sketch::axis(const Dim& extent) { return kernel.axes.emplace_back(inner(extent)).index; }

kernel::Axis Sketch::inner(const Dim& extent) { return {Symbol{kernel.symbol_count++}, extent}; }

int Sketch::input(const Tensor& tensor) {
  tensors.push_back(tensor);
  kernel.buffers.push_back(tensor.dtype());
  return kernel.input_count++;
}

int Sketch::output(DType type, std::int64_t size, double fill) {
  tensors.push_back(Tensor::from_doubles(type, {size}, {fill}));
  kernel.buffers.push_back(type);
  return static_cast<int>(tensors.size()) - 1;
}

Sketch::Id Sketch::add(DType type, decltype(kernel::Expr::node) node) {
  kernel.exprs.push_back({type, std::move(node)});
  return static_cast<Id>(kernel.exprs.size()) - 1;
}

Sketch::Id Sketch::load(int buffer, const Dim& offset) {
  return add(compute_type(kernel.buffers[buffer]), kernel::Load{buffer, offset});
}

Sketch::Id Sketch::apply(ir::ScalarOp op, std::vector<Id> operands) {
  const DType type = is_comparison(op) ? DType::Bool : kernel.exprs[operands.back()].type;
  return add(type, kernel::Apply{op, std::move(operands)});
}

Sketch::Id Sketch::reduction(ir::ReduceOp op, std::vector<kernel::Axis> axes, Id operand) {
  return add(finds_position(op) ? DType::I64 : kernel.exprs[operand].type,
             kernel::Reduction{op, std::move(axes), operand});
}

Symbol Sketch::lookup(Id index, const Dim& extent) {
  const Symbol symbol{kernel.symbol_count++};
  add(DType::I64, kernel::Lookup{symbol, index, extent, kernel.fault_count++});
  return symbol;
}

void OnDevice::SetUp() {
  if (is_absent_gpu(GetParam())) GTEST_SKIP() << failure_of([&] { plugins.open(GetParam()); });
  device = plugins.open(GetParam());
}

std::int32_t OnDevice::run(Sketch& sketch, std::int32_t status) {
  run(sketch, {codegen::gpu::single_launch(sketch.kernel)}, status);
  return status;
}

runtime::DeviceMethod OnDevice::run_best(Sketch& sketch, std::int32_t expected_status) {
  std::int32_t status = 0;
  runtime::DeviceMethod method =
      run(sketch,
          codegen::gpu::recipes_for(sketch.kernel, [&](DType type) { return device->can_multiply(type); }),
          status);
  EXPECT_EQ(status, expected_status);
  return method;
}

runtime::DeviceMethod OnDevice::run(Sketch& sketch, const std::vector<codegen::gpu::Recipe>& recipes,
                                    std::int32_t& status) {
  codegen::gpu::ModuleDraft module(device->language());
  // A gate puts a branch before every barrier, so the tests' kernels have one. Those of models mostly do not.
  const std::int64_t open = 1;
  const runtime::DeviceBuffer gate = device->upload(&open, sizeof open);
  module.add(sketch.kernel, recipes, /*is_gated=*/true);
  runtime::DeviceMethods methods = module.kernels().front();
  find_functions(methods, device->build(module.source()));

  // Each tensor is followed by bytes that no store may change, and that read as NaN or -1.
  const std::vector<unsigned char> fence(256, 0xff);
  std::vector<runtime::DeviceBuffer> buffers;
  for (const Tensor& tensor : sketch.tensors) {
    buffers.push_back(device->allocate(tensor.byte_size() + std::ssize(fence)));
    device->upload(buffers.back(), tensor.data(), tensor.byte_size());
    device->upload(buffers.back(), fence.data(), std::ssize(fence), tensor.byte_size());
  }
  buffers.push_back(device->allocate(sizeof status));
  device->upload(buffers.back(), &status, sizeof status);

  std::vector<const runtime::DeviceBuffer*> arguments(buffers.size());
  for (std::size_t i = 0; i < buffers.size(); ++i) arguments[i] = &buffers[i];
  std::vector<std::int64_t> scalars = sketch.parameters;
  scalars.insert(scalars.begin(), kFirstFault);
  const runtime::DeviceMethod* method = choose_method(methods, scalars);
  if (method != nullptr) run_method(*method, *device, arguments, scalars, nullptr, &gate);

  for (std::size_t i = sketch.kernel.input_count; i < sketch.tensors.size(); ++i) {
    Tensor& tensor = sketch.tensors[i];
    std::vector<unsigned char> after(fence.size());
    device->download(tensor.data(), buffers[i], tensor.byte_size());
    device->download(after.data(), buffers[i], std::ssize(after), tensor.byte_size());
    EXPECT_TRUE(after == fence) << "a store went past the end of buffer " << i << " in" << module.source();
  }
  device->download(&status, buffers.back(), sizeof status);
  return method != nullptr ? *method : runtime::DeviceMethod();
}

Tensor small_numbers(DType type, std::int64_t size, unsigned seed) {
  std::minstd_rand random(seed);
  std::vector<std::int64_t> values(size);
  for (std::int64_t& value : values) value = static_cast<std::int64_t>(random() % 9) - 4;
  return Tensor::from_integers(type, {size}, values);
}

}  // namespace cleave
