#include "bundle/container.h"
#include "capi/boundary.h"
#include "capi/handles.h"
#include "graph/defaults.h"
#include "session/load_bundle.h"
#include "session/state.h"

namespace cleave::capi {
namespace {

/// `value` points into `name` and `type`.
void describe(CleaveSession::Value& value, const std::string& name, const graph::Type& type,
              bool may_be_left_out) {
  for (std::size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
    const auto* number = std::get_if<std::int64_t>(&(*type.shape)[axis]);
    const auto* symbol = std::get_if<std::string>(&(*type.shape)[axis]);
    value.sizes.push_back(number != nullptr ? *number : -1);
    value.symbols.push_back(symbol != nullptr ? symbol->c_str() : nullptr);
  }
  // The names of element types are literals, so they end in a zero.
  value.info = {.name = name.c_str(),
                .dtype = type.dtype ? name_of(*type.dtype).data() : nullptr,
                .rank = type.shape ? static_cast<std::int32_t>(type.shape->size()) : -1,
                .sizes = value.sizes.data(),
                .symbols = value.symbols.data(),
                .is_sequence = type.sequence ? 1 : 0,
                .is_optional = type.optional || may_be_left_out ? 1 : 0};
}

const CleaveValueInfo* info_at(const std::deque<CleaveSession::Value>& values, std::size_t index) {
  return index < values.size() ? &values[index].info : nullptr;
}

CleaveSession* open_session(const CleaveSource& source, const CleaveOptions& options) {
  const std::optional<FileBytes> bytes = bytes_of(source);
  if (!bytes || !bundle::is_bundle(bytes->view())) return open_model(bytes, source.path, options);
  if (!options.model_option.empty()) {
    reject("{}: a bundle is compiled already, so it takes no option '{}'; give that to `cleave compile`",
           source.path, options.model_option);
  }
  return new_session(
      std::make_shared<session::Session>(session::load_bundle(*bytes, source.path, options.session)),
      options);
}

std::string report(const CleaveSession& session, std::string_view form) {
  if (form != "stats" && form != "trace") reject("expected stats or trace, but found '{}'", form);
  if (!(form == "stats" ? session.has_stats : session.has_trace))
    reject("the session keeps no {0}; open it with the option '{0}'", form);
  const SharedSession::Use use(*session.shared);
  return form == "stats" ? to_json(session.session->stats()) : session.session->trace();
}

}  // namespace

std::optional<FileBytes> bytes_of(const CleaveSource& source) {
  required(source.path, "the source's path");
  if (source.bytes != nullptr) return std::string_view(static_cast<const char*>(source.bytes), source.size);
  std::error_code absent;
  if (std::filesystem::is_directory(source.path, absent)) return std::nullopt;
  return FileBytes::open(source.path);
}

CleaveSession* new_session(std::shared_ptr<session::Session> session, const CleaveOptions& options,
                           std::vector<std::string> warnings) {
  const plan::Plan& plan = session->plan();
  const graph::Graph& graph = *plan.graph;
  warnings.insert(warnings.end(), plan.warnings.begin(), plan.warnings.end());
  auto handle = std::make_unique<CleaveSession>(
      CleaveSession{.session = session,
                    .shared = std::make_shared<SharedSession>(std::move(session)),
                    .has_stats = options.session.stats,
                    .has_trace = options.session.trace,
                    .warnings = std::move(warnings)});
  for (const graph::ValueId id : graph.body.parameters) {
    const graph::Value& input = graph.values[id];
    describe(handle->inputs.emplace_back(), input.name, input.type,
             session::find_carried(graph, input.name) != nullptr ||
                 graph::find_default(graph, input.name) != graph::kNoValue);
  }
  for (std::size_t i = 0; i < graph.output_names.size(); ++i) {
    if (feeds_state(graph, graph.output_names[i])) continue;
    const graph::ValueId result = graph.body.results[i];
    describe(handle->outputs.emplace_back(), graph.output_names[i],
             plan.types.empty() ? graph.values[result].type : plan.types[result], false);
  }
  return handle.release();
}

}  // namespace cleave::capi

using namespace cleave::capi;

CleaveError* cleave_session_open(const CleaveSource* source, const CleaveOptions* options,
                                 CleaveSession** session) {
  return produce(session, [&] { return open_session(*required(source, "source"), or_defaults(options)); });
}

void cleave_session_release(CleaveSession* session) { release(session); }

const CleaveValueInfo* cleave_session_input(const CleaveSession* session, size_t index) {
  return info_at(session->inputs, index);
}

const CleaveValueInfo* cleave_session_output(const CleaveSession* session, size_t index) {
  return info_at(session->outputs, index);
}

const char* cleave_session_warning(const CleaveSession* session, size_t index) {
  const std::size_t known = session->warnings.size();
  return index < known ? text_at(session->warnings, index) : session->shared->device_warning(index - known);
}

CleaveError* cleave_session_report(const CleaveSession* session, const char* form, CleaveText** text) {
  return produce(text,
                 [&] { return new_text(report(*required(session, "session"), required(form, "form"))); });
}
