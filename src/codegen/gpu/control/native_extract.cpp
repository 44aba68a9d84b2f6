#include <algorithm>
#include <set>
#include <utility>

#include "codegen/gpu/control/native.h"
#include "codegen/gpu/control/whereabouts.h"
#include "runtime/footprint.h"
#include "support/match.h"

namespace cleave::codegen::gpu {
namespace {

using runtime::DeviceId;
using runtime::Slot;
using runtime::Step;
using Steps = std::vector<Step>;

// One multiprocessor is about as fast as one core, so the limits are in a core's cycles.

/// One group does this much in the time that a launch of many groups would take.
constexpr std::int64_t kMostKernelCycles = 1 << 14;
/// One thread does all of a kernel whose points must be visited in order.
constexpr std::int64_t kMostSerialCycles = 1 << 7;
/// What a kernel or an iteration costs however little it does: a barrier and a trip to memory.
constexpr std::int64_t kStepCycles = 256;
constexpr std::int64_t kMostIterationCycles = 1 << 20;
/// A launch takes about 10 ms at most, and its stacks this much memory.
constexpr std::int64_t kMostLaunchCycles = 1 << 25;
constexpr std::int64_t kMostChunkBytes = 1 << 20;
/// A unit copies results and state, where the scheduler would swap pointers, so its values must be small.
constexpr std::int64_t kMostValueBytes = 64 << 10;
/// The code of each launch and control is written out in full.
constexpr int kMostInnerLaunches = 48;
constexpr int kMostInnerControls = 16;
/// OpenCL promises a kernel 1 KiB of arguments.
constexpr std::size_t kMostArguments = 100;

/// Whether a kernel that takes so many cycles of a core is small enough to be part of a unit.
bool fits_one_group(const kernel::Kernel& kernel, const Dim& cycles) {
  const auto has_fixed_loops = [](const kernel::Expr& expr) {
    const auto* reduction = expr.as<kernel::Reduction>();
    return reduction == nullptr || kernel::extent_of(reduction->axes).is_constant();
  };
  return cycles.constant().value_or(INT64_MAX) <= (kernel.serial ? kMostSerialCycles : kMostKernelCycles) &&
         !has_table(kernel) && kernel::extent_of(kernel.axes).is_constant() &&
         std::ranges::all_of(kernel.exprs, has_fixed_loops);
}

/// Decides whether a control can be a unit, and finds its device and its cost.
class Survey {
 public:
  Survey(const runtime::Program& program, std::span<const kernel::Kernel> kernels, const Whereabouts& where)
      : program_(program), kernels_(kernels), where_(where) {}

  std::optional<DeviceId> device;
  /// The cycles of a Branch, or of one iteration of a Loop.
  std::int64_t cycles = kStepCycles;
  std::set<int> counters;
  std::set<int> faults;

  bool accepts_outermost(const Step& control) {
    if (const auto* branch = control.as<runtime::Branch>()) {
      device = where_.maker_of(branch->predicate);
      return device && accepts(control);
    }
    for (const runtime::Block* body : blocks_of(control)) {
      runtime::for_each_step(*body, [&](const Step& step) {
        const auto* launch = step.as<runtime::Launch>();
        if (launch != nullptr && launch->device != runtime::kHost) device = launch->device;
      });
    }
    return device && accepts_iteration(*control.as<runtime::Loop>());
  }

 private:
  bool accepts(const Step& step) {
    return match(
        step.action, [&](const runtime::Allocate& allocate) { return holds({allocate.slot}); },
        [&](const runtime::ReuseOrCopy& reuse) {
          return reuse.device == device && is_small(reuse.from) && holds({reuse.to});
        },
        [&](const runtime::Launch& launch) { return accepts(launch); },
        [](const runtime::Bind&) { return true; },
        [&](const runtime::Check& check) {
          faults.insert(check.fault);
          return std::ssize(program_.faults[check.fault].values) <= runtime::DeviceStatus::kMostQuotes;
        },
        [&](const runtime::Count& count) {
          counters.insert(count.counter);
          return true;
        },
        [&](const runtime::Branch& branch) {
          return ++controls_ <= kMostInnerControls && where_.has_operands(step, *device, inner_) &&
                 accepts(branch.on_true) && accepts(branch.on_false) && holds(branch.results);
        },
        [&](const runtime::Loop& loop) { return ++controls_ <= kMostInnerControls && accepts_inner(loop); },
        [](const auto&) { return false; });
  }

  /// The host's kernels that only turn sizes or the loop's counter into a tensor move to the device.
  bool accepts(const runtime::Launch& launch) {
    const kernel::Kernel& kernel = kernels_[launch.kernel];
    if (launch.device != device && (launch.device != runtime::kHost || !launch.inputs.empty())) return false;
    if (++launches_ > kMostInnerLaunches || !fits_one_group(kernel, launch.cycles)) return false;
    if (kernel.fault_count > 0) faults.insert(launch.first_fault);
    cycles += kStepCycles + launch.cycles.offset();
    return true;
  }

  bool accepts(const runtime::Block& block) {
    return block.assignments.empty() &&
           std::ranges::all_of(block.steps, [&](const Step& step) { return accepts(step); });
  }

  bool accepts_iteration(const runtime::Loop& loop) {
    return loop.first_assignments.empty() && holds(loop.parameters) && holds(loop.results) &&
           accepts(loop.body) && cycles <= kMostIterationCycles &&
           std::ranges::all_of(loop.stacks,
                               [&](const runtime::Stack& stack) { return is_small(stack.element); });
  }

  /// A launch must end in a known time, so an inner loop needs a constant limit.
  bool accepts_inner(const runtime::Loop& loop) {
    const std::int64_t trips = loop.trips.value_or(INT64_MAX).constant().value_or(INT64_MAX);
    const std::int64_t outside = std::exchange(cycles, kStepCycles);
    if (!accepts_iteration(loop) || trips > kMostIterationCycles / cycles) return false;
    cycles = outside + (std::max<std::int64_t>(trips, 0) * cycles);
    return std::ranges::all_of(loop.stacks,
                               [&](const runtime::Stack& stack) { return holds({stack.result}); });
  }

  bool is_small(Slot slot) const {
    return program_.slots[slot].bytes.constant().value_or(INT64_MAX) <= kMostValueBytes;
  }

  bool holds(const std::vector<Slot>& slots) {
    inner_.insert(slots.begin(), slots.end());
    return std::ranges::all_of(slots, [&](Slot slot) { return is_small(slot); });
  }

  const runtime::Program& program_;
  std::span<const kernel::Kernel> kernels_;
  const Whereabouts& where_;
  /// The slots that the unit fills.
  std::set<Slot> inner_;
  int launches_ = 0;
  int controls_ = 0;
};

class Extractor {
 public:
  Extractor(runtime::Program& program, std::vector<kernel::Kernel>& kernels, bool stepwise)
      : program_(program), kernels_(kernels), where_(program), stepwise_(stepwise) {}

  NativeUnits extract() && {
    extract_from(program_.body);
    return std::move(units_);
  }

 private:
  void extract_from(runtime::Block& block) {
    Steps steps;
    for (auto step = block.steps.begin(); step != block.steps.end(); ++step) {
      Survey survey(program_, kernels_, where_);
      if (blocks_of(*step).empty() || (stepwise_ && counts_runs(*step)) || !survey.accepts_outermost(*step) ||
          count_arguments(*step) + survey.counters.size() > kMostArguments) {
        for (runtime::Block* inner : blocks_of(*step)) extract_from(*inner);
        steps.push_back(std::move(*step));
      } else if (const auto* loop = step->as<runtime::Loop>()) {
        const bool is_count_read = is_read(loop->iteration, std::span(step + 1, block.steps.end()), block);
        add_loop(std::move(*step), survey, is_count_read, steps);
      } else {
        add_launch({std::move(*step)}, survey, steps);
      }
    }
    block.steps = std::move(steps);
  }

  std::size_t count_arguments(const Step& control) const {
    const runtime::Footprint footprint = footprint_of(program_, control);
    return footprint.reads.size() + (2 * footprint.fills.size()) + footprint.read_symbols.size();
  }

  /// Whether the rest of a block needs a symbol.
  bool is_read(Symbol symbol, std::span<const Step> rest, const runtime::Block& block) const {
    const auto mentions = [&](const Dim& dim) { return dim.mentions(symbol); };
    const auto reads = [&](const Step& step) {
      return footprint_of(program_, step).read_symbols.contains(symbol);
    };
    return std::ranges::any_of(rest, reads) ||
           std::ranges::any_of(block.assignments, mentions, &runtime::Assignment::value) ||
           std::ranges::any_of(program_.result_shapes,
                               [&](const Shape& shape) { return std::ranges::any_of(shape, mentions); });
  }

  /// A new slot like `slot`, with further axes in front.
  Slot add_like(Slot slot, Shape shape = {}) {
    const runtime::SlotInfo info = program_.slots[slot];
    shape.insert(shape.end(), info.shape.begin(), info.shape.end());
    return program_.add_slot(info.name, info.dtype, std::move(shape));
  }

  std::int64_t chunk_trips(const runtime::Loop& loop, const Survey& survey) const {
    std::int64_t bytes = 1;
    for (const runtime::Stack& stack : loop.stacks) bytes += program_.slots[stack.element].bytes.offset();
    const std::int64_t all = loop.trips.value_or(INT64_MAX).constant().value_or(INT64_MAX);
    return std::max<std::int64_t>(std::min({all, kMostLaunchCycles / survey.cycles, kMostChunkBytes / bytes}),
                                  1);
  }

  /// The host's loop carries the state, the count of iterations, and the predicate if the device made the
  /// first. It stacks whole chunks, of which the last may be only partly filled.
  void add_loop(Step control, const Survey& survey, bool is_count_read, Steps& steps) {
    runtime::Loop& loop = *control.as<runtime::Loop>();
    const DeviceId device = *survey.device;
    const std::string name = loop.next_predicate ? program_.slots[*loop.next_predicate].name : "";
    const NativeUnit::Chunk chunk{.trips = chunk_trips(loop, survey),
                                  .done = add_scalar(program_, "", DType::I64),
                                  .done_after = add_scalar(program_, "", DType::I64),
                                  .goes_on = add_scalar(program_, name, DType::Bool)};
    runtime::Loop host{.iteration = program_.add_symbol(), .initial = loop.initial, .results = loop.results};
    for (std::size_t i = 0; i < loop.results.size(); ++i) {
      host.parameters.push_back(loop.initial[i] = add_like(loop.parameters[i]));
      host.body.results.push_back(loop.results[i] = add_like(loop.results[i]));
    }
    const auto carry = [&](Slot initial, Slot parameter, Slot next) {
      host.initial.push_back(initial);
      host.parameters.push_back(parameter);
      host.body.results.push_back(next);
      return host.results.emplace_back(add_like(next));
    };
    const Slot done = carry(add_scalar(program_, "", DType::I64, 0), chunk.done, chunk.done_after);
    if (loop.first_predicate && where_.maker_of(*loop.first_predicate) == device) {
      const Slot parameter = add_like(chunk.goes_on);
      carry(*std::exchange(loop.first_predicate, parameter), parameter, chunk.goes_on);
    } else {
      host.first_predicate = std::exchange(loop.first_predicate, std::nullopt);
    }
    // No loop gets this far, and the limit keeps the sum inside the division from overflowing.
    if (loop.trips) host.trips = ceil_div(min(*loop.trips, std::int64_t{1} << 60), chunk.trips);
    // The host also reads this where it could count for itself, or a timeout would wait for all that it had
    // queued.
    if (host.trips != 1) host.next_predicate = chunk.goes_on;

    Steps trims;
    for (runtime::Stack& stack : loop.stacks) {
      const Slot whole = std::exchange(stack.result, add_like(stack.element, {chunk.trips}));
      const Dim bytes = program_.slots[whole].bytes;
      host.stacks.push_back({stack.result, add_like(stack.result, {host.iteration}), device});
      trims.push_back(
          {runtime::ReuseOrCopy{host.stacks.back().result, whole, device, bytes}, control.origin});
      is_count_read = is_count_read || bytes.mentions(loop.iteration);
    }
    const Symbol iteration = loop.iteration;
    const std::int32_t origin = control.origin;
    add_launch({.control = std::move(control), .chunk = chunk}, survey, host.body.steps);
    steps.push_back({std::move(host), origin});
    if (is_count_read) steps.push_back({runtime::Bind{done, {iteration}}, origin});
    std::ranges::move(trims, std::back_inserter(steps));
  }

  void add_launch(NativeUnit unit, const Survey& survey, Steps& steps) {
    const runtime::Footprint footprint = footprint_of(program_, unit.control);
    runtime::Launch& call = unit.call;
    call = {.device = *survey.device,
            .kernel = static_cast<int>(kernels_.size()),
            .inputs = {footprint.reads.begin(), footprint.reads.end()},
            .outputs = {footprint.fills.begin(), footprint.fills.end()},
            .arguments = {footprint.read_symbols.begin(), footprint.read_symbols.end()},
            .first_fault = survey.faults.empty() ? 0 : *survey.faults.begin(),
            .cycles = survey.cycles * (unit.chunk ? unit.chunk->trips : 1)};
    if (unit.chunk) {
      call.inputs.push_back(unit.chunk->done);
      call.outputs.insert(call.outputs.end(), {unit.chunk->done_after, unit.chunk->goes_on});
    }
    for (const int counter : survey.counters)
      call.outputs.push_back(unit.counts[counter] = add_scalar(program_, "", DType::I64));

    const auto parameters = static_cast<int>(call.arguments.size());
    kernel::Kernel signature{.input_count = static_cast<int>(call.inputs.size()),
                             .parameter_count = parameters,
                             .symbol_count = parameters,
                             .fault_count = survey.faults.empty() ? 0 : 1};
    for (const Slot slot : call.inputs) signature.buffers.push_back(program_.slots[slot].dtype);
    for (const Slot slot : call.outputs) signature.buffers.push_back(program_.slots[slot].dtype);
    kernels_.push_back(std::move(signature));

    for (const Slot slot : call.outputs) steps.push_back({runtime::Allocate{slot, call.device}});
    steps.push_back({call, unit.control.origin});
    for (const auto& [counter, slot] : unit.counts) steps.push_back({runtime::Count{counter, slot}});
    const int number = call.kernel;
    units_.emplace(number, std::move(unit));
  }

  runtime::Program& program_;
  std::vector<kernel::Kernel>& kernels_;
  Whereabouts where_;
  bool stepwise_;
  NativeUnits units_;
};

}  // namespace

NativeUnits extract_natives(runtime::Program& program, std::vector<kernel::Kernel>& kernels, bool stepwise) {
  return Extractor(program, kernels, stepwise).extract();
}

}  // namespace cleave::codegen::gpu
