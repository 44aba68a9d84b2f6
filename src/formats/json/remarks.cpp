#include <array>
#include <utility>

#include "formats/json/json_graph.h"
#include "support/base64.h"

namespace cleave::formats {
namespace {

constexpr std::array<std::pair<const char*, RemarksByName Remarks::*>, 4> kTables{
    {{"blocks", &Remarks::blocks},
     {"nodes", &Remarks::nodes},
     {"values", &Remarks::values},
     {"constants", &Remarks::constants}}};

Remark read_remark(const Json& json) {
  json.allow_keys({"doc", "metadata", "onnx"});
  Remark remark;
  if (const auto doc = json.find("doc")) remark.doc = doc->string();
  if (const auto metadata = json.find("metadata")) {
    for (const auto& [key, value] : metadata->members()) remark.metadata[key] = value.string();
  }
  if (const auto fields = json.find("onnx")) {
    const std::optional<std::string> bytes = from_base64(fields->string());
    if (!bytes) fields->expected("bytes in base64");
    remark.onnx_fields = *bytes;
  }
  return remark;
}

std::string write_remark(const Remark& remark) {
  JsonMembers metadata;
  for (const auto& [key, value] : remark.metadata) metadata.emplace_back(key, json_string(value));
  JsonMembers members;
  if (!remark.doc.empty()) members.emplace_back("doc", json_string(remark.doc));
  if (!metadata.empty()) members.emplace_back("metadata", json_object(metadata));
  if (!remark.onnx_fields.empty()) members.emplace_back("onnx", json_string(to_base64(remark.onnx_fields)));
  return json_object(members);
}

}  // namespace

Remarks read_json_remarks(const Json& model) {
  Remarks remarks;
  const std::optional<Json> json = model.find("remarks");
  if (!json) return remarks;
  json->allow_keys({"model", "blocks", "nodes", "values", "constants", "optional_inputs"});
  if (const auto remark = json->find("model")) remarks.model = read_remark(*remark);
  for (const auto& [key, table] : kTables) {
    const std::optional<Json> entries = json->find(key);
    if (!entries) continue;
    for (const auto& [name, remark] : entries->members()) (remarks.*table)[name] = read_remark(remark);
  }
  for (const Json& name : json->items_at("optional_inputs")) remarks.optional_inputs.insert(name.string());
  return remarks;
}

std::string write_json_remarks(const Remarks& remarks) {
  JsonMembers members;
  if (remarks.model != Remark{}) members.emplace_back("model", write_remark(remarks.model));
  for (const auto& [key, table] : kTables) {
    JsonMembers entries;
    for (const auto& [name, remark] : remarks.*table) entries.emplace_back(name, write_remark(remark));
    if (!entries.empty()) members.emplace_back(key, json_object_lines(entries));
  }
  std::vector<std::string> names;
  names.reserve(remarks.optional_inputs.size());
  for (const std::string& name : remarks.optional_inputs) names.push_back(json_string(name));
  if (!names.empty()) members.emplace_back("optional_inputs", json_array(names));
  return json_object_lines(members);
}

}  // namespace cleave::formats
