#include "runtime/dispatch.h"

#include "runtime/footprint.h"
#include "support/error.h"

namespace cleave::runtime {

Dispatch::Dispatch(const Program& program, const Devices& devices)
    : devices_(devices), lost_runs_(devices.size()) {
  if (!has_devices()) return;
  readers_.resize(program.slots.size(), kUnread);
  const auto read = [&](const std::vector<Slot>& slots, DeviceId device) {
    for (const Slot slot : slots)
      readers_[slot] = readers_[slot] == kUnread || readers_[slot] == device ? device : kSeveral;
  };
  // Sizes and predicates are left out. The host waits for those before it launches anything more.
  for_each_step(program.body, [&](const Step& step) {
    if (const auto* launch = step.as<Launch>()) read(launch->inputs, launch->device);
    if (const auto* op = step.as<CustomOp>()) read(op->site.inputs, op->device);
    if (const auto* call = step.as<Call>()) read(call->site.inputs, kHost);
    if (const auto* native = step.as<Native>()) read(native->inputs, kHost);
  });
}

void Dispatch::begin_call() {
  for (std::size_t id = 1; id < devices_.size(); ++id) {
    if (devices_[id]) lost_runs_[id] = devices_[id]->lost_runs();
  }
}

void Dispatch::note_made(Slot slot, DeviceId device) const {
  if (device != kHost && readers_[slot] != kUnread && readers_[slot] != device)
    devices_[device]->expect_read();
}

void Dispatch::flush_devices() const {
  for (std::size_t id = 1; id < devices_.size(); ++id) {
    if (!devices_[id]) continue;
    devices_[id]->flush();
    if (devices_[id]->lost_runs() != lost_runs_[id]) fail_run("{}", devices_[id]->last_refusal());
  }
}

}  // namespace cleave::runtime
