#include "driver/planning.h"

#include <map>
#include <set>
#include <utility>

#include "autoplace/describe_workload.h"
#include "autoplace/placer.h"
#include "driver/fallback.h"
#include "driver/sizing.h"
#include "graph/init.h"
#include "graph/weights.h"
#include "lower/lower.h"
#include "plan/files/config_export.h"
#include "plan/resolver.h"
#include "runtime/custom_ops/custom_ops.h"
#include "runtime/devices/drivers.h"
#include "session/state.h"
#include "support/error.h"

namespace cleave::driver {
namespace {

plan::Config config_of(const Model& model, const plan::PlanOptions& options) {
  plan::Config config = options.config ? plan::read_config(*options.config) : plan::Config();
  if (options.config_json) {
    if (options.config) reject("the config is given both as a file and as text; leave one out");
    config = plan::parse_config(*options.config_json, "config");
  }
  config.saved = model.devices;
  if (options.device) plan::set_default_device(config, *options.device);
  for (const std::string& assignment : options.places) plan::add_override(config, assignment);
  return config;
}

struct Ordered {
  std::shared_ptr<const graph::Graph> graph;
  graph::Effects effects;
};

Ordered order(const Model& model, const runtime::CustomOps& ops) {
  graph::Effects effects = graph::find_effects(
      *model.graph, [&](const graph::Node& node) { return ops.effect_of(node); }, model.precedence);
  if (effects.followed.empty() && effects.acting.empty() && !graph::has_init(*model.graph))
    return {model.graph, std::move(effects)};
  graph::Graph graph = *model.graph;
  located(model.path.string(), [&] { graph::settle_effects(graph, effects); });
  return {std::make_shared<const graph::Graph>(std::move(graph)), std::move(effects)};
}

/// Two nodes that look alike still create two resources, and a lookup in the empty one would not fail.
void warn_of_unshared_resources(const graph::Graph& graph, const runtime::CustomOps& ops,
                                std::vector<std::string>& warnings) {
  if (!graph::has_init(graph)) return;
  std::map<std::string, const graph::Node*> prepared;
  std::set<std::string> shared;
  for (const graph::Node& node : graph.body.nodes) {
    if (ops.effect_of(node) != graph::Effect::Creates) continue;
    if (graph::is_marked_init(node)) {
      prepared.emplace(node.op, &node);
      shared.insert(graph::resource_name(node));
    } else if (prepared.contains(node.op) && !shared.contains(graph::resource_name(node))) {
      warnings.push_back(
          fmt::format("node '{}' ({}) creates a resource of its own. To use that of init's '{}', give both "
                      "one shared_name",
                      node.name, node.op, prepared[node.op]->name));
    }
  }
}

/// Says why a card is reached through `device` and not through the plugin that is made for it. The text is
/// empty if that plugin has the card too.
std::string fallback_warning(const runtime::DeviceInfo& device, runtime::Plugins& plugins) {
  if (device.preferred_plugin.empty()) return "";
  std::string reason = "its driver does not list that card";
  for (const runtime::DeviceInfo& other : plugins.devices(device.preferred_plugin)) {
    if (!device.uuid.empty() && !other.uuid.empty() && other.uuid != device.uuid) continue;
    if (other.unavailable.empty()) return "";
    reason = other.unavailable;
  }
  return fmt::format("{} is used as {}, since {} is unavailable: {}", device.description, device.name,
                     device.preferred_plugin, reason);
}

std::vector<plan::Machine::Device> list_devices(runtime::Plugins& plugins,
                                                const std::optional<plan::Profile>& profile) {
  std::vector<plan::Machine::Device> present;
  if (profile) {
    for (const plan::DeviceProfile& device : profile->devices)
      present.push_back({device.name, device.is_gpu, device.memory_bytes});
    return present;
  }
  for (const runtime::DeviceInfo& device : plugins.devices()) {
    if (!device.unavailable.empty()) continue;
    present.push_back({device.name, device.is_gpu, device.memory_bytes, device.is_delegate, device.uuid,
                       fallback_warning(device, plugins)});
  }
  return present;
}

/// Returns whether the model is so small that running the compiler's passes does not noticeably delay
/// printing its plan.
bool is_small(const graph::Graph& graph) {
  constexpr std::int32_t kMostNodes = 4000;
  constexpr std::int64_t kMostBytes = 256 << 20;
  return graph.node_count <= kMostNodes && constant_bytes(graph) <= kMostBytes;
}

class Planner {
 public:
  Planner(const Model& model, const plan::PlanOptions& options, runtime::Plugins& plugins)
      : model_(model),
        options_(options),
        plugins_(plugins),
        ops_(plugins),
        ordered_(order(model, ops_)),
        config_(config_of(model, options)),
        profile_(options.profile ? std::optional(plan::read_profile(*options.profile)) : std::nullopt),
        machine_(machine()),
        limits_(options.memory, config_, machine_) {
    if (!config_.state.empty())
      ordered_.graph =
          std::make_shared<const graph::Graph>(session::with_state(*ordered_.graph, config_.state));
    if (options.fallback)
      ordered_.graph = fallback_.emplace(model, ordered_.graph, options, plugins, ops_).graph();
  }

  plan::Plan plan_to_show() { return account(decide(surveyed_draft()), is_small(*model_.graph)); }

  plan::Plan plan_to_run() {
    std::vector<graph::Type> stated;
    stated.reserve(model_.graph->values.size());
    for (const graph::Value& value : model_.graph->values) stated.push_back(value.type);
    return account(decide(draft_with(std::move(stated))), false);
  }

  Placed place() {
    if (!config_.default_device) plan::set_default_device(config_, plan::kAutoName);
    plan::Draft draft = surveyed_draft();
    plan::require_devices(draft.plan);
    Placed placed;
    placed.plan = account(
        located(model_.path.string(), [&] { return choose(std::move(draft), &placed.forecast); }), true);
    placed.config = plan::write_config(placed.plan, machine_, config_.state);
    return placed;
  }

  plan::Machine machine() {
    const auto has_kernel = [this](const graph::Node& node, std::string_view device) {
      if (plugins_.delegate(device)) return ops_.effect_of(node) == graph::Effect::Pure;
      if (const runtime::PluginOp* custom = ops_.find(node))
        return runtime::source_of(*custom->op, runtime::language_of(device, plugins_)) != nullptr;
      return !lower::is_host_only(*ordered_.graph, node);
    };
    plan::Machine machine{[this] { return list_devices(plugins_, profile_); }, has_kernel};
    if (runtime::has_inherited_a_driver())
      machine.name = "this process, which was forked after a driver had started and cannot use that driver,";
    if (profile_) machine.name = options_.profile->string();
    return machine;
  }

 private:
  plan::Draft draft_with(std::vector<graph::Type> types) {
    plan::Draft draft =
        plan::apply_rules(ordered_.graph, std::move(types), config_, machine_,
                          options_.depth ? options_.depth : model_.depth, std::move(ordered_.effects));
    if (fallback_) fallback_->claim(draft);
    warn_of_unshared_resources(*ordered_.graph, ops_, draft.plan.warnings);
    return draft;
  }

  plan::Draft surveyed_draft() {
    plan::Draft draft = draft_with({});
    add_sizes(draft.plan, calls(), options_, plugins_, ops_);
    return draft;
  }

  const plan::Calls& calls() {
    const graph::Graph& graph = *ordered_.graph;
    if (!calls_)
      calls_ = options_.sample_calls ? autoplace::with_first_state(graph, options_.sample_calls(graph))
                                     : plan::Calls();
    return *calls_;
  }

  plan::Plan choose(plan::Draft draft, autoplace::Forecast* forecast) {
    const autoplace::Sample sample = autoplace::sample_of(*model_.graph, calls());
    if (!sample.assumed.empty()) {
      draft.plan.warnings.push_back(
          fmt::format("auto assumes {}. --shape or --inputs gives the real sizes", sample.assumed));
    }
    return autoplace::choose_devices(
        std::move(draft), sample,
        {options_, plugins_, ops_, machine_, limits_, profile_ ? &*profile_ : nullptr}, forecast);
  }

  /// People plan for models that cannot run, and for devices that are not here. In those cases `auto` falls
  /// back to the cpu.
  plan::Plan decide(plan::Draft draft) {
    if (!draft.has_auto()) return plan::finish(std::move(draft));
    std::string obstacle =
        "a device that is pinned is not there to be measured, and --profile does not describe it";
    if (draft.plan.missing.empty()) {
      if (machine_.list_devices().empty()) return plan::finish(std::move(draft), "there is no other device");
      calls();  // A mistake in the inputs is not the model's.
      try {
        return choose(draft, nullptr);
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::Interrupted) throw;
        obstacle = error.what();
      }
    }
    draft.plan.warnings.push_back("auto chooses the cpu, since no costs are known: " + obstacle);
    return plan::finish(std::move(draft));
  }

  /// Finds each device's peak memory, which needs the compiler's passes. Unless the peaks will be shown, it
  /// does so only where a memory limit could be exceeded.
  plan::Plan account(plan::Plan plan, bool shows_peaks) {
    const bool matters = plan.devices.size() > 1 || limits_.has_caps();
    if (matters || shows_peaks) {
      const bool needs_calls = !autoplace::has_fixed_inputs(*plan.graph) && plan.missing.empty();
      const plan::Calls given = needs_calls ? calls() : plan::Calls();
      try {
        const autoplace::Sample sample = autoplace::sample_of(*plan.graph, given);
        if (sample.assumed.empty()) autoplace::find_peaks(plan, sample.types, ops_);
      } catch (const Error& error) {
        // A model that does not compile can still be planned. Running it will report the error.
        if (error.kind() == ErrorKind::Interrupted) throw;
      }
    }
    if (matters) limits_.require_fit(plan);
    plan.memory_caps = limits_.caps();
    return plan;
  }

  const Model& model_;
  const plan::PlanOptions& options_;
  runtime::Plugins& plugins_;
  runtime::CustomOps ops_;
  Ordered ordered_;
  plan::Config config_;
  std::optional<plan::Profile> profile_;
  plan::Machine machine_;
  plan::MemoryLimits limits_;
  std::optional<plan::Calls> calls_;
  std::optional<Fallback> fallback_;
};

}  // namespace

plan::Plan plan_model(const Model& model, const plan::PlanOptions& options, runtime::Plugins& plugins) {
  return Planner(model, options, plugins).plan_to_show();
}

plan::Plan plan_without_types(const Model& model, const plan::PlanOptions& options,
                              runtime::Plugins& plugins) {
  return Planner(model, options, plugins).plan_to_run();
}

Placed place_model(const Model& model, const plan::PlanOptions& options, runtime::Plugins& plugins) {
  return Planner(model, options, plugins).place();
}

void with_machine(const Model& model, const plan::PlanOptions& options, runtime::Plugins& plugins,
                  const std::function<void(const plan::Machine&)>& use) {
  use(Planner(model, options, plugins).machine());
}

std::shared_ptr<const graph::Graph> ordered_graph(const Model& model, runtime::Plugins& plugins) {
  const auto [graph, effects] = order(model, runtime::CustomOps(plugins));
  for (const auto& [id, earlier] : effects.follows) {
    if (earlier.back() < id) continue;
    unsupported(
        "{}: one file cannot keep both its regions' names and the order of its effects; convert the original "
        "model",
        model.path.string());
  }
  return graph;
}

}  // namespace cleave::driver
