#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernel/kernel.h"

namespace cleave::kernel {

/// One of several kernels that run in turn, and that share their parameters and their faults.
struct Stage {
  Kernel kernel;
  /// The workbench's number for each of its buffers.
  std::vector<int> buffers;
};

/// A buffer that only carries values from one stage to a later one.
struct Scratch {
  DType type = DType::F32;
  Dim elements;
};

/// Writes expressions into one pool, and cuts stages out of it.
struct Workbench {
  Axis add_axis(const Dim& extent) { return {Symbol{kernel.symbol_count++}, extent}; }
  /// Appends an axis to `axes`, and gives its index. A loop of one step is left out.
  Dim add_loop(std::vector<Axis>& axes, const Dim& extent);
  int add_scratch(DType type, const Dim& elements);

  ExprId add(Expr expr);
  ExprId index(const Dim& value) { return add({DType::I64, Index{value}}); }
  ExprId load(int buffer, const Dim& offset);
  ExprId apply(ir::ScalarOp op, std::vector<ExprId> operands);
  ExprId cast(ExprId value, DType type);
  ExprId less(const Dim& a, const Dim& b) { return apply(ir::ScalarOp::Less, {index(a), index(b)}); }
  ExprId sum(std::vector<Axis> axes, ExprId term);
  /// Counts the points below `extent` at which `holds` gives true. They must come before all the others.
  ExprId count_leading(const Dim& extent, FunctionRef<ExprId(const Dim&)> holds);
  /// Gives a symbol for an int64 that is known to lie below `extent`.
  Dim lookup(ExprId value, const Dim& extent);
  /// Gives the index along each axis of the point with this number, in row-major order.
  std::vector<Dim> unflatten(Dim point, std::span<const Dim> extents);

  /// Appends a stage that is `part`, with only the expressions and the buffers that its stores need.
  void add_stage(const Kernel& part);
  void add_stage(std::vector<Axis> axes, std::vector<Store> stores);

  /// Its expressions may be in any order, and any of its buffers may be read or written. The scratch buffers
  /// are its last.
  Kernel kernel;
  std::vector<Scratch> scratch;
  std::vector<Stage> stages;
};

}  // namespace cleave::kernel
