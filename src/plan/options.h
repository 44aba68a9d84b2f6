#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "runtime/custom_ops/delegate.h"

namespace cleave::plan {

/// The inputs of each call, in the graph's order.
using Calls = std::vector<std::vector<Tensor>>;

/// Asks a delegate for the types of a region's outputs. What it does not know is left unset.
using TypeInference = std::function<std::vector<graph::Type>(const runtime::DelegatedRegion&)>;

/// What a user may ask of a plan.
struct PlanOptions {
  std::optional<std::filesystem::path> config;
  /// The config may be given as text instead of as a file.
  std::optional<std::string> config_json;
  /// Overrides the config's default.
  std::optional<std::string> device;
  /// Each has the form "PATTERN=DEVICE", and overrides the config's regions.
  std::vector<std::string> places;
  std::optional<int> depth;
  /// Plans for the devices that this file describes.
  std::optional<std::filesystem::path> profile;
  /// Each caps a device's memory, as "cuda:0=6GiB" does.
  std::vector<std::string> memory;
  /// Names the delegate that runs the ops that cleave lacks.
  std::optional<std::string> fallback;
  /// These are of the delegates that can infer types, by their names.
  std::map<std::string, TypeInference> type_inferences;
  /// Gives typical calls, if costs or sizes are needed. Without any, `auto` estimates from the declared
  /// shapes.
  std::function<Calls(const graph::Graph&)> sample_calls;
  /// These apply to the runs that `auto` measures. A Session sets them to its own.
  int threads = 0;
  std::optional<std::chrono::duration<double>> timeout;
};

}  // namespace cleave::plan
