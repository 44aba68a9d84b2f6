#include "runtime/executable.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "runtime/footprint.h"
#include "runtime/scheduler.h"
#include "support/error.h"

namespace cleave::runtime {
namespace {

/// `axes` is one of the program's two tables of outermost axes.
BlockOrder order_at(const std::map<int, int>& axes, std::size_t position, const Extents& shape) {
  const auto found = axes.find(static_cast<int>(position));
  return found == axes.end() ? BlockOrder() : BlockOrder::with_outermost(shape, found->second);
}

/// Returns the slots that anything but a device's kernel reads.
std::set<Slot> slots_read_on_host(const Program& program) {
  std::set<Slot> slots(program.body.results.begin(), program.body.results.end());
  for_each_step(program.body, [&](const Step& step) {
    if (const auto* launch = step.as<Launch>(); launch != nullptr && launch->device != kHost) return;
    for (const Slot slot : slots_read_directly(step)) slots.insert(slot);
  });
  return slots;
}

}  // namespace

Executable::Executable(Program program, Devices devices, std::shared_ptr<Store> store)
    : program_(std::move(program)), devices_(std::move(devices)), store_(std::move(store)) {
  const std::set<Slot> on_host = slots_read_on_host(program_);
  for (Slot slot = 0; slot < std::ssize(program_.slots); ++slot) {
    const std::optional<Tensor>& constant = program_.slots[slot].constant;
    constants_.push_back(constant ? store_->cell_of(*constant, on_host.contains(slot)) : Ref());
  }
  const std::vector<Slot>& results = program_.body.results;
  for (auto result = results.begin(); result != results.end(); ++result) {
    last_uses_.push_back(std::find(result + 1, results.end(), *result) == results.end());
  }
}

std::vector<Tensor> Executable::run(std::span<const Tensor> inputs, Workers& workers,
                                    const std::atomic<bool>& stop, RunStats* run_stats, Carries* carries,
                                    Ports* ports) {
  Ports on_host;
  Ports& ported = ports != nullptr ? *ports : on_host;
  Carries none;
  Carries& carried = carries != nullptr ? *carries : none;
  const Heap::Call call(*store_->heap());
  std::unique_ptr<Frame> frame = acquire_frame();
  std::optional<Recorder> recorder;
  frame->recorder = run_stats != nullptr ? &recorder.emplace(*run_stats, program_, devices_) : nullptr;
  std::vector<Tensor> outputs;
  try {
    frame->take_arena();
    frame->dispatch.begin_call();
    pass_in(*frame, inputs, carried, ported);
    run_body(program_, *frame, workers, stop);
    frame->dispatch.flush();
    outputs = pass_out(*frame, carried, ported);
    if (recorder) recorder->finish();
  } catch (const InvalidSizes& invalid) {
    frame->drain();
    reject("{}", invalid.message);
  } catch (const Error& error) {
    frame->drain();
    // Sizes that overflow are a model's mistake when it is compiled, but here they came from its data.
    throw error.kind() == ErrorKind::Invalid ? Error(ErrorKind::RunFailed, error.what()) : error;
  } catch (...) {
    frame->drain();
    throw;
  }
  frame->leave_arena();
  const std::lock_guard guard(frames_lock_);
  idle_frames_.push_back(std::move(frame));
  return outputs;
}

std::unique_ptr<Frame> Executable::acquire_frame() {
  {
    const std::lock_guard guard(frames_lock_);
    if (!idle_frames_.empty()) {
      std::unique_ptr<Frame> frame = std::move(idle_frames_.back());
      idle_frames_.pop_back();
      return frame;
    }
  }
  return std::make_unique<Frame>(program_, devices_, constants_, store_->heap());
}

void Executable::pass_in(Frame& frame, std::span<const Tensor> inputs, const Carries& carries,
                         const Ports& ports) const {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Slot slot = program_.parameters[i];
    const Shape& shape = program_.slots[slot].shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (const auto symbol = shape[axis].symbol()) frame.symbols()[symbol->id] = inputs[i].shape()[axis];
    }
    frame.borrow(slot, inputs[i]);
  }
  for (const auto& [index, device, memory] : ports.inputs)
    frame[program_.parameters[index]] =
        frame.adopt(device, devices_[device]->copy_in(memory, inputs[index].byte_size()));
  for (const Carry& carry : carries.list) {
    const Slot slot = program_.parameters[carry.input];
    if (carry.given != nullptr) frame[slot] = carry.given->lend();
    frame.reorder(slot, carry.given != nullptr ? carry.given->order() : BlockOrder(),
                  order_at(program_.parameter_axes, carry.input, inputs[carry.input].shape()));
  }
  for (const auto& [index, axis] : program_.parameter_axes) {
    if (std::ranges::count(carries.list, static_cast<std::size_t>(index), &Carry::input) == 0)
      frame.reorder(program_.parameters[index], {}, BlockOrder::with_outermost(inputs[index].shape(), axis));
  }
}

std::vector<Tensor> Executable::pass_out(Frame& frame, Carries& carries, Ports& ports) const {
  const Block& body = program_.body;
  std::vector<Tensor> outputs;
  outputs.reserve(body.results.size());
  for (auto& [index, device, kept] : ports.outputs) {
    if (body.results.size() == ports.output_count && frame[body.results[index]]->home == device &&
        !program_.result_axes.contains(static_cast<int>(index)))
      kept = frame.keep(body.results[index]);
  }
  const auto is_returned = [&](std::size_t i) {
    const auto keeps_it = [&](const Ports::Output& port) { return port.index == i && port.kept; };
    return (carries.are_returned || std::ranges::count(carries.list, i, &Carry::output) == 0) &&
           std::ranges::none_of(ports.outputs, keeps_it);
  };
  if (devices_.size() > 1) {
    std::vector<Slot> returned;
    for (std::size_t i = 0; i < body.results.size(); ++i) {
      if (is_returned(i)) returned.push_back(body.results[i]);
    }
    frame.settle(returned);
  }
  for (std::size_t i = 0; i < body.results.size(); ++i) {
    const Slot slot = body.results[i];
    Extents shape(program_.result_shapes[i].size());
    std::ranges::transform(program_.result_shapes[i], shape.begin(),
                           [&](const Dim& dim) { return frame.evaluate(dim); });
    const BlockOrder order = order_at(program_.result_axes, i, shape);
    for (Carry& carry : carries.list) {
      if (carry.output == i) carry.made = frame.keep(slot, order);
    }
    outputs.emplace_back(program_.slots[slot].dtype, std::move(shape),
                         is_returned(i) ? frame.take_out(slot, last_uses_[i], order) : nullptr);
  }
  for (const Slot slot : body.releases) frame[slot].reset();
  return outputs;
}

}  // namespace cleave::runtime
