#include "api/engine.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <shared_mutex>
#include <utility>

#include "api/compile.h"
#include "api/specialize.h"
#include "ir/interpret.h"
#include "lower/lower.h"
#include "runtime/executable.h"
#include "runtime/scheduler.h"
#include "support/alarm.h"
#include "support/error.h"

namespace cleave::api {
namespace {

/// Each variant has its own code and packed weights. Past this many, the oldest is dropped.
constexpr std::size_t kMostVariants = 16;

/// The graph, ready for some shapes.
struct Variant {
  Signature signature;
  /// Kept only for the interpreter.
  std::optional<ir::Function> function;
  std::optional<runtime::Executable> executable;
};

void add_to(std::vector<std::int64_t>& totals, const std::vector<std::int64_t>& counts) {
  std::ranges::transform(counts, totals, totals.begin(), std::plus());
}

}  // namespace

class Engine::State {
 public:
  State(std::shared_ptr<const graph::Graph> graph, EngineOptions options)
      : graph_(std::move(graph)),
        options_(std::move(options)),
        workers_(options_.threads),
        total_(empty_tally()) {}

  std::vector<Tensor> run(std::span<const Tensor> inputs) {
    const std::shared_ptr<Variant> variant = variant_for(inputs);
    const bool tallies = options_.count || options_.time;
    runtime::Tally tally = tallies ? empty_tally() : runtime::Tally();
    const Alarm alarm(options_.timeout);
    try {
      std::vector<Tensor> outputs =
          variant->executable
              ? variant->executable->run(inputs, workers_, alarm.rung(), tallies ? &tally : nullptr)
              : interpret(*variant->function, inputs, alarm, tally);
      if (tallies) record(tally);
      return lower::outputs_from(*graph_, std::move(outputs));
    } catch (const runtime::Stopped&) {
      fail_run("the run passed its timeout of {} s", options_.timeout->count());
    }
  }

  Counts counts() const {
    const std::shared_lock guard(mutex_);
    Counts counts{.blocks = total_.counters,
                  .launches = total_.launches,
                  .calls = calls_,
                  .compilations = compilations_};
    for (const auto& [route, traffic] : total_.transfers) {
      const auto& [value, from, to] = route;
      counts.transfers.push_back({value, from, to, traffic.count, traffic.bytes});
    }
    for (const auto& [work, time] : total_.times) {
      const auto& [node, device, loops] = work;
      counts.kernels.push_back({node, device, loops, time.runs, time.seconds, time.operations});
    }
    return counts;
  }

 private:
  runtime::Tally empty_tally() const {
    return {options_.time, std::vector<std::int64_t>(graph_->block_count),
            std::vector<std::int64_t>(options_.devices.size())};
  }

  static std::vector<Tensor> interpret(const ir::Function& function, std::span<const Tensor> inputs,
                                       const Alarm& alarm, runtime::Tally& tally) {
    const auto poll = [&] {
      if (alarm.rung()) throw runtime::Stopped{};
    };
    return ir::interpret(function, inputs, {tally.counters, poll});
  }

  std::shared_ptr<Variant> find_variant(std::span<const Tensor> inputs) const {
    const std::shared_lock guard(mutex_);
    const auto found = std::ranges::find_if(
        variants_, [&](const auto& variant) { return variant->signature.admits(inputs); });
    return found == variants_.end() ? nullptr : *found;
  }

  std::shared_ptr<Variant> variant_for(std::span<const Tensor> inputs) {
    // A variant admits only what the graph declares, so inputs that have one need no further check.
    if (auto variant = find_variant(inputs)) return variant;
    check_inputs(*graph_, inputs);
    // Calls that have their variants go on while this one compiles.
    const std::lock_guard compiling(compile_mutex_);
    if (auto variant = find_variant(inputs)) return variant;
    auto variant = make_variant(specializer_.signature_for(inputs));

    const std::lock_guard guard(mutex_);
    ++compilations_;
    if (variants_.size() == kMostVariants) variants_.pop_front();
    return variants_.emplace_back(std::move(variant));
  }

  std::shared_ptr<Variant> make_variant(Signature signature) {
    ir::Function function = lower::lower(
        *graph_, {.inputs = signature.inputs,
                  .examples = signature.examples,
                  .devices = options_.reference ? std::vector<ir::DeviceId>() : options_.placement,
                  .count_blocks = options_.count,
                  .custom_ops = options_.custom_ops.get()});
    auto variant = std::make_shared<Variant>();
    variant->signature = std::move(signature);
    variant->signature.guards = function.guards;
    if (options_.reference) {
      variant->function = std::move(function);
    } else {
      variant->executable.emplace(
          compile(std::move(function), options_.devices, codegen::cpu::host_target(), workers_),
          options_.devices);
    }
    return variant;
  }

  void record(const runtime::Tally& tally) {
    const std::lock_guard guard(mutex_);
    ++calls_;
    add_to(total_.counters, tally.counters);
    add_to(total_.launches, tally.launches);
    for (const auto& [route, traffic] : tally.transfers) {
      total_.transfers[route].count += traffic.count;
      total_.transfers[route].bytes += traffic.bytes;
    }
    for (const auto& [work, time] : tally.times) {
      runtime::Tally::Time& total = total_.times[work];
      total = {total.runs + time.runs, total.seconds + time.seconds, total.operations + time.operations};
    }
  }

  const std::shared_ptr<const graph::Graph> graph_;
  const EngineOptions options_;
  runtime::Workers workers_;

  std::mutex compile_mutex_;
  Specializer specializer_;

  /// Guards the members below.
  mutable std::shared_mutex mutex_;
  std::deque<std::shared_ptr<Variant>> variants_;
  runtime::Tally total_;
  std::int64_t calls_ = 0;
  std::int64_t compilations_ = 0;
};

Engine::Engine(std::shared_ptr<const graph::Graph> graph, EngineOptions options)
    : state_(std::make_unique<State>(std::move(graph), std::move(options))) {}

Engine::~Engine() = default;

std::vector<Tensor> Engine::run(std::span<const Tensor> inputs) { return state_->run(inputs); }

Counts Engine::counts() const { return state_->counts(); }

}  // namespace cleave::api
