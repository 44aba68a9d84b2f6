#include "api/planning.h"

#include <utility>

#include "lower/lower.h"

namespace cleave::api {
namespace {

place::Config config_of(const Model& model, const PlanOptions& options) {
  place::Config config = options.config ? place::read_config(*options.config) : place::Config();
  config.saved = model.devices;
  if (options.device) place::set_default_device(config, *options.device);
  for (const std::string& assignment : options.places) place::add_override(config, assignment);
  return config;
}

place::Machine machine_of(const graph::Graph& graph, runtime::Plugins& plugins) {
  const auto list_devices = [&plugins] {
    std::vector<place::Machine::Device> present;
    for (const runtime::DeviceInfo& device : plugins.devices()) {
      if (device.unavailable.empty()) present.push_back({device.name, device.is_gpu});
    }
    return present;
  };
  const auto has_kernel = [&graph](const graph::Node& node, std::string_view) {
    return !lower::is_host_only(graph, node);
  };
  return {list_devices, has_kernel};
}

place::Plan plan_with(std::vector<graph::Type> types, const Model& model, const PlanOptions& options,
                      runtime::Plugins& plugins) {
  return place::make_plan(model.graph, std::move(types), config_of(model, options),
                          machine_of(*model.graph, plugins), options.depth ? options.depth : model.depth);
}

}  // namespace

place::Plan plan_model(const Model& model, const PlanOptions& options, runtime::Plugins& plugins) {
  return plan_with(lower::infer_types(*model.graph), model, options, plugins);
}

place::Plan plan_without_types(const Model& model, const PlanOptions& options, runtime::Plugins& plugins) {
  std::vector<graph::Type> stated;
  stated.reserve(model.graph->values.size());
  for (const graph::Value& value : model.graph->values) stated.push_back(value.type);
  return plan_with(std::move(stated), model, options, plugins);
}

}  // namespace cleave::api
