#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/plugins.h"
#include "session/breakdown.h"
#include "session/engine.h"
#include "session/options.h"
#include "session/stats.h"
#include "session/stream.h"

namespace cleave::session {

/// Opens the plan's devices.
EngineOptions engine_options(const plan::Plan& plan, const SessionOptions& options,
                             runtime::Plugins& plugins);

/// What a session is made of, from a model or from a bundle.
struct SessionParts {
  /// Errors name the model by this path.
  std::string path;
  std::unique_ptr<runtime::Plugins> plugins;
  plan::Plan plan;
  /// This counts what the `init` region ran. It is empty if there is no such region.
  Counts init_counts;
  std::unique_ptr<Engine> engine;
};

/// A model that is split, placed and ready to be called. Several threads may call it at once.
class Session {
 public:
  explicit Session(SessionParts parts);

  /// These three functions use the session's own stream.
  std::vector<NamedTensor> run(std::span<const NamedTensor> inputs) { return stream_.run(inputs); }
  std::vector<Tensor> run(std::span<const Tensor> inputs, const CallOptions& options = {}) {
    return stream_.run(inputs, options);
  }
  std::vector<NamedTensor> state() const { return stream_.state(); }
  /// Makes a stream, which has a state of its own and shares the session's code and weights. The session must
  /// outlive it.
  Stream stream() const;
  std::vector<NamedTensor> name_outputs(std::span<const Tensor> outputs,
                                        const graph::OutputSet& wanted = {}) const;
  /// Returns the outputs of these names, with those that feed the state. Rejects a name that is no output's.
  graph::OutputSet select_outputs(std::span<const std::string> names) const;
  /// See `Engine::prepare`.
  void prepare(const graph::OutputSet& outputs = {});

  /// Makes later calls run these probes, and run their regions one after another. No call may be running.
  void watch(std::vector<graph::Probe> probes);

  const plan::Plan& plan() const { return parts_.plan; }
  /// Opens any device of this machine, whether or not the plan uses it.
  std::shared_ptr<runtime::Device> open_device(std::string_view name) const {
    return parts_.plugins->open(name);
  }
  bool has_opened_devices() const { return parts_.plugins->has_opened_devices(); }
  /// Says why its devices are slower than they could be. The list may grow in any call.
  std::vector<std::string> device_warnings() const { return parts_.plugins->warnings(); }
  /// Needs SessionOptions::stats.
  Stats stats() const;
  /// Needs SessionOptions::breakdown.
  Breakdown breakdown() const;
  /// Needs SessionOptions::trace. It is in Chrome's format.
  std::string trace() const;

 private:
  SessionParts parts_;
  Stream stream_;
};

}  // namespace cleave::session
