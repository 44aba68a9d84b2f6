#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "compile/harness.h"
#include "ir/verify.h"
#include "testing/failure.h"
#include "testing/tensors.h"

namespace cleave::fixtures {
namespace {

using namespace ir;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// The largest error over floats of every size and both signs, in units of the true value's last place.
double worst_error(FunctionRef<Expr(Expr)> function, double (*truth)(double),
                   const codegen::cpu::Target& target = codegen::cpu::host_target()) {
  std::vector<double> inputs{0, -0.0, kInfinity, -kInfinity, kNan, 88.72, 88.73};
  for (std::uint64_t bits = 1; bits < std::uint64_t{1} << 32; bits += 9973)
    inputs.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  Sketch sketch;
  sketch.finish({function(sketch.input(vector_of(DType::F32, inputs)))});
  const std::vector<double> actual = sketch.run(target)[0].to_doubles();

  double worst = 0;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const double exact = truth(sketch.inputs[0].double_at(static_cast<std::int64_t>(i)));
    const auto rounded = static_cast<float>(exact);
    if (actual[i] == rounded || (std::isnan(exact) && std::isnan(actual[i]))) continue;
    const double error =
        std::abs(actual[i] - exact) / std::ldexp(1, std::max(std::ilogb(rounded), -126) - 23);
    worst = std::max(worst, std::isnan(error) ? kInfinity : error);
  }
  return worst;
}

double worst_error(ScalarOp op, double (*truth)(double),
                   const codegen::cpu::Target& target = codegen::cpu::host_target()) {
  return worst_error([&](Expr x) { return map(op, {x}); }, truth, target);
}

constexpr double kStated = 8;

TEST(Arithmetic, FunctionsAreWithinTheirStatedError) {
  EXPECT_LE(worst_error(ScalarOp::Exp, std::exp), kStated);
  codegen::cpu::Target plain = codegen::cpu::host_target();
  plain.has_scalef = false;
  EXPECT_LE(worst_error(ScalarOp::Exp, std::exp, plain), kStated);
  EXPECT_LE(worst_error(ScalarOp::Log, std::log), kStated);
  EXPECT_LE(worst_error(ScalarOp::Tanh, std::tanh), kStated);
  EXPECT_LE(worst_error(ScalarOp::Erf, std::erf), kStated);
  EXPECT_LE(worst_error(ScalarOp::Sin, std::sin), kStated);
  EXPECT_LE(worst_error(ScalarOp::Cos, std::cos), kStated);
  EXPECT_LE(worst_error(ScalarOp::Sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }), kStated);
}

TEST(Arithmetic, ShortFormsAreWithinTheSameError) {
  EXPECT_LE(worst_error([](Expr x) { return exp(-abs(x)); }, [](double x) { return std::exp(-std::abs(x)); }),
            kStated);
  EXPECT_LE(worst_error([](Expr x) { return map(ScalarOp::Erf, {x / 1.40625}); },
                        [](double x) { return std::erf(x / 1.40625); }),
            kStated);
  // This divisor's reciprocal is too large for a float32.
  EXPECT_LE(worst_error([](Expr x) { return map(ScalarOp::Erf, {x / 0x3p-135}); },
                        [](double x) { return std::erf(x / 0x3p-135); }),
            kStated);
}

class EveryType : public testing::TestWithParam<DType> {
 protected:
  /// Every pair of awkward values. The second is never 0 in an integer type.
  std::pair<Expr, Expr> awkward_pairs(Sketch& sketch) const {
    const std::vector<double> values{1,   -1,   2.5,   -3.5,      7,          64, 127, -128,
                                     300, 1e30, -1e30, kInfinity, -kInfinity, 0,  kNan};
    std::vector<double> firsts;
    std::vector<double> seconds;
    for (const double second : values) {
      if (!is_float(GetParam()) && GetParam() != DType::Bool &&
          vector_of(GetParam(), {second}).integer_at(0) == 0)
        continue;
      firsts.insert(firsts.end(), values.begin(), values.end());
      seconds.resize(firsts.size(), second);
    }
    const Expr first = sketch.input(vector_of(GetParam(), firsts));
    return {first, sketch.input(vector_of(GetParam(), seconds))};
  }
};

TEST_P(EveryType, ExactOpsAndCastsMatchTheInterpreter) {
  Sketch sketch;
  const auto [a, b] = awkward_pairs(sketch);
  Exprs results{select(is_equal(a, b), a, b)};
  for (int code = static_cast<int>(ScalarOp::Neg); code < static_cast<int>(ScalarOp::Select); ++code) {
    const auto op = static_cast<ScalarOp>(code);
    if (accepts(op, GetParam()) && !is_transcendental(op))
      results.push_back(map(op, arity(op) == 1 ? Exprs{a} : Exprs{a, b}));
  }
  for (int code = 0; code <= static_cast<int>(DType::F64); ++code)
    results.push_back(cast(a, static_cast<DType>(code)));
  sketch.finish(results);
  EXPECT_TRUE(sketch.matches_interpreter());
}

TEST_P(EveryType, ExtremesKeepNanAndFindTheFirst) {
  Sketch sketch;
  const Expr a = awkward_pairs(sketch).first;
  const Expr rows = reshape(a, {floor_div(a.size(0), 15), 15});
  Exprs results;
  for (const ReduceOp op : {ReduceOp::Min, ReduceOp::Max, ReduceOp::ArgMin, ReduceOp::ArgMax}) {
    if (GetParam() == DType::Bool && finds_position(op)) continue;
    for (const Expr x : {rows, slice(rows, 1, 0, 14)})
      results.insert(results.end(), {reduce(op, x, {0}), reduce(op, x, {1})});
  }
  sketch.finish(results);
  EXPECT_TRUE(sketch.matches_interpreter());
}

INSTANTIATE_TEST_SUITE_P(Arithmetic, EveryType,
                         testing::Values(DType::Bool, DType::I8, DType::I32, DType::I64, DType::U8,
                                         DType::U16, DType::U64, DType::F16, DType::BF16, DType::F32,
                                         DType::F64),
                         [](const auto& info) { return std::string(name_of(info.param)); });

TEST(Arithmetic, DividingAnIntegerByZeroFailsTheRun) {
  Sketch sketch;
  const Expr x = sketch.input(vector_of(DType::I32, {4, 2, 0, 1}));
  sketch.finish({8.0 / x});
  EXPECT_TRUE(mentions(sketch.failure(), {"divided by zero"}));
}

}  // namespace
}  // namespace cleave::fixtures
