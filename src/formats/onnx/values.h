#pragma once

#include <filesystem>
#include <string>

#include "graph/draft.h"

namespace onnx {
class SparseTensorProto;
class TensorProto;
class TypeProto;
}  // namespace onnx

/// ONNX's tensors and types, in both directions.
namespace cleave::formats {

/// A constant, as yet without a name. If its element type is unsupported or its external file is absent, it
/// is marked as missing, so that the model can still be split and drawn.
graph::DraftConstant read_constant(const onnx::TensorProto& proto, const std::filesystem::path& origin);
graph::DraftConstant read_constant(const onnx::SparseTensorProto& proto, const std::filesystem::path& origin);
/// Rejects a missing one.
Tensor read_tensor(const onnx::TensorProto& proto, const std::filesystem::path& origin);

/// Maps, strings and the like have an unknown type.
graph::Type read_type(const onnx::TypeProto& proto);

/// The element type and the shape.
void write_tensor_header(const Tensor& tensor, onnx::TensorProto& proto);
void write_tensor(const Tensor& tensor, onnx::TensorProto& proto);

/// `type` has an element type.
void write_type(const graph::Type& type, onnx::TypeProto& proto);

}  // namespace cleave::formats
