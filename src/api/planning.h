#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "api/model.h"
#include "place/plan.h"
#include "runtime/plugins.h"

namespace cleave::api {

struct PlanOptions {
  std::optional<std::filesystem::path> config;
  /// Overrides the config's default.
  std::optional<std::string> device;
  /// "PATTERN=DEVICE". They override the config's regions.
  std::vector<std::string> places;
  std::optional<int> depth;
};

/// The model's regions, each with a device and the types of its inputs and outputs.
place::Plan plan_model(const Model& model, const PlanOptions& options, runtime::Plugins& plugins);

/// The same, with only the types that the file states. That is enough to run it, and spares a lowering.
place::Plan plan_without_types(const Model& model, const PlanOptions& options, runtime::Plugins& plugins);

/// The model's graph, ready to be saved: both its nodes' ids and their places keep effects in order.
std::shared_ptr<const graph::Graph> ordered_graph(const Model& model, runtime::Plugins& plugins);

}  // namespace cleave::api
