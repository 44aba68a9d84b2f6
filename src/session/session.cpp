#include "session/session.h"

#include <algorithm>
#include <utility>

#include "partition/region_order.h"
#include "runtime/custom_ops/custom_ops.h"
#include "runtime/devices/device.h"
#include "session/select_outputs.h"
#include "session/trace.h"
#include "support/error.h"

namespace cleave::session {

EngineOptions engine_options(const plan::Plan& plan, const SessionOptions& options,
                             runtime::Plugins& plugins) {
  EngineOptions engine{.placement = plan.node_devices,
                       .threads = options.threads,
                       .reference = options.reference,
                       .count = options.stats,
                       .time = options.breakdown,
                       .trace = options.trace,
                       .listing = options.listing,
                       .timeout = options.timeout,
                       .any_size = options.any_size,
                       .custom_ops = std::make_shared<runtime::CustomOps>(plugins)};
  for (plan::DeviceId id = 1; id < std::ssize(plan.devices); ++id) {
    const bool is_delegate = plugins.delegate(plan.devices[id]) != nullptr;
    engine.devices.push_back(is_delegate ? nullptr : plugins.open(plan.devices[id]));
    if (is_delegate) std::ranges::replace(engine.placement, id, plan::kCpu);
  }
  for (plan::DeviceId id = 0; id < std::ssize(plan.devices); ++id) {
    const auto cap = plan.memory_caps.find(plan.devices[id]);
    if (cap == plan.memory_caps.end()) continue;
    if (id == plan::kCpu) engine.host_memory = cap->second;
    if (engine.devices[id]) engine.devices[id]->limit_memory(cap->second);
  }
  return engine;
}

Session::Session(SessionParts parts) : parts_(std::move(parts)), stream_(stream()) {}

Stream Session::stream() const { return {*parts_.engine, parts_.path}; }

graph::OutputSet Session::select_outputs(std::span<const std::string> names) const {
  return located(parts_.path, [&] { return session::select_outputs(*plan().graph, names); });
}

void Session::prepare(const graph::OutputSet& outputs) {
  located(parts_.path, [&] { parts_.engine->prepare(outputs); });
}

std::vector<NamedTensor> Session::name_outputs(std::span<const Tensor> outputs,
                                               const graph::OutputSet& wanted) const {
  return session::name_outputs(*plan().graph, outputs, wanted);
}

void Session::watch(std::vector<graph::Probe> probes) {
  parts_.engine->watch(
      std::make_shared<const graph::Graph>(in_region_order(parts_.engine->graph(), parts_.plan.partition)),
      std::move(probes));
}

std::string Session::trace() const { return trace_json(parts_.plan, parts_.engine->counts()); }

Breakdown Session::breakdown() const { return break_down(parts_.plan, parts_.engine->counts()); }

Stats Session::stats() const { return stats_of(parts_.plan, parts_.init_counts, parts_.engine->counts()); }

}  // namespace cleave::session
