#include "compile/harness.h"

#include <algorithm>
#include <cmath>

#include "compile/pipeline.h"
#include "ir/interpret.h"
#include "ir/print.h"
#include "runtime/executable.h"
#include "support/error.h"

namespace cleave::fixtures {

using ir::Expr;

Tensor Sketch::whole_numbers(const Extents& shape, DType dtype) {
  std::vector<std::int64_t> values(element_count(shape));
  for (std::int64_t& value : values) value = static_cast<std::int64_t>(random() % 7) - 3;
  return Tensor::from_integers(dtype, shape, values);
}

Tensor Sketch::reals(const Extents& shape, DType dtype) {
  std::normal_distribution<double> normal;
  std::vector<double> values(element_count(shape));
  for (double& value : values) value = normal(random);
  return Tensor::from_doubles(dtype, shape, values);
}

Expr Sketch::input(Tensor value) {
  inputs.push_back(std::move(value));
  return builder.parameter({inputs.back().dtype(), to_shape(inputs.back().shape())});
}

Expr Sketch::input(const Shape& shape, DType dtype) {
  inputs.push_back(whole_numbers(evaluate(shape, examples_), dtype));
  return builder.parameter({dtype, shape});
}

Expr Sketch::weights(const Extents& shape, DType dtype) {
  return builder.constant(whole_numbers(shape, dtype));
}

std::vector<Tensor> Sketch::run(const codegen::cpu::Target& target) const {
  runtime::Workers workers(0);
  runtime::Executable executable(compile::to_program(function, devices, target, workers), devices);
  const std::atomic<bool> never = false;
  // The second call finds the first one's leavings in its memory.
  executable.run(inputs, workers, never, nullptr);
  return executable.run(inputs, workers, never, nullptr);
}

testing::AssertionResult Sketch::matches_interpreter(double tolerance,
                                                     const codegen::cpu::Target& target) const {
  const std::vector<Tensor> expected = ir::interpret(function, inputs);
  const std::vector<Tensor> actual = run(target);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (actual[i] == expected[i]) continue;
    if (describe(actual[i]) != describe(expected[i]) || !is_float(expected[i].dtype())) {
      return testing::AssertionFailure() << "result " << i << ", " << describe(actual[i]) << ", differs in\n"
                                         << to_string(function);
    }
    const std::vector<double> want = expected[i].to_doubles();
    const std::vector<double> got = actual[i].to_doubles();
    double scale = 0;
    for (const double value : want) scale = std::max(scale, std::isfinite(value) ? std::abs(value) : 0);
    for (std::size_t at = 0; at < want.size(); ++at) {
      if (got[at] == want[at] || std::abs(got[at] - want[at]) <= tolerance * scale ||
          (std::isnan(got[at]) && std::isnan(want[at])))
        continue;
      return testing::AssertionFailure()
             << "result " << i << " has " << got[at] << " at " << at << ", not " << want[at] << ", in\n"
             << to_string(function);
    }
  }
  return testing::AssertionSuccess();
}

std::string Sketch::failure() const {
  try {
    run();
  } catch (const Error& error) {
    return error.kind() == ErrorKind::RunFailed ? error.what() : "";
  }
  return "";
}

passes::Assembly Sketch::assembly() const { return compile::to_kernels(function); }

runtime::Program Sketch::program() const {
  runtime::Workers workers(0);
  return compile::to_program(function, devices, codegen::cpu::host_target(), workers);
}

Expr convolve(Expr x, Expr w, std::int64_t stride) {
  const auto outputs = [&](int axis) { return floor_div(x.size(axis) - w.size(axis + 1), stride) + 1; };
  const auto sliding = [&](int axis) {
    ir::Coordinate coordinate = ir::along(axis, 6, stride);
    coordinate.steps[axis + 2] = 1;
    return coordinate;
  };
  const Expr windows = view(x, {x.size(0), outputs(1), outputs(2), w.size(2), w.size(3), x.size(3)},
                            {ir::along(0, 6), sliding(1), sliding(2), ir::along(5, 6)});
  return contract(windows, {0, 1, 2, 4, 5, 6}, w, {3, 6, 4, 5}, 4);
}

Expr matmul(Expr a, Expr b) { return contract(a, {0, 2}, b, {2, 1}, 2); }

Expr halo(Expr x) { return pad(x, {0, 1, 1, 0}, {0, 1, 1, 0}, scalar(x.builder(), x.dtype(), 0)); }

std::int64_t most_native_tasks(const runtime::Program& program, const Extents& sizes) {
  std::int64_t most = 0;
  for (const runtime::Step& step : program.body.steps) {
    if (const auto* native = step.as<runtime::Native>()) most = std::max(most, native->tasks.evaluate(sizes));
  }
  return most;
}

ir::Exprs if_else(Expr predicate, const Side& on_true, const Side& on_false) {
  const auto build = [&](const Side& side) {
    ir::Branch branch;
    predicate.builder().within(branch.scope, [&] { branch.results = side(); });
    return branch;
  };
  ir::Branch first = build(on_true);
  return ir::branch(predicate, std::move(first), build(on_false));
}

}  // namespace cleave::fixtures
