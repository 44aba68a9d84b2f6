/// This is cleave's C++ API. It is inline code over cleave.h, so it ties a program to no compiler or standard
/// library, and the comments in that header apply here too. Failures throw cleave::Error. A copy of a model,
/// plan, session or stream refers to the same object as the original.
#pragma once

#include <cleave/detail.hpp>
#include <cleave/values.hpp>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <stop_token>

namespace cleave_v1 {

inline std::string version() { return cleave_version(); }

/// Returns the names of the devices that can be opened on this machine.
inline std::vector<std::string> devices() {
  const std::string lines = detail::text(cleave_devices);
  std::vector<std::string> names;
  for (std::size_t start = 0; start < lines.size(); start += names.back().size() + 1)
    names.push_back(lines.substr(start, lines.find('\n', start) - start));
  return names;
}

class Options {
 public:
  Options() : handle_(detail::make<CleaveOptions>(cleave_options_create), cleave_options_release) {}
  /// Takes pairs of a name and a value, such as `{{"device", "gpu"}, {"threads", "2"}}`.
  Options(std::initializer_list<std::pair<std::string, std::string>> settings) : Options() {
    for (const auto& [name, value] : settings) set(name, value);
  }

  Options& set(const std::string& name, const std::string& value) {
    detail::check(cleave_options_set(handle(), detail::c_text(name), detail::c_text(value)));
    return *this;
  }

  Options& fix(const std::string& input, const Tensor& value) {
    detail::check(cleave_options_fix(handle(), detail::c_text(input), &value.dlpack()));
    return *this;
  }

  Options& delegate(const std::string& device, DelegateFactory factory, TypeInference infer_types = {}) {
    auto context =
        std::make_unique<detail::Engine>(detail::Engine{std::move(factory), std::move(infer_types)});
    const CleaveEngine engine = detail::engine_of(context.get());
    detail::check(cleave_options_delegate(handle(), detail::c_text(device), &engine));
    [[maybe_unused]] const detail::Engine* handed_over = context.release();
    return *this;
  }

  CleaveOptions* handle() const { return handle_.get(); }

 private:
  std::unique_ptr<CleaveOptions, decltype(&cleave_options_release)> handle_;
};

/// A source is a file or a decoder's folder, or bytes that are read in place of a file.
struct Source {
  Source(const char* file) : path(file) {}
  Source(const std::string& file) : path(file) {}
  Source(std::filesystem::path file, std::optional<std::string_view> content = std::nullopt)
      : path(std::move(file)), bytes(content) {}

  CleaveSource view() const {
    const char* start = bytes && bytes->empty() ? "" : bytes.value_or(std::string_view()).data();
    return {detail::c_text(path.native()), start, bytes ? bytes->size() : 0};
  }

  std::filesystem::path path;
  std::optional<std::string_view> bytes;
};

class Model {
 public:
  explicit Model(const Source& source, const Options& options = {}) {
    const CleaveSource view = source.view();
    handle_.reset(detail::make<CleaveModel>(cleave_model_load, &view, options.handle()),
                  cleave_model_release);
  }

  CleaveModel* handle() const { return handle_.get(); }

 private:
  std::shared_ptr<CleaveModel> handle_;
};

struct Region {
  std::string name;
  std::string kind;
  std::string device;
  std::string reason;
};

class Plan {
 public:
  /// Takes ownership of the handle.
  explicit Plan(CleavePlan* handle) : handle_(handle, cleave_plan_release) {}

  std::vector<Region> regions() const {
    return detail::list(cleave_plan_region, handle(), [](const CleaveRegionInfo* region) {
      return Region{region->name, region->kind, region->device, region->reason};
    });
  }
  std::vector<std::string> warnings() const {
    return detail::list(cleave_plan_warning, handle(), detail::copy);
  }

  std::string text() const { return detail::text(cleave_plan_write, handle(), "text"); }
  std::string json() const { return detail::text(cleave_plan_write, handle(), "json"); }
  /// Returns a JSON list of the modules, with their patterns and costs.
  std::string modules() const { return detail::text(cleave_plan_write, handle(), "modules"); }
  /// Returns the value for the option "config-json" that gives this plan again. `place` must have made the
  /// plan.
  std::string config() const { return detail::text(cleave_plan_write, handle(), "config"); }
  std::string draw(const std::string& format = "svg", const std::string& level = "overview") const {
    return detail::text(cleave_plan_draw, handle(), format.c_str(), level.c_str());
  }
  void save(const std::filesystem::path& folder) const {
    detail::check(cleave_plan_save(handle(), detail::c_text(folder.native())));
  }

  CleavePlan* handle() const { return handle_.get(); }

 private:
  std::shared_ptr<CleavePlan> handle_;
};

inline Plan partition(const Model& model, const Options& options = {}) {
  return Plan(detail::make<CleavePlan>(cleave_partition, model.handle(), options.handle()));
}

namespace detail {

inline Plan plan_for(decltype(&cleave_place) make_plan, const Model& model, const std::vector<Tensors>& calls,
                     const Options& options) {
  std::vector<std::unique_ptr<detail::Call>> views;
  std::vector<const CleaveRun*> runs;
  runs.reserve(calls.size());
  for (const Tensors& inputs : calls)
    runs.push_back(&views.emplace_back(std::make_unique<detail::Call>(inputs, Tensors()))->run);
  return Plan(
      detail::make<CleavePlan>(make_plan, model.handle(), options.handle(), runs.data(), runs.size()));
}

}  // namespace detail

/// The plan has FLOPs and bytes for the largest of `calls`.
inline Plan partition(const Model& model, const Options& options, const std::vector<Tensors>& calls) {
  return detail::plan_for(cleave_partition_for, model, calls, options);
}

inline Plan place(const Model& model, const std::vector<Tensors>& calls = {}, const Options& options = {}) {
  return detail::plan_for(cleave_place, model, calls, options);
}

struct RunOptions {
  /// Each buffer receives the output of its name, which is then left out of the result.
  Tensors buffers = {};
  std::stop_token cancel = {};
  /// If this is set, the call computes and returns only the outputs of these names.
  std::optional<std::vector<std::string>> outputs = {};
};

/// A call that gives one value of a loop in each iteration. Destroying it ends the call.
class Iteration {
 public:
  /// Takes ownership of the handle.
  explicit Iteration(CleaveIteration* handle) : handle_(handle, cleave_iteration_release) {}

  /// Runs until the value is computed again. It returns nothing once the call has ended.
  std::optional<Tensor> next(const std::stop_token& cancel = {}) const {
    const Tensors value = detail::with_cancel(cancel, [&](const CleaveCancel* forwarded) {
      return detail::make<CleaveOutputs>(cleave_iteration_next, handle(), forwarded);
    });
    return value.empty() ? std::nullopt : std::optional(value.front().tensor);
  }

  CleaveIteration* handle() const { return handle_.get(); }

 private:
  detail::Owned<CleaveIteration> handle_;
};

class Stream {
 public:
  /// Takes ownership of the handle.
  explicit Stream(CleaveStream* handle) : handle_(handle, cleave_stream_release) {}

  Tensors run(const Tensors& inputs, const RunOptions& options = {}) const {
    return detail::run(cleave_stream_run, handle(), inputs, options.buffers, options.cancel,
                       detail::Names(options.outputs));
  }
  Iteration iterate(const Tensors& inputs, const std::string& value) const {
    return Iteration(detail::iterate(cleave_stream_iterate, handle(), inputs, value));
  }
  Tensors state() const { return detail::take(detail::make<CleaveOutputs>(cleave_stream_state, handle())); }
  void reset() const { detail::check(cleave_stream_reset(handle())); }

  CleaveStream* handle() const { return handle_.get(); }

 private:
  std::shared_ptr<CleaveStream> handle_;
};

/// What the model declares of an input or output.
struct ValueInfo {
  struct Size {
    /// This is -1 if the size is not fixed.
    std::int64_t number = -1;
    std::string symbol;
  };

  std::string name;
  /// This is NumPy's name for the element type, or empty if the type is unknown.
  std::string dtype;
  std::optional<std::vector<Size>> shape;
  bool is_sequence = false;
  bool is_optional = false;
};

class Session {
 public:
  /// Opens a model or a bundle.
  explicit Session(const Source& source, const Options& options = {}) {
    const CleaveSource view = source.view();
    handle_.reset(detail::make<CleaveSession>(cleave_session_open, &view, options.handle()),
                  cleave_session_release);
  }
  explicit Session(const Model& model, const Options& options = {})
      : handle_(detail::make<CleaveSession>(cleave_session_create, model.handle(), options.handle()),
                cleave_session_release) {}

  Tensors run(const Tensors& inputs, const RunOptions& options = {}) const {
    return detail::run(cleave_session_run, handle(), inputs, options.buffers, options.cancel,
                       detail::Names(options.outputs));
  }
  /// Compiles now for every size that the model leaves open, for calls that ask for these outputs or for all.
  void prepare(const std::optional<std::vector<std::string>>& outputs = {}) const {
    const detail::Names names(outputs);
    detail::check(cleave_session_prepare(handle(), names.data(), names.size()));
  }
  Iteration iterate(const Tensors& inputs, const std::string& value) const {
    return Iteration(detail::iterate(cleave_session_iterate, handle(), inputs, value));
  }
  Stream stream() const { return Stream(detail::make<CleaveStream>(cleave_stream_create, handle())); }

  std::vector<ValueInfo> inputs() const { return detail::list(cleave_session_input, handle(), describe); }
  std::vector<ValueInfo> outputs() const { return detail::list(cleave_session_output, handle(), describe); }
  std::vector<std::string> warnings() const {
    return detail::list(cleave_session_warning, handle(), detail::copy);
  }

  /// These two return JSON. Each needs the session to have the option of the same name.
  std::string stats() const { return detail::text(cleave_session_report, handle(), "stats"); }
  std::string trace() const { return detail::text(cleave_session_report, handle(), "trace"); }

  CleaveSession* handle() const { return handle_.get(); }

 private:
  static ValueInfo describe(const CleaveValueInfo* value) {
    ValueInfo info{
        value->name, detail::copy(value->dtype), {}, value->is_sequence != 0, value->is_optional != 0};
    if (value->rank >= 0) info.shape.emplace();
    for (std::int32_t axis = 0; axis < value->rank; ++axis)
      info.shape->push_back({value->sizes[axis], detail::copy(value->symbols[axis])});
    return info;
  }

  std::shared_ptr<CleaveSession> handle_;
};

}  // namespace cleave_v1
