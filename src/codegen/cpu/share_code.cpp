#include "codegen/cpu/share_code.h"

#include <algorithm>
#include <bit>
#include <map>
#include <string>
#include <vector>

#include "codegen/cpu/launch_inputs.h"
#include "runtime/footprint.h"

namespace cleave::codegen::cpu {
namespace {

using kernel::ExprId;
using kernel::Kernel;

/// Lists the Literals that can be loaded at hardly any cost. LLVM writes faster code if it knows a divisor of
/// integers, a shift, a mask or a bound, so those are left out.
std::vector<ExprId> find_plain_numbers(const Kernel& kernel) {
  using enum ir::ScalarOp;
  std::vector<bool> shapes_code(kernel.exprs.size());
  for (const kernel::Expr& expr : kernel.exprs) {
    const auto* apply = expr.as<kernel::Apply>();
    if (apply == nullptr || apply->op == Add || apply->op == Sub || apply->op == Mul ||
        (apply->op == Div && is_float(expr.type)))
      continue;
    for (const ExprId operand : apply->operands) shapes_code[operand] = true;
  }
  std::vector<ExprId> numbers;
  for (ExprId id = 0; id < std::ssize(kernel.exprs); ++id) {
    const kernel::Expr& expr = kernel.exprs[id];
    if (expr.as<kernel::Literal>() != nullptr && !shapes_code[id] &&
        (expr.type == DType::F32 || expr.type == DType::I32 || ir::is_byte(expr.type)))
      numbers.push_back(id);
  }
  return numbers;
}

/// Gives the Literals as Loads of new constants, one for each type.
void load_numbers(runtime::Program& program, runtime::Launch& launch, Kernel& kernel,
                  const std::vector<ExprId>& numbers) {
  std::map<DType, std::vector<ExprId>> by_type;
  for (const ExprId id : numbers) by_type[kernel.exprs[id].type].push_back(id);
  for (const auto& [type, ids] : by_type) {
    std::vector<double> values;
    for (const ExprId id : ids) {
      const kernel::Literal literal = *kernel.exprs[id].as<kernel::Literal>();
      kernel.exprs[id].node = kernel::Load{kernel.input_count, std::ssize(values)};
      values.push_back(is_float(type) ? literal.real : static_cast<double>(literal.integer));
    }
    const Tensor constant = Tensor::from_doubles(type, {std::ssize(values)}, values);
    add_input(kernel, launch, type, add_constant_slot(program, "a kernel's numbers", constant));
  }
}

}  // namespace

void share_code(runtime::Program& program, std::span<Schedule> schedules) {
  // A shorter kernel may be part of a native loop, where a load would be much of its work.
  constexpr std::int64_t kFewestCycles = 64;
  std::map<std::string, std::vector<runtime::Launch*>> alike;
  runtime::for_each_step(program.body, [&](runtime::Step& step) {
    auto* launch = step.as<runtime::Launch>();
    if (launch == nullptr || launch->device != runtime::kHost ||
        launch->cycles.constant().value_or(kFewestCycles) < kFewestCycles)
      return;
    const std::vector<ExprId> numbers = find_plain_numbers(schedules[launch->kernel].kernel);
    if (numbers.empty()) return;
    Schedule blank = schedules[launch->kernel];
    for (const ExprId id : numbers) blank.kernel.exprs[id].node = kernel::Literal{};
    alike[to_string(blank)].push_back(launch);
  });

  for (const auto& [text, launches] : alike) {
    const auto bits_of_number = [&](const runtime::Launch* launch, ExprId id) {
      const auto& literal = *schedules[launch->kernel].kernel.exprs[id].as<kernel::Literal>();
      return std::pair(std::bit_cast<std::uint64_t>(literal.real), literal.integer);
    };
    std::vector<ExprId> numbers = find_plain_numbers(schedules[launches[0]->kernel].kernel);
    std::erase_if(numbers, [&](ExprId id) {
      return std::ranges::all_of(launches, [&](const runtime::Launch* launch) {
        return bits_of_number(launch, id) == bits_of_number(launches[0], id);
      });
    });
    for (runtime::Launch* launch : launches)
      load_numbers(program, *launch, schedules[launch->kernel].kernel, numbers);
  }
}

}  // namespace cleave::codegen::cpu
