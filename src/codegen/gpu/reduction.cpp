#include "codegen/gpu/reduction.h"

#include <algorithm>

#include "codegen/gpu/scalar.h"
#include "support/error.h"

namespace cleave::codegen::gpu {
namespace {

using fmt::format;
using ir::ReduceOp;
using ir::ScalarOp;

/// A partial result, as C expressions. Only ArgMin and ArgMax have a position.
struct Partial {
  std::string value;
  std::string position;
};

class ReductionWriter {
 public:
  ReductionWriter(Body& body, ExprId id, Team team)
      : body_(body),
        id_(id),
        reduction_(*body.kernel().exprs[id].as<kernel::Reduction>()),
        type_(body.kernel().exprs[reduction_.operand].type),
        team_(team),
        mine_{format("reduction{}", id), format("position{}", id)} {}

  std::string write() {
    body_.line("{} {} = {};", type_name(type_), mine_.value, identity(reduction_.op, type_));
    if (reduction_.form == kernel::Reduction::Form::Sorted) return bisect();
    // Position 0 is right even if no element beats the identity: then they all equal it.
    if (finds_position(reduction_.op)) body_.line("i64 {} = 0;", mine_.position);
    if (is_long_sum()) {
      sum_in_runs();
    } else {
      for_each_element([&] { take_element(); });
    }
    if (team_.lanes > 1) merge_lanes();
    return finds_position(reduction_.op) ? mine_.position : mine_.value;
  }

 private:
  /// Each lane searches by itself. All make the same number of trips, which keeps a warp together.
  std::string bisect() {
    const Indexing& index = body_.index();
    body_.block(format("for ({0} left{1} = {2}; left{1} > 0; left{1} /= 2)", index.type(), id_,
                       index(reduction_.axes[0].extent)),
                [&] {
                  body_.bind(reduction_.axes,
                             format("({}){} + (left{} - 1) / 2", index.type(), mine_.value, id_));
                  body_.compute(Exprs(&reduction_.operand, 1));
                  body_.line("{} += {} != 0 ? (left{} + 1) / 2 : 0;", mine_.value,
                             Body::name(reduction_.operand), id_);
                });
    return mine_.value;
  }

  bool is_long_sum() const {
    return reduction_.op == ReduceOp::Sum &&
           kernel::needs_runs(type_, extent_of(reduction_.axes), kernel::kReductionRun * team_.lanes);
  }

  void for_each_element(const Body::Inside& inside) {
    body_.spread(reduction_.axes, Exprs(&reduction_.operand, 1), team_, inside);
  }

  void sum_in_runs() {
    body_.line("{} runs{} = 0;", type_name(type_), id_);
    body_.line("i32 terms{} = 0;", id_);
    for_each_element([&] {
      take_element();
      body_.block(format("if (++terms{} == {})", id_, kernel::kReductionRun), [&] {
        end_run(body_, type_, format("runs{}", id_), mine_.value);
        body_.line("terms{} = 0;", id_);
      });
    });
    body_.line("{} += runs{};", mine_.value, id_);
  }

  void take_element() {
    const auto* term = body_.kernel().exprs[reduction_.operand].as<kernel::Apply>();
    if (reduction_.op == ReduceOp::Sum && term != nullptr && term->op == ScalarOp::Mul) {
      body_.line("{} = {};", mine_.value,
                 multiply_add(body_.spelling(), type_, Body::name(term->operands[0]),
                              Body::name(term->operands[1]), mine_.value));
    } else {
      merge(mine_, {Body::name(reduction_.operand),
                    reduction_.axes.empty() ? "0" : body_.index()(reduction_.axes[0].index)});
    }
  }

  /// A tree in shared memory. The last barrier frees the memory for the next Reduction.
  void merge_lanes() {
    const std::string values = format("partial_{}", type_name(type_));
    body_.share(type_, format("{}[{}]", values, kGroupSize));
    if (finds_position(reduction_.op)) body_.share(DType::I64, format("positions[{}]", kGroupSize));
    const auto slot = [&](const std::string& thread) {
      return Partial{format("{}[{}]", values, thread), format("positions[{}]", thread)};
    };

    assign(slot("thread"), mine_);
    body_.barrier();
    body_.block(format("for (int apart = {}; apart > 0; apart /= 2)", team_.lanes / 2), [&] {
      body_.block("if (lane < apart)",
                  [&] { merge(slot("thread"), slot(format("thread + apart * {}", team_.stride))); });
      body_.barrier();
    });
    assign(mine_, slot(format("thread - lane * {}", team_.stride)));
    body_.barrier();
  }

  void assign(const Partial& to, const Partial& from) {
    body_.line("{} = {};", to.value, from.value);
    if (finds_position(reduction_.op)) body_.line("{} = {};", to.position, from.position);
  }

  void merge(const Partial& into, const Partial& other) {
    if (finds_position(reduction_.op)) {
      body_.block(format("if ({})", beats(other, into)), [&] { assign(into, other); });
      return;
    }
    const ScalarOp op = reduction_.op == ReduceOp::Sum       ? ScalarOp::Add
                        : reduction_.op == ReduceOp::Product ? ScalarOp::Mul
                        : reduction_.op == ReduceOp::Min     ? ScalarOp::Min
                                                             : ScalarOp::Max;
    body_.line("{} = {};", into.value, arithmetic(body_.spelling(), op, type_, {{into.value, other.value}}));
  }

  /// NaN beats any number, and of two equals the earlier wins.
  std::string beats(const Partial& a, const Partial& b) const {
    const std::string is_earlier = format("{} < {}", a.position, b.position);
    std::string as_numbers = format("{0} {2} {1} || ({0} == {1} && {3})", a.value, b.value,
                                    reduction_.op == ReduceOp::ArgMin ? '<' : '>', is_earlier);
    if (!is_float(type_)) return as_numbers;
    return format("{0} != {0} ? {1} == {1} || {2} : {3}", a.value, b.value, is_earlier, as_numbers);
  }

  Body& body_;
  ExprId id_;
  const kernel::Reduction& reduction_;
  DType type_;
  Team team_;
  Partial mine_;
};

}  // namespace

void end_run(Body& body, DType type, const std::string& total, const std::string& run) {
  body.line("const {} whole = {} + {};", type_name(type), total, run);
  // Nothing is rounded off an infinity, but the difference would be NaN.
  body.line("{0} = whole - whole == 0 ? {0} - (whole - {1}) : 0;", run, total);
  body.line("{} = whole;", total);
}

std::string table_name(ExprId id) { return format("table{}", id); }

void emit_table(Body& body, ExprId id, Team team) {
  if (team.lanes != kGroupSize) bug("a table needs a whole group, but its team has {} lanes", team.lanes);
  const kernel::Reduction& table = *body.kernel().exprs[id].as<kernel::Reduction>();
  const std::int64_t length = table.axes[0].extent.constant().value_or(kernel::kLongestTable);
  body.share(body.kernel().exprs[id].type,
             format("{}[{}]", table_name(id), std::max<std::int64_t>(length, 1)));
  body.spread(table.axes, Exprs(&table.operand, 1), team, [&] {
    body.line("{}[{}] = {};", table_name(id), body.index()(table.axes[0].index), Body::name(table.operand));
  });
  body.barrier();
}

std::string emit_reduction(Body& body, ExprId id, Team team) {
  return ReductionWriter(body, id, team).write();
}

}  // namespace cleave::codegen::gpu
