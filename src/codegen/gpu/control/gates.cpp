#include "codegen/gpu/control/gates.h"

#include <algorithm>
#include <set>
#include <utility>

#include "codegen/gpu/control/whereabouts.h"
#include "codegen/gpu/recipes/recipe.h"
#include "kernel/cost.h"
#include "runtime/footprint.h"
#include "support/match.h"

namespace cleave::codegen::gpu {
namespace {

using ir::ScalarOp;
using runtime::Block;
using runtime::DeviceId;
using runtime::Launch;
using runtime::Slot;
using runtime::Step;
using Steps = std::vector<Step>;

/// Skipping this many launches takes about as long as a read that drains the queue.
constexpr int kMostArmLaunches = 8;
/// Both arms take their memory, and a value that an arm only passes on is copied.
constexpr std::int64_t kMostArmValueBytes = 1 << 20;
/// The host's kernels have no gate, so they also run in the iterations after a loop's end.
constexpr std::int64_t kMostHostCycles = 10'000;

/// Takes the enclosing gate and a predicate. It gives the gate for where the predicate is true, and with two
/// outputs also that for where it is false. Behind a closed gate they are one less than it, as Loop::gate
/// asks.
kernel::Kernel gate_kernel(int output_count) {
  kernel::Workbench bench{{.buffers = {DType::I64, DType::Bool}, .input_count = 2}};
  const kernel::ExprId outer = bench.load(0, 0);
  const kernel::ExprId one = bench.add({DType::I64, kernel::Literal{.integer = 1}});
  const kernel::ExprId is_open = bench.apply(ScalarOp::Equal, {outer, one});
  const kernel::ExprId closed = bench.apply(ScalarOp::Sub, {outer, one});
  kernel::ExprId holds = bench.load(1, 0);
  for (int i = 0; i < output_count; ++i) {
    if (i > 0) holds = bench.apply(ScalarOp::Not, {holds});
    const kernel::ExprId opens = bench.apply(ScalarOp::And, {is_open, holds});
    bench.kernel.buffers.push_back(DType::I64);
    bench.kernel.stores.push_back({2 + i, 0, bench.apply(ScalarOp::Select, {opens, one, closed})});
  }
  return std::move(bench.kernel);
}

kernel::Kernel copy_kernel(const runtime::SlotInfo& slot) {
  const Symbol index{0, true};
  return {.buffers = {slot.dtype, slot.dtype},
          .input_count = 1,
          .symbol_count = 1,
          .axes = {{index, product(slot.shape)}},
          .exprs = {{compute_type(slot.dtype), kernel::Load{0, index}}},
          .stores = {{1, index, 0}}};
}

class Gatekeeper {
 public:
  Gatekeeper(runtime::Program& program, std::vector<kernel::Kernel>& kernels, const NativeUnits& natives,
             bool stepwise)
      : program_(program),
        kernels_(kernels),
        natives_(natives),
        stepwise_(stepwise),
        open_(add_scalar(program, "", DType::I64, 1)) {}

  void add_all() {
    // A branch that is flattened makes its results on the device, which the loop around it must know.
    rewrite(program_.body, Whereabouts(program_), &Gatekeeper::flatten_branch);
    rewrite(program_.body, Whereabouts(program_), &Gatekeeper::queue_loop);
  }

 private:
  /// A rewrite may add steps before the one that it is given, and returns whether that one stays.
  using Rewrite = bool (Gatekeeper::*)(Step&, const Whereabouts&, Steps&);

  /// Rewrites the innermost controls first.
  void rewrite(Block& block, const Whereabouts& where, Rewrite rule) {
    Steps steps;
    for (Step& step : block.steps) {
      for (Block* inner : blocks_of(step)) rewrite(*inner, where, rule);
      if ((stepwise_ && counts_runs(step)) || (this->*rule)(step, where, steps))
        steps.push_back(std::move(step));
    }
    block.steps = std::move(steps);
  }

  Step launch(kernel::Kernel kernel, DeviceId device, std::vector<Slot> inputs, std::vector<Slot> outputs,
              std::int32_t origin) {
    const Dim cycles = kernel::estimate_cycles(kernel);
    kernels_.push_back(std::move(kernel));
    return {Launch{device,
                   static_cast<int>(kernels_.size() - 1),
                   std::move(inputs),
                   std::move(outputs),
                   {},
                   0,
                   cycles},
            origin};
  }

  std::vector<Slot> make_gates(int count, Slot outer, Slot predicate, DeviceId device, std::int32_t origin,
                               Steps& steps) {
    std::vector<Slot> gates;
    for (int i = 0; i < count; ++i) {
      gates.push_back(add_scalar(program_, program_.slots[predicate].name, DType::I64));
      steps.push_back({runtime::Allocate{gates.back(), device}});
    }
    steps.push_back(launch(gate_kernel(count), device, {outer, predicate}, gates, origin));
    gate_kernels_.insert(steps.back().as<Launch>()->kernel);
    return gates;
  }

  /// A step that already has a gate keeps it, because that gate is now made from this one. A unit that does
  /// not run counts nothing.
  void put_behind(Slot gate, Block& block) const {
    runtime::for_each_step(block, [&](Step& step) {
      if (auto* count = step.as<runtime::Count>(); count != nullptr && !count->times) count->times = gate;
      auto* launch = step.as<Launch>();
      if (launch == nullptr || launch->device == runtime::kHost || launch->gate) return;
      if (!gate_kernels_.contains(launch->kernel)) {
        launch->gate = gate;
      } else if (launch->inputs[0] == open_) {
        launch->inputs[0] = gate;
      }
    });
  }

  // Branches.

  bool is_modest(Slot slot) const {
    return program_.slots[slot].bytes.constant().value_or(INT64_MAX) <= kMostArmValueBytes;
  }

  bool is_short(const Block& arm, DeviceId device) const {
    int launches = 0;
    const auto is_allowed = [&](const Step& step) {
      return match(
          step.action, [&](const runtime::Allocate& allocate) { return is_modest(allocate.slot); },
          [&](const Launch& launch) {
            // A library's product would ignore the gate.
            return launch.device == device && ++launches <= kMostArmLaunches && launch.cycles.is_constant() &&
                   !may_apply(library_product(kernels_[launch.kernel]));
          },
          [](const runtime::Count&) { return true; }, [](const auto&) { return false; });
    };
    return arm.assignments.empty() && std::ranges::all_of(arm.steps, is_allowed);
  }

  /// Makes the arm write its results where the branch has them. Those that it does not make are copied.
  void write_results(Block& arm, const std::vector<Slot>& results, DeviceId device, std::int32_t origin) {
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Slot own = arm.results[i];
      const auto allocates_it = [&](const Step& step) {
        return step.as<runtime::Allocate>() != nullptr && step.as<runtime::Allocate>()->slot == own;
      };
      if (std::erase_if(arm.steps, allocates_it) == 0) {
        arm.steps.push_back(
            launch(copy_kernel(program_.slots[results[i]]), device, {own}, {results[i]}, origin));
        continue;
      }
      std::ranges::replace(arm.results, own, results[i]);
      for (Step& step : arm.steps) {
        if (auto* writer = step.as<Launch>()) {
          std::ranges::replace(writer->inputs, own, results[i]);
          std::ranges::replace(writer->outputs, own, results[i]);
        }
      }
    }
  }

  bool flatten_branch(Step& step, const Whereabouts& where, Steps& steps) {
    auto* branch = step.as<runtime::Branch>();
    const std::optional<DeviceId> device =
        branch != nullptr ? where.maker_of(branch->predicate) : std::nullopt;
    if (!device || !is_short(branch->on_true, *device) || !is_short(branch->on_false, *device) ||
        !std::ranges::all_of(branch->results, [&](Slot slot) { return is_modest(slot); }) ||
        !where.has_operands(step, *device))
      return true;
    const std::vector<Slot> gates = make_gates(2, open_, branch->predicate, *device, step.origin, steps);
    for (const Slot result : branch->results) steps.push_back({runtime::Allocate{result, *device}});
    for (int i = 0; Block * arm : blocks_of(step)) {
      write_results(*arm, branch->results, *device, step.origin);
      put_behind(gates[i++], *arm);
      std::ranges::move(arm->steps, std::back_inserter(steps));
    }
    return false;
  }

  // Loops.

  /// After the loop's end, what its body makes on the device is undefined. The host must read none of it, and
  /// must do nothing that has an effect or takes long.
  bool can_run_ahead(const Step& control, DeviceId device, const Whereabouts& where) const {
    const std::set<Slot> outside = footprint_of(program_, control).reads;
    const auto is_safe = [&](Slot slot) { return outside.contains(slot) || where.is_only_on_host(slot); };
    const auto is_stacked_safely = [&](const runtime::Stack& stack) {
      return stack.device == device || (stack.device == runtime::kHost && is_safe(stack.element));
    };
    const runtime::Loop& loop = *control.as<runtime::Loop>();
    bool is_allowed = std::ranges::all_of(loop.stacks, is_stacked_safely);
    std::int64_t host_cycles = 0;
    runtime::for_each_step(loop.body, [&](const Step& step) {
      is_allowed =
          is_allowed && match(
                            step.action,
                            [&](const runtime::ReuseOrCopy& reuse) {
                              return reuse.device == device ||
                                     (reuse.device == runtime::kHost && is_safe(reuse.from));
                            },
                            [&](const Launch& launch) {
                              if (launch.device != runtime::kHost) return launch.device == device;
                              host_cycles += cycles_of(step);
                              return std::ranges::all_of(launch.inputs, is_safe);
                            },
                            [&](const runtime::Bind& bind) { return is_safe(bind.slot); },
                            [&](const runtime::Branch& branch) { return is_safe(branch.predicate); },
                            [&](const runtime::Loop& inner) {
                              return inner.is_counted() && inner.trips->is_constant() &&
                                     std::ranges::all_of(inner.stacks, is_stacked_safely);
                            },
                            [](const runtime::Call&) { return false; },
                            [](const runtime::CustomOp&) { return false; }, [](const auto&) { return true; });
    });
    return is_allowed && host_cycles <= kMostHostCycles;
  }

  /// Whether the loop is the host's part of a unit, each launch of which is long.
  bool repeats_a_unit(const runtime::Loop& loop) const {
    return std::ranges::any_of(loop.body.steps, [&](const Step& step) {
      const auto unit =
          step.as<Launch>() != nullptr ? natives_.find(step.as<Launch>()->kernel) : natives_.end();
      return unit != natives_.end() && unit->second.chunk;
    });
  }

  bool queue_loop(Step& step, const Whereabouts& where, Steps& steps) {
    auto* loop = step.as<runtime::Loop>();
    if (loop == nullptr || !loop->next_predicate || repeats_a_unit(*loop)) return true;
    const std::optional<DeviceId> device = where.maker_of(*loop->next_predicate);
    if (!device || !can_run_ahead(step, *device, where)) return true;

    Slot first = open_;
    if (loop->first_predicate && where.maker_of(*loop->first_predicate) == device)
      first = make_gates(1, open_, *std::exchange(loop->first_predicate, std::nullopt), *device, step.origin,
                         steps)[0];
    const Slot predicate = *std::exchange(loop->next_predicate, std::nullopt);
    const Slot gate = add_scalar(program_, program_.slots[predicate].name, DType::I64);
    put_behind(gate, loop->body);
    loop->gate = static_cast<int>(loop->initial.size());
    loop->initial.push_back(first);
    loop->parameters.push_back(gate);
    loop->body.results.push_back(make_gates(1, gate, predicate, *device, step.origin, loop->body.steps)[0]);
    loop->results.push_back(add_scalar(program_, program_.slots[predicate].name, DType::I64));
    return true;
  }

  runtime::Program& program_;
  std::vector<kernel::Kernel>& kernels_;
  const NativeUnits& natives_;
  bool stepwise_;
  /// This constant stands for the gate around the steps that have none.
  Slot open_;
  std::set<int> gate_kernels_;
};

}  // namespace

void add_gates(runtime::Program& program, std::vector<kernel::Kernel>& kernels, const NativeUnits& natives,
               bool stepwise) {
  Gatekeeper(program, kernels, natives, stepwise).add_all();
}

}  // namespace cleave::codegen::gpu
