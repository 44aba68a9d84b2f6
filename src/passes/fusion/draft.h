#pragma once

#include <map>
#include <vector>

#include "ir/ir.h"
#include "kernel/kernel.h"

namespace cleave::passes {

/// A position in a value, one Dim for each axis, over a draft's axes and the function's symbols.
using Position = std::vector<Dim>;

/// A kernel, and what a launch of it is given.
struct FusedKernel {
  kernel::Kernel kernel;
  ir::DeviceId device = ir::kHost;
  /// The source node of its product, if it has one.
  std::int32_t origin = -1;
  std::vector<ir::ValueId> inputs;
  std::vector<ir::ValueId> outputs;
  std::vector<Dim> arguments;
  std::vector<Message> faults;
  /// These checks must pass before the launch.
  std::vector<ir::Check> checks;
};

/// A kernel being written from its stores back to its loads, so an expression is used before it is defined.
/// The buffer of a Load or Store is the id of a value until the draft is finished.
class Draft {
 public:
  using ExprId = kernel::ExprId;

  /// Adds a loop inside those so far, and gives its index. A loop of one step is left out.
  Dim add_axis(const Dim& extent);
  /// Adds the loops of a Reduction that is computed at `position`. Gives their indices, with 0 for each loop
  /// of one step.
  Position add_reduction_axes(const Shape& extents, const Position& position,
                              std::vector<kernel::Axis>& axes);
  /// Hides a Dim behind a parameter, so that kernels which differ only in it are the same.
  Dim add_argument(const Dim& value);

  ExprId reserve();
  void define(ExprId id, kernel::Expr expr);
  /// Makes `id` another name for `same`.
  void forward(ExprId id, ExprId same);
  ExprId add(kernel::Expr expr);
  /// Gives the position that `index` names along an axis of size `extent`, for use at `position`.
  Dim add_lookup(ExprId index, const Dim& extent, const Position& position, const std::string& origin);
  int add_fault(Message message);
  void add_store(kernel::Store store) { stores_.push_back(std::move(store)); }

  /// How often an expression at `position` is computed, if it stands in the outermost loop that can hold it.
  Dim visits(const Position& position) const;
  /// How many elements a value of this shape has, if each axis that `position` may broadcast turns out whole.
  Dim size_unless_broadcast(const Position& position, Shape shape) const;
  /// How many points the loops that `position` mentions have.
  Dim places(const Position& position) const;
  Dim points() const;
  /// Whether the kernel's points and the elements of a value pair off, with `innermost` along the last axis.
  bool covers(const Position& position, const Shape& shape, int innermost) const;
  int size() const { return static_cast<int>(nodes_.size()); }

  /// Every reserved expression must have been defined.
  FusedKernel finish() const;

  std::int32_t origin = -1;
  bool serial = false;
  bool has_reduction = false;
  ExprId product = kernel::kNoExpr;

 private:
  class Finisher;

  struct Node {
    kernel::Expr expr;
    ExprId same = kernel::kNoExpr;
  };
  struct Nesting {
    int depth = 0;
    Dim visits = 1;
    Dim extent = 1;
  };

  Symbol add_symbol();
  Nesting nesting_of(const Position& position) const;
  kernel::Axis add_loop(const Dim& extent, Nesting& outer);

  std::vector<kernel::Axis> axes_;
  std::vector<Node> nodes_;
  std::vector<kernel::Store> stores_;
  std::vector<Message> faults_;
  std::vector<ir::Check> checks_;
  std::map<Symbol, Nesting> loops_;
  std::map<Symbol, ExprId> lookups_;
  std::map<Symbol, Dim> arguments_;
  Nesting innermost_;
  int symbol_count_ = 0;
};

}  // namespace cleave::passes
