#include "kernel/workbench.h"

#include <algorithm>
#include <utility>

namespace cleave::kernel {
namespace {

/// Copies expressions, each after those that it needs.
class Copier {
 public:
  Copier(const std::vector<Expr>& from, std::vector<Expr>& to)
      : from_(from), to_(to), copies_(from.size(), kNoExpr) {}

  ExprId copy(ExprId id) {
    if (copies_[id] != kNoExpr) return copies_[id];
    Expr expr = from_[id];
    for_each_input(
        expr, [&](ExprId& input) { input = copy(input); }, [&](const Dim& dim) { copy_lookups(dim); });
    copies_[id] = static_cast<ExprId>(to_.size());
    to_.push_back(std::move(expr));
    return copies_[id];
  }

  void copy_lookups(const Dim& dim) {
    for (ExprId id = 0; id < std::ssize(from_); ++id) {
      const auto* lookup = from_[id].as<Lookup>();
      if (lookup != nullptr && dim.mentions(lookup->symbol)) copy(id);
    }
  }

 private:
  const std::vector<Expr>& from_;
  std::vector<Expr>& to_;
  std::vector<ExprId> copies_;
};

}  // namespace

Dim Workbench::add_loop(std::vector<Axis>& axes, const Dim& extent) {
  return extent == 1 ? Dim(0) : axes.emplace_back(add_axis(extent)).index;
}

int Workbench::add_scratch(DType type, const Dim& elements) {
  scratch.push_back({type, elements});
  kernel.buffers.push_back(type);
  return static_cast<int>(kernel.buffers.size()) - 1;
}

ExprId Workbench::add(Expr expr) {
  kernel.exprs.push_back(std::move(expr));
  return static_cast<ExprId>(kernel.exprs.size()) - 1;
}

ExprId Workbench::load(int buffer, const Dim& offset) {
  return add({compute_type(kernel.buffers[buffer]), Load{buffer, offset}});
}

ExprId Workbench::apply(ir::ScalarOp op, std::vector<ExprId> operands) {
  const DType type = is_comparison(op) ? DType::Bool : kernel.exprs[operands.back()].type;
  return add({type, Apply{op, std::move(operands)}});
}

ExprId Workbench::cast(ExprId value, DType type) {
  return kernel.exprs[value].type == type ? value : add({type, Apply{ir::ScalarOp::Cast, {value}}});
}

ExprId Workbench::sum(std::vector<Axis> axes, ExprId term) {
  if (axes.empty()) return term;
  return add({kernel.exprs[term].type, Reduction{ir::ReduceOp::Sum, std::move(axes), term}});
}

ExprId Workbench::count_leading(const Dim& extent, FunctionRef<ExprId(const Dim&)> holds) {
  const Axis axis = add_axis(extent);
  const ExprId term = cast(holds(axis.index), DType::I64);
  return add({DType::I64, Reduction{ir::ReduceOp::Sum, {axis}, term, Reduction::Form::Sorted}});
}

Dim Workbench::lookup(ExprId value, const Dim& extent) {
  const Symbol symbol{kernel.symbol_count++};
  add({DType::I64, Lookup{symbol, value, extent}});
  return symbol;
}

// Each index is a symbol with its own extent, since a bound on a remainder's formula would be far too large.
std::vector<Dim> Workbench::unflatten(Dim point, std::span<const Dim> extents) {
  std::vector<Dim> indices;
  for (; extents.size() > 1; extents = extents.subspan(1)) {
    Dim stride = 1;
    for (const Dim& extent : extents.subspan(1)) stride = stride * extent;
    indices.push_back(lookup(index(floor_div(point, stride)), extents[0]));
    point = lookup(index(point - (indices.back() * stride)), stride);
  }
  if (!extents.empty()) indices.push_back(point);
  return indices;
}

void Workbench::add_stage(std::vector<Axis> axes, std::vector<Store> stores) {
  Kernel part = kernel;
  part.axes = std::move(axes);
  part.stores = std::move(stores);
  part.serial = false;
  add_stage(part);
}

void Workbench::add_stage(const Kernel& part) {
  Stage stage{.kernel = {.parameter_count = part.parameter_count,
                         .symbol_count = part.symbol_count,
                         .axes = part.axes,
                         .stores = part.stores,
                         .serial = part.serial,
                         .fault_count = part.fault_count}};
  Copier copier(part.exprs, stage.kernel.exprs);
  for (Store& store : stage.kernel.stores) {
    if (store.when != kNoExpr) store.when = copier.copy(store.when);
    store.value = copier.copy(store.value);
    copier.copy_lookups(store.offset);
  }
  if (part.product != kNoExpr) stage.kernel.product = copier.copy(part.product);
  if (part.segments) stage.kernel.segments = {part.segments->axis, copier.copy(part.segments->key)};

  const auto renumber = [&](int& buffer) {
    const auto place = std::ranges::find(stage.buffers, buffer) - stage.buffers.begin();
    if (place == std::ssize(stage.buffers)) {
      stage.buffers.push_back(buffer);
      stage.kernel.buffers.push_back(part.buffers[buffer]);
    }
    buffer = static_cast<int>(place);
  };
  for (Expr& expr : stage.kernel.exprs) {
    if (int* buffer = buffer_of(expr)) renumber(*buffer);
  }
  stage.kernel.input_count = static_cast<int>(stage.buffers.size());
  for (Store& store : stage.kernel.stores) renumber(store.buffer);
  stages.push_back(std::move(stage));
}

}  // namespace cleave::kernel
