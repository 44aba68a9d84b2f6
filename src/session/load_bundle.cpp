#include <algorithm>
#include <array>
#include <fstream>
#include <utility>

#include "bundle/container.h"
#include "bundle/contents.h"
#include "bundle/omit_outputs.h"
#include "bundle/processor.h"
#include "runtime/custom_ops/call.h"
#include "runtime/custom_ops/custom_ops.h"
#include "runtime/footprint.h"
#include "runtime/loader/load.h"
#include "runtime/routines/library.h"
#include "runtime/routines/streams.h"
#include "session/iterate/loop_probe.h"
#include "session/load_bundle.h"
#include "session/variant.h"
#include "support/error.h"
#include "support/text.h"

namespace cleave::session {
namespace {

void reject_compiler_options(const SessionOptions& options) {
  const plan::PlanOptions& plan = options.plan;
  if (plan.config || plan.config_json || plan.depth || plan.device || !plan.places.empty() || plan.profile ||
      !plan.memory.empty() || plan.fallback || !options.delegates.empty())
    reject(
        "a bundle's devices and state were fixed when it was compiled; give such options to `cleave "
        "compile`");
  if (options.reference || options.listing)
    reject(
        "a bundle has only machine code, so it can be neither interpreted nor listed; run the model itself");
}

graph::Graph noted_outline(const bundle::Contents& contents) {
  std::vector<std::string> shown;
  for (const bundle::Variant& variant : contents.variants) {
    if (!variant.shown.empty()) shown.push_back(variant.shown);
  }
  graph::Graph outline = contents.outline;
  for (graph::Node& node : outline.body.nodes) {
    if (node.control != graph::Control::None) node.attributes.emplace(kShownValues, shown);
  }
  return outline;
}

/// Returns the program with the best code that this processor can run.
runtime::Program for_this_processor(const bundle::Code& code) {
  runtime::Program program = code.program;
  const auto best =
      std::ranges::find_if(code.extensions, bundle::runs_here, &runtime::HostExtension::processor);
  if (best != code.extensions.end()) extend(program, *best);
  return program;
}

/// Rebuilds as much of the plan as statistics and traces read.
plan::Plan plan_of(const bundle::Contents& contents) {
  plan::Plan plan{.graph = std::make_shared<const graph::Graph>(noted_outline(contents)),
                  .devices = contents.devices,
                  .node_devices = contents.node_devices};
  const std::vector<graph::Node>& nodes = plan.graph->body.nodes;
  for (const bundle::Region& saved : contents.regions) {
    partition::Region& region =
        plan.partition.regions.emplace_back(partition::Region{saved.name, saved.kind, saved.block});
    for (const std::int32_t id : saved.nodes) region.nodes.push_back(&nodes.at(id));
    plan.placements.push_back({saved.device, "compiled into the bundle"});
  }
  for (const auto& [name, node] : contents.controls)
    plan.partition.main.steps.emplace_back(partition::Control{name, &nodes.at(node)});
  return plan;
}

/// Makes a bundle's programs ready to run.
class Loader {
 public:
  Loader(bundle::Contents contents, EngineOptions options)
      : contents_(std::make_shared<const bundle::Contents>(std::move(contents))),
        options_(std::move(options)) {
    // A missing plugin is named now, and not by the first call that needs it.
    for (const bundle::Variant& variant : contents_->variants) with_callees(variant.plain.program, {});
  }

  /// A call loads the one variant that it needs. A request without inputs loads all that have the same
  /// outputs as the first that serves it.
  Engine::Variants operator()(const VariantRequest& request) const {
    if (!request.probes.empty() && request.shown.empty())
      reject("values inside a bundle cannot be watched; run the model itself");
    Engine::Variants loaded;
    const bundle::Variant* first = nullptr;
    for (const bundle::Variant& saved : contents_->variants) {
      Signature signature{saved.inputs, saved.symbol_count, saved.guards};
      if (saved.shown != request.shown ||
          !std::ranges::includes(request.outputs.omitted, saved.outputs.omitted) ||
          (request.inputs && !signature.admits(*request.inputs)))
        continue;
      if (first == nullptr) first = &saved;
      if (request.inputs ? &saved != first : saved.outputs != first->outputs) continue;
      runtime::Program program =
          with_callees(for_this_processor(options_.count || options_.trace ? saved.counting : saved.plain),
                       request.probes);
      if (saved.outputs != request.outputs)
        bundle::omit_outputs(program, request.outputs, contents_->outline.output_names.size());
      loaded.push_back(load(std::move(signature), std::move(program), request));
    }
    if (!request.inputs || !loaded.empty()) return loaded;
    reject(
        "the bundle has no code for inputs of the types {}. If the model takes them, compile it with --shape",
        join(*request.inputs, ", ", [](const Tensor& input) { return describe(input); }));
  }

  Counts run_init(const std::shared_ptr<const graph::Graph>& outline) const {
    if (!contents_->init) return {};
    auto graph = std::make_shared<graph::Graph>(graph::Graph{.block_count = outline->block_count});
    graph->body.results.resize(contents_->init_outputs.size());
    EngineOptions counting = options_;
    counting.count = true;  // Its code is compiled to count.
    Engine engine(graph, counting, [&](const VariantRequest& request) {
      return Engine::Variants{load({}, with_callees(*contents_->init, {}), request)};
    });
    if (engine.run({}) != contents_->init_outputs)
      fail_run("init gives other values than it did when the bundle was compiled; compile it again");
    return engine.counts();
  }

 private:
  std::shared_ptr<Variant> load(Signature signature, runtime::Program program,
                                const VariantRequest& request) const {
    load_code(program, options_.devices);
    auto variant = std::make_shared<Variant>();
    variant->signature = std::move(signature);
    variant->outputs = request.outputs;
    variant->executable.emplace(std::move(program), options_.devices, request.store);
    return variant;
  }

  /// A bundle holds only the names of routines and custom ops. This finds their code.
  runtime::Program with_callees(runtime::Program program, std::span<const graph::Probe> probes) const {
    runtime::for_each_step(program.body, [&](runtime::Step& step) {
      auto* call = step.as<runtime::Call>();
      if (call != nullptr && call->routine->name != graph::kProbeRoutine) {
        call->routine = streams_->share(find_routine(call->routine->name), step.origin);
      } else if (call != nullptr && !probes.empty()) {
        call->routine = std::make_shared<const Routine>(routine_of(probes[0], {call->site.inputs.size()}));
      }
      if (auto* op = step.as<runtime::CustomOp>()) op->call = find_custom_op(step.origin);
    });
    return program;
  }

  static std::shared_ptr<const Routine> find_routine(const std::string& name) {
    std::optional<Routine> routine = runtime::routines::find(name);
    if (!routine)
      unsupported("the bundle calls '{}', which this cleave lacks; upgrade, or compile it again", name);
    return std::make_shared<const Routine>(*std::move(routine));
  }

  std::shared_ptr<const runtime::CustomCall> find_custom_op(std::int32_t origin) const {
    const graph::Node& node = contents_->outline.body.nodes.at(origin);
    if (options_.custom_ops->find(node) == nullptr)
      unsupported("node '{}' has the op '{}', which a plugin must supply: see --plugin", node.name, node.op);
    return std::make_shared<const runtime::CustomCall>(*options_.custom_ops, node);
  }

  std::shared_ptr<const bundle::Contents> contents_;
  EngineOptions options_;
  std::shared_ptr<runtime::routines::RandomStreams> streams_ =
      std::make_shared<runtime::routines::RandomStreams>();
};

}  // namespace

bool is_bundle(const std::filesystem::path& path) {
  std::array<char, 16> start{};
  // Reading a pipe would take its bytes from whoever reads it next.
  std::error_code ignored;
  if (is_regular_file(path, ignored)) std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  return bundle::is_bundle({start.data(), start.size()});
}

SessionParts load_bundle(const std::filesystem::path& path, const SessionOptions& options) {
  return load_bundle(FileBytes::open(path), path, options);
}

SessionParts load_bundle(const FileBytes& file, const std::filesystem::path& path,
                         const SessionOptions& options) {
  return located(path.string(), [&] {
    bundle::Contents contents = bundle::parse(file);
    reject_compiler_options(options);
    bundle::require_processor(contents.processor);
    SessionParts parts{path.string(), std::make_unique<runtime::Plugins>(options.plugins), plan_of(contents)};
    const EngineOptions engine = engine_options(parts.plan, options, *parts.plugins);
    const Loader loader(std::move(contents), engine);
    parts.init_counts = loader.run_init(parts.plan.graph);
    parts.engine = std::make_unique<Engine>(parts.plan.graph, engine, loader);
    return parts;
  });
}

}  // namespace cleave::session
