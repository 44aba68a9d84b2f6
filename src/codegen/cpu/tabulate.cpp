#include "codegen/cpu/tabulate.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <vector>

#include "codegen/cpu/launch_inputs.h"
#include "codegen/cpu/translate.h"
#include "ir/reference/evaluate.h"
#include "runtime/footprint.h"

namespace cleave::codegen::cpu {
namespace {

using kernel::ExprId;
using kernel::Kernel;

constexpr int kByteCodes = 256;
constexpr int kNibbleCodes = 16;

/// Whether the expression is a byte of which a mask has left only the lowest 4 bits.
bool is_nibble(const Kernel& kernel, ExprId id) {
  return kernel.exprs[id].type == DType::U8 && mask_of(kernel, id) == kNibbleCodes - 1;
}

/// For each expression, this gives the first byte or nibble from which it is computed with nothing but
/// Literals, or else kNoExpr. A byte that is not so computed is its own code.
std::vector<ExprId> find_codes(const Kernel& kernel) {
  std::vector<ExprId> codes(kernel.exprs.size(), kernel::kNoExpr);
  for (ExprId id = 0; id < std::ssize(kernel.exprs); ++id) {
    const kernel::Expr& expr = kernel.exprs[id];
    if (expr.as<kernel::Literal>() != nullptr) continue;
    const auto* apply = expr.as<kernel::Apply>();
    if (expr.as<kernel::Narrow>() != nullptr || (apply != nullptr && apply->fault < 0)) {
      std::vector<ExprId> inputs = inputs_of(kernel, id);
      std::erase_if(inputs,
                    [&](ExprId input) { return kernel.exprs[input].as<kernel::Literal>() != nullptr; });
      if (!inputs.empty() &&
          std::ranges::all_of(inputs, [&](ExprId input) { return codes[input] == codes[inputs[0]]; }))
        codes[id] = codes[inputs[0]];
    }
    if (ir::is_byte(expr.type) && (codes[id] == kernel::kNoExpr || is_nibble(kernel, id))) codes[id] = id;
  }
  return codes;
}

/// The values of expressions for each value of their code, as the interpreter computes them.
class Tables {
 public:
  Tables(const Kernel& kernel, ExprId code, int size) : kernel_(kernel), size_(size) {
    Tensor all(kernel.exprs[code].type, {size});
    for (int i = 0; i < size; ++i) all.data()[i] = static_cast<std::byte>(i);
    tables_.emplace(code, all);
  }

  Tensor of(ExprId id) {
    if (!tables_.contains(id)) tables_.emplace(id, compute(id));
    return tables_.at(id);
  }

  /// Roughly how many instructions the tables so far stand for.
  int work() const { return work_; }

 private:
  Tensor compute(ExprId id) {
    const kernel::Expr& expr = kernel_.exprs[id];
    if (const auto* literal = expr.as<kernel::Literal>()) {
      return is_float(expr.type)
                 ? Tensor::from_doubles(expr.type, {size_}, std::vector(size_, literal->real))
                 : Tensor::from_integers(expr.type, {size_}, std::vector(size_, literal->integer));
    }
    std::vector<Tensor> operands;
    for (const ExprId input : inputs_of(kernel_, id)) operands.push_back(of(input));
    if (const auto* narrow = expr.as<kernel::Narrow>())
      operands[0] = ir::reference::map(ir::ScalarOp::Cast, operands, narrow->storage);
    const auto* apply = expr.as<kernel::Apply>();
    const ir::ScalarOp op = apply != nullptr ? apply->op : ir::ScalarOp::Cast;
    work_ += is_transcendental(op) ? 16 : op == ir::ScalarOp::Div ? 4 : 1;
    return ir::reference::map(op, operands, expr.type);
  }

  const Kernel& kernel_;
  int size_;
  int work_ = 0;
  std::map<ExprId, Tensor> tables_;
};

/// Returns the expression's value for each of its code's, if it has a code and a table would pay.
std::optional<Tensor> table_of(const Kernel& kernel, ExprId id, ExprId code) {
  // Arithmetic of this many instructions, with the conversions on either side, takes as long as the shuffles.
  constexpr int kLeastWork = 8;
  if (code == kernel::kNoExpr || code == id) return std::nullopt;
  const DType type = kernel.exprs[id].type;
  if (!ir::is_byte(type) && (type != DType::F32 || !is_nibble(kernel, code))) return std::nullopt;
  Tables tables(kernel, code, is_nibble(kernel, code) ? kNibbleCodes : kByteCodes);
  const Tensor table = tables.of(id);
  return tables.work() >= kLeastWork ? std::optional(table) : std::nullopt;
}

bool is_identity(const Tensor& table) {
  const auto places = std::views::iota(0, static_cast<int>(table.size()));
  return ir::is_byte(table.dtype()) &&
         std::ranges::equal(table.bytes(), places, {}, [](std::byte code) { return static_cast<int>(code); });
}

void tabulate_kernel(runtime::Program& program, runtime::Launch& launch, Kernel& kernel,
                     const Target& target) {
  const std::vector<ExprId> codes = find_codes(kernel);
  bool has_changed = false;
  std::vector<std::optional<Tensor>> tables(kernel.exprs.size());
  for (ExprId id = 0; id < std::ssize(kernel.exprs); ++id) {
    tables[id] = table_of(kernel, id, codes[id]);
    if (!tables[id] || !is_identity(*tables[id])) continue;
    kernel.exprs[id].node = kernel::Apply{ir::ScalarOp::Cast, {codes[id]}};
    tables[id].reset();
    has_changed = true;
  }
  // Going backwards, each table takes the place of as much as it can.
  std::vector<bool> is_needed(kernel.exprs.size());
  for (const kernel::Store& store : kernel.stores) is_needed[store.value] = true;
  for (auto id = static_cast<ExprId>(kernel.exprs.size()); id-- > 0;) {
    if (!is_needed[id]) continue;
    if (const std::optional<Tensor>& table = tables[id];
        table && translates_in_registers(target, table->dtype())) {
      const runtime::Slot slot = add_constant_slot(program, "a kernel's table", *table);
      kernel.exprs[id].node = kernel::Translate{add_input(kernel, launch, table->dtype(), slot),
                                                static_cast<int>(table->size()), codes[id]};
      has_changed = true;
    }
    for (const ExprId input : inputs_of(kernel, id)) is_needed[input] = true;
  }
  if (has_changed) drop_unread_exprs(kernel);
}

}  // namespace

void tabulate(runtime::Program& program, std::span<Kernel> kernels, const Target& target) {
  runtime::for_each_step(program.body, [&](runtime::Step& step) {
    auto* launch = step.as<runtime::Launch>();
    if (launch != nullptr && launch->device == runtime::kHost)
      tabulate_kernel(program, *launch, kernels[launch->kernel], target);
  });
}

}  // namespace cleave::codegen::cpu
