#include "lower/onnx/rules.h"

#include <array>
#include <map>

#include "lower/microsoft/rules.h"
#include "lower/ml/rules.h"
#include "lower/onnx/checks.h"
#include "support/error.h"

namespace cleave::lower::onnx {
namespace {

std::map<std::string_view, Rule> index_rules() {
  std::map<std::string_view, Rule> table;
  for (const auto family :
       {elementwise_rules, shape_rules, slicing_rules, reduction_rules, window_rules, layer_rules,
        recurrent_rules, attention_rules, resize_rules, sampling_rules, signal_rules, quantized_rules,
        sequence_rules, ml::all_rules, host_rules, random_rules, microsoft::all_rules, check_rules}) {
    for (const Rule& rule : family()) table.emplace(rule.op, rule);
  }
  return table;
}

const std::map<std::string_view, Rule>& table() {
  static const std::map<std::string_view, Rule> kTable = index_rules();
  return kTable;
}

}  // namespace

const Rule* find_rule(std::string_view domain, std::string_view op) {
  const auto found = table().find(domain.empty() ? std::string(op) : fmt::format("{}.{}", domain, op));
  return found == table().end() ? nullptr : &found->second;
}

Rules all_rules() {
  Rules rules;
  for (const auto& entry : table()) rules.push_back(entry.second);
  return rules;
}

DType dtype_of(std::int64_t code) {
  static constexpr std::array kNames{"undefined",
                                     "float32",
                                     "uint8",
                                     "int8",
                                     "uint16",
                                     "int16",
                                     "int32",
                                     "int64",
                                     "string",
                                     "bool",
                                     "float16",
                                     "float64",
                                     "uint32",
                                     "uint64",
                                     "complex64",
                                     "complex128",
                                     "bfloat16",
                                     "float8_e4m3fn",
                                     "float8_e4m3fnuz",
                                     "float8_e5m2",
                                     "float8_e5m2fnuz",
                                     "uint4",
                                     "int4",
                                     "float4_e2m1fn",
                                     "float8_e8m0fnu",
                                     "uint2",
                                     "int2",
                                     "float6e2m3",
                                     "float6e3m2"};
  if (code < 0 || code >= std::ssize(kNames)) unsupported("element type {} is not supported", code);
  const std::optional<DType> dtype = parse_any_dtype(kNames.at(code));
  if (!dtype) unsupported("element type {} is not supported", kNames.at(code));
  return *dtype;
}

}  // namespace cleave::lower::onnx
