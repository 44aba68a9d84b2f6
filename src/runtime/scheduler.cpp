#include "runtime/scheduler.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <limits>

#include "runtime/calls.h"
#include "runtime/listener.h"
#include "runtime/queue_ahead.h"
#include "runtime/scratch.h"
#include "support/error.h"
#include "support/small_array.h"

namespace cleave::runtime {
namespace {

using Clock = std::chrono::steady_clock;

/// Runs steps in order. Each task has a copy.
class Scheduler {
 public:
  Scheduler(const Program& program, Frame& frame, Workers& workers, const std::atomic<bool>& stop,
            std::atomic<std::int64_t>& work)
      : program_(program), frame_(frame), workers_(workers), stop_(stop), work_(work) {}

  void run_body() {
    ThreadingTuner& tuner = frame_.tuner;
    const Clock::time_point start = tuner.is_timing() ? Clock::now() : Clock::time_point();
    run_steps(program_.body);
    tuner.record(tuner.is_timing() ? std::chrono::duration<double>(Clock::now() - start).count() /
                                         static_cast<double>(work_)
                                   : 0);
  }

 private:
  void run_steps(const Block& block) {
    if (block.tasks.empty() || workers_.count() == 1 || Listening::current() != nullptr) {
      for (const Step& step : block.steps) run_step(step);
      return;
    }
    workers_.run_graph(block.tasks, [&](const Task& task) {
      Scheduler own = *this;
      own.context_.is_in_task = true;
      for (const int step : task.steps) own.run_step(block.steps[step]);
      frame_.dispatch.flush();
    });
  }

  void run_step(const Step& step) {
    context_.origin = step.origin;
    std::visit([&](const auto& action) { run(action, step); }, step.action);
    release(step.releases);
  }

  void count_launch(DeviceId device) {
    if (frame_.recorder != nullptr) frame_.recorder->count_launch(device);
  }

  RunStats::Event begin_event(DeviceId device, const KernelNote& note,
                              std::span<const std::int64_t> arguments) {
    return Recorder::begin(context_, device, note.loops, note.operations.evaluate(arguments));
  }

  void run(const Allocate& allocate, const Step& /*step*/) {
    frame_[allocate.slot] = frame_.allocate(allocate.device, bytes_of(allocate.slot));
  }

  void run(const ReuseOrCopy& reuse, const Step& step) {
    frame_[reuse.to] = share(reuse.from, step);
    if (reuse.kept_bytes) {
      frame_.append(reuse.to, reuse.device, frame_.evaluate(*reuse.kept_bytes), bytes_of(reuse.to), context_);
    } else {
      frame_.resize(reuse.to, reuse.device, bytes_of(reuse.to), context_);
    }
  }

  void run(const Launch& launch, const Step& /*step*/) {
    poll();
    // A device kernel takes its first fault before its own arguments.
    SmallArray<std::int64_t> scalars(launch.arguments.size() + 1);
    scalars.data()[0] = launch.first_fault;
    std::ranges::transform(launch.arguments, scalars.data() + 1,
                           [&](const Dim& dim) { return frame_.evaluate(dim); });
    if (launch.device == kHost) {
      launch_on_host(launch, scalars.span().subspan(1));
    } else {
      launch_on_device(launch, scalars.span());
      ++gathered_;
      note_made(launch.outputs);
    }
  }

  void launch_on_host(const Launch& launch, std::span<const std::int64_t> arguments) {
    const HostKernel& kernel = program_.host_kernels[launch.kernel];
    count_launch(kHost);
    const std::int64_t tasks = kernel.tasks.evaluate(arguments);
    if (tasks == 0) return;
    // A kernel that is over within microseconds is not worth breaking a device's run of launches for.
    constexpr std::int64_t kBriefCycles = 10'000;
    if (frame_.dispatch.has_devices() && frame_.evaluate(launch.cycles) > kBriefCycles)
      frame_.dispatch.flush();
    SmallArray<void*> buffers = host_buffers(launch.inputs, launch.outputs);
    std::optional<RunStats::Event> event;
    if (frame_.is_timed()) event = begin_event(kHost, kernel.note, arguments);
    const std::int32_t status =
        run_tasks(tasks, frame_.evaluate(launch.cycles), [&](std::int64_t begin, std::int64_t end) {
          return kernel.entry(buffers.data(), arguments.data(), begin, end);
        });
    if (event) frame_.recorder->end(*std::move(event));
    if (status != 0) frame_.fail(launch.first_fault + status - 1);
  }

  void launch_on_device(const Launch& launch, std::span<const std::int64_t> scalars) {
    const DeviceKernel& kernel = program_.device_kernels[launch.kernel];
    const DeviceMethod* method = choose_method(kernel.methods, scalars);
    if (method == nullptr) return;
    count_launch(launch.device);
    ++frame_.dispatch.launches;
    if (method->product) ++frame_.dispatch.library_products;
    SmallArray<const DeviceBuffer*> buffers(launch.inputs.size() + launch.outputs.size() + 1);
    const DeviceBuffer** next = buffers.data();
    for (const Slot slot : launch.inputs) *next++ = &frame_.on_device(slot, launch.device, context_);
    for (const Slot slot : launch.outputs) *next++ = &frame_.on_device(slot, launch.device, context_);
    *next = &frame_.status(launch.device);
    const DeviceBuffer* gate =
        launch.gate ? &frame_.on_device(*launch.gate, launch.device, context_) : nullptr;
    DeviceTiming timing;
    run_method(*method, frame_.device(launch.device), buffers.span(), scalars,
               frame_.is_timed() ? &timing : nullptr, gate);
    if (kernel.can_fault) frame_.expect_status(launch.device);
    if (frame_.is_timed())
      frame_.recorder->end(begin_event(launch.device, kernel.note, scalars.subspan(1)), timing);
  }

  void run(const Bind& bind, const Step& /*step*/) {
    const std::byte* bytes = frame_.on_host(bind.slot, context_);
    for (const Symbol symbol : bind.symbols) {
      std::memcpy(&frame_.symbols()[symbol.id], bytes, sizeof(std::int64_t));
      bytes += sizeof(std::int64_t);
    }
  }

  void run(const Check& check, const Step& /*step*/) {
    if (check.condition.holds(frame_.symbols())) return;
    if (check.blames_inputs) throw InvalidSizes{program_.faults.at(check.fault).render(frame_.symbols())};
    frame_.fail(check.fault);
  }

  void run(const Count& count, const Step& /*step*/) {
    if (frame_.recorder == nullptr) return;
    if (count.times) return frame_.count(count.counter, *count.times, context_);
    ++frame_.recorder->counters()[count.counter];
  }

  void run(const Call& call, const Step& /*step*/) {
    poll();
    frame_.dispatch.flush();
    run_call(call, program_, frame_, workers_, context_);
  }

  void run(const CustomOp& op, const Step& /*step*/) {
    poll();
    if (op.device == kHost) frame_.dispatch.flush();
    run_custom_op(op, program_, frame_, workers_, context_);
    note_made(op.site.outputs);
  }

  void run(const Branch& branch, const Step& /*step*/) {
    const Block& block = is_true(branch.predicate) ? branch.on_true : branch.on_false;
    run_steps(block);
    yield(block, branch.results);
    note_made(branch.results);
  }

  void run(const Loop& loop, const Step& step) {
    const std::int64_t trips =
        loop.trips ? frame_.evaluate(*loop.trips) : std::numeric_limits<std::int64_t>::max();
    bool proceed = !loop.first_predicate || is_true(*loop.first_predicate);
    assign(loop.first_assignments);
    for (std::size_t i = 0; i < loop.results.size(); ++i) frame_[loop.results[i]] = frame_[loop.initial[i]];
    release(loop.first_releases);
    for (const Stack& stack : loop.stacks) frame_[stack.result] = frame_.allocate(stack.device, 0);

    std::int64_t& iteration = frame_.symbols()[loop.iteration.id];
    Context::Nest nest{{step.origin}, context_.nest};
    context_.nest = &nest;
    const auto iterate = [&] {
      poll();
      nest.turn.iteration = iteration;
      for (std::size_t i = 0; i < loop.results.size(); ++i)
        frame_[loop.parameters[i]] = std::move(frame_[loop.results[i]]);
      run_steps(loop.body);
      end_iteration();
      context_.origin = step.origin;
      proceed = !loop.next_predicate || (iteration + 1 < trips && is_true(*loop.next_predicate));
      for (const Stack& stack : loop.stacks) push(stack, loop.is_counted() ? trips : 0, iteration);
      yield(loop.body, loop.results);
    };
    if (loop.gate && proceed) {
      queue_ahead(program_, loop, trips, frame_, context_, iterate);
    } else {
      for (iteration = 0; proceed && iteration < trips; ++iteration) iterate();
    }
    context_.nest = nest.outer;
    note_made(loop.results);
  }

  /// `trips` is 0 if it is not known.
  void push(const Stack& stack, std::int64_t trips, std::int64_t iteration) {
    const std::int64_t size = frame_[stack.element]->size;
    std::int64_t total = 0;
    if (iteration == 0 && !__builtin_mul_overflow(size, trips, &total)) {
      frame_[stack.result] = frame_.allocate(stack.device, 0, total);
    }
    const std::int64_t offset = frame_[stack.result]->size;
    frame_.resize(stack.result, stack.device, offset + size, context_);
    frame_.copy(stack.element, *frame_[stack.result], offset, context_);
  }

  void run(const Native& native, const Step& /*step*/) {
    count_launch(kHost);
    const std::int64_t tasks = frame_.evaluate(native.tasks);
    if (tasks <= 0) return;
    frame_.dispatch.flush();
    SmallArray<void*> buffers = host_buffers(native.inputs, native.outputs);
    std::int64_t* counters = frame_.recorder != nullptr ? frame_.recorder->counters() : nullptr;
    std::optional<RunStats::Event> event;
    if (frame_.is_timed()) event = Recorder::begin(context_, kHost, "native control flow", 0);
    Scratch scratch(frame_, std::min<std::int64_t>(tasks, workers_.count()),
                    frame_.evaluate(native.scratch_bytes));
    const std::int32_t status =
        run_tasks(tasks, frame_.evaluate(native.cycles), [&](std::int64_t begin, std::int64_t end) {
          const Scratch::Loan own(scratch);
          return program_.natives[native.function](buffers.data(), frame_.symbols().data(), counters, &stop_,
                                                   begin, end, own.bytes());
        });
    if (event) frame_.recorder->end(*std::move(event));
    poll();
    if (status != 0) frame_.fail(status - 1);
  }

  /// Gives a status that is not 0, if any range does.
  template <typename Entry>
  std::int32_t run_tasks(std::int64_t tasks, std::int64_t cycles, const Entry& entry) {
    if (frame_.tuner.is_timing()) work_ += cycles;
    if (tasks == 1 || cycles < frame_.tuner.threshold()) return entry(0, tasks);
    // About a tenth of a second, so that a timeout need not wait for the end of a long kernel.
    constexpr std::int64_t kCyclesPerPoll = std::int64_t{1} << 28;
    const std::int64_t stride =
        std::max<std::int64_t>(tasks / std::max<std::int64_t>(cycles / kCyclesPerPoll, 1), 1);
    std::atomic<std::int32_t> status = 0;
    const auto run_range = [&](std::int64_t begin, std::int64_t end) {
      for (; begin < end && !stop_.load(std::memory_order_relaxed); begin += stride) {
        if (const std::int32_t code = entry(begin, std::min(begin + stride, end))) status = code;
      }
    };
    workers_.count() == 1 ? run_range(0, tasks) : workers_.parallel_for(tasks, cycles, run_range);
    poll();
    return status;
  }

  SmallArray<void*> host_buffers(const std::vector<Slot>& inputs, const std::vector<Slot>& outputs) {
    SmallArray<void*> buffers(inputs.size() + outputs.size());
    void** next = buffers.data();
    for (const Slot slot : inputs) *next++ = frame_.on_host(slot, context_);
    for (const Slot slot : outputs) *next++ = frame_.on_host(slot, context_);
    return buffers;
  }

  /// The slot's value, moved out of it if the step is its last reader.
  Ref share(Slot slot, const Step& step) {
    if (std::ranges::count(step.releases, slot) != 0) return std::move(frame_[slot]);
    return frame_[slot];
  }

  void yield(const Block& block, const std::vector<Slot>& targets) {
    for (std::size_t i = 0; i < targets.size(); ++i) frame_[targets[i]] = frame_[block.results[i]];
    assign(block.assignments);
    release(block.releases);
  }

  /// A run of launches that ends with an iteration is likely to recur. Short iterations are gathered into one
  /// run, which the host does within microseconds.
  void end_iteration() {
    constexpr int kShortestRun = 16;
    if (gathered_ < kShortestRun) return;
    gathered_ = 0;
    frame_.dispatch.flush();
  }

  void note_made(const std::vector<Slot>& slots) {
    if (!frame_.dispatch.has_devices()) return;
    for (const Slot slot : slots) {
      if (frame_[slot]) frame_.dispatch.note_made(slot, frame_[slot]->home);
    }
  }

  void assign(const std::vector<Assignment>& assignments) {
    for (const auto& [symbol, value] : assignments) frame_.symbols()[symbol.id] = frame_.evaluate(value);
  }

  void release(const std::vector<Slot>& slots) {
    for (const Slot slot : slots) frame_[slot].reset();
  }

  void poll() const {
    if (stop_.load(std::memory_order_relaxed)) throw Stopped{};
  }

  bool is_true(Slot predicate) { return *frame_.on_host(predicate, context_) != std::byte{0}; }
  std::int64_t bytes_of(Slot slot) const { return frame_.evaluate(program_.slots[slot].bytes); }

  const Program& program_;
  Frame& frame_;
  Workers& workers_;
  const std::atomic<bool>& stop_;
  /// The estimated cycles of the kernels run, so that calls that take different paths can be compared.
  std::atomic<std::int64_t>& work_;
  Context context_;
  /// This counts the launches on devices since an iteration last ended a run.
  std::int64_t gathered_ = 0;
};

}  // namespace

void run_body(const Program& program, Frame& frame, Workers& workers, const std::atomic<bool>& stop) {
  std::atomic<std::int64_t> work = 1;
  Scheduler(program, frame, workers, stop, work).run_body();
}

}  // namespace cleave::runtime
