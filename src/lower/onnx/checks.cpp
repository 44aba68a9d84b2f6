#include "lower/onnx/checks.h"

#include <optional>

#include "support/error.h"

namespace cleave::lower::onnx {
namespace {

/// Fails the run unless the first input is true. Each "{}" in the message stands for a further input.
Outputs require(const Site& s) {
  Message message{s.text("message")};
  for (std::size_t at = message.text.find("{}"); at != std::string::npos;
       at = message.text.find("{}", at + 2))
    message.values.push_back(read_scalar(s[message.values.size() + 1]));
  if (s[0].dtype() != DType::Bool) reject("the condition is {}, but must be bool", name_of(s[0].dtype()));
  // What follows may rely on a condition about sizes.
  const std::optional<Condition> condition = s.builder.known(s[0].id()).condition;
  s.builder.require(condition ? *condition : equal(read_scalar(s[0]), 1), message);
  return Exprs{};
}

}  // namespace

Rules check_rules() { return {{"cleave.Require", require, "message"}}; }

}  // namespace cleave::lower::onnx
