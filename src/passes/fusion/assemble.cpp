#include "passes/fusion/assemble.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "kernel/cost.h"
#include "passes/fusion/expand.h"
#include "passes/fusion/routine_kernels.h"
#include "support/match.h"

namespace cleave::passes {
namespace {

using ir::Instruction;
using ir::ValueId;
using runtime::Slot;
using Steps = std::vector<runtime::Step>;

class Assembler {
 public:
  Assembler(const ir::Function& function, std::vector<Storage> storage)
      : function_(function), storage_(std::move(storage)), devices_(function.values.size()) {}

  Assembly finish() && {
    program_.symbol_count = function_.symbol_count;
    for (const ir::Value& value : function_.values)
      program_.add_slot(value.name, value.type.dtype, value.type.shape);
    name_slots();
    program_.parameters = function_.body.parameters;
    program_.body = {.steps = steps_of(function_.body), .results = slots(function_.body.results)};
    for (const ValueId result : function_.body.results) program_.result_shapes.push_back(shape(result));
    return {std::move(program_), std::move(kernels_)};
  }

 private:
  const Shape& shape(ValueId value) const { return function_.type(value).shape; }
  Slot slot(ValueId value) const { return storage_[storage_[value].owner].owner; }

  /// Each block that reads a weight has a Constant of its own. One slot serves them all, so that the weight
  /// is packed and uploaded once.
  void add_constant(ValueId value, const Tensor& tensor) {
    const auto [entry, is_new] =
        constants_.try_emplace({tensor.identity(), tensor.dtype(), tensor.size()}, value);
    storage_[value].owner = entry->second;
    if (is_new) program_.slots[value].constant = tensor;
  }

  std::vector<Slot> slots(std::span<const ValueId> values) const {
    std::vector<Slot> result;
    for (const ValueId value : values) result.push_back(slot(value));
    return result;
  }

  void name_slots() {
    for (ValueId value = 0; value < std::ssize(storage_); ++value) {
      std::string& name = program_.slots[slot(value)].name;
      if (name.empty()) name = function_.values[value].name;
    }
  }

  Steps steps_of(const ir::Block& block) {
    Steps steps;
    for (const Instruction& instruction : block.instructions) {
      for (const ValueId result : instruction.results) {
        devices_[result] = instruction.device;
        std::string& name = program_.slots[result].name;
        if (name.empty()) name = "inside " + origin_of(function_, instruction);
      }
      match(
          instruction.op,
          [&](const ir::Constant& constant) { add_constant(instruction.results[0], constant.value); },
          [&](const ir::Bind&) {
            steps.push_back({runtime::Bind{slot(instruction.operands[0]), instruction.symbols}});
          },
          [&](const ir::Check& check) {
            add_check(check, steps);
            program_.faults.back().text.insert(0, origin_of(function_, instruction) + ": ");
          },
          [&](const ir::Count& count) {
            program_.counter_count = std::max(program_.counter_count, count.counter + 1);
            steps.push_back({runtime::Count{count.counter}});
          },
          [&](const ir::Call& call) {
            if (is_routine_on_device(instruction)) return add_routine_kernels(instruction, steps);
            steps.push_back({call_step(instruction, call), instruction.origin});
          },
          [&](const ir::If&) { steps.push_back({branch_step(instruction), instruction.origin}); },
          [&](const ir::Loop& loop) { steps.push_back({loop_step(instruction, loop), instruction.origin}); },
          [&](const auto&) { add_kernels(instruction, steps); });
    }
    return steps;
  }

  void add_check(const ir::Check& check, Steps& steps) {
    steps.push_back(
        {runtime::Check{check.condition, static_cast<int>(program_.faults.size()), check.blames_inputs}});
    program_.faults.push_back(check.message);
  }

  void add_kernels(const Instruction& instruction, Steps& steps) {
    const ValueId result = instruction.results[0];
    Storage& storage = storage_[result];
    const ir::DeviceId device = storage.kernels.empty() ? ir::kHost : storage.kernels[0].device;
    if (storage.appends_to) {
      const Dim kept_bytes = program_.slots[instruction.operands[0]].bytes;
      steps.push_back(
          {runtime::ReuseOrCopy{slot(*storage.appends_to), result, instruction.device, kept_bytes}});
    } else if (storage.overwrites_operand) {
      steps.push_back({runtime::ReuseOrCopy{slot(instruction.operands[0]), result, instruction.device}});
    } else if (storage.allocated) {
      steps.push_back({runtime::Allocate{result, device}});
    }
    for (FusedKernel& fused : storage.kernels) {
      for (const ir::Check& check : fused.checks) add_check(check, steps);
      for (const ValueId output : fused.outputs) {
        if (output != result) steps.push_back({runtime::Allocate{output, device}});
      }
      const Dim cycles = kernel::estimate_cycles(fused.kernel).substitute([&](Symbol parameter) {
        return fused.arguments[parameter.id];
      });
      steps.push_back(
          {runtime::Launch{device, static_cast<int>(kernels_.size()), slots(fused.inputs), fused.outputs,
                           fused.arguments, static_cast<int>(program_.faults.size()), cycles},
           fused.origin >= 0 ? fused.origin : instruction.origin});
      std::ranges::move(fused.faults, std::back_inserter(program_.faults));
      kernels_.push_back(std::move(fused.kernel));
    }
  }

  void add_routine_kernels(const Instruction& call, Steps& steps) {
    RoutineKernels written = write_routine(function_, call, [&](ValueId value) {
      return program_.slots[slot(value)].constant.value().integer_at(0);
    });
    const auto for_launch = [&](const Dim& dim) {
      return dim.substitute([&](Symbol parameter) { return written.arguments[parameter.id]; });
    };
    std::vector<Slot> buffers{slot(call.operands[0]), call.results[0]};
    for (const auto& [type, elements] : written.bench.scratch)
      buffers.push_back(
          program_.add_slot("inside " + origin_of(function_, call), type, {for_launch(elements)}));
    for (auto& [kernel, used] : written.bench.stages) {
      runtime::Launch launch{.device = call.device,
                             .kernel = static_cast<int>(kernels_.size()),
                             .arguments = written.arguments,
                             .cycles = for_launch(kernel::estimate_cycles(kernel))};
      for (int i = 0; i < std::ssize(used); ++i)
        (i < kernel.input_count ? launch.inputs : launch.outputs).push_back(buffers[used[i]]);
      for (const Slot output : launch.outputs) steps.push_back({runtime::Allocate{output, call.device}});
      steps.push_back({std::move(launch), call.origin});
      kernels_.push_back(std::move(kernel));
    }
  }

  runtime::Step::Action call_step(const Instruction& instruction, const ir::Call& call) const {
    runtime::CallSite site{.inputs = slots(instruction.operands),
                           .outputs = instruction.results,
                           .symbols = instruction.symbols,
                           .origin = origin_of(function_, instruction)};
    for (const ValueId operand : instruction.operands) site.input_shapes.push_back(shape(operand));
    if (call.custom) return runtime::CustomOp{call.custom, instruction.device, std::move(site)};
    return runtime::Call{call.routine, std::move(site)};
  }

  /// Gives the instruction's symbols in `target` the sizes that `given` has in their places.
  static void assign_sizes(const Instruction& instruction, std::span<const Dim> target, const Shape& given,
                           std::vector<runtime::Assignment>& assignments) {
    const auto* loop = instruction.as<ir::Loop>();
    for (std::size_t axis = 0; axis < target.size(); ++axis) {
      const std::optional<Symbol> symbol = target[axis].symbol();
      if (loop != nullptr && symbol == loop->iteration) continue;
      if (symbol && std::ranges::count(instruction.symbols, *symbol) != 0 && given[axis] != target[axis]) {
        assignments.push_back({*symbol, given[axis]});
      }
    }
  }

  runtime::Branch branch_step(const Instruction& instruction) {
    const auto side = [&](const ir::Block& block) {
      runtime::Block result{.steps = steps_of(block), .results = slots(block.results)};
      for (std::size_t i = 0; i < block.results.size(); ++i) {
        if (const ir::DeviceId device = devices_[result.results[i]]; device != ir::kHost)
          devices_[instruction.results[i]] = device;
        assign_sizes(instruction, shape(instruction.results[i]), shape(block.results[i]), result.assignments);
      }
      return result;
    };
    return {slot(instruction.operands[0]), side(instruction.blocks[0]), side(instruction.blocks[1]),
            instruction.results};
  }

  std::optional<Slot> unless_true(ValueId predicate) const {
    const std::optional<Tensor>& constant = program_.slots[slot(predicate)].constant;
    if (constant && constant->integer_at(0) != 0) return std::nullopt;
    return slot(predicate);
  }

  runtime::Loop loop_step(const Instruction& instruction, const ir::Loop& source) {
    const ir::Block& body = instruction.blocks[0];
    const std::size_t state_count = body.parameters.size();
    const std::span<const ValueId> initial = std::span(instruction.operands).subspan(1);
    const std::span<const ValueId> yielded = std::span(body.results).subspan(1);

    runtime::Loop loop{.iteration = source.iteration,
                       .trips = source.trips,
                       .initial = slots(initial),
                       .parameters = body.parameters,
                       .is_tiling = source.is_tiling};
    loop.body = {.steps = steps_of(body), .results = slots(yielded.first(state_count))};
    loop.first_predicate = unless_true(instruction.operands[0]);
    loop.next_predicate = unless_true(body.results[0]);
    for (std::size_t i = 0; i < state_count; ++i) {
      loop.results.push_back(instruction.results[i]);
      devices_[instruction.results[i]] = devices_[body.parameters[i]] = devices_[slot(yielded[i])];
      assign_sizes(instruction, shape(body.parameters[i]), shape(initial[i]), loop.first_assignments);
      assign_sizes(instruction, shape(body.parameters[i]), shape(yielded[i]), loop.body.assignments);
    }
    for (std::size_t i = state_count; i < yielded.size(); ++i)
      add_stack(instruction, yielded[i], instruction.results[i], loop);
    make_simultaneous(loop.body.assignments);
    return loop;
  }

  void add_stack(const Instruction& instruction, ValueId element, ValueId stack, runtime::Loop& loop) {
    loop.stacks.push_back({slot(element), stack, devices_[slot(element)]});
    std::vector<runtime::Assignment> sizes;
    assign_sizes(instruction, std::span(shape(stack)).subspan(1), shape(element), sizes);
    for (const auto& [symbol, size] : sizes) {
      const Message message{
          origin_of(function_, instruction) + ": a scan output's size changes from {} to {}", {symbol, size}};
      add_check({equal((size - symbol) * loop.iteration, 0), message}, loop.body.steps);
      loop.first_assignments.push_back({symbol, 0});
      loop.body.assignments.push_back({symbol, size});
    }
  }

  /// The next sizes are functions of the present ones, so all are computed before any is changed.
  void make_simultaneous(std::vector<runtime::Assignment>& assignments) {
    const std::size_t count = assignments.size();
    for (std::size_t i = 0; i < count && count > 1; ++i) {
      const Symbol spare = program_.add_symbol();
      assignments.push_back({std::exchange(assignments[i].symbol, spare), spare});
    }
  }

  const ir::Function& function_;
  std::vector<Storage> storage_;
  /// Where each value is made, or for the results of branches and loops, is likely to be.
  std::vector<ir::DeviceId> devices_;
  std::map<std::tuple<const void*, DType, std::int64_t>, ValueId> constants_;
  runtime::Program program_;
  std::vector<kernel::Kernel> kernels_;
};

}  // namespace

Assembly assemble(const ir::Function& function, std::vector<Storage> storage) {
  return Assembler(function, std::move(storage)).finish();
}

}  // namespace cleave::passes
