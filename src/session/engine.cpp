#include "session/engine.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <shared_mutex>
#include <utility>

#include "graph/boundary.h"
#include "runtime/listener.h"
#include "runtime/scheduler.h"
#include "session/iterate/loop_probe.h"
#include "session/variant.h"
#include "support/alarm.h"
#include "support/error.h"
#include "support/fork.h"

namespace cleave::session {
namespace {

/// Each rank and each set of outputs has its own code. Past this many variants, the oldest is dropped.
constexpr std::ptrdiff_t kMostVariants = 64;
/// A trace of this many is about 50 MB, which viewers still open quickly.
constexpr std::size_t kMostEvents = 200'000;

}  // namespace

using Probes = std::shared_ptr<const std::vector<graph::Probe>>;

class Engine::State {
 public:
  State(std::shared_ptr<const graph::Graph> graph, EngineOptions options, Compiler compiler)
      : graph_(std::move(graph)),
        options_(std::move(options)),
        workers_(options_.threads),
        compiler_(std::move(compiler)),
        counts_{empty_run_stats()} {}

  std::vector<Tensor> run(std::span<const Tensor> inputs, const CallOptions& call,
                          runtime::Carries* carries) {
    const Activity running(Activity::Kind::Running);
    const std::shared_ptr<Variant> variant =
        variant_for(inputs, call.outputs, call.listener != nullptr ? call.listener->value : "");
    const runtime::Listening listening(call.listener);
    const bool keeps_stats = options_.count || options_.time || options_.trace;
    runtime::RunStats run_stats = keeps_stats ? empty_run_stats() : runtime::RunStats();
    Alarm alarm(options_.timeout);
    const std::stop_callback on_cancel(call.cancel, [&] { alarm.ring(); });
    try {
      if (alarm.rung()) throw runtime::Stopped{};
      std::vector<Tensor> outputs =
          variant->executable
              ? variant->executable->run(inputs, workers_, alarm.rung(), keeps_stats ? &run_stats : nullptr,
                                         carries, call.ports)
              : variant->interpret(inputs, alarm.rung(), run_stats.counters);
      if (keeps_stats) record(run_stats);
      return graph::outputs_from(*graph_, std::move(outputs));
    } catch (const runtime::Stopped&) {
      if (call.cancel.stop_requested()) throw Error(ErrorKind::Interrupted, "the run was cancelled");
      fail_run("the run passed its timeout of {} s", options_.timeout->count());
    }
  }

  void prepare(const graph::OutputSet& outputs) {
    const Activity running(Activity::Kind::Running);
    const Activity activity(Activity::Kind::Compiling);
    const std::lock_guard compiling(compile_mutex_);
    if (std::ranges::count(prepared_, outputs) != 0) return;
    compile(std::nullopt, outputs, "");
    prepared_.push_back(outputs);
  }

  void watch(std::shared_ptr<const graph::Graph> graph, std::vector<graph::Probe> probes) {
    variants_.clear();
    prepared_.clear();
    graph_ = std::move(graph);
    probes_ = std::make_shared<Probes::element_type>(std::move(probes));
  }

  const graph::Graph& graph() const { return *graph_; }

  Counts counts() const {
    const std::shared_lock guard(mutex_);
    return counts_;
  }

 private:
  runtime::RunStats empty_run_stats() const {
    return {.timed = options_.time || options_.trace,
            .counters = std::vector<std::int64_t>(graph_->block_count),
            .launches = std::vector<std::int64_t>(options_.devices.size()),
            .waits = std::vector<std::int64_t>(options_.devices.size()),
            .most_events = options_.trace ? kMostEvents : 0};
  }

  std::shared_ptr<Variant> find_variant(std::span<const Tensor> inputs, const graph::OutputSet& outputs,
                                        const std::string& shown) const {
    const std::shared_lock guard(mutex_);
    const auto found = std::ranges::find_if(variants_, [&](const auto& variant) {
      return (!variant->outputs || variant->outputs == outputs) && variant->shown == shown &&
             variant->signature.admits(inputs);
    });
    return found == variants_.end() ? nullptr : *found;
  }

  std::shared_ptr<Variant> variant_for(std::span<const Tensor> inputs, const graph::OutputSet& outputs,
                                       const std::string& shown) {
    // A variant admits only what the graph declares, so inputs that have one need no further check.
    if (auto variant = find_variant(inputs, outputs, shown)) return variant;
    check_inputs(*graph_, inputs);
    const Activity activity(Activity::Kind::Compiling);
    // Calls that have their variants go on while this one compiles.
    const std::lock_guard compiling(compile_mutex_);
    if (auto variant = find_variant(inputs, outputs, shown)) return variant;
    compile(inputs, outputs, shown);
    if (auto variant = find_variant(inputs, outputs, shown)) return variant;
    bug("the code that was compiled for a call does not accept its inputs");
  }

  void compile(std::optional<std::span<const Tensor>> inputs, const graph::OutputSet& outputs,
               const std::string& shown) {
    const Probes probes =
        shown.empty() ? probes_ : std::make_shared<Probes::element_type>(1, loop_probe(*graph_, shown));
    const Variants made = compiler_({*graph_, *probes, inputs, outputs, shown, workers_, store_});
    for (const std::shared_ptr<Variant>& variant : made) {
      variant->shown = shown;
      variant->probes = probes;
      variant->is_prepared = !inputs;
    }
    const std::lock_guard guard(mutex_);
    counts_.compilations += made.empty() ? 0 : 1;
    variants_.insert(variants_.end(), made.begin(), made.end());
    const auto may_go = [](const auto& variant) { return !variant->is_prepared; };
    while (std::ranges::count_if(variants_, may_go) > kMostVariants)
      variants_.erase(std::ranges::find_if(variants_, may_go));
    store_->drop_unused();
  }

  void record(const runtime::RunStats& run_stats) {
    const std::lock_guard guard(mutex_);
    ++counts_.calls;
    counts_.run_stats.add(run_stats);
  }

  std::shared_ptr<const graph::Graph> graph_;
  Probes probes_ = std::make_shared<Probes::element_type>();
  const EngineOptions options_;
  runtime::Workers workers_;
  std::shared_ptr<runtime::Store> store_ = std::make_shared<runtime::Store>(options_.host_memory);

  /// Guards the next two members.
  std::mutex compile_mutex_;
  Compiler compiler_;
  std::vector<graph::OutputSet> prepared_;

  /// Guards the members below.
  mutable std::shared_mutex mutex_;
  std::deque<std::shared_ptr<Variant>> variants_;
  Counts counts_;
};

Engine::Engine(std::shared_ptr<const graph::Graph> graph, EngineOptions options, Compiler compiler)
    : state_(std::make_unique<State>(std::move(graph), std::move(options), std::move(compiler))) {}

Engine::~Engine() = default;

std::vector<Tensor> Engine::run(std::span<const Tensor> inputs, const CallOptions& options,
                                runtime::Carries* carries) {
  return state_->run(inputs, options, carries);
}

void Engine::prepare(const graph::OutputSet& outputs) { state_->prepare(outputs); }

void Engine::watch(std::shared_ptr<const graph::Graph> graph, std::vector<graph::Probe> probes) {
  state_->watch(std::move(graph), std::move(probes));
}

const graph::Graph& Engine::graph() const { return state_->graph(); }

Counts Engine::counts() const { return state_->counts(); }

}  // namespace cleave::session
