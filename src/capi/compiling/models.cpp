#include "capi/boundary.h"
#include "capi/dlpack.h"
#include "capi/handles.h"
#include "driver/open_session.h"
#include "driver/planning.h"
#include "session/inputs.h"

namespace cleave::capi {
namespace {

/// The options of what is made from a model that is loaded already.
const CleaveOptions& later_options(const CleaveOptions* given) {
  const CleaveOptions& options = or_defaults(given);
  if (!options.model_option.empty())
    reject("the option '{}' comes too late; give it when the model is loaded", options.model_option);
  return options;
}

driver::Model load_source(const std::optional<FileBytes>& bytes, const char* path,
                          const CleaveOptions& options) {
  return bytes ? driver::load_model(*bytes, path, options.model) : driver::load_model(path, options.model);
}

CleaveSession* start_session(const driver::Model& model, const CleaveOptions& options) {
  session::SessionOptions checking = options.session;
  checking.checks_ops = true;
  return new_session(std::make_shared<session::Session>(driver::open_session(model, checking)), options,
                     model.warnings);
}

CleavePlan* new_plan(const driver::Model& model, driver::Placed made) {
  auto handle = std::make_unique<CleavePlan>(CleavePlan{model, std::move(made.plan), std::move(made.config)});
  const plan::Plan& plan = handle->plan;
  for (std::size_t id = 0; id < plan.partition.regions.size(); ++id) {
    const partition::Region& region = plan.partition.regions[id];
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it is a literal, so it ends in a zero.
    const char* kind = name_of(region.kind).data();
    handle->regions.push_back({region.name.c_str(), kind, plan.devices[plan.placements[id].device].c_str(),
                               plan.placements[id].reason.c_str()});
  }
  for (const std::vector<std::string>* warnings : {&model.warnings, &plan.warnings, &plan.missing})
    handle->warnings.insert(handle->warnings.end(), warnings->begin(), warnings->end());
  return handle.release();
}

void add_delegates(runtime::Plugins& plugins, const session::SessionOptions& options) {
  for (const auto& [name, factory] : options.delegates) plugins.add_delegate(name, factory);
}

/// The result refers to `runs`.
plan::PlanOptions options_with_calls(const session::SessionOptions& options,
                                     const CleaveRun* const* runs_given, std::size_t count) {
  if (count > 0) required(runs_given, "the list of calls");
  const std::span runs(runs_given, count);
  plan::PlanOptions planning = plan_options_of(options);
  if (!runs.empty()) {
    planning.sample_calls = [runs](const graph::Graph& graph) {
      plan::Calls calls;
      for (const CleaveRun* run : runs)
        calls.push_back(session::arrange_inputs(
            graph, take_inputs(*required(run, "a call"),
                               [](std::string_view, const DLTensor& tensor) { return borrow(tensor); })));
      return calls;
    };
  }
  return planning;
}

CleavePlan* plan_for_calls(const CleaveModel* handle, const CleaveOptions* given,
                           const CleaveRun* const* runs, std::size_t count, bool by_cost) {
  const driver::Model& model = required(handle, "model")->model;
  const session::SessionOptions options = later_options(given).session;
  const plan::PlanOptions planning = options_with_calls(options, runs, count);
  runtime::Plugins plugins(options.plugins);
  add_delegates(plugins, options);
  if (by_cost) return new_plan(model, driver::place_model(model, planning, plugins));
  return new_plan(model, {driver::plan_model(model, planning, plugins)});
}

}  // namespace

CleaveSession* open_model(const std::optional<FileBytes>& bytes, const char* path,
                          const CleaveOptions& options) {
  return start_session(load_source(bytes, path, options), options);
}

}  // namespace cleave::capi

using namespace cleave::capi;

CleaveError* cleave_model_load(const CleaveSource* source, const CleaveOptions* options,
                               CleaveModel** model) {
  return produce(model, [&] {
    const CleaveOptions& given = or_defaults(options);
    if (!given.session_option.empty())
      cleave::reject("the option '{}' is not for loading; give it to the plan or session",
                     given.session_option);
    const std::optional<cleave::FileBytes> bytes = bytes_of(*required(source, "source"));
    return new CleaveModel{load_source(bytes, source->path, given)};
  });
}

void cleave_model_release(CleaveModel* model) { delete model; }

CleaveError* cleave_session_create(const CleaveModel* model, const CleaveOptions* options,
                                   CleaveSession** session) {
  return produce(session,
                 [&] { return start_session(required(model, "model")->model, later_options(options)); });
}

CleaveError* cleave_partition(const CleaveModel* model, const CleaveOptions* options, CleavePlan** plan) {
  return cleave_partition_for(model, options, nullptr, 0, plan);
}

CleaveError* cleave_partition_for(const CleaveModel* model, const CleaveOptions* options,
                                  const CleaveRun* const* calls, size_t call_count, CleavePlan** plan) {
  return produce(plan, [&] { return plan_for_calls(model, options, calls, call_count, /*by_cost=*/false); });
}

CleaveError* cleave_place(const CleaveModel* model, const CleaveOptions* options,
                          const CleaveRun* const* calls, size_t call_count, CleavePlan** plan) {
  return produce(plan, [&] { return plan_for_calls(model, options, calls, call_count, /*by_cost=*/true); });
}
