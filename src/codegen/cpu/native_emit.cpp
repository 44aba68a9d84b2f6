#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "codegen/cpu/emit.h"
#include "codegen/cpu/native.h"
#include "support/error.h"

namespace cleave::codegen::cpu {
namespace {

using runtime::Slot;

constexpr std::array kNativeParameters{Parameter::Pointer, Parameter::Pointer, Parameter::Pointer,
                                       Parameter::Pointer, Parameter::Integer, Parameter::Integer,
                                       Parameter::Pointer};

/// Does what the scheduler does, with each slot in stack memory, which LLVM turns into registers where it is
/// small.
class NativeEmitter {
 public:
  NativeEmitter(Code& code, const runtime::Program& program, std::span<const Schedule> schedules,
                const NativeUnit& unit)
      : code_(code),
        program_(program),
        schedules_(schedules),
        call_(unit.call),
        scratch_offsets_(unit.scratch_offsets) {}

  /// The entry looks up the symbols, and passes them to a function that does the work. That one is then the
  /// same in all the layers of a model, even if each layer has symbols of its own.
  void emit_function(const runtime::Step& control, const std::string& name) {
    emit_work(control, name + "_work");
    code_.begin_function(name, kNativeParameters);
    std::vector<Val> sizes;
    sizes.reserve(call_.read_symbols.size());
    for (const Symbol symbol : call_.read_symbols)
      sizes.push_back(code_.load(symbol_table(), code_.integer(symbol.id)));
    code_.end_function(code_.forward_to(name + "_work", sizes));
  }

 private:
  void emit_work(const runtime::Step& control, const std::string& name) {
    std::vector parameters(kNativeParameters.begin(), kNativeParameters.end());
    parameters.resize(parameters.size() + call_.read_symbols.size(), Parameter::Integer);
    code_.begin_function(name, parameters);
    const Pointer buffers = code_.pointer_argument(0, DType::U8);
    int next = 0;
    for (const Slot slot : call_.inputs) slots_[slot] = code_.load_pointer(buffers, next++, dtype(slot));
    for (const Slot slot : call_.outputs)
      slots_[slot] = outputs_[slot] = code_.load_pointer(buffers, next++, dtype(slot));
    next = kNativeParameters.size();
    for (const Symbol symbol : call_.read_symbols)
      symbols_[symbol] = code_.variable(code_.integer_argument(next++));
    for (const Symbol symbol : call_.written_symbols) symbols_[symbol] = code_.variable(code_.integer(0));

    if (call_.tasks != 1) {
      is_tiling_ = control.as<runtime::Loop>()->is_tiling;
      emit_iterations(*control.as<runtime::Loop>(), code_.integer_argument(4), code_.integer_argument(5));
    } else {
      emit_step(control);
    }
    for (const auto& [slot, output] : outputs_) {
      if (slots_.at(slot).raw != output.raw) code_.copy(output, slots_.at(slot), bytes(slot));
    }
    code_.when(equal(code_.integer_argument(5), number(call_.tasks)), [&] { write_symbols(); });
    code_.end_function(status(0));
  }

  DType dtype(Slot slot) const { return program_.slots[slot].dtype; }
  Val bytes(Slot slot) { return number(program_.slots[slot].bytes); }
  Val status(int code) { return code_.integer(code, DType::I32); }
  Pointer symbol_table() { return code_.pointer_argument(1, DType::I64); }
  Val is_true(std::optional<Slot> slot) {
    return slot ? code_.load(slots_.at(*slot), code_.integer(0)) : code_.integer(1, DType::Bool);
  }

  Val number(const Dim& dim) {
    std::vector<Val> values(program_.symbol_count);
    for (const Symbol symbol : dim.symbols()) values[symbol.id] = symbols_.at(symbol).get();
    return evaluate(code_, dim, values);
  }

  Pointer memory_for(Slot slot) {
    const auto offset = scratch_offsets_.find(slot);
    if (offset == scratch_offsets_.end())
      return code_.stack_memory(dtype(slot), bytes(slot).constant().value());
    return {code_.advance(code_.pointer_argument(6, DType::U8), number(offset->second)).raw, dtype(slot)};
  }

  void allocate(Slot slot) { slots_[slot] = memory_for(slot); }

  void copy(const std::vector<Slot>& to, const std::vector<Slot>& from) {
    for (std::size_t i = 0; i < to.size(); ++i)
      code_.copy(slots_.at(to[i]), slots_.at(from[i]), bytes(to[i]));
  }

  /// Later steps, and the message of a fault, may quote them. Nothing quotes those of a loop over tiles,
  /// whose code is then the same in each layer.
  void write_symbols() {
    if (is_tiling_) return;
    for (const Symbol symbol : call_.written_symbols)
      code_.store(symbol_table(), code_.integer(symbol.id), symbols_.at(symbol).get());
  }

  void return_if(Val condition, Val code) {
    code_.when(condition, [&] {
      write_symbols();
      code_.return_with(code);
    });
  }

  void emit_step(const runtime::Step& step) {
    std::visit([&](const auto& action) { emit(action); }, step.action);
  }

  void emit_steps(const runtime::Block& block) {
    for (const runtime::Step& step : block.steps) emit_step(step);
  }

  void emit(const runtime::Allocate& step) { allocate(step.slot); }

  void emit(const runtime::ReuseOrCopy& reuse) {
    allocate(reuse.to);
    code_.copy(slots_.at(reuse.to), slots_.at(reuse.from), bytes(reuse.from));
  }

  void emit(const runtime::Launch& launch) {
    Schedule schedule = schedules_[launch.kernel];
    // All the launches of a unit share one stack frame, which has no room for their panels.
    if (auto* tiling = std::get_if<Tiling>(&schedule.shape)) tiling->copies_panels = false;
    Operands operands{.begin = code_.integer(0), .status = code_.variable(status(0))};
    for (const Slot slot : launch.inputs) operands.buffers.push_back(slots_.at(slot));
    for (const Slot slot : launch.outputs) operands.buffers.push_back(slots_.at(slot));
    for (const Dim& argument : launch.arguments) operands.arguments.push_back(number(argument));
    operands.end = evaluate(code_, schedule.tasks, operands.arguments);
    code_.when(operands.begin < operands.end, [&] { emit_tasks(code_, schedule, operands); });
    const Val fault = operands.status.get();
    if (schedule.kernel.fault_count > 0) return_if(fault > status(0), fault + status(launch.first_fault));
  }

  void emit(const runtime::Bind& bind) {
    for (int i = 0; i < std::ssize(bind.symbols); ++i)
      symbols_.at(bind.symbols[i]).set(code_.load(slots_.at(bind.slot), code_.integer(i)));
  }

  void emit(const runtime::Check& check) {
    using Relation = Condition::Relation;
    const Val value = number(check.condition.value);
    const Relation relation = check.condition.relation;
    const Val is_zero = equal(value, value.like(0));
    return_if(relation == Relation::NonNegative ? value < value.like(0)
              : relation == Relation::NonZero   ? is_zero
                                                : ~is_zero,
              status(check.fault + 1));
  }

  void emit(const runtime::Count& count) {
    const Pointer counters = code_.pointer_argument(2, DType::I64);
    const Val index = code_.integer(count.counter);
    code_.store(counters, index, code_.load(counters, index) + code_.integer(1));
  }

  void emit(const runtime::Branch& branch) {
    for (const Slot result : branch.results) allocate(result);
    const auto side = [&](const runtime::Block& block) {
      emit_steps(block);
      copy(branch.results, block.results);
    };
    code_.when(is_true(branch.predicate), [&] { side(branch.on_true); }, [&] { side(branch.on_false); });
  }

  void emit(const runtime::Loop& loop) {
    emit_iterations(loop, code_.integer(0), number(loop.trips.value_or(INT64_MAX)));
  }

  void emit_iterations(const runtime::Loop& loop, Val first, Val trips) {
    for (const Slot slot : loop.results) allocate(slot);
    for (const Slot slot : loop.parameters) allocate(slot);
    for (const runtime::Stack& stack : loop.stacks) {
      slots_[stack.result] =
          outputs_.contains(stack.result) ? outputs_.at(stack.result) : memory_for(stack.result);
    }
    copy(loop.results, loop.initial);
    const Variable& iteration = symbols_.at(loop.iteration);
    iteration.set(first);
    code_.when(is_true(loop.first_predicate) & (first < trips), [&] {
      code_.repeat([&] {
        return_if(code_.load_flag(code_.pointer_argument(3, DType::Bool)), status(0));
        copy(loop.parameters, loop.results);
        emit_steps(loop.body);
        for (const runtime::Stack& stack : loop.stacks) {
          const Val size = bytes(stack.element);
          const Val offset = iteration.get() * quotient(size, code_.integer(size_of(dtype(stack.element))));
          code_.copy(code_.advance(slots_.at(stack.result), offset), slots_.at(stack.element), size);
        }
        copy(loop.results, loop.body.results);
        iteration.set(iteration.get() + code_.integer(1));
        return is_true(loop.next_predicate) & (iteration.get() < trips);
      });
    });
  }

  static void emit(const runtime::Call& /*call*/) { bug("native code cannot call a routine"); }
  static void emit(const runtime::CustomOp& /*op*/) { bug("native code cannot call a custom op"); }
  static void emit(const runtime::Native& /*native*/) { bug("native units cannot nest"); }

  Code& code_;
  const runtime::Program& program_;
  std::span<const Schedule> schedules_;
  const runtime::Native& call_;
  const std::map<Slot, Dim>& scratch_offsets_;
  bool is_tiling_ = false;
  std::map<Slot, Pointer> slots_;
  std::map<Slot, Pointer> outputs_;
  std::map<Symbol, Variable> symbols_;
};

}  // namespace

void emit_native(Code& code, const runtime::Program& program, const NativeUnit& unit,
                 std::span<const Schedule> schedules, const std::string& name) {
  NativeEmitter(code, program, schedules, unit).emit_function(unit.control, name);
}

}  // namespace cleave::codegen::cpu
