/// These helpers let cleave.hpp call cleave.h. They may change in any release.
#pragma once

#include <cleave/values.hpp>
#include <optional>
#include <stop_token>

namespace cleave_v1::detail {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

inline void check(CleaveError* error) {
  if (error == nullptr) return;
  const Owned<CleaveError> owner(error, cleave_error_release);
  throw Error(cleave_error_kind(error), cleave_error_message(error));
}

inline const char* c_text(const std::string& text) {
  if (text.find('\0') == std::string::npos) return text.c_str();
  throw Error(CLEAVE_ERROR_INVALID,
              "a zero byte follows '" + text.substr(0, text.find('\0')) + "'; leave it out");
}

inline std::string copy(const char* text) { return text != nullptr ? text : ""; }

/// Calls `function`, and returns the result that it writes to its last parameter.
template <typename Result, typename Function, typename... Arguments>
Result* make(Function function, Arguments... arguments) {
  Result* result = nullptr;
  check(function(arguments..., &result));
  return result;
}

template <typename Function, typename... Arguments>
std::string text(Function function, Arguments... arguments) {
  const Owned<CleaveText> made(make<CleaveText>(function, arguments...), cleave_text_release);
  return {made->bytes, made->size};
}

template <typename Item, typename Handle, typename Convert>
auto list(const Item* (*item_at)(const Handle*, std::size_t), const Handle* handle, Convert convert)
    -> std::vector<decltype(convert(nullptr))> {
  std::vector<decltype(convert(nullptr))> items;
  while (const Item* item = item_at(handle, items.size())) items.push_back(convert(item));
  return items;
}

inline Tensors take(CleaveOutputs* outputs) {
  const Owned<CleaveOutputs> owner(outputs, cleave_outputs_release);
  Tensors tensors;
  tensors.reserve(outputs->count);
  for (std::size_t i = 0; i < outputs->count; ++i)
    tensors.push_back({outputs->names[i], Tensor(std::exchange(outputs->tensors[i], nullptr))});
  return tensors;
}

/// This holds the arguments of one run. It points into the tensors that it was made from.
struct Call {
  Call(const Tensors& inputs, const Tensors& buffers) {
    views.reserve(inputs.size() + buffers.size());
    for (const Tensors* tensors : {&inputs, &buffers}) {
      for (const auto& [name, tensor] : *tensors) views.push_back({c_text(name), &tensor.dlpack()});
    }
    run = {sizeof(CleaveRun), views.data(), inputs.size(), views.data() + inputs.size(),
           buffers.size(),    nullptr,      nullptr,       0};
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() = default;

  std::vector<CleaveNamedTensor> views;
  CleaveRun run{};
};

/// A list of names as the C API takes it, where null stands for all.
class Names {
 public:
  explicit Names(const std::optional<std::vector<std::string>>& names) {
    if (!names) return;
    for (const std::string& name : *names) texts_.push_back(c_text(name));
    texts_.push_back(nullptr);  // An empty list must not be null itself.
  }

  const char* const* data() const { return texts_.empty() ? nullptr : texts_.data(); }
  std::size_t size() const { return texts_.empty() ? 0 : texts_.size() - 1; }

 private:
  std::vector<const char*> texts_;
};

/// Calls `action` with a cancellation that the token requests, or with null if the token never will.
template <typename Action>
Tensors with_cancel(const std::stop_token& token, Action action) {
  const Owned<CleaveCancel> cancel(token.stop_possible() ? make<CleaveCancel>(cleave_cancel_create) : nullptr,
                                   cleave_cancel_release);
  const std::stop_callback forward(token, [&] { cleave_cancel_request(cancel.get()); });
  return take(action(cancel.get()));
}

template <typename Function, typename Handle>
Tensors run(Function function, Handle* handle, const Tensors& inputs, const Tensors& buffers,
            const std::stop_token& token, const Names& outputs) {
  Call call(inputs, buffers);
  call.run.output_names = outputs.data();
  call.run.output_count = outputs.size();
  return with_cancel(token, [&](const CleaveCancel* cancel) {
    call.run.cancel = cancel;
    return make<CleaveOutputs>(function, handle, &call.run);
  });
}

template <typename Function, typename Handle>
CleaveIteration* iterate(Function function, Handle* handle, const Tensors& inputs, const std::string& value) {
  const Call call(inputs, {});
  return make<CleaveIteration>(function, handle, &call.run, c_text(value));
}

/// No exception may cross into the library.
template <typename Action>
CleaveError* shield(Action action) noexcept {
  try {
    action();
    return nullptr;
  } catch (const Error& error) {
    return cleave_error_create(error.kind(), error.what());
  } catch (const std::exception& error) {
    return cleave_error_create(CLEAVE_ERROR_RUN_FAILED, error.what());
  } catch (...) {
    return cleave_error_create(CLEAVE_ERROR_RUN_FAILED, "it threw what is not a std::exception");
  }
}

struct OpenRegion {
  Delegate delegate;
  std::size_t input_count = 0;
  std::size_t output_count = 0;

  void run(const DLTensor* inputs, DLManagedTensor** outputs) const {
    const std::vector<Tensor> results = delegate(std::vector<Tensor>(inputs, inputs + input_count));
    if (results.size() != output_count) {
      throw Error(CLEAVE_ERROR_RUN_FAILED, "it gave " + std::to_string(results.size()) +
                                               " tensors, but the region has " +
                                               std::to_string(output_count));
    }
    for (std::size_t i = 0; i < output_count; ++i) outputs[i] = results[i].to_dlpack();
  }
};

struct Engine {
  DelegateFactory factory;
  TypeInference infer_types;
};

inline RegionFile describe(const CleaveRegionFile& file) {
  return {file.name, file.path, std::vector<std::string>(file.inputs, file.inputs + file.input_count),
          std::vector<std::string>(file.outputs, file.outputs + file.output_count)};
}

inline void write_type(const InferredType& type, CleaveInferredType& to) {
  type.dtype.copy(to.dtype, sizeof to.dtype - 1);
  if (!type.shape || type.shape->size() > CLEAVE_MOST_INFERRED_AXES) return;
  to.rank = static_cast<std::int32_t>(type.shape->size());
  for (std::size_t axis = 0; axis < type.shape->size(); ++axis) to.sizes[axis] = (*type.shape)[axis];
}

/// The result takes ownership of `engine`, and its `release` deletes it.
inline CleaveEngine engine_of(Engine* engine) {
  const auto open = [](void* context, const CleaveRegionFile* file, void** region) {
    return shield([&] {
      Delegate delegate = static_cast<Engine*>(context)->factory(describe(*file));
      *region = new OpenRegion{std::move(delegate), file->input_count, file->output_count};
    });
  };
  const auto run = [](void* region, const DLTensor* inputs, DLManagedTensor** outputs) {
    return shield([&] { static_cast<OpenRegion*>(region)->run(inputs, outputs); });
  };
  const auto infer_types = [](void* context, const CleaveRegionFile* file, CleaveInferredType* outputs) {
    return shield([&] {
      const std::vector<InferredType> types = static_cast<Engine*>(context)->infer_types(describe(*file));
      for (std::size_t i = 0; i < types.size() && i < file->output_count; ++i)
        write_type(types[i], outputs[i]);
    });
  };
  return {sizeof(CleaveEngine),
          engine,
          open,
          run,
          [](void* region) { delete static_cast<OpenRegion*>(region); },
          [](void* context) { delete static_cast<Engine*>(context); },
          engine->infer_types ? +infer_types : nullptr};
}

}  // namespace cleave_v1::detail
