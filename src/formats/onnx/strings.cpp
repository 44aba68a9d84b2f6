#include "formats/onnx/strings.h"

#include <onnx/onnx_pb.h>

namespace cleave::formats {

bool declares_strings(const Remark& remark) {
  onnx::ValueInfoProto value;
  return value.ParseFromString(remark.onnx_fields) &&
         value.type().tensor_type().elem_type() == onnx::TensorProto::STRING;
}

std::optional<std::vector<std::string>> strings_in(const Remark& remark) {
  onnx::TensorProto tensor;
  if (!tensor.ParseFromString(remark.onnx_fields) || tensor.data_type() != onnx::TensorProto::STRING ||
      tensor.dims_size() != 1 || tensor.dims(0) != tensor.string_data_size())
    return std::nullopt;
  return std::vector<std::string>(tensor.string_data().begin(), tensor.string_data().end());
}

}  // namespace cleave::formats
