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

/// Branches are passed over, since a call's sizes may leave one out of its code.
void reject_refused_nodes(const graph::Block& block, const lower::Findings& findings,
                          const lower::Options& lowering) {
  for (const graph::Node& node : block.nodes) {
    if (lowering.is_foreign(node) || node.control == graph::Control::If) continue;
    const auto refusal = findings.refusals.find(node.id);
    if (refusal != findings.refusals.end() && refusal->second.is_certain)
      unsupported("{}. Another engine can run it: see --fallback", refusal->second.message);
    for (const graph::Block& inner : node.blocks) reject_refused_nodes(inner, findings, lowering);
  }
}

/// Refuses the ops, attribute values and element types that rule out every call for all outputs. That takes a
/// survey, which also finds the types of the outputs. `delegated` is the plan's graph with its delegates.
void check_ahead(plan::Plan& plan, const graph::Graph& delegated, const lower::Options& lowering,
                 bool refines_outputs) {
  lower::require_supported(delegated, lowering);
  const lower::Findings findings = lower::survey(*plan.graph, lowering.custom_ops);
  reject_refused_nodes(delegated.body, findings, lowering);
  if (!refines_outputs) return;
  for (const graph::ValueId result : plan.graph->body.results)
    refine(plan.types[result], findings.types[result]);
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
    if (options.checks_ops || options.any_size) check_ahead(parts.plan, *graph, lowering, options.any_size);
    return compile::run_init(parts.plan, graph, engine);
  });
  parts.init_counts = start.counts;
  parts.engine = std::make_unique<session::Engine>(start.rest, engine, compile::jit_compiler(engine));
  return session::Session(std::move(parts));
}

}  // namespace cleave::driver
