#include "runtime/calls.h"

#include <algorithm>

#include "runtime/custom_ops/call.h"
#include "runtime/routines/library.h"
#include "support/error.h"

namespace cleave::runtime {
namespace {

struct Caller {
  const CallSite& site;
  const Program& program;
  Frame& frame;
  const Context& context;

  Operand input(std::size_t i) const {
    return {program.slots[site.inputs[i]].dtype, evaluate(site.input_shapes[i], frame.symbols())};
  }

  void allocate_output(std::size_t i, DeviceId device, const Operand& result) const {
    const SlotInfo& info = program.slots[site.outputs[i]];
    for (std::size_t axis = 0; axis < std::min(info.shape.size(), result.shape.size()); ++axis) {
      const std::optional<Symbol> symbol = info.shape[axis].symbol();
      if (symbol && std::ranges::count(site.symbols, *symbol) != 0)
        frame.symbols()[symbol->id] = result.shape[axis];
    }
    const Extents shape = evaluate(info.shape, frame.symbols());
    if (result.dtype != info.dtype || result.shape != shape) {
      fail_run("gave {}{}, but its type is {}{}", name_of(result.dtype), to_string(result.shape),
               name_of(info.dtype), to_string(shape));
    }
    frame[site.outputs[i]] = frame.allocate(device, element_count(shape) * size_of(info.dtype));
  }

  void on_host(FunctionRef<void()> work) const {
    if (!frame.is_timed()) return work();
    RunStats::Event event = Recorder::begin(context, kHost, "routine", 0);
    work();
    frame.recorder->end(std::move(event));
  }

  void run_routine(const Routine& routine, Workers& workers) const {
    std::vector<Tensor> inputs;
    for (std::size_t i = 0; i < site.inputs.size(); ++i) {
      // The slot outlives the call, so the tensor need not own its bytes.
      const std::shared_ptr<std::byte> bytes(std::shared_ptr<void>(), frame.on_host(site.inputs[i], context));
      Operand type = input(i);
      inputs.emplace_back(type.dtype, std::move(type.shape), bytes);
    }
    std::vector<Tensor> outputs;
    const auto* divisible = routine.run.target<routines::Divisible>();
    on_host([&] { outputs = divisible != nullptr ? divisible->run(inputs, &workers) : routine.run(inputs); });
    if (outputs.size() != site.outputs.size())
      fail_run("gave {} results, not {}", outputs.size(), site.outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      allocate_output(i, kHost, {outputs[i].dtype(), outputs[i].shape()});
      std::ranges::copy(outputs[i].bytes(), frame.on_host(site.outputs[i], context));
    }
  }

  void run_custom(const CustomCall& custom, DeviceId device, Workers& workers) const {
    if (frame.recorder != nullptr) frame.recorder->count_launch(device);
    Operands inputs;
    for (std::size_t i = 0; i < site.inputs.size(); ++i)
      inputs.emplace_back(input(i)).data = device == kHost ? frame.on_host(site.inputs[i], context) : nullptr;
    Operands outputs = custom.infer(inputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      allocate_output(i, device, outputs[i]);
      if (device == kHost) outputs[i].data = frame.on_host(site.outputs[i], context);
    }
    if (device == kHost) return on_host([&] { custom.run(inputs, outputs, &workers); });
    std::vector<const DeviceBuffer*> buffers;
    buffers.reserve(inputs.size() + outputs.size());
    for (const Slot slot : site.inputs) buffers.push_back(&frame.on_device(slot, device, context));
    for (const Slot slot : site.outputs) buffers.push_back(&frame.on_device(slot, device, context));
    DeviceTiming timing;
    custom.launch(inputs, outputs, frame.device(device), buffers, frame.is_timed() ? &timing : nullptr);
    if (frame.is_timed()) frame.recorder->end(Recorder::begin(context, device, "routine", 0), timing);
  }
};

/// An error names the call. What would be a model's mistake at compile time is a failure of the run here.
void run_at(const CallSite& site, FunctionRef<void()> work) {
  try {
    work();
  } catch (const Error& error) {
    throw Error(error.kind() == ErrorKind::Invalid ? ErrorKind::RunFailed : error.kind(), error.what())
        .at(site.origin);
  }
}

}  // namespace

void run_call(const Call& call, const Program& program, Frame& frame, Workers& workers,
              const Context& context) {
  run_at(call.site, [&] { Caller{call.site, program, frame, context}.run_routine(*call.routine, workers); });
}

void run_custom_op(const CustomOp& op, const Program& program, Frame& frame, Workers& workers,
                   const Context& context) {
  run_at(op.site, [&] { Caller{op.site, program, frame, context}.run_custom(*op.call, op.device, workers); });
}

}  // namespace cleave::runtime
