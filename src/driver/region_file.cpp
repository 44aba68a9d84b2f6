#include "driver/region_file.h"

#include <cstdlib>
#include <filesystem>

#include "support/error.h"

namespace cleave::driver {

RegionFile::RegionFile(const Model& model, const graph::Graph& alone, const std::string& name,
                       formats::Format format)
    : folder_((std::filesystem::temp_directory_path() / "cleave-region-XXXXXX").string()) {
  if (mkdtemp(folder_.data()) == nullptr) fail_run("cannot make the folder {}", folder_);
  try {
    region_ = {name, fmt::format("{}/model{}", folder_, extension_of(format)), {}, alone.output_names};
    for (const graph::ValueId input : alone.body.parameters)
      region_.inputs.push_back(alone.values[input].name);
    formats::Remarks remarks = model.remarks;
    remarks.optional_inputs.clear();
    save_model(alone, format, region_.file, remarks);
  } catch (...) {
    remove();
    throw;
  }
}

void RegionFile::remove() noexcept {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

formats::Format fallback_format(const Model& model) {
  return model.graph->dialect == graph::Dialect::Onnx ? formats::Format::Onnx : model.format;
}

}  // namespace cleave::driver
