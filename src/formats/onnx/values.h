#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "graph/draft.h"
#include "support/file_bytes.h"

namespace onnx {
class SparseTensorProto;
class TensorProto;
class TypeProto;
}  // namespace onnx

/// ONNX's tensors and types, in both directions.
namespace cleave::formats {

/// Where a model's tensors lie, if not in their messages.
struct Storage {
  std::filesystem::path origin;
  /// The model's own file, for `without_weights`.
  FileBytes model;
  /// The files beside it, by location. Each is mapped once.
  std::map<std::string, FileBytes, std::less<>> external;
};

/// A constant, as yet without a name. If its element type is unsupported or its external file is absent, it
/// is marked as missing, so that the model can still be split and drawn.
graph::DraftConstant read_constant(const onnx::TensorProto& proto, Storage& storage);
graph::DraftConstant read_constant(const onnx::SparseTensorProto& proto, Storage& storage);
/// Rejects a missing one.
Tensor read_tensor(const onnx::TensorProto& proto, Storage& storage);

/// Maps, strings and the like have an unknown type.
graph::Type read_type(const onnx::TypeProto& proto);

/// The element type and the shape.
void write_tensor_header(const Tensor& tensor, onnx::TensorProto& proto);
void write_tensor(const Tensor& tensor, onnx::TensorProto& proto);
void set_external(onnx::TensorProto& proto, const std::string& location, std::int64_t offset,
                  std::int64_t length);

/// `type` has an element type.
void write_type(const graph::Type& type, onnx::TypeProto& proto);

}  // namespace cleave::formats
