#include "passes/attention/online_softmax.h"

#include <cfloat>
#include <utility>

namespace cleave::passes {
namespace {

using ir::Instruction;
using ir::ScalarOp;
using ir::ValueId;

/// The running figures of a block of queries. The first two lack the last axis.
struct Running {
  ValueId largest = 0;
  ValueId total = 0;
  ValueId sums = 0;
};

/// Appends the arithmetic of one tile to one block.
class OnlineWriter {
 public:
  OnlineWriter(ir::Function& function, const Decomposition& parts, const Softmax& softmax,
               const Window& window, Instructions& into)
      : function_(function),
        parts_(parts),
        softmax_(softmax),
        window_(window),
        rows_(parts.windows_for(parts.result(), window).value().at(softmax.total)),
        into_(into),
        writer_(parts.writer(into)) {}

  Running add_piece(const std::optional<Span>& keys, const std::optional<Running>& before) {
    const ValueId scores = part_of(softmax_.scores, keys);
    ValueId largest = reduce(ir::ReduceOp::Max, scores);
    if (before) largest = map(ScalarOp::Max, before->largest, largest);
    const ValueId shift = finite(largest);
    // No score is above the shift. Taking `-|d|` for their difference says so, and makes `exp` cheaper.
    const ValueId distance = map(ScalarOp::Abs, map(ScalarOp::Sub, scores, along_last(shift, scores)));
    const ValueId powers = cleared(map(ScalarOp::Exp, map(ScalarOp::Neg, distance)));
    const ValueId total = reduce(ir::ReduceOp::Sum, powers);

    Instruction product = parts_.with_values();
    Window of_values;
    for (const int label : product.as<ir::Contract>()->rhs)
      of_values.push_back(label < std::ssize(window_) ? window_[label] : keys);
    product.operands = {powers, writer_.part_of(product.operands[1], of_values, product)};
    const ValueId sums =
        add_value(function_, parts_.result(), shape_of(window_, type(parts_.result()).shape));
    product.results = {sums};
    if (!before) {
      into_.push_back(std::move(product));
      return {largest, total, sums};
    }

    const ValueId decay = cleared(exp_of_difference(finite(before->largest), shift));
    const ValueId all = map(ScalarOp::Add, map(ScalarOp::Mul, before->total, decay), total);
    into_.push_back(std::move(product));
    return {largest, all,
            map(ScalarOp::Add, map(ScalarOp::Mul, before->sums, along_last(decay, sums)), sums)};
  }

  /// Brings the sums from their own shift to the model's, and applies its factor.
  ValueId finish(const Running& running) {
    writer_.provide(softmax_.largest, rows_, running.largest);
    const ValueId change = exp_of_difference(finite(running.largest), of_each_row(softmax_.shift));
    writer_.provide(softmax_.total, rows_, map(ScalarOp::Mul, running.total, change));
    ValueId factor = cleared(map(softmax_.scaling, change, of_each_row(softmax_.factor)));
    // With no keys the factor is NaN, but no weight has it.
    if (const Dim keys = type(softmax_.scores).shape.back(); !is_nonnegative(keys - 1)) {
      const ValueId count = append_instruction(function_, into_, ir::Dims{{keys}}, {}, {DType::I64, {}});
      const Shape rows = type(factor).shape;
      const ValueId any = append(ir::Map{ScalarOp::Cast}, {append(ir::View{}, {count}, {DType::I64, rows})},
                                 {DType::Bool, rows});
      factor = append(ir::Map{ScalarOp::Select}, {any, factor, filled(factor, 0)}, type(factor));
    }
    return map(ScalarOp::Mul, running.sums, along_last(factor, running.sums));
  }

 private:
  ir::Type type(ValueId value) const { return function_.type(value); }

  /// Gives these keys of the tile's rows of a value that has the scores' shape.
  ValueId part_of(ValueId value, const std::optional<Span>& keys) {
    Window piece = rows_;
    piece.push_back(keys);
    return writer_.part_of(value, piece, parts_.with_values());
  }

  ValueId append(ir::Op op, std::vector<ValueId> operands, ir::Type result) {
    return append_like(function_, into_, *parts_.maker_of(softmax_.total), std::move(op), std::move(operands),
                       std::move(result));
  }

  ValueId map(ScalarOp op, ValueId a) { return append(ir::Map{op}, {a}, type(a)); }
  ValueId map(ScalarOp op, ValueId a, ValueId b) { return append(ir::Map{op}, {a, b}, type(a)); }
  ValueId exp_of_difference(ValueId a, ValueId b) { return map(ScalarOp::Exp, map(ScalarOp::Sub, a, b)); }

  ValueId reduce(ir::ReduceOp op, ValueId value) {
    ir::Type rows = type(value);
    rows.shape.pop_back();
    return append(ir::Reduce{op, {rows.rank()}}, {value}, rows);
  }

  ValueId filled(ValueId like, double number) {
    const DType dtype = type(like).dtype;
    const ValueId scalar = append(ir::Constant{Tensor::from_doubles(dtype, {}, {number})}, {}, {dtype, {}});
    return append(ir::View{}, {scalar}, type(like));
  }

  /// Where the model clears NaN weights, their row's sums must stay finite unless a value is not. Its factor
  /// of zero then gives what zero weights would.
  ValueId cleared(ValueId value) {
    if (!softmax_.clears_nans) return value;
    const ValueId is_number =
        append(ir::Map{ScalarOp::Equal}, {value, value}, {DType::Bool, type(value).shape});
    return append(ir::Map{ScalarOp::Select}, {is_number, value, filled(value, 0)}, type(value));
  }

  /// While a query has seen only masked keys, this keeps minus infinity from being subtracted from itself.
  ValueId finite(ValueId largest) {
    return map(ScalarOp::Max, largest,
               filled(largest, type(largest).dtype == DType::F64 ? -DBL_MAX : -FLT_MAX));
  }

  /// Repeats each row's figure along the last axis of `like`.
  ValueId along_last(ValueId figures, ValueId like) {
    ir::View view = identity_view(type(like).rank());
    view.coordinates.pop_back();
    return append(std::move(view), {figures}, {type(figures).dtype, type(like).shape});
  }

  /// Gives the tile's figures of a value that repeats them for each key.
  ValueId of_each_row(ValueId repeated) {
    const ValueId column = part_of(repeated, Span{0, 1});
    ir::Type rows = type(column);
    rows.shape.pop_back();
    ir::View view = identity_view(rows.rank());
    view.coordinates.push_back({0, Shape(rows.rank())});
    return append(std::move(view), {column}, rows);
  }

  ir::Function& function_;
  const Decomposition& parts_;
  const Softmax& softmax_;
  /// The tile's part of the result, and of the softmax's rows.
  Window window_;
  Window rows_;
  Instructions& into_;
  PartWriter writer_;
};

std::vector<ValueId> as_list(const Running& running) {
  return {running.largest, running.total, running.sums};
}

}  // namespace

// The rest comes first and starts the running figures, so a short row never enters the loop.
ValueId append_online(ir::Function& function, const Decomposition& parts, const Softmax& softmax,
                      const Window& window, const KeyPieces& pieces, Instructions& into) {
  OnlineWriter outer(function, parts, softmax, window, into);
  if (pieces.count == 0) return outer.finish(outer.add_piece(std::nullopt, std::nullopt));
  const Running start = outer.add_piece(Span{pieces.count * pieces.size, pieces.rest}, std::nullopt);

  const auto like = [&](ValueId value) { return add_value(function, value, function.type(value).shape); };
  const auto fresh = [&] { return Running{like(start.largest), like(start.total), like(start.sums)}; };
  const Symbol piece{function.symbol_count++};
  const Running before = fresh();
  ir::Block body{.parameters = as_list(before)};
  body.results = as_list(OnlineWriter(function, parts, softmax, window, body.instructions)
                             .add_piece(Span{piece * pieces.size, pieces.size}, before));

  const ValueId always = append_true(function, into);
  body.results.insert(body.results.begin(), always);
  const Running end = fresh();
  into.push_back({ir::Loop{piece, pieces.count},
                  {always, start.largest, start.total, start.sums},
                  as_list(end),
                  {piece},
                  {std::move(body)},
                  parts.with_values().origin});
  return outer.finish(end);
}

}  // namespace cleave::passes
