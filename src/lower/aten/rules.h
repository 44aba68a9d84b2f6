#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "lower/as_onnx.h"
#include "lower/aten/call.h"

/// PyTorch's ops. To add one, write its function and list it at the end of its family's file.
namespace cleave::lower::aten {

using ir::Operand;
using ir::ReduceOp;
using ir::ScalarOp;

/// This says how an op's operands are converted before its function runs. The operands are the arguments
/// before the ";" in its signature, or else the first argument. If they are widened, results of the wide type
/// are rounded back.
enum class Typing : std::uint8_t {
  AsGiven,
  /// The operands are promoted to one type.
  Common,
  /// They are promoted, and then widened: float16 and bfloat16 to float32, and bool to uint8.
  Arithmetic,
  /// This is like Arithmetic, but integers and bools become the default float type.
  Float,
  /// They take the widened type of the first operand.
  LikeFirst,
  /// This is like LikeFirst, but results after the third are running statistics, which keep their type.
  RunningNorm,
};

/// This says how an op is lowered. It covers all the op's overloads, and its variants that write in place or
/// end in "_copy".
struct Op {
  /// The names have spaces between them. Each is an op such as "add", or one overload that differs from the
  /// rest, such as "max.other". An op outside ATen has its module's name: "_operator.add".
  std::string_view names;
  /// This lists all the arguments that the function understands. A node with any other is refused.
  std::string_view signature;
  Outputs (*lower)(const Call&);
  Typing typing = Typing::AsGiven;
  Rule::Trait trait = Rule::kPlain;
};

using Ops = std::vector<Op>;

/// Null if the op, or this use of it, is not supported.
const Rule* find_rule(const graph::Node& node);

Ops unary_ops();
Ops binary_ops();
Ops activation_ops();
Ops number_ops();
Ops creation_ops();
Ops shape_ops();
Ops slicing_ops();
Ops indexing_ops();
Ops reduction_ops();
Ops layer_ops();
Ops window_ops();
Ops resize_ops();
Ops recurrent_ops();
/// Returns the ops that make complex tensors from real ones.
Ops to_complex_ops();
/// Returns the ops that take complex tensors.
Ops complex_ops();

/// Returns all ops except `complex_ops`.
Ops real_ops();

/// Runs one of `real_ops` with these arguments.
Outputs apply_real(const Call& c);

/// Converts Bool to uint8, since Bool has neither order nor arithmetic.
Expr as_number(Expr x);
/// Rounds toward minus infinity, as Python does.
Expr floor_divide(Expr a, Expr b);
/// Returns the indices with each negative one out of range, so that it fails the run instead of counting from
/// the end.
Expr from_front(Expr indices, const Dim& size);
/// PyTorch accepts an empty vector in some places that otherwise need another rank.
bool is_empty_vector(Expr x);
/// A scalar as a vector of one element.
Expr at_least_1d(Expr x);
/// The shape of `x`, with another size along one axis.
Shape resized(Expr x, int axis, const Dim& size);
/// The sizes in an argument, required not to be negative.
Shape shape_in(const Call& c, std::string_view name);
Dim size_in(const Call& c, std::string_view name);

}  // namespace cleave::lower::aten
