// The types of 2, 4 and 8 bits. The values in these tests are from ONNX's definitions of those types.

#include "tensor/narrow.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <string_view>

#include "ir/interpret.h"
#include "support/json.h"
#include "tensor/literal.h"
#include "testing/failure.h"
#include "testing/graph_text.h"
#include "testing/lowering.h"
#include "testing/tolerance.h"

namespace cleave::lower {
namespace {

struct FloatFacts {
  DType dtype;
  /// This is ONNX's number for the type.
  int code;
  double smallest;
  double largest;
  /// A value that is too large becomes this if the cast does not saturate.
  double overflow;
};

constexpr std::array<FloatFacts, 5> kFloats{{{DType::F8E4M3, 17, 0x1p-9, 448, NAN},
                                             {DType::F8E4M3UZ, 18, 0x1p-10, 240, NAN},
                                             {DType::F8E5M2, 19, 0x1p-16, 57344, HUGE_VAL},
                                             {DType::F8E5M2UZ, 20, 0x1p-17, 57344, NAN},
                                             {DType::F4E2M1, 23, 0.5, 6, 6}}};

graph::Graph graph_from_x(std::string_view nodes, std::string_view constants = "") {
  return fixtures::graph_of(
      fmt::format(R"("inputs": [{{"name": "x"}}], "constants": [{}], "nodes": [{}], "outputs": ["y"])",
                  constants, nodes));
}

Tensor cast_by_onnx(const Tensor& x, int code, std::string_view attributes = "", Mode mode = Mode::Compiled) {
  const std::string cast = fixtures::op("y = Cast x", fmt::format(R"({{"to": {} {}}})", code, attributes));
  return run(graph_from_x(cast), {x}, mode)[0];
}

TEST(NarrowFloats, RoundToTheNearestWithTiesToEven) {
  for (const FloatFacts& facts : kFloats) {
    SCOPED_TRACE(name_of(facts.dtype));
    EXPECT_EQ(value_of_code(facts.dtype, 1), facts.smallest);
    Numbers given;
    Numbers nearest;
    for (int code = 0; value_of_code(facts.dtype, code) != facts.largest; ++code) {
      ASSERT_LT(code, 128);
      const double low = value_of_code(facts.dtype, code);
      const double high = value_of_code(facts.dtype, code + 1);
      const auto middle = static_cast<float>((low + high) / 2);
      for (const double sign : {1, -1}) {
        given.insert(given.end(), {sign * std::nextafter(middle, 0.0F), sign * middle,
                                   sign * std::nextafter(middle, HUGE_VALF), sign * high});
        nearest.insert(nearest.end(),
                       {sign * low, sign * (code % 2 == 0 ? low : high), sign * high, sign * high});
      }
    }
    const Tensor narrowed = cast_by_onnx(floats(given), facts.code);
    EXPECT_TRUE(are_close(narrowed, nearest));
    EXPECT_TRUE(narrowed == vector_of(facts.dtype, given));
    EXPECT_TRUE(narrowed == cast_by_onnx(vector_of(DType::F64, given), facts.code, "", Mode::Static));
    EXPECT_TRUE(are_close(cast_by_onnx(narrowed, 1), nearest));
  }
}

TEST(NarrowFloats, SaturateUnlessTheCastSaysOtherwise) {
  const Tensor x = floats({1e6, -3e38, HUGE_VAL});
  for (const auto& [dtype, code, smallest, largest, overflow] : kFloats) {
    SCOPED_TRACE(name_of(dtype));
    EXPECT_TRUE(are_close(cast_by_onnx(x, code, "", Mode::Static), {largest, -largest, largest}));
    EXPECT_TRUE(are_close(cast_by_onnx(x, code, R"(, "saturate": 0)", Mode::Static),
                          {overflow, -overflow, overflow}));
    const double nan = cast_by_onnx(floats({NAN}), code, "", Mode::Static).double_at(0);
    EXPECT_EQ(std::isnan(nan), dtype != DType::F4E2M1);
  }
}

TEST(NarrowFloats, AnExponentAloneRoundsAsTheCastSays) {
  const Tensor x = floats({0, 0x1p-127, 0.3, 1, 1.25, 1.5, 0x1p127, 3e38, NAN});
  EXPECT_TRUE(are_close(cast_by_onnx(x, 24), {0x1p-127, 0x1p-127, 0.5, 1, 2, 2, 0x1p127, 0x1p127, NAN}));
  EXPECT_TRUE(are_close(cast_by_onnx(x, 24, R"(, "round_mode": "down")"),
                        {0x1p-127, 0x1p-127, 0.25, 1, 1, 1, 0x1p127, 0x1p127, NAN}));
  EXPECT_TRUE(are_close(cast_by_onnx(x, 24, R"(, "round_mode": "nearest", "saturate": 0)"),
                        {NAN, 0x1p-127, 0.25, 1, 1, 2, 0x1p127, NAN, NAN}));
}

TEST(NarrowIntegers, SaturateOnlyWhenQuantised) {
  EXPECT_TRUE(are_close(cast_by_onnx(floats({-9, -8, -2.5, 7, 8}), 22), {0, -8, -2, 7, 0}));
  EXPECT_TRUE(are_close(cast_by_onnx(cast_by_onnx(longs({-9, -8, -2, 5}), 26), 3), {-1, 0, -2, 1}));
  const graph::Graph quantize = graph_from_x(
      fixtures::op("y = QuantizeLinear x one zero"),
      R"({"name": "one", "dtype": "float32", "data": 1}, {"name": "zero", "dtype": "int4", "data": 1})");
  EXPECT_TRUE(are_close(run(quantize, {floats({-20, -2.5, 8})}, Mode::Compiled)[0], {-8, -1, 7}));
}

TEST(NarrowTypes, AreMovedButNotComputedWith) {
  const Tensor x = vector_of(DType::F8E4M3, {1.5, -448});
  const graph::Graph padded = graph_from_x(
      fixtures::op("y = Pad x pads fill"),
      R"({"name": "pads", "dtype": "int64", "data": [1, 0]}, {"name": "fill", "dtype": "float8_e4m3fn", "data": 3})");
  EXPECT_TRUE(run(padded, {x}, Mode::Compiled)[0] == vector_of(DType::F8E4M3, {3, 1.5, -448}));
  for (const char* line :
       {"y = Add x x", "y = Equal x x", "y = MatMul x x", "y = ReduceMax x", "y = Unique x"})
    EXPECT_TRUE(
        rejects([&] { run(graph_from_x(fixtures::op(line)), {x}, Mode::Static); }, {"float8_e4m3fn"}));
  EXPECT_TRUE(
      rejects([] { read_literal(Json::parse("[7, 8]"), DType::I4, {}); }, {"a value that int4 holds"}));
}

TEST(NarrowTypes, ATableIsGatheredFromItsPackedBytes) {
  graph::Graph graph = graph_from_x(
      R"({"op": "GatherBlockQuantized", "domain": "com.microsoft", "inputs": ["table", "x", "scales"],
          "outputs": ["y"], "attributes": {"block_size": 16}})",
      R"({"name": "table", "dtype": "int4", "shape": [3, 2], "data": [0, 1, -8, 7, 2, 3]},
         {"name": "scales", "dtype": "float32", "shape": [3, 1], "data": [1, 0.5, 1]})");
  // Rows of zeros make the table too large to be unpacked when compiling.
  constexpr std::int64_t kRows = 4096;
  for (graph::Value& value : graph.values) {
    if (!value.constant) continue;
    const Extents shape{kRows, value.constant->shape()[1]};
    std::vector<double> elements = value.constant->to_doubles();
    elements.resize(element_count(shape));
    value.constant = Tensor::from_doubles(value.constant->dtype(), shape, elements).packed();
  }
  const ir::Function function = lower_for(graph, {longs({1, 0})}, Mode::Symbolic);
  for (const ir::Instruction& instruction : function.body.instructions) {
    const auto* constant = instruction.as<ir::Constant>();
    if (constant == nullptr || constant->value.dtype() == DType::F32) continue;
    EXPECT_LE(constant->value.byte_size(), kRows);
  }
  EXPECT_TRUE(are_close(interpret(function, Tensors{longs({1, 0})})[0], {-4, 3.5, 0, 1}));
}

}  // namespace
}  // namespace cleave::lower
