#include "runtime/verify.h"

#include <algorithm>
#include <utility>

#include "support/error.h"

namespace cleave::runtime {
namespace {

void check_index(std::string_view what, std::int64_t index, std::int64_t count) {
  if (index < 0 || index >= count) bug("it names {} {}, but there are {}", what, index, count);
}

void check_count(std::string_view what, std::size_t found, std::size_t wanted) {
  if (found != wanted) bug("it has {} {}, but needs {}", found, what, wanted);
}

void check_tasks(const Block& block) {
  if (block.tasks.empty()) return;
  std::vector<int> owners(block.steps.size());
  std::vector<int> predecessors(block.tasks.size());
  for (const Task& task : block.tasks) {
    for (const int step : task.steps) {
      check_index("step", step, std::ssize(owners));
      ++owners[step];
    }
    for (const int successor : task.successors) {
      check_index("task", successor, std::ssize(predecessors));
      ++predecessors[successor];
    }
  }
  for (std::size_t step = 0; step < owners.size(); ++step) {
    if (owners[step] != 1) bug("step {} is in {} tasks", step, owners[step]);
  }
  for (std::size_t task = 0; task < predecessors.size(); ++task) {
    if (const int awaited = block.tasks[task].predecessor_count; awaited != predecessors[task])
      bug("task {} waits for {} tasks, but follows {}", task, awaited, predecessors[task]);
  }
}

/// Walks the steps once, in order, and tracks which slots hold a value.
class ProgramVerifier {
 public:
  ProgramVerifier(const Program& program, FunctionRef<void(const Launch&)> check_kernel)
      : program_(program), check_kernel_(check_kernel), owners_(program.slots.size(), kEmpty) {}

  void check_all() {
    for (Slot slot = 0; slot < std::ssize(program_.slots); ++slot) {
      const SlotInfo& info = program_.slots[slot];
      if (info.constant || info.offset) owners_[slot] = kProgram;
      if (info.offset && (*info.offset < 0 || !info.bytes.is_constant() ||
                          *info.offset + info.bytes.offset() > program_.arena_bytes))
        bug("%{} does not lie within the arena's {} bytes", slot, program_.arena_bytes);
    }
    check_count("result shapes", program_.result_shapes.size(), program_.body.results.size());
    for (const Shape& shape : program_.result_shapes) check_each(shape);
    check_block(program_.body, program_.parameters, [] {});
    for (const auto& [position, axis] : program_.parameter_axes) {
      check_index("parameter", position, std::ssize(program_.parameters));
      check_index("axis", axis, std::ssize(program_.slots[program_.parameters[position]].shape));
    }
    for (const auto& [position, axis] : program_.result_axes) {
      check_index("result", position, std::ssize(program_.result_shapes));
      check_index("axis", axis, std::ssize(program_.result_shapes[position]));
    }
  }

 private:
  /// A slot's owner is one of these, or the number of the block that filled it.
  static constexpr int kEmpty = -1;
  static constexpr int kProgram = -2;

  int& owner_of(Slot slot) {
    check_index("slot", slot, std::ssize(owners_));
    return owners_[slot];
  }

  void read(Slot slot) {
    if (owner_of(slot) == kEmpty) bug("%{} is used while it holds no value", slot);
  }

  void fill(Slot slot) {
    if (std::exchange(owner_of(slot), block_) != kEmpty) bug("%{} is filled while it holds a value", slot);
    check(program_.slots[slot].bytes);
    filled_.push_back(slot);
  }

  void release(Slot slot) {
    if (std::exchange(owner_of(slot), kEmpty) != block_)
      bug("%{} is released, but holds no value of this block", slot);
  }

  void read(const std::vector<Slot>& slots) {
    for (const Slot slot : slots) read(slot);
  }

  void fill(const std::vector<Slot>& slots) {
    for (const Slot slot : slots) fill(slot);
  }

  /// `at_end` checks what is read once the steps have run, before the block's slots are emptied.
  void check_block(const Block& block, const std::vector<Slot>& given, FunctionRef<void()> at_end) {
    const int outer = std::exchange(block_, block_count_++);
    std::vector<Slot> filled_outside = std::exchange(filled_, {});
    fill(given);
    for (std::size_t i = 0; i < block.steps.size(); ++i) {
      try {
        std::visit([&](const auto& action) { check(action, block.steps[i]); }, block.steps[i].action);
        for (const Slot slot : block.steps[i].releases) release(slot);
      } catch (const Error& error) {
        throw error.at(fmt::format("step {}", i));
      }
    }
    check_tasks(block);
    read(block.results);
    check_each(block.assignments);
    at_end();
    for (const Slot slot : block.releases) release(slot);
    for (const Slot slot : std::exchange(filled_, std::move(filled_outside))) owners_[slot] = kEmpty;
    block_ = outer;
  }

  void check_each(const auto& items) {
    for (const auto& item : items) check(item);
  }

  void check(Symbol symbol) const { check_index("symbol", symbol.id, program_.symbol_count); }

  void check(const Dim& dim) const {
    for (const Symbol symbol : dim.symbols()) check(symbol);
  }

  void check(const Assignment& assignment) const {
    check(assignment.symbol);
    check(assignment.value);
  }

  void check(const Allocate& allocate) { fill(allocate.slot); }

  void check(const ReuseOrCopy& reuse) {
    read(reuse.from);
    check(reuse.kept_bytes.value_or(0));
    fill(reuse.to);
  }

  void check(const Launch& launch) {
    read(launch.inputs);
    read(launch.outputs);
    for (const Slot slot : launch.outputs) {
      if (program_.slots[slot].constant || std::ranges::count(launch.inputs, slot) != 0)
        bug("it writes %{}, which is a constant or one of its inputs", slot);
    }
    check_each(launch.arguments);
    check(launch.cycles);
    if (launch.gate) check_integer(*launch.gate);
    if (launch.gate && launch.device == kHost) bug("it has a gate, but runs on the host");
    check_kernel_(launch);
  }

  void check(const Bind& bind) {
    read(bind.slot);
    check_each(bind.symbols);
  }

  void check(const Check& step) const {
    check(step.condition.value);
    check_index("fault", step.fault, std::ssize(program_.faults));
  }

  void check(const Count& count) {
    check_index("counter", count.counter, program_.counter_count);
    if (count.times) check_integer(*count.times);
  }

  void check_integer(Slot slot) {
    read(slot);
    if (program_.slots[slot].dtype != DType::I64 || program_.slots[slot].bytes != size_of(DType::I64))
      bug("%{} is not one int64", slot);
  }

  void check(const CallSite& site) {
    check_count("input shapes", site.input_shapes.size(), site.inputs.size());
    for (const Shape& shape : site.input_shapes) check_each(shape);
    check_each(site.symbols);
    read(site.inputs);
    fill(site.outputs);
  }

  void check(const Call& call) { check(call.site); }
  void check(const CustomOp& op) { check(op.site); }

  void check(const auto& action, const Step& /*step*/) { check(action); }

  /// Each side owns the values that the step releases.
  void check(const Branch& branch, const Step& step) {
    read(branch.predicate);
    std::vector<Slot> given = step.releases;
    std::erase_if(given, [&](Slot slot) { return owner_of(slot) != block_; });
    for (const Slot slot : given) owners_[slot] = kEmpty;
    for (const Block* side : {&branch.on_true, &branch.on_false}) {
      check_count("results on one side", side->results.size(), branch.results.size());
      check_block(*side, given, [] {});
    }
    for (const Slot slot : given) owners_[slot] = block_;
    fill(branch.results);
  }

  void check(const Loop& loop) {
    check_count("initial values", loop.initial.size(), loop.results.size());
    check_count("parameters", loop.parameters.size(), loop.results.size());
    check_count("results in its body", loop.body.results.size(), loop.results.size());
    check(loop.iteration);
    if (loop.trips) check(*loop.trips);
    check_each(loop.first_assignments);
    if (loop.first_predicate) read(*loop.first_predicate);
    read(loop.initial);
    if (loop.gate) {
      check_index("state", *loop.gate, std::ssize(loop.initial));
      check_integer(loop.initial[*loop.gate]);
    }
    for (const Slot slot : loop.first_releases) release(slot);
    check_block(loop.body, loop.parameters, [&] {
      if (loop.next_predicate) read(*loop.next_predicate);
      for (const Stack& stack : loop.stacks) read(stack.element);
    });
    fill(loop.results);
    for (const Stack& stack : loop.stacks) fill(stack.result);
  }

  void check(const Native& native) {
    check_index("native function", native.function, std::ssize(program_.natives));
    read(native.inputs);
    read(native.outputs);
    check_each(native.read_symbols);
    check_each(native.written_symbols);
  }

  const Program& program_;
  FunctionRef<void(const Launch&)> check_kernel_;
  std::vector<int> owners_;
  /// The block that is being checked, and the slots that it has filled.
  int block_ = 0;
  std::vector<Slot> filled_;
  int block_count_ = 0;
};

}  // namespace

void verify(const Program& program, std::string_view after_pass,
            FunctionRef<void(const Launch&)> check_kernel) {
  located(fmt::format("after {}", after_pass), [&] { ProgramVerifier(program, check_kernel).check_all(); });
}

void verify(const Program& program, std::string_view after_pass) {
  verify(program, after_pass, [&](const Launch& launch) {
    check_index(
        "kernel", launch.kernel,
        launch.device == kHost ? std::ssize(program.host_kernels) : std::ssize(program.device_kernels));
  });
}

}  // namespace cleave::runtime
