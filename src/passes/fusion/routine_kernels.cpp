#include "passes/fusion/routine_kernels.h"

#include <algorithm>

#include "kernel/scan.h"
#include "kernel/sort.h"
#include "support/error.h"

namespace cleave::passes {
namespace {

constexpr int kOperandBuffer = 0;
constexpr int kResultBuffer = 1;

/// Gives each size as a constant or a parameter. It must be called before any other symbol is made.
Shape as_parameters(RoutineKernels& kernels, Shape sizes) {
  for (Dim& size : sizes) {
    if (size.is_constant()) continue;
    const auto place = std::ranges::find(kernels.arguments, size) - kernels.arguments.begin();
    if (place == std::ssize(kernels.arguments)) kernels.arguments.push_back(size);
    size = Symbol{static_cast<int>(place)};
  }
  kernel::Kernel& kernel = kernels.bench.kernel;
  kernel.symbol_count = kernel.parameter_count = static_cast<int>(kernels.arguments.size());
  return sizes;
}

/// A true element's position is the number of running counts that do not exceed its own number.
void add_nonzero(kernel::Workbench& bench, const Shape& shape, const Dim& count) {
  const Dim size = product(shape);
  const int counts = bench.add_scratch(DType::I64, size);
  add_scan(bench, {kOperandBuffer, counts, 1, size, 1});
  std::vector<kernel::Axis> axes;
  const Dim number = bench.add_loop(axes, count);
  const kernel::ExprId position = bench.count_leading(size, [&](const Dim& at) {
    return bench.apply(ir::ScalarOp::LessEqual, {bench.load(counts, at), bench.index(number)});
  });
  std::vector<kernel::Store> stores;
  for (const Dim& index : bench.unflatten(bench.lookup(position, size), shape))
    stores.push_back({kResultBuffer, (count * std::ssize(stores)) + number, bench.index(index)});
  bench.add_stage(axes, stores);
}

}  // namespace

bool is_routine_on_device(const ir::Instruction& instruction) {
  const auto* call = instruction.as<ir::Call>();
  return call != nullptr && !call->custom && instruction.device != ir::kHost;
}

RoutineKernels write_routine(const ir::Function& function, const ir::Instruction& call,
                             FunctionRef<std::int64_t(ir::ValueId)> constant) {
  const std::string& name = call.as<ir::Call>()->routine->name;
  const ir::Type& operand = function.type(call.operands[0]);
  const ir::Type& result = function.type(call.results[0]);
  const auto flag = [&](std::size_t i) { return constant(call.operands[i]) != 0; };
  const auto around = [&](std::int64_t axis) {
    const Shape& shape = operand.shape;
    return Shape{product(Shape(shape.begin(), shape.begin() + axis)), shape[axis],
                 product(Shape(shape.begin() + axis + 1, shape.end()))};
  };

  RoutineKernels kernels;
  kernels.bench.kernel.buffers = {operand.dtype, result.dtype};
  if (name == "running_sum") {
    const Shape sizes = as_parameters(kernels, around(constant(call.operands[1])));
    add_scan(kernels.bench, {kOperandBuffer, kResultBuffer, sizes[0], sizes[1], sizes[2], flag(2), flag(3)});
  } else if (name == "top_k") {
    const Shape rows = around(operand.rank() - 1);
    const Shape sizes = as_parameters(kernels, {rows[0], rows[1], result.shape.back()});
    add_sort(kernels.bench, {kOperandBuffer, sizes[0], sizes[1], sizes[2], flag(2)}, kResultBuffer);
  } else if (name == "nonzero") {
    const Dim count = as_parameters(kernels, {result.shape.back()})[0];
    add_nonzero(kernels.bench, as_parameters(kernels, operand.shape), count);
  } else {
    bug("the routine {} has no kernels", name);
  }
  return kernels;
}

}  // namespace cleave::passes
