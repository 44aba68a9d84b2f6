#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "ir/build.h"
#include "ir/interpret.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "support/error.h"

namespace cleave::ir {

using Numbers = std::vector<double>;

inline Tensor floats(Extents shape, const Numbers& values) {
  return Tensor::from_doubles(DType::F32, std::move(shape), values);
}

inline Tensor longs(Extents shape, const Extents& values) {
  return Tensor::from_integers(DType::I64, std::move(shape), values);
}

inline Function finished(Builder& builder, const Exprs& results) {
  Function function = builder.finish(results);
  verify(function, "building");
  return function;
}

/// Builds `formula` on parameters, so that nothing folds, and interprets it.
template <typename Formula>
Tensor compute(const std::vector<Tensor>& inputs, Formula formula) {
  Builder builder;
  Exprs parameters;
  for (const Tensor& input : inputs)
    parameters.push_back(builder.parameter({input.dtype(), to_shape(input.shape())}));
  return interpret(finished(builder, {formula(parameters)}), inputs)[0];
}

/// The message of the Error that `action` must throw.
template <typename Action>
std::string failure_of(ErrorKind kind, Action action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind) << error.what();
    return error.what();
  }
  return "no failure";
}

}  // namespace cleave::ir
