#include <algorithm>
#include <cstddef>

#include "capi/boundary.h"
#include "capi/dlpack.h"
#include "capi/handles.h"

namespace cleave::capi {
namespace {

/// The caller's code may wait for a thread that is forking, as Python does for the GIL, so `fork` must not
/// wait long for it.
constexpr Activity::Kind kCallersCode = Activity::Kind::Running;

/// The caller's context is released when the last copy of this pointer is destroyed.
using SharedEngine = std::shared_ptr<const CleaveEngine>;

std::vector<const char*> texts_of(const std::vector<std::string>& names) {
  std::vector<const char*> texts;
  texts.reserve(names.size());
  for (const std::string& name : names) texts.push_back(name.c_str());
  return texts;
}

struct CallDeleter {
  void operator()(DLManagedTensor* tensor) const {
    if (tensor->deleter != nullptr) tensor->deleter(tensor);
  }
};

std::vector<Tensor> run_region(const CleaveEngine& engine, void* region, std::span<const std::string> names,
                               std::span<const Tensor> inputs) {
  std::vector<DLTensor> views;
  views.reserve(inputs.size());
  for (const Tensor& input : inputs) views.push_back(view_of(input));
  std::vector<DLManagedTensor*> given(names.size());
  CleaveError* error = engine.run(region, views.data(), given.data());
  const std::vector<std::unique_ptr<DLManagedTensor, CallDeleter>> owned(given.begin(), given.end());
  rethrow(error);

  // The outputs are copied, since an engine may reuse its buffers in its next run, and may return an input.
  std::vector<Tensor> outputs;
  outputs.reserve(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    outputs.push_back(
        located("output '" + names[i] + "'", [&] { return copy_of(required(given[i], "it")->dl_tensor); }));
  }
  return outputs;
}

/// `file` points into the other members, and into the region.
struct FileView {
  explicit FileView(const runtime::DelegatedRegion& region)
      : inputs(texts_of(region.inputs)),
        outputs(texts_of(region.outputs)),
        file{region.name.c_str(), region.file.c_str(), inputs.data(),
             inputs.size(),       outputs.data(),      outputs.size()} {}

  std::vector<const char*> inputs;
  std::vector<const char*> outputs;
  CleaveRegionFile file;
};

std::vector<graph::Type> infer_output_types(const CleaveEngine& engine,
                                            const runtime::DelegatedRegion& region) {
  CleaveInferredType unknown{.rank = -1};
  std::ranges::fill(unknown.sizes, -1);
  std::vector<CleaveInferredType> answers(region.outputs.size(), unknown);
  const FileView view(region);
  const Activity running(kCallersCode);
  rethrow(engine.infer_types(engine.context, &view.file, answers.data()));
  std::vector<graph::Type> types;
  for (const CleaveInferredType& answer : answers) {
    graph::Type& type = types.emplace_back();
    type.dtype =
        parse_any_dtype(std::string(std::begin(answer.dtype), std::ranges::find(answer.dtype, '\0')));
    if (answer.rank < 0 || answer.rank > CLEAVE_MOST_INFERRED_AXES) continue;
    type.shape.emplace();
    for (const std::int64_t size : std::span(answer.sizes).first(answer.rank))
      type.shape->push_back(size >= 0 ? graph::Size(size) : graph::Size());
  }
  return types;
}

runtime::Delegate open_region(const SharedEngine& engine, const runtime::DelegatedRegion& described) {
  const FileView view(described);
  void* opened = nullptr;
  const Activity running(kCallersCode);
  rethrow(engine->open(engine->context, &view.file, &opened));
  const std::shared_ptr<void> region(opened, [engine](void* closing) {
    const Activity closes(kCallersCode);
    if (engine->close != nullptr) engine->close(closing);
  });
  return [engine, region, names = described.outputs](std::span<const Tensor> tensors) {
    return run_region(*engine, region.get(), names, tensors);
  };
}

void add_engine(CleaveOptions& options, const std::string& device, const CleaveEngine& given) {
  if (given.struct_size < offsetof(CleaveEngine, release) + sizeof(void*) || given.open == nullptr ||
      given.run == nullptr)
    reject("the engine of '{}' is incomplete; set its struct_size, open and run", device);
  const auto release = [](const CleaveEngine* engine) {
    const Activity running(kCallersCode);
    if (engine->release != nullptr) engine->release(engine->context);
    delete engine;
  };
  const std::shared_ptr<CleaveEngine> engine(
      new CleaveEngine{sizeof(CleaveEngine), given.context, given.open, given.run, given.close}, release);
  options.session.delegates[device] = [engine](const runtime::DelegatedRegion& region) {
    return open_region(engine, region);
  };
  options.session.plan.type_inferences.erase(device);
  if (given.struct_size >= offsetof(CleaveEngine, infer_types) + sizeof(void*) &&
      given.infer_types != nullptr) {
    engine->infer_types = given.infer_types;
    options.session.plan.type_inferences[device] = [engine](const runtime::DelegatedRegion& region) {
      return infer_output_types(*engine, region);
    };
  }
  options.session_option = "delegate";
  engine->release = given.release;  // Only now that nothing can fail.
}

}  // namespace
}  // namespace cleave::capi

CleaveError* cleave_options_delegate(CleaveOptions* options, const char* device, const CleaveEngine* engine) {
  using namespace cleave::capi;
  return guarded([&] {
    add_engine(*required(options, "options"), required(device, "the device's name"),
               *required(engine, "engine"));
  });
}
