#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "plan/options.h"
#include "runtime/custom_ops/delegate.h"
#include "support/listing.h"

namespace cleave::session {

struct SessionOptions {
  plan::PlanOptions plan;
  /// Each plugin is given by its file or by its name.
  std::vector<std::string> plugins;
  /// 0 means one for each core that the process's CPU quota can keep busy.
  int threads = 0;
  /// Uses the interpreter, and no device.
  bool reference = false;
  /// Refuses the ops that cannot run when the session opens, and not in its first call.
  bool checks_ops = false;
  /// Checks when the session opens that the model can run, and compiles for all open sizes in the first call.
  bool any_size = false;
  /// Compiles in the counters that `Session::stats` needs.
  bool stats = false;
  /// Times each kernel, for `Session::breakdown`.
  bool breakdown = false;
  /// Keeps the events that `Session::trace` needs.
  bool trace = false;
  /// This callback receives the compiler's listings, during the calls that compile.
  Listing listing;
  /// The longest that one call may run.
  std::optional<std::chrono::duration<double>> timeout;
  /// These are the caller's delegates, by their names as devices.
  std::map<std::string, runtime::DelegateFactory> delegates;
};

/// `options.plan`, with the session's threads and timeout.
plan::PlanOptions plan_options_of(const SessionOptions& options);

}  // namespace cleave::session
