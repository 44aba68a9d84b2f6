#include "kernel/verify.h"

#include <algorithm>

#include "kernel/product.h"
#include "support/error.h"
#include "support/match.h"

namespace cleave::kernel {
namespace {

class KernelVerifier {
 public:
  explicit KernelVerifier(const Kernel& kernel) : kernel_(kernel) {}

  void check_all() {
    if (kernel_.input_count < 0 || kernel_.input_count > std::ssize(kernel_.buffers))
      bug("{} of its {} buffers are inputs", kernel_.input_count, kernel_.buffers.size());
    if (kernel_.parameter_count < 0 || kernel_.parameter_count > kernel_.symbol_count)
      bug("{} of its {} symbols are parameters", kernel_.parameter_count, kernel_.symbol_count);
    roles_.assign(kernel_.parameter_count, Role::Parameter);
    roles_.resize(kernel_.symbol_count, Role::Undefined);
    define(kernel_.axes, Role::Axis);
    // A Reduction comes after the expressions that mention its axes.
    for (const Expr& expr : kernel_.exprs) {
      if (const auto* reduction = expr.as<Reduction>()) define(reduction->axes, Role::ReductionAxis);
    }
    check_each("e", kernel_.exprs, [&](const Expr& expr) {
      check(expr);
      ++checked_;
    });
    const std::vector<std::vector<Symbol>> axes = free_axes(kernel_);
    check_each("store ", kernel_.stores, [&](const Store& store) { check(store, axes); });
    if (kernel_.product != kNoExpr && (kernel_.product >= checked_ || !product_of(kernel_)))
      bug("its product, e{}, is not a sum of products of two Loads", kernel_.product);
    if (kernel_.needed != kNoExpr) expect(kernel_.needed, DType::Bool);
    if (kernel_.segments) expect(kernel_.segments->key, DType::I64);
  }

 private:
  enum class Role : std::uint8_t { Undefined, Parameter, Axis, ReductionAxis, Lookup };

  static void check_each(std::string_view label, const auto& items, const auto& check_one) {
    for (std::size_t i = 0; i < items.size(); ++i) {
      try {
        check_one(items[i]);
      } catch (const Error& error) {
        throw error.at(fmt::format("{}{}", label, i));
      }
    }
  }

  Role& role_of(Symbol symbol) {
    if (symbol.id < 0 || symbol.id >= kernel_.symbol_count)
      bug("it names s{}, but there are {} symbols", symbol.id, kernel_.symbol_count);
    return roles_[symbol.id];
  }

  void define(Symbol symbol, const Dim& extent, Role role) {
    for (const Symbol used : extent.symbols()) {
      if (role_of(used) != Role::Parameter)
        bug("the extent of s{} mentions s{}, which is not a parameter", symbol.id, used.id);
    }
    if (role_of(symbol) != Role::Undefined) bug("s{} is defined twice", symbol.id);
    role_of(symbol) = role;
  }

  void define(const std::vector<Axis>& axes, Role role) {
    for (const Axis& axis : axes) define(axis.index, axis.extent, role);
  }

  void check_defined(const Dim& dim) {
    for (const Symbol symbol : dim.symbols()) {
      if (role_of(symbol) == Role::Undefined) bug("s{} is used before it is defined", symbol.id);
    }
  }

  void check_fault(int fault) const {
    if (fault < -1 || fault >= kernel_.fault_count)
      bug("it reports fault {}, but there are {}", fault, kernel_.fault_count);
  }

  const Expr& earlier(ExprId id) const {
    if (id < 0 || id >= checked_) bug("it reads e{}, which does not come before it", id);
    return kernel_.exprs[id];
  }

  void expect(ExprId id, DType type) const {
    if (earlier(id).type != type)
      bug("e{} is {}, but must be {}", id, name_of(earlier(id).type), name_of(type));
  }

  /// Checks the operands, and gives the type of the result. A Cast may give any, so it gives `stated`.
  DType type_of(const Apply& apply, DType stated) const {
    if (std::ssize(apply.operands) != arity(apply.op))
      bug("{} has {} operands", name_of(apply.op), apply.operands.size());
    check_fault(apply.fault);
    const DType shared = earlier(apply.operands.back()).type;
    for (std::size_t i = 0; i < apply.operands.size(); ++i)
      expect(apply.operands[i], apply.op == ir::ScalarOp::Select && i == 0 ? DType::Bool : shared);
    if (apply.op == ir::ScalarOp::Cast) return compute_type(stated);
    return is_comparison(apply.op) ? DType::Bool : shared;
  }

  void check(const Expr& expr) {
    const DType type = match(
        expr.node, [&](const Literal&) { return compute_type(expr.type); },
        [&](const Index& index) {
          check_defined(index.value);
          return DType::I64;
        },
        [&](const Load& load) {
          if (load.buffer < 0 || load.buffer >= kernel_.input_count) bug("b{} is not an input", load.buffer);
          check_defined(load.offset);
          return compute_type(kernel_.buffers[load.buffer]);
        },
        [&](const Apply& apply) { return type_of(apply, expr.type); },
        [&](const Narrow& narrow) {
          if (!is_float(earlier(narrow.operand).type))
            bug("it narrows e{}, which is no float", narrow.operand);
          return DType::F32;
        },
        [&](const Lookup& lookup) {
          expect(lookup.index, DType::I64);
          check_fault(lookup.fault);
          define(lookup.symbol, lookup.extent, Role::Lookup);
          return DType::I64;
        },
        [&](const Translate& translate) {
          if (translate.buffer < 0 || translate.buffer >= kernel_.input_count)
            bug("b{} is not an input", translate.buffer);
          if (!ir::is_byte(earlier(translate.code).type)) bug("e{} is not a byte", translate.code);
          return kernel_.buffers[translate.buffer];
        },
        [&](const Reduction& reduction) {
          const DType operand = earlier(reduction.operand).type;
          if (reduction.form != Reduction::Form::Plain &&
              (reduction.op != ir::ReduceOp::Sum || reduction.axes.size() != 1))
            bug("it is sorted or a table, but is not a sum along one axis");
          return finds_position(reduction.op) ? DType::I64 : operand;
        },
        [&](const Entry& entry) {
          const auto* table = earlier(entry.table).as<Reduction>();
          if (table == nullptr || table->form != Reduction::Form::Table)
            bug("e{} is not a table", entry.table);
          check_defined(entry.position);
          return earlier(entry.table).type;
        });
    if (type != expr.type) bug("its type is {}, but must be {}", name_of(expr.type), name_of(type));
  }

  void check(const Store& store, const std::vector<std::vector<Symbol>>& axes) {
    if (store.buffer < kernel_.input_count || store.buffer >= std::ssize(kernel_.buffers))
      bug("b{} is not an output", store.buffer);
    if (store.combine && !kernel_.serial) bug("it combines values, but the kernel is not serial");
    earlier(store.value);
    if (store.when != kNoExpr) expect(store.when, DType::Bool);
    check_defined(store.offset);
    for (const std::vector<Symbol>& symbols : {axes[store.value], store.offset.symbols()}) {
      for (const Symbol symbol : symbols) {
        if (role_of(symbol) == Role::ReductionAxis)
          bug("it varies with s{} outside its reduction", symbol.id);
      }
    }
  }

  const Kernel& kernel_;
  std::vector<Role> roles_;
  /// The expressions below this id have been checked.
  ExprId checked_ = 0;
};

}  // namespace

void verify(const Kernel& kernel) { KernelVerifier(kernel).check_all(); }

}  // namespace cleave::kernel
