#pragma once

#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

#include "codegen/cpu/llvm/target.h"
#include "ir/build.h"
#include "passes/fusion/assemble.h"
#include "runtime/frame.h"

namespace cleave::fixtures {

/// A function being written for a test, with the inputs that it is to be run on.
class Sketch {
 public:
  /// `examples` are the values of the symbols that the inputs' shapes may use.
  explicit Sketch(std::vector<std::int64_t> examples = {})
      : builder({static_cast<std::int32_t>(examples.size()), examples}), examples_(std::move(examples)) {}

  ir::Expr input(Tensor value);
  /// Of whole numbers from -3 to 3, whose sums are exact in any order.
  ir::Expr input(const Shape& shape, DType dtype = DType::F32);
  ir::Expr weights(const Extents& shape, DType dtype = DType::F32);
  /// Numbers from the standard normal distribution.
  Tensor reals(const Extents& shape, DType dtype = DType::F32);
  ir::Expr real_weights(const Extents& shape) { return builder.constant(reals(shape)); }
  void finish(const ir::Exprs& results) { function = builder.finish(results); }

  std::vector<Tensor> run(const codegen::cpu::Target& target = codegen::cpu::host_target()) const;
  /// Whether compiled code gives what the interpreter does, within `tolerance` times the largest value.
  testing::AssertionResult matches_interpreter(
      double tolerance = 0, const codegen::cpu::Target& target = codegen::cpu::host_target()) const;
  /// The message with which the run fails, or nothing.
  std::string failure() const;
  passes::Assembly assembly() const;
  runtime::Program program() const;

  ir::Builder builder;
  ir::Function function;
  std::vector<Tensor> inputs;
  runtime::Devices devices{nullptr};
  std::mt19937 random{1};

 private:
  Tensor whole_numbers(const Extents& shape, DType dtype);

  std::vector<std::int64_t> examples_;
};

/// Of x[batch, row, column, channel] with w[filter, channel, row, column], without padding. Channels are
/// last.
ir::Expr convolve(ir::Expr x, ir::Expr w, std::int64_t stride = 1);
ir::Expr matmul(ir::Expr a, ir::Expr b);
ir::Expr halo(ir::Expr x);

/// The steps of this kind, at any depth.
template <typename Action>
int count_steps(const runtime::Block& block) {
  int count = 0;
  for (const runtime::Step& step : block.steps) {
    count += step.as<Action>() != nullptr ? 1 : 0;
    if (const auto* loop = step.as<runtime::Loop>()) count += count_steps<Action>(loop->body);
    if (const auto* branch = step.as<runtime::Branch>())
      count += count_steps<Action>(branch->on_true) + count_steps<Action>(branch->on_false);
  }
  return count;
}

/// The tasks of the outermost native unit that has the most. `sizes` are the values of the inputs' symbols.
std::int64_t most_native_tasks(const runtime::Program& program, const Extents& sizes = {});

using Side = std::function<ir::Exprs()>;
ir::Exprs if_else(ir::Expr predicate, const Side& on_true, const Side& on_false);

}  // namespace cleave::fixtures
