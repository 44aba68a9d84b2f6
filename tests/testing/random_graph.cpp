#include "testing/random_graph.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>
#include <random>
#include <utility>

#include "support/text.h"
#include "testing/graph_text.h"

namespace cleave::fixtures {
namespace {

/// Odd, so that vector loops have tails.
constexpr int kColumns = 5;
constexpr int kDeepest = 3;

enum class Kind : std::uint8_t {
  Matrix,   ///< Its elements lie within [-2, 2].
  Exact,    ///< A Matrix of multiples of 1/4.
  Integer,  ///< A scalar.
  Flag,
};

struct Value {
  std::string name;
  Kind kind = Kind::Matrix;
};
using Values = std::vector<Value>;

std::string names(const Values& values) {
  return join(values, " ", [](const Value& value) { return value.name; });
}

class Generator {
 public:
  Generator(std::uint32_t seed, int rows) : random_(seed), rows_(rows), shuffles_(seed % 4 == 3) {}

  std::string generate() {
    visible_ = {{"bias", Kind::Exact}, {"one", Kind::Integer}, {"yes", Kind::Flag}, {"x", Kind::Exact},
                {"y", Kind::Exact},    {"n", Kind::Integer},   {"flag", Kind::Flag}};
    add_statements(4 + below(6));
    Values results = stacks_;
    for (const Kind kind : {Kind::Matrix, Kind::Matrix, any_kind()}) results.push_back({pick(kind)});
    return model_text({declare("x", "float32", matrix_shape()), declare("y", "float32", matrix_shape()),
                       declare("n", "int64", "[]"), declare("flag", "bool", "[]")},
                      constants(), take_nodes(), names(results));
  }

 private:
  /// Standard distributions differ between libraries.
  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }

  template <typename... Texts>
  const char* one_of(Texts... texts) {
    return std::array{texts...}.at(below(sizeof...(texts)));
  }

  Kind any_kind() { return below(2) == 0 ? Kind::Matrix : static_cast<Kind>(below(4)); }

  std::string matrix_shape() const { return fmt::format("[{}, {}]", rows_, kColumns); }

  static std::string declare(std::string_view name, std::string_view dtype, std::string_view shape,
                             std::string_view data = "") {
    return fmt::format(R"({{"name": "{}", "dtype": "{}", "shape": {}{}{}}})", name, dtype, shape,
                       data.empty() ? "" : R"(, "data": )", data);
  }

  std::string numbers(int count, double step) {
    Texts items;
    for (int i = 0; i < count; ++i) items.push_back(fmt::format("{}", (below(9) - 4) * step));
    return "[" + join(items, ", ") + "]";
  }

  Texts constants() {
    return {
        declare("bias", "float32", matrix_shape(), numbers(rows_ * kColumns, 0.25)),
        declare("w", "float32", fmt::format("[{0}, {0}]", kColumns), numbers(kColumns * kColumns, 0.0625)),
        declare("half", "float32", "[]", "[0.5]"),
        declare("eighth", "float32", "[]", "[0.125]"),
        declare("last", "int64", "[1]", "[1]"),
        declare("zero", "int64", "[]", "[0]"),
        declare("one", "int64", "[]", "[1]"),
        declare("three", "int64", "[]", "[3]"),
        declare("yes", "bool", "[]", "[true]")};
  }

  /// Recent values are likelier, which makes chains. The others make captures and independent control nodes.
  std::string pick(Kind kind) {
    Texts fitting;
    for (const Value& value : visible_) {
      if (value.kind == kind || (kind == Kind::Matrix && value.kind == Kind::Exact))
        fitting.push_back(value.name);
    }
    const std::size_t reach = below(3) == 0 ? fitting.size() : std::min<std::size_t>(fitting.size(), 2);
    return fitting[fitting.size() - 1 - below(reach)];
  }

  Value fresh(Kind kind) { return {fmt::format("v{}", count_++), kind}; }

  Values fresh_like(const Values& values) {
    Values made;
    for (const Value& value : values) made.push_back(fresh(value.kind));
    return made;
  }

  Values fresh_of_any_kind(int count) {
    Values made;
    for (int i = 0; i < count; ++i) made.push_back(fresh(any_kind()));
    return made;
  }

  std::string pick_like(const Values& values) {
    return join(values, " ", [&](const Value& value) { return pick(value.kind); });
  }

  /// Braces evaluate in order, which a function's arguments need not.
  std::string emit(const Texts& words, std::string_view attributes = "{}") {
    std::string name = fresh(Kind::Matrix).name;
    nodes_.push_back(op(name + " = " + join(words, " "), attributes));
    return name;
  }

  std::string make_matrix() {
    const std::string a = pick(Kind::Matrix);
    switch (below(6)) {
      case 0: return emit({one_of("Tanh", "Relu", "Neg", "Sigmoid", "Softmax", "Identity"), a});
      case 1: return emit({"Mul", emit({one_of("Add", "Sub"), a, pick(Kind::Matrix)}), "half"});
      case 2: return emit({"Tanh", emit({"Mul", a, pick(Kind::Matrix)})});
      case 3: return emit({"Tanh", emit({"MatMul", a, "w"})});
      case 4:
        return emit({"Mul", emit({"Sub", a, emit({one_of("ReduceMean", "ReduceMax"), a, "last"})}), "half"});
      default: return emit({"Where", pick(Kind::Flag), a, pick(Kind::Matrix)});
    }
  }

  std::string make_flag() {
    switch (below(5)) {
      case 0: return pick(Kind::Flag);
      case 1: return emit({"Less", pick(Kind::Integer), one_of("one", "three")});
      case 2: return emit({one_of("And", "Or", "Xor"), emit({"Not", pick(Kind::Flag)}), pick(Kind::Flag)});
      default:
        return emit({"Greater", emit({"ReduceSum", pick(Kind::Exact)}, R"({"keepdims": 0})"), "eighth"});
    }
  }

  std::string make(Kind kind) {
    switch (kind) {
      case Kind::Matrix: return make_matrix();
      case Kind::Exact: return emit({one_of("Max", "Min"), emit({"Neg", pick(kind)}), pick(kind)});
      case Kind::Integer: return emit({one_of("Add", "Sub"), pick(kind), "one"});
      case Kind::Flag: break;
    }
    return make_flag();
  }

  void add_statements(int count) {
    for (int i = 0; i < count; ++i) {
      const int choice = depth_ < kDeepest ? below(8 + (4 * depth_)) : 4;
      if (choice < 2) {
        add_if();
      } else if (choice == 2) {
        add_while();
      } else if (choice == 3) {
        add_loop();
      } else {
        const Kind kind = any_kind();
        visible_.push_back({make(kind), kind});
      }
    }
  }

  Texts take_nodes() {
    for (std::size_t i = nodes_.size(); shuffles_ && i > 1; --i) std::swap(nodes_[i - 1], nodes_[below(i)]);
    return std::exchange(nodes_, {});
  }

  std::string nested(const Values& parameters, int statements, const std::function<std::string()>& results) {
    const Values outer_values = visible_;
    Texts outer_nodes = std::exchange(nodes_, {});
    visible_.insert(visible_.end(), parameters.begin(), parameters.end());
    ++depth_;
    add_statements(statements);
    const std::string outputs = results();
    --depth_;
    std::string text = block(names(parameters), take_nodes(), outputs);
    visible_ = outer_values;
    nodes_ = std::move(outer_nodes);
    return text;
  }

  void add_control(std::string text, const Values& outputs) {
    nodes_.push_back(std::move(text));
    visible_.insert(visible_.end(), outputs.begin(), outputs.end());
  }

  void add_if() {
    const std::string predicate = make_flag();
    const Values outputs = fresh_of_any_kind(1 + below(3));
    const auto results = [&] { return pick_like(outputs); };
    const std::string taken = nested({}, below(4), results);
    const std::string other = nested({}, below(3), results);
    add_control(if_node(names(outputs) + " = " + predicate, taken, other), outputs);
  }

  void add_while() {
    const Values carried = fresh_of_any_kind(1 + below(2));
    Values outputs = carried;
    outputs.push_back(fresh(Kind::Integer));  // The counter, which ends the loop.
    const Values tested = fresh_like(outputs);
    const std::string condition = nested(tested, below(2), [&] {
      const std::string in_range = emit({"Less", tested.back().name, one_of("three", "n")});
      return below(2) == 0 ? in_range : emit({"And", in_range, make_flag()});
    });
    const Values state = fresh_like(outputs);
    const std::string body = nested(state, below(4), [&] {
      const std::string next = emit({"Add", state.back().name, "one"});
      return pick_like(carried) + " " + next;
    });
    add_control(while_node(names(outputs) + " = " + pick_like(carried) + " zero", condition, body), outputs);
  }

  void add_loop() {
    const Values outputs = fresh_of_any_kind(1 + below(2));
    const Values stacks = depth_ == 0 && below(2) == 0 ? Values{fresh(Kind::Matrix)} : Values();
    const bool only_counts = below(3) == 0;
    Values parameters = fresh_like(outputs);
    parameters.insert(parameters.begin(), {fresh(Kind::Integer), fresh(Kind::Flag)});
    const std::string body = nested(parameters, below(4), [&] {
      return join(
          Texts{only_counts ? parameters[1].name : make_flag(), pick_like(outputs), pick_like(stacks)}, " ");
    });
    const Texts line{
        names(outputs),    names(stacks), "=", one_of("three", "n"), only_counts ? "-" : pick(Kind::Flag),
        pick_like(outputs)};
    add_control(loop_node(join(line, " "), body), outputs);
    stacks_.insert(stacks_.end(), stacks.begin(), stacks.end());
  }

  std::mt19937 random_;
  int rows_;
  /// Files need not list nodes in an order in which they can run.
  bool shuffles_;
  int count_ = 0;
  int depth_ = 0;
  Values visible_;
  /// Scan outputs, which only the caller reads.
  Values stacks_;
  Texts nodes_;
};

}  // namespace

std::string random_model(std::uint32_t seed, int rows) { return Generator(seed, rows).generate(); }

std::vector<Tensor> random_inputs(std::uint32_t seed, int rows) {
  std::mt19937 random(seed);
  const auto below = [&](unsigned limit) { return static_cast<std::int64_t>(random() % limit); };
  const auto matrix = [&] {
    std::vector<double> values(static_cast<std::size_t>(rows) * kColumns);
    for (double& value : values) value = static_cast<double>(below(17) - 8) / 4;
    return Tensor::from_doubles(DType::F32, {rows, kColumns}, values);
  };
  return {matrix(), matrix(), Tensor::from_integers(DType::I64, {}, {below(5)}),
          Tensor::from_integers(DType::Bool, {}, {below(2)})};
}

}  // namespace cleave::fixtures
