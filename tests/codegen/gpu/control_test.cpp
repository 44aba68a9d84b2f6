// Branches and loops on a device. Most models are run at two widths: a narrow one is one kernel, and a wide
// one has gates.

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "codegen/gpu/fixture.h"
#include "driver/compile_bundle.h"
#include "driver/open_session.h"
#include "session/load_bundle.h"
#include "testing/graph_text.h"
#include "testing/models.h"
#include "testing/scratch.h"

namespace cleave {
namespace {

using fixtures::block;
using fixtures::branch;
using fixtures::if_node;
using fixtures::loop_node;
using fixtures::op;
using fixtures::Texts;
using fixtures::while_node;

constexpr std::int64_t kNarrow = 3;
constexpr std::int64_t kWide = 17'000;
constexpr std::array kWidths{kNarrow, kWide};
constexpr std::string_view kScalar = R"({"keepdims": 0})";

/// The inputs are `x`, a float32[1, width], and the float32 `limit`.
driver::Model control_model(std::int64_t width, const Texts& nodes, std::string_view outputs) {
  const auto constant = [](std::string_view name, std::string_view dtype, std::string_view data) {
    return fmt::format(R"({{"name": "{}", "dtype": "{}", "data": {}}})", name, dtype, data);
  };
  return load_text(
      fixtures::model_text({fmt::format(R"({{"name": "x", "dtype": "float32", "shape": [1, {}]}})", width),
                            R"({"name": "limit", "dtype": "float32", "shape": []})"},
                           {constant("one", "float32", "1"), constant("many", "int64", "1000000"),
                            constant("table", "float32", "[10, 11, 12, 13, 14, 15]"),
                            constant("cell", "int64", "[1, 1]"), constant("rows", "int64", "[6, 1]")},
                           nodes, outputs));
}

/// A loop that adds one to `s`, from `x`, while its largest element is below `limit`. Its first result is
/// `y`. The `further` nodes see `i`, `s` and `next`, and the other members list further states and stacks.
struct Counting {
  Texts further;
  std::string results;
  std::string initial;
  std::string parameters;
  std::string yields;

  Texts nodes() const {
    Texts body = further;
    body.insert(body.end(),
                {op("next = Add s one"), op("top = ReduceMax next", kScalar), op("more = Less top limit")});
    return {op("start = ReduceMax x", kScalar), op("enter = Less start limit"),
            loop_node(fmt::format("y {} = many enter x {}", results, initial),
                      block("i go s " + parameters, body, "more next " + yields))};
  }
};

class Controls : public OnDevice {
 protected:
  session::SessionOptions options() const { return {.plan = {.device = GetParam()}, .stats = true}; }
  session::Session open(std::int64_t width, const Texts& nodes, std::string_view outputs) const {
    return driver::open_session(control_model(width, nodes, outputs), options());
  }

  /// Runs with `x` full of `fill`.
  static std::vector<Tensor> call(session::Session& session, std::int64_t width, double limit,
                                  double fill = 0) {
    const std::vector inputs{Tensor::from_doubles(DType::F32, {1, width}, {fill}),
                             Tensor::from_doubles(DType::F32, {}, {limit})};
    return session.run(inputs);
  }

  static std::int64_t launches(const session::Session& session) {
    return session.stats().launches.back().count;
  }
  static std::int64_t waits(const session::Session& session) { return session.stats().waits.back().count; }
  static std::int64_t runs(const session::Session& session, std::string_view region) {
    const session::Stats stats = session.stats();
    const auto found = std::ranges::find(stats.regions, region, &session::Stats::Region::name);
    return found == stats.regions.end() ? -1 : found->runs;
  }

  /// Rows of `width` elements, each full of its own number.
  static std::vector<double> numbered_rows(std::int64_t count, std::int64_t width) {
    std::vector<double> values;
    for (std::int64_t row = 0; row < count; ++row)
      values.insert(values.end(), width, static_cast<double>(row));
    return values;
  }
};

INSTANTIATE_TEST_SUITE_P(Gpu, Controls, testing::Values("opencl", "cuda"),
                         [](const auto& named) { return named.param; });

TEST_P(Controls, NewtonsMethodIsTwoLaunches) {
  session::Session session =
      driver::open_session(driver::load_model("tests/cases/json/newton/model.json"), options());
  const std::vector inputs{Tensor::from_doubles(DType::F64, {}, {4})};
  EXPECT_TRUE(are_close(session.run(inputs)[0], {2}, 1e-9));
  EXPECT_EQ(launches(session), 2);
  EXPECT_EQ(runs(session, "main.loop0.body"), 5);
  EXPECT_EQ(runs(session, "main.loop0.cond"), 6);
}

TEST_P(Controls, ALoopEndsAfterAnyNumberOfIterations) {
  for (const std::int64_t width : kWidths) {
    session::Session session = open(width, Counting{.results = "all", .yields = "s"}.nodes(), "y all");
    std::int64_t total = 0;
    for (const int count : {0, 1, 2, 3, 4, 5, 6, 8, 9, 13}) {
      SCOPED_TRACE(fmt::format("{} iterations of width {}", count, width));
      const std::vector<Tensor> outputs = call(session, width, count);
      EXPECT_TRUE(are_close(outputs[0], std::vector<double>(width, count)));
      EXPECT_TRUE(are_close(outputs[1], numbered_rows(count, width)));
      EXPECT_EQ(runs(session, "main.loop0.body"), total += count);
    }
  }
}

/// Its kernels need teams of both kinds, several rounds of the group, and more memory than it can share.
TEST_P(Controls, ARecurrentCellIsOneKernel) {
  const auto input = [](std::string_view name, std::string_view shape) {
    return fmt::format(R"({{"name": "{}", "dtype": "float32", "shape": {}}})", name, shape);
  };
  const Texts step{op("row = Gather sequence i"),
                   op("both = Concat row h", R"({"axis": 1})"),
                   op("mixed = MatMul both w"),
                   op("shares = Softmax mixed"),
                   op("spread = MatMul shares wide"),
                   op("bent = Tanh spread"),
                   op("best = ArgMax bent", R"({"axis": 1})"),
                   op("next = MatMul bent back"),
                   op("negated = Neg big")};
  const driver::Model model = load_text(
      fixtures::model_text({input("sequence", "[5, 2, 24]"), input("first", "[2, 3]"), input("w", "[27, 40]"),
                            input("wide", "[40, 300]"), input("back", "[300, 3]"), input("large", "[5000]")},
                           {R"({"name": "trips", "dtype": "int64", "data": 5})"},
                           {loop_node("last turned bests = trips - first large",
                                      block("i go h big", step, "go next negated best"))},
                           "last turned bests"));
  std::vector<Tensor> inputs;
  for (const Extents& shape :
       std::vector<Extents>{{5, 2, 24}, {2, 3}, {27, 40}, {40, 300}, {300, 3}, {5000}}) {
    std::vector<double> values = small_numbers(DType::F32, element_count(shape), inputs.size()).to_doubles();
    for (double& value : values) value /= 16;
    inputs.push_back(Tensor::from_doubles(DType::F32, shape, values));
  }
  session::Session session = driver::open_session(model, options());
  EXPECT_EQ(difference(session.run(inputs), driver::open_session(model, {.reference = true}).run(inputs)),
            "");
  EXPECT_EQ(launches(session), 1);
  EXPECT_EQ(waits(session), 1);
}

TEST_P(Controls, ALongSmallLoopTakesAFewLaunches) {
  constexpr int kCount = 70'001;
  session::Session session = open(1, Counting{.results = "all", .yields = "s"}.nodes(), "all");
  EXPECT_TRUE(are_close(call(session, 1, kCount)[0], numbered_rows(kCount, 1)));
  EXPECT_GT(launches(session), 2);
  EXPECT_LT(launches(session), 10);
  EXPECT_EQ(runs(session, "main.loop0.body"), kCount);
}

TEST_P(Controls, TheHostSeldomWaitsForALargerLoop) {
  session::Session session = open(kWide, Counting().nodes(), "y");
  EXPECT_TRUE(are_close(call(session, kWide, 64)[0], std::vector<double>(kWide, 64)));
  EXPECT_LE(waits(session), 12);
}

TEST_P(Controls, AnInnerLoopsLaunchesCountAmongThoseInDoubt) {
  constexpr int kInnerTrips = 300;
  const Texts inner{op("trips = Constant", fmt::format(R"({{"value_int": {}}})", kInnerTrips)),
                    loop_node("turned = trips - t", block("j on u", {op("v = Add u one")}, "on v"))};
  session::Session session = open(kWide, Counting{inner, "sum", "x", "t", "turned"}.nodes(), "sum");
  EXPECT_TRUE(are_close(call(session, kWide, 1)[0], std::vector<double>(kWide, kInnerTrips)));
  // One iteration is real, and one is queued while the host waits.
  EXPECT_LT(launches(session), 3 * kInnerTrips);
}

TEST_P(Controls, TheKeptStatesStayWithinACapOnMemory) {
  session::SessionOptions capped = options();
  // The input and two states are alive at a time.
  capped.plan.memory = {fmt::format("{}:0={}", GetParam(), 4 * kWide * sizeof(float))};
  session::Session session = driver::open_session(control_model(kWide, Counting().nodes(), "y"), capped);
  EXPECT_TRUE(are_close(call(session, kWide, 20)[0], std::vector<double>(kWide, 20)));
}

TEST_P(Controls, StatesMayChangePlaces) {
  const Counting fibonacci{{op("sum = Add a b")}, "last other", "x ones", "a b", "b sum"};
  for (const std::int64_t width : kWidths) {
    Texts nodes = fibonacci.nodes();
    nodes.push_back(op("ones = Add x one"));
    session::Session session = open(width, nodes, "last other");
    const std::vector<Tensor> outputs = call(session, width, 10);
    EXPECT_TRUE(are_close(outputs[0], std::vector<double>(width, 55)));
    EXPECT_TRUE(are_close(outputs[1], std::vector<double>(width, 89)));
  }
}

TEST_P(Controls, ACacheKeepsOnlyWhatTheRealIterationsAppended) {
  const Counting growing{
      {op("longer = Concat cache next", R"({"axis": 0})")}, "kept", "x", "cache", "longer"};
  session::Session session = open(kNarrow, growing.nodes(), "kept");
  for (const int count : {1, 0, 5, 30})
    EXPECT_TRUE(are_close(call(session, kNarrow, count)[0], numbered_rows(count + 1, kNarrow)));
  EXPECT_LT(waits(session), 30);
}

TEST_P(Controls, AScatterInPlaceStopsWithTheLoop) {
  // A seventh iteration would write outside the six rows.
  const Counting filling{{op("row = Reshape i cell"), op("fuller = ScatterND grid row next")},
                         "filled",
                         "empty",
                         "grid",
                         "fuller"};
  for (const std::int64_t width : kWidths) {
    Texts nodes = filling.nodes();
    nodes.push_back(op("empty = Tile x rows"));
    session::Session session = open(width, nodes, "filled");
    for (const int count : {2, 6}) {
      std::vector<double> expected = numbered_rows(count + 1, width);
      expected.erase(expected.begin(), expected.begin() + width);
      expected.resize(6 * width);
      EXPECT_TRUE(are_close(call(session, width, count)[0], expected));
    }
    failure_of(ErrorKind::RunFailed, [&] { call(session, width, 7); });
  }
}

TEST_P(Controls, AFailureCountsOnlyBeforeTheLoopsEnd) {
  // The first index is checked by the host where it can be, and the second always by a kernel.
  const Texts by_counter{op("entry = Gather table i")};
  const Texts by_data{op("now = ReduceMax s", kScalar), op("at = Cast now", R"({"to": 7})"),
                      op("entry = Gather table at")};
  for (const Texts& lookup : {by_counter, by_data}) {
    for (const std::int64_t width : kWidths) {
      const Texts nodes = Counting{.further = lookup, .results = "entries", .yields = "entry"}.nodes();
      session::Session session = open(width, nodes, "entries");
      session::Session on_cpu = driver::open_session(control_model(width, nodes, "entries"), {});
      const auto cause = [&](session::Session& failing) {
        const std::string message = failure_of(ErrorKind::RunFailed, [&] { call(failing, width, 9); });
        return message.substr(std::min(message.find("node 'entry'"), message.size()));
      };
      EXPECT_NE(cause(session), "");
      EXPECT_EQ(cause(session), cause(on_cpu));
      EXPECT_TRUE(are_close(call(session, width, 6)[0], {10, 11, 12, 13, 14, 15}));
    }
  }
}

TEST_P(Controls, ATimeoutEndsALoopThatNeverWould) {
  const std::string condition =
      block("t", {op("top = ReduceMax t", kScalar), op("more = Less top limit")}, "more");
  const Texts endless{while_node("y = x", condition, block("s", {op("next = Neg s")}, "next"))};
  session::SessionOptions limited = options();
  limited.timeout = std::chrono::milliseconds(300);
  for (const std::int64_t width : {std::int64_t{1}, kWide}) {
    session::Session session = driver::open_session(control_model(width, endless, "y"), limited);
    EXPECT_TRUE(mentions(failure_of([&] { call(session, width, 1); }), {"timeout"}));
  }
}

/// Gives x + table[x] if x < limit. Otherwise it gives -x if that is below one, and else x itself.
Texts nested_branches() {
  const std::string inner =
      if_node("chosen = small", branch({op("negated = Neg x")}, "negated"), branch({}, "x"));
  return {op("top = ReduceMax x", kScalar), op("below = Less top limit"),
          if_node("y = below",
                  branch({op("at = Cast x", R"({"to": 7})"), op("entry = Gather table at"),
                          op("sum = Add x entry")},
                         "sum"),
                  branch({op("minus = Neg top"), op("small = Less minus one"), inner}, "chosen"))};
}

TEST_P(Controls, ShortBranchesNeedNoReadOfTheirPredicates) {
  for (const std::int64_t width : kWidths) {
    session::Session session = open(width, nested_branches(), "y");
    EXPECT_TRUE(are_close(call(session, width, 9, 2)[0], std::vector<double>(width, 14)));
    // The index is out of range, but only in the arm that is not taken.
    EXPECT_TRUE(are_close(call(session, width, 9, 20)[0], std::vector<double>(width, -20)));
    EXPECT_TRUE(are_close(call(session, width, -9, -3)[0], std::vector<double>(width, -3)));
    EXPECT_EQ(waits(session), 3);
    EXPECT_EQ(runs(session, "main.if0.then"), 1);
    EXPECT_EQ(runs(session, "main.if0.else"), 2);
    EXPECT_EQ(runs(session, "main.if0.else.if0.then"), 1);
    failure_of(ErrorKind::RunFailed, [&] { call(session, width, 9, 7); });
  }
}

/// A loop that sums `s` in the iterations in which it is above one.
Texts branch_in_a_loop() {
  const std::string choice =
      if_node("larger = above", branch({op("sum = Add total s")}, "sum"), branch({}, "total"));
  return Counting{{op("now = ReduceMax s", kScalar), op("above = Greater now one"), choice},
                  "all",
                  "x",
                  "total",
                  "larger"}
      .nodes();
}

TEST_P(Controls, ABranchInALoopStopsWithIt) {
  for (const std::int64_t width : kWidths) {
    session::Session session = open(width, branch_in_a_loop(), "all");
    EXPECT_TRUE(are_close(call(session, width, 21)[0], std::vector<double>(width, 209)));
    EXPECT_LT(waits(session), 10);
    EXPECT_EQ(runs(session, "main.loop0.body.if0.then"), 19);
    EXPECT_EQ(runs(session, "main.loop0.body.if0.else"), 2);
  }
}

TEST_P(Controls, ABundleKeepsTheseForms) {
  const Scratch scratch;
  for (const std::int64_t width : kWidths) {
    const driver::Model model = control_model(width, branch_in_a_loop(), "all");
    const std::string file =
        scratch.write(fmt::format("{}.cleave", width), driver::compile_bundle(model, options()).bytes);
    session::Session session(session::load_bundle(file, {.stats = true}));
    EXPECT_TRUE(are_close(call(session, width, 21)[0], std::vector<double>(width, 209)));
    EXPECT_LT(waits(session), 10);
    EXPECT_EQ(runs(session, "main.loop0.body.if0.then"), 19);
  }
}

}  // namespace
}  // namespace cleave
