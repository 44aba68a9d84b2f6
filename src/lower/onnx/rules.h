#pragma once

#include <string_view>

#include "lower/site.h"

/// ONNX's ops. To add one, write its function and list it at the end of its family's file.
namespace cleave::lower::onnx {

using ir::Operand;
using ir::ReduceOp;
using ir::ScalarOp;

/// Null if the op is not supported.
const Rule* find_rule(std::string_view domain, std::string_view op);

/// The element type that a TensorProto.DataType stands for. Refuses the others by name.
DType dtype_of(std::int64_t code);

Rules elementwise_rules();
Rules shape_rules();
Rules slicing_rules();
Rules reduction_rules();
Rules window_rules();
Rules layer_rules();
Rules recurrent_rules();
Rules attention_rules();
Rules resize_rules();
Rules sampling_rules();
Rules signal_rules();
Rules quantized_rules();
Rules sequence_rules();
Rules host_rules();
Rules random_rules();

/// Returns every rule, sorted by name. A name outside the default domain starts with its domain.
Rules all_rules();

}  // namespace cleave::lower::onnx
