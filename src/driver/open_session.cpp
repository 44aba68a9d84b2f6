#include "driver/open_session.h"

#include "compile/init.h"
#include "compile/jit.h"
#include "driver/delegation.h"
#include "driver/planning.h"
#include "driver/strings.h"
#include "graph/verify.h"
#include "lower/lower.h"
#include "support/error.h"

namespace cleave::driver {
namespace {

plan::Plan runnable_plan(Model model, const session::SessionOptions& options, runtime::Plugins& plugins) {
  // A dump from TVM often lacks both constants and ops. Lowering reports both in one error, so the check is
  // left to it.
  if (model.format != formats::Format::Relay && model.format != formats::Format::Relax) {
    located(model.path.string(), [&] { graph::require_constants(*model.graph); });
  }
  if (options.reference) model.devices = {};
  plan::Plan plan = plan_without_types(with_byte_axes(model), session::plan_options_of(options), plugins);
  if (options.reference && plan.devices.size() > 1) {
    reject("--reference runs on the cpu alone, but regions are placed on {}; leave out one or the other",
           plan.devices[1]);
  }
  plan::require_devices(plan);
  return plan;
}

/// Adds what lowering has found to what the file declares. A number replaces a symbol.
void refine(graph::Type& declared, const graph::Type& found) {
  if (declared.sequence || found.sequence || !found.dtype) return;
  if (!declared.dtype) declared.dtype = found.dtype;
  if (!declared.shape) declared.shape = found.shape;
  if (!declared.shape || !found.shape || declared.shape->size() != found.shape->size()) return;
  for (auto size = declared.shape->begin(); const graph::Size& inferred : *found.shape) {
    const bool is_number = std::holds_alternative<std::int64_t>(inferred);
    if (std::holds_alternative<std::monostate>(*size) || is_number) *size = inferred;
    ++size;
  }
}

/// Lowers the plan's graph for its types alone. That finds the attribute values and element types that rule
/// out every run, and the types of the outputs.
void survey_for_any_size(plan::Plan& plan, const lower::Options& lowering) {
  const graph::Graph& graph = *plan.graph;
  const lower::Findings findings = lower::survey(graph, lowering.custom_ops);
  // A branch may never be compiled, and what is refused for open sizes may still compile for a call's own.
  for (const graph::Node& node : graph.body.nodes) {
    const auto refusal = findings.refusals.find(node.id);
    if (refusal != findings.refusals.end() && lowering.foreign->empty() &&
        refusal->second.find("not supported") != std::string::npos)
      unsupported("{}. Another engine can run it: see --fallback", refusal->second);
  }
  for (const graph::ValueId result : graph.body.results) refine(plan.types[result], findings.types[result]);
}

}  // namespace

session::Session open_session(const Model& model, const session::SessionOptions& options) {
  session::SessionParts parts{model.path.string(), std::make_unique<runtime::Plugins>(options.plugins)};
  for (const auto& [name, factory] : options.delegates) parts.plugins->add_delegate(name, factory);
  parts.plan = runnable_plan(model, options, *parts.plugins);
  session::EngineOptions engine = session::engine_options(parts.plan, options, *parts.plugins);
  const lower::Options lowering{.custom_ops = engine.custom_ops.get(), .foreign = &engine.foreign};
  const compile::Initialized start = located(parts.path, [&] {
    const auto graph = delegate_regions(model, parts.plan, options.plan.fallback, *parts.plugins, engine);
    refuse_string_readers(model, *graph, lowering);
    if (options.checks_ops || options.any_size) lower::require_supported(*graph, lowering);
    if (options.any_size) survey_for_any_size(parts.plan, lowering);
    return compile::run_init(parts.plan, graph, engine);
  });
  parts.init_counts = start.counts;
  parts.engine = std::make_unique<session::Engine>(start.rest, engine, compile::jit_compiler(engine));
  return session::Session(std::move(parts));
}

}  // namespace cleave::driver
