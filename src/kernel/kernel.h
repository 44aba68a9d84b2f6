#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "ir/scalar_op.h"
#include "support/function_ref.h"
#include "tensor/dim.h"
#include "tensor/dtype.h"

/// Fused work as a loop nest around pure scalar expressions. Every backend generates code from this form.
///
/// A kernel numbers its own symbols: its parameters first, then its axes and lookups.
namespace cleave::kernel {

/// An index into Kernel::exprs.
using ExprId = std::int32_t;
constexpr ExprId kNoExpr = -1;

/// A loop from 0 to `extent`, which mentions only parameters and may be 0.
struct Axis {
  Symbol index;
  Dim extent;
};

/// A constant. A float is in `real`, and any other type in `integer`.
struct Literal {
  double real = 0;
  std::int64_t integer = 0;
};

/// The int64 value of a Dim.
struct Index {
  Dim value;
};

/// An element of a buffer, in its compute type.
struct Load {
  int buffer = 0;
  /// The offset counts elements, not bytes.
  Dim offset;
};

/// An integer Div or Rem by zero gives 0, and reports `fault`.
struct Apply {
  ir::ScalarOp op = ir::ScalarOp::Cast;
  std::vector<ExprId> operands;
  int fault = -1;
};

/// Rounds a float32 or a float64, once, to the nearest value that `storage`, F16 or BF16, can hold.
struct Narrow {
  DType storage = DType::F16;
  ExprId operand = kNoExpr;
};

/// Turns an int64 from the data into a position below `extent`, and defines `symbol` as that for later
/// expressions. A negative index counts from the end. One out of range gives 0, and reports `fault`. A
/// kernel with work to do is never launched with an `extent` of 0.
struct Lookup {
  Symbol symbol;
  ExprId index = kNoExpr;
  Dim extent;
  int fault = -1;
};

/// The element of a constant buffer that a byte picks. The byte is read as unsigned, and is less than
/// `size`, which is a power of two. Only the CPU supports this, where it takes a few shuffles.
struct Translate {
  int buffer = 0;
  int size = 0;
  ExprId code = kNoExpr;
};

/// Reduces `operand` over loops of its own, outermost first. Sums may be taken in any order.
struct Reduction {
  enum class Form : std::uint8_t {
    Plain,
    /// It sums, along one axis, terms that are first 1 and then 0, so a backend may bisect.
    Sorted,
    /// It reduces nothing, and keeps the terms of its one axis for Entries to read. There are at most
    /// kLongestTable of them. Only a GPU supports this, where they lie in a group's shared memory.
    Table,
  };

  ir::ReduceOp op = ir::ReduceOp::Sum;
  std::vector<Axis> axes;
  ExprId operand = kNoExpr;
  Form form = Form::Plain;
};

constexpr std::int64_t kLongestTable = 2048;

/// One of the terms that a Reduction has kept.
struct Entry {
  ExprId table = kNoExpr;
  Dim position;
};

/// A float sum drifts once its terms are small beside it, so a backend adds a long one in runs. After each
/// run it moves what it can of the run's sum into a total, and starts the next run with what was rounded off.
/// The error then depends on the length of a run, and not on that of the sum.
constexpr std::int64_t kReductionRun = 256;
/// The runs of a tiled product are longer, because all of a tile's registers go through memory after each.
constexpr std::int64_t kProductRun = 4096;

/// Whether a sum of `terms` values of this type may need more than one run.
inline bool needs_runs(DType type, const Dim& terms, std::int64_t run) {
  return is_float(type) && !is_nonnegative(run - terms);
}

struct Expr {
  /// The type is never F16 or BF16, which are computed as F32.
  DType type = DType::F32;
  std::variant<Literal, Index, Load, Apply, Narrow, Lookup, Translate, Reduction, Entry> node;

  template <typename T>
  const T* as() const {
    return std::get_if<T>(&node);
  }
};

/// Writes `value`, converted to the buffer's type, at each point of the kernel's axes.
struct Store {
  int buffer = 0;
  Dim offset;
  ExprId value = kNoExpr;
  /// Writes `combine(old, value)`. Only a serial kernel may do so.
  std::optional<ir::ScalarOp> combine;
  /// If this Bool is set, then where it is false nothing is written, and nothing is computed that only this
  /// store needs. Only a GPU supports this.
  ExprId when = kNoExpr;
};

/// Says that stores collide only within a segment, which is a run of points along `axis` that have one `key`.
struct Segments {
  Symbol axis;
  ExprId key = kNoExpr;
};

struct Kernel {
  /// The buffers that are only read, and then those that are only stored to. No written one overlaps another.
  std::vector<DType> buffers;
  int input_count = 0;
  /// The int64 arguments, which are the symbols from 0 up.
  int parameter_count = 0;
  int symbol_count = 0;
  /// The outermost axis comes first, and they follow the order of the stored values' memory.
  std::vector<Axis> axes;
  /// Each comes after those that it reads, and after the Lookups whose symbols it mentions. A backend
  /// computes each in the outermost loop that defines its axes (see free_axes): fusion counts on that for
  /// Reductions.
  std::vector<Expr> exprs;
  std::vector<Store> stores;
  /// Stores may collide, so the points must be visited in order.
  bool serial = false;
  /// Stores collide only between points that agree in this many outer axes. Only the CPU supports this.
  std::optional<int> independent_axes;
  /// A serial kernel may have this, and its segments may then run in parallel.
  std::optional<Segments> segments;
  /// If this is set, the kernel is launched only with arguments for which its indices fit in 32 bits.
  bool has_narrow_indices = false;
  /// A matrix product or a convolution, as kernel/product.h describes, that depends on every axis. There is
  /// then no Reduction outside it. A backend may tile it, or treat it as any other.
  ExprId product = kNoExpr;
  /// If it is set, this Bool does not vary with the last axis, and a backend may skip the points where it is
  /// false. A kernel that corrects a few results of another uses it.
  ExprId needed = kNoExpr;
  /// Faults are numbered from 0.
  int fault_count = 0;
};

/// The number of points that the axes span.
Dim extent_of(std::span<const Axis> axes);

/// Calls `operand` on the id of each expression that `expr` reads, and `position` on its offset, Index or
/// position.
void for_each_input(Expr& expr, FunctionRef<void(ExprId&)> operand, FunctionRef<void(const Dim&)> position);

/// The expressions that `expr` reads, with the Lookups whose symbols it mentions.
std::vector<ExprId> inputs_of(const Kernel& kernel, ExprId expr);

/// The operands of an expression that applies `op`. Any other expression has none.
std::span<const ExprId> operands_if(const Kernel& kernel, ExprId id, ir::ScalarOp op);

/// The mask of an expression that is an And with a Literal.
std::optional<std::int64_t> mask_of(const Kernel& kernel, ExprId id);

bool has_table(const Kernel& kernel);

/// Points to the number of the buffer that the expression reads, or is null if it reads none.
int* buffer_of(Expr& expr);

/// Removes the input buffers that nothing reads, and their entries in `inputs`.
void drop_unread_inputs(Kernel& kernel, std::vector<std::int32_t>& inputs);

/// Removes the expressions that nothing needs, and numbers the rest again.
void drop_unread_exprs(Kernel& kernel);

/// Calls `action` on every extent, offset and Index.
void for_each_dim(Kernel& kernel, FunctionRef<void(Dim&)> action);

/// For each expression, the sorted indices of the axes (the kernel's, or an enclosing Reduction's) that it
/// varies with.
std::vector<std::vector<Symbol>> free_axes(const Kernel& kernel);

/// Prints the whole kernel, so that kernels with the same text do the same work.
std::string to_string(const Kernel& kernel);

/// Prints only the loops: "56 x 56 x 64, sum over 3 x 192".
std::string describe_loops(const Kernel& kernel);

}  // namespace cleave::kernel
