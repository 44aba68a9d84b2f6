#pragma once

#include <map>
#include <set>
#include <string>

namespace cleave::formats {

/// What a file says about one of its parts, without bearing on what the model computes.
struct Remark {
  std::string doc;
  std::map<std::string, std::string> metadata;
  /// The other fields of the part's ONNX message, in protobuf's encoding. Some may be newer than cleave.
  std::string onnx_fields;

  bool operator==(const Remark&) const = default;
};

using RemarksByName = std::map<std::string, Remark, std::less<>>;

/// All that a file holds besides its graph, so that rewriting it loses nothing.
struct Remarks {
  Remark model;
  /// "" is the function's, and "NODE.then_branch", "NODE.else_branch" and "NODE.body" are those of nodes.
  RemarksByName blocks;
  RemarksByName nodes;
  RemarksByName values;
  RemarksByName constants;
  /// The constants that are also listed as inputs, so that a caller may replace them.
  std::set<std::string, std::less<>> optional_inputs;

  bool operator==(const Remarks&) const = default;
};

}  // namespace cleave::formats
