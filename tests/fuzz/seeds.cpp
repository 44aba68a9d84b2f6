#include "fuzz/seeds.h"

#include <google/protobuf/util/json_util.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <filesystem>

#include "bundle/container.h"
#include "bundle/contents.h"
#include "driver/export.h"
#include "driver/open_session.h"
#include "driver/planning.h"
#include "fuzz/packed.h"
#include "session/inputs.h"
#include "session/session.h"
#include "tensor/files/npy.h"
#include "tensor/files/safetensors.h"
#include "tensor/files/zip_reader.h"
#include "testing/scratch.h"

namespace cleave::fuzz::seeds {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

/// Larger files are mostly weights, which no reader looks into.
constexpr std::uintmax_t kMostBytes = 64 << 10;

Paths find(std::string_view ending, std::initializer_list<const char*> folders = {"samples", "tests/cases"}) {
  Paths paths;
  for (const char* folder : folders) {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
      if (entry.path().native().ends_with(ending) && entry.file_size() <= kMostBytes) paths.push_back(entry);
    }
  }
  std::ranges::sort(paths);
  return paths;
}

Inputs read(const Paths& paths) {
  Inputs inputs;
  for (const fs::path& path : paths) inputs.push_back(read_file(path));
  return inputs;
}

/// ONNX's node tests bring each op.
Paths onnx_models() {
  return find(".onnx", {"samples", "tests/cases", "/usr/share/libonnx-testdata/data/node"});
}

}  // namespace

Inputs native_json() {
  Inputs inputs = read(find("model.json", {"samples", "tests/cases/json"}));
  for (const fs::path& path : onnx_models()) {
    try {
      const Files files =
          formats::serialize_model(formats::load_model(path).graph, formats::Format::Json, "model.json");
      if (files.size() == 1) inputs.push_back(files[0].bytes);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Unsupported) throw;
    }
  }
  return inputs;
}

Inputs onnx() {
  Inputs inputs = read(onnx_models());
  for (const std::string& bytes : read(find(".onnx"))) {
    ::onnx::ModelProto model;
    if (!model.ParseFromString(bytes) ||
        !google::protobuf::util::MessageToJsonString(model, &inputs.emplace_back()).ok())
      bug("a sample is no ONNX model");
  }
  return inputs;
}

Inputs relay() { return read(find(".relay")); }
Inputs relax() { return read(find(".relax")); }
Inputs saved_by_tvm() { return read(find("_saved/model.json")); }

Inputs pytorch() {
  Inputs inputs;
  for (const std::string& bytes : read(find(".pt2"))) {
    const ZipReader archive(bytes);
    Files files;
    for (const std::string& name : archive.names()) {
      // Zeros have no words or numbers for a mutation to be wasted on.
      const bool is_data = name.find("/data/") != std::string::npos && !name.ends_with(".json");
      files.push_back({name, is_data ? std::string(archive.sizes().at(name), '\0') : archive.read(name)});
    }
    inputs.push_back(pack(files));
  }
  return inputs;
}

Inputs plans() {
  Inputs inputs;
  runtime::Plugins plugins;
  for (const fs::path& path : find(".onnx", {"tests/cases/structures"})) {
    const Scratch scratch;
    const driver::Model model = driver::load_model(path);
    driver::export_regions(model, driver::plan_model(model, {}, plugins), formats::Format::Json,
                           scratch.path());
    Files files;
    for (const fs::path& file : find("", {scratch.path().c_str()}))
      files.push_back({file.filename(), read_file(file)});
    inputs.push_back(pack(files));
  }
  return inputs;
}

Inputs tensors() {
  const std::vector<NamedTensor> named{{"a", Tensor::from_doubles(DType::F16, {2, 2}, {1, 2, 3, 4})},
                                       {"b", Tensor::from_integers(DType::Bool, {}, {1})}};
  Inputs inputs{serialize_safetensors(named), serialize_npy(named[0].tensor), serialize_npy(named[1].tensor)};
  for (const Paths& paths :
       {find("", {"tests/formats/data"}), find(".params"), find(".npz", {"tests/cases/json"}),
        find("/input_0.pb", {"/usr/share/libonnx-testdata/data/simple"})}) {
    for (const fs::path& path : paths) {
      if (path.extension() != ".py") inputs.push_back(read_file(path));
    }
  }
  return inputs;
}

Inputs settings() {
  const driver::Model model = driver::load_model(kModel);
  session::Session session = driver::open_session(model, {.trace = true});
  session.run(session::gather_calls(*model.graph, {.files = {"samples/branching_cnn/busy.npz"}})[0]);
  Inputs configs = read(find(".json", {"configs/examples"}));
  configs.emplace_back(R"({"version": 1, "devices": {"fast": ["gpu", "opencl:0", "cpu"]}, "default": "auto",
    "regions": {"main.if{0..3}": "fast", "main.after_*": "auto"}, "nodes": {"*": "cpu"}, "ops": {"Conv": "gpu"},
    "state": {}})");
  Inputs inputs;
  for (const std::string& config : configs) {
    inputs.push_back(pack({{"config.json", config},
                           {"profile.json", read_file("configs/devices/t4.json")},
                           {"trace.json", session.trace()}}));
  }
  return inputs;
}

Inputs bundles() {
  Inputs inputs;
  // The target reads an index of today's version, whatever that of the stored file is.
  for (const std::string& bytes : read(find(".cleave", {"tests/bundle"})))
    inputs.emplace_back(bundle::ContainerReader(bundle::serialize(bundle::parse(bytes))).index());
  return inputs;
}

}  // namespace cleave::fuzz::seeds
