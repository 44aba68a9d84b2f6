#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/scalar_op.h"
#include "tensor/routine.h"
#include "tensor/shape.h"
#include "tensor/tensor.h"

namespace cleave::runtime {
class CustomCall;
}  // namespace cleave::runtime

/// The primitives that every source op lowers to. They say what is computed, and nothing of memory or loops
/// over elements. A result's shape is in its type, so most primitives need few fields.
namespace cleave::ir {

/// An index into Function::values.
using ValueId = std::int32_t;
/// An index into the list of devices that a plan uses.
using DeviceId = std::int32_t;
constexpr DeviceId kHost = 0;

using Type = TensorType;

struct Instruction;

/// A scope. Its instructions may read the values and symbols of any enclosing block.
struct Block {
  std::vector<ValueId> parameters;
  std::vector<Instruction> instructions;
  std::vector<ValueId> results;
};

struct Constant {
  Tensor value;
};

/// The int64 vector 0, 1, 2, ...
struct Iota {};

/// Sizes as an int64 scalar or vector.
struct Dims {
  std::vector<Dim> values;
};

/// Gives the instruction's symbols the elements of its int64 operand. No result.
struct Bind {};

/// Fails the run unless the condition holds. No later instruction starts before it. No result.
struct Check {
  Condition condition;
  Message message;
  /// Every call checks this, and only its inputs' sizes count. A failure is then an InvalidSizes.
  bool blames_inputs = false;
};

/// Adds one to a counter of the run's statistics. No result.
struct Count {
  std::int32_t counter = 0;
};

/// Elementwise arithmetic. Every operand has the result's shape.
struct Map {
  ScalarOp op = ScalarOp::Cast;
};

/// A position along one axis of a View's operand: `start + sum(steps[a] * i[a])` for the result's index `i`.
struct Coordinate {
  Dim start;
  std::vector<Dim> steps;

  bool operator==(const Coordinate&) const = default;
};

/// Reads its operand at an affine function of the result's index, always in bounds. That is every transpose,
/// broadcast, slice and sliding window, and every reshape that only splits axes or adds or drops axes of
/// size 1.
struct View {
  /// One for each axis of the operand.
  std::vector<Coordinate> coordinates;
};

/// The same elements in row-major order, for the reshapes that a View cannot express.
struct Reshape {};

/// operands: data, a scalar fill. Element `i` is `data[i - before]`, or the fill where that is out of bounds.
struct Pad {
  Shape before;
};

struct Concat {
  int axis = 0;
};

/// In the `axes` of a Gather or Scatter: this axis of the data is addressed by the next index operand.
constexpr int kIndexed = -1;

/// operands: data, then int64 indices that have the result's shape. A negative index counts from the end, and
/// one out of range fails the run.
struct Gather {
  /// For each axis of the data: the axis of the result whose index it takes, or kIndexed.
  std::vector<int> axes;
};

/// operands: data, updates, then int64 indices that have the updates' shape. The result is the data with each
/// update, in row-major order, written where a Gather would read it.
struct Scatter {
  /// For each axis of the data: the axis of the updates whose index it takes, or kIndexed.
  std::vector<int> axes;
  /// Writes `combine(old, update)`, or just the update.
  std::optional<ScalarOp> combine;
};

/// Drops `axes`, which are sorted. float16 and bfloat16 accumulate in float32.
struct Reduce {
  ReduceOp op = ReduceOp::Sum;
  std::vector<int> axes;
};

/// A sum of products of two operands: a matrix product, or over a sliding View, a convolution.
///
/// Each operand axis has a label. Labels below the result's rank are its axes, and each is on at least one
/// operand. The others are summed over, and are on both. Axes with one label have one size, and no operand
/// repeats a label. The result's last axis is the one that is vectorised, so a convolution puts its channels
/// there.
///
/// The operands have the result's type, except that an int32 result may come from any two 8-bit integers.
struct Contract {
  std::vector<int> lhs;
  std::vector<int> rhs;
};

/// operands: queries, keys, values. blocks: the weighing, from the products to the weights. It has only Maps,
/// Views, Reshapes and Reduces, and is usually a scale, a mask and a softmax. The decomposition is
///
///     products = contract(queries, keys)
///     weights = weighing(products)
///     result = contract(weights, values)
///
/// Nothing else reads the products or the weights, so they never need to be in memory as a whole. The result
/// is [heads..., queries, features].
struct Attention {
  Contract with_keys;
  Contract with_values;
  /// The id of the first product's source node. The instruction has that of the second.
  std::int32_t first_origin = -1;
};

/// Runs a routine on the host.
struct Call {
  std::shared_ptr<const Routine> routine;
  /// This is set for a plugin's op, which compiled code runs on the instruction's device in the routine's
  /// place.
  std::shared_ptr<const runtime::CustomCall> custom;
};

/// operands: a Bool scalar. blocks: then, else.
struct If {};

/// operands: a Bool scalar, then the initial state. blocks: the body, from the state to a Bool scalar, the
/// next state and values to stack. results: the final state, then each stack, with the iterations as its
/// first axis.
///
/// It runs while the latest Bool is true and `iteration < trips`. A stacked value keeps one shape throughout.
struct Loop {
  /// One of the instruction's symbols. It counts from 0, and after the loop it is the number of iterations
  /// run.
  Symbol iteration;
  std::optional<Dim> trips;
  /// A pass has made this loop to cut work into tiles. It has no state, and threads should share its
  /// iterations whatever their sizes.
  bool is_tiling = false;
};

using Op = std::variant<Constant, Iota, Dims, Bind, Check, Count, Map, View, Reshape, Pad, Concat, Gather,
                        Scatter, Reduce, Contract, Attention, Call, If, Loop>;

struct Instruction {
  Op op;
  std::vector<ValueId> operands;
  std::vector<ValueId> results;
  /// These are the symbols that this instruction defines. In a Call, If or Loop, a result's type may have one
  /// of them as a size, which then takes the size of the value that is actually returned.
  ///
  /// A loop's parameters have the same types as its state results, so their symbols change with each
  /// iteration. A size that grows evenly is written with the iteration, as in `4 + iteration`. The symbols in
  /// the shape of a stacked value are 0 if no iteration runs.
  std::vector<Symbol> symbols;
  std::vector<Block> blocks;
  /// The id of the source node, or -1.
  std::int32_t origin = -1;
  DeviceId device = kHost;

  template <typename T>
  const T* as() const {
    return std::get_if<T>(&op);
  }
  template <typename T>
  bool is() const {
    return std::holds_alternative<T>(op);
  }
};

struct Value {
  Type type;
  /// The source model's name for it, if it has one.
  std::string name;
};

/// The next call of a stream takes this result as this parameter. Both are given by their positions.
struct Carried {
  std::size_t parameter = 0;
  std::size_t result = 0;
};

struct Function {
  std::vector<Value> values;
  /// Each size of a parameter is a constant or one symbol, which the call defines.
  Block body;
  /// Every symbol's id is below this.
  std::int32_t symbol_count = 0;
  /// These conditions on the parameters' sizes were assumed during lowering. The function is right only for
  /// calls that meet them all.
  std::vector<Condition> guards;
  /// How messages name each source node, by id: "node 'conv1' (Conv)".
  std::vector<std::string> origins;
  std::vector<Carried> carried;

  const Type& type(ValueId value) const { return values[value].type; }
};

}  // namespace cleave::ir
