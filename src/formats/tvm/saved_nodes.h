#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/tvm/module.h"
#include "support/json.h"

namespace cleave::formats::tvm {

/// The objects in a file of `save_json`, alike for its classic dialect and its current one.
class SavedNodes {
 public:
  using Id = std::int64_t;

  /// Refuses the dialect of TVM 0.21.
  explicit SavedNodes(const Json& document);

  Id root() const { return root_; }
  /// "relay.Call". Empty for null.
  const std::string& key(Id node) const;
  /// The last part of the key, which versions agree on: "Call".
  std::string_view kind(Id node) const;

  /// The object in the first of these fields that the node has, unless it is null.
  std::optional<Id> find(Id node, std::initializer_list<std::string_view> fields) const;
  Id at(Id node, std::string_view field) const;
  /// The items of an array in a field. None if it is null or absent.
  std::vector<Id> list(Id node, std::string_view field) const;
  std::vector<Id> items(Id array) const;
  /// A map's keys are strings or global variables.
  std::vector<std::pair<std::string, Id>> entries(Id map) const;

  /// Of a string or an op.
  std::string text(Id node) const;
  /// Of a variable, local or global.
  std::string name(Id node) const;
  std::int64_t integer(Id node, std::string_view field) const;
  /// Nothing if it is not stated.
  std::optional<DType> dtype(Id node) const;

  /// A number, string, list, constant or device. Nothing for anything else.
  std::optional<graph::Attribute> value(Id node, int depth = 0) const;
  /// Those of an op.
  Attributes attributes(Id node) const;

 private:
  const Json& json(Id node) const;
  std::optional<Json> fields(Id node) const;
  std::optional<Json> raw(Id node, std::string_view field) const;
  bool is_reference(Id node, const std::string& field, const Json& value) const;

  bool is_classic_;
  std::vector<Json> nodes_;
  std::vector<std::string> keys_;
  std::vector<Json> tensors_;
  Id root_;
};

}  // namespace cleave::formats::tvm
