#include "autoplace/describe_workload.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "autoplace/predictor.h"
#include "autoplace/reasons.h"
#include "codegen/gpu/control/forms.h"
#include "compile/pipeline.h"
#include "lower/lower.h"
#include "runtime/queue_ahead.h"
#include "support/match.h"

namespace cleave::autoplace {
namespace {

using codegen::gpu::Form;
using runtime::Slot;
using Kind = Workload::Kind;
using Values = std::vector<std::int32_t>;

constexpr double kAssumedTrips = 100;
/// For a size that the data decides.
constexpr std::int64_t kAssumedSize = 16;
/// Launch::cycles counts 16 multiply-adds to the cycle.
constexpr double kOperationsPerCycle = 32;
/// A GPU gives a reduction a team of this many threads for each result. It does so for a product only while
/// that has too few results to tile.
constexpr double kLargestTeam = 256;
constexpr double kMostThreadsInProductTeams = 16384;
/// A scatter that would give each thread more stores than this is sorted, and then runs in parallel.
constexpr double kMostStoresPerThread = 256;

/// By the id of a control node: for an If the share of its first branch, and for a loop its mean trips.
using Frequencies = std::map<std::int32_t, double>;

void find_frequencies(const graph::Block& block, std::span<const std::int64_t> entries, Frequencies& found) {
  if (entries[block.id] == 0) return;
  for (const graph::Node& node : block.nodes) {
    if (node.blocks.empty()) continue;
    const graph::Block& counted =
        node.control == graph::Control::If ? node.blocks.front() : node.blocks.back();
    found[node.id] = static_cast<double>(entries[counted.id]) / static_cast<double>(entries[block.id]);
    for (const graph::Block& inner : node.blocks) find_frequencies(inner, entries, found);
  }
}

class Describer {
 public:
  Describer(const passes::Assembly& assembly, Frequencies frequencies)
      : program_(assembly.program),
        kernels_(assembly.kernels),
        frequencies_(std::move(frequencies)),
        forms_(codegen::gpu::forms_on_one_device(program_, kernels_)),
        symbols_(program_.symbol_count, kAssumedSize),
        is_sure_(program_.symbol_count),
        values_(program_.slots.size(), Workload::kNone) {}

  Workload describe() && {
    const Context call;
    add({.writes = values_of(program_.parameters)}, call);
    add_block(program_.body, call);
    add({.reads = values_of(program_.body.results)}, call);
    return std::move(workload_);
  }

 private:
  /// What the steps of a block share.
  struct Context {
    double runs = 1;
    std::int32_t after = Workload::kNone;
    bool is_nested = false;
  };

  double amount(const Dim& dim) const {
    return static_cast<double>(std::max<std::int64_t>(dim.evaluate(symbols_), 0));
  }

  bool is_sure(const Dim& dim) const {
    return std::ranges::all_of(dim.symbols(), [&](Symbol symbol) { return is_sure_[symbol.id]; });
  }

  std::int32_t add_value(Workload::Value value = {}) {
    workload_.values.push_back(std::move(value));
    return static_cast<std::int32_t>(workload_.values.size() - 1);
  }

  std::int32_t value_of(Slot slot) {
    const runtime::SlotInfo& info = program_.slots[slot];
    if (values_[slot] == Workload::kNone)
      values_[slot] = add_value({info.name, amount(info.bytes), !is_sure(info.bytes)});
    return values_[slot];
  }

  Values values_of(const std::vector<Slot>& slots) {
    Values values;
    for (const Slot slot : slots) values.push_back(value_of(slot));
    return values;
  }

  void add(Workload::Step step, const Context& context) {
    step.runs = context.runs;
    step.after = context.after;
    step.is_nested = context.is_nested;
    workload_.steps.push_back(std::move(step));
  }

  void add_join(Slot result, const std::vector<std::pair<Slot, double>>& operands, const Context& context) {
    Workload::Step step{.kind = Kind::Join, .writes = {value_of(result)}};
    for (const auto& [slot, share] : operands) {
      if (share <= 0) continue;
      step.reads.push_back(value_of(slot));
      step.shares.push_back(share);
    }
    add(std::move(step), context);
  }

  /// Gives a value that is ready once the host has read the slot.
  std::int32_t read_on_host(Slot slot, const Context& context) {
    const std::int32_t done = add_value();
    add({.reads = {value_of(slot)}, .writes = {done}}, context);
    return done;
  }

  /// Gives a value that is ready once these are, and keeps them alive until then.
  std::int32_t wait_for(const Values& values, const Context& context) {
    const std::int32_t done = add_value();
    add({.kind = Kind::Join, .reads = values, .writes = {done}, .shares = std::vector<double>(values.size())},
        context);
    return done;
  }

  void add_block(const runtime::Block& block, const Context& context) {
    for (const runtime::Step& step : block.steps) {
      match(
          step.action, [&](const runtime::Launch& launch) { add_launch(launch, step.origin, context); },
          [&](const runtime::Call& call) { add_call(call.site, std::nullopt, step.origin, context); },
          [&](const runtime::CustomOp& op) { add_call(op.site, op.device, step.origin, context); },
          [&](const runtime::ReuseOrCopy& reuse) {
            filled_.insert(reuse.to);
            add_join(reuse.to, {{reuse.from, context.runs}}, context);
          },
          [&](const runtime::Bind& bind) { read_on_host(bind.slot, context); },
          [&](const runtime::Branch& branch) { add_branch(branch, step.origin, context); },
          [&](const runtime::Loop& loop) { add_loop(loop, step.origin, context); }, [](const auto&) {});
    }
    for (const auto& [symbol, size] : block.assignments) symbols_[symbol.id] = size.evaluate(symbols_);
  }

  /// A kernel that fills only part of a value needs the rest.
  Workload::Step kernel_step(const std::vector<Slot>& inputs, const std::vector<Slot>& outputs,
                             std::int32_t node, std::int32_t label) {
    Workload::Step step{.kind = Kind::Kernel, .node = node, .label = label, .reads = values_of(inputs)};
    for (const Slot slot : outputs) {
      if (!filled_.insert(slot).second) step.reads.push_back(value_of(slot));
    }
    step.writes = values_of(outputs);
    for (const Values* values : {&step.reads, &step.writes}) {
      for (const std::int32_t value : *values) step.work.bytes += workload_.values[value].bytes;
    }
    return step;
  }

  double threads_of(const runtime::Launch& launch) const {
    const kernel::Kernel& kernel = kernels_[launch.kernel];
    const auto extent = [&](const std::vector<kernel::Axis>& axes) {
      return amount(kernel::extent_of(axes).substitute(
          [&](Symbol parameter) { return launch.arguments[parameter.id]; }));
    };
    if (kernel.serial) return std::max(extent(kernel.axes) / kMostStoresPerThread, 1.0);
    double team = 1;
    for (const kernel::Expr& expr : kernel.exprs) {
      if (const auto* reduction = expr.as<kernel::Reduction>())
        team = std::clamp(extent(reduction->axes), team, kLargestTeam);
    }
    const double points = extent(kernel.axes);
    return kernel.product == kernel::kNoExpr
               ? points * team
               : std::max(points, std::min(points * team, kMostThreadsInProductTeams));
  }

  void add_launch(const runtime::Launch& launch, std::int32_t node, const Context& context) {
    Workload::Step step = kernel_step(launch.inputs, launch.outputs, node, launch.device);
    const double operations = amount(launch.cycles) * kOperationsPerCycle;
    // Every load counts for more operations than it has bytes, and a gather reads only part of its table.
    step.work = {operations, std::min(step.work.bytes, operations), threads_of(launch)};
    add(std::move(step), context);
  }

  /// Nothing is known of what a routine does, so it counts as a cycle for each byte.
  void add_call(const runtime::CallSite& site, std::optional<runtime::DeviceId> custom_device,
                std::int32_t node, Context context) {
    Workload::Step step = kernel_step(site.inputs, site.outputs, node, custom_device.value_or(0));
    step.work.operations = step.work.bytes * kOperationsPerCycle;
    step.work.threads = custom_device ? step.work.bytes / sizeof(float) : 1;
    context.is_nested = false;
    add(std::move(step), context);
  }

  std::optional<double> observed(std::int32_t node) const {
    const auto found = frequencies_.find(node);
    return found == frequencies_.end() ? std::nullopt : std::optional(found->second);
  }

  std::int32_t step_count() const { return static_cast<std::int32_t>(workload_.steps.size()); }

  /// Starts the shortcut of the control whose steps are those from `first` on, if it can take one. The caller
  /// fills in what it costs.
  Workload::Shortcut* add_shortcut(std::int32_t node, std::int32_t first) {
    const auto form = forms_.find(node);
    if (form == forms_.end()) return nullptr;
    Workload::Shortcut shortcut{.is_one_kernel = form->second != Form::Gated};
    for (std::int32_t i = first; i < step_count(); ++i) {
      const Workload::Step& step = workload_.steps[i];
      if (step.kind == Kind::Kernel && step.label != kHostLabel) shortcut.kernels.push_back(i);
    }
    return shortcut.kernels.empty() ? nullptr : &workload_.shortcuts.emplace_back(std::move(shortcut));
  }

  /// `read` is the step that reads the predicate, and the arms follow it.
  void add_branch_shortcut(std::int32_t node, std::int32_t read) {
    Workload::Shortcut* shortcut = add_shortcut(node, read);
    if (shortcut == nullptr) return;
    const std::vector<Workload::Step>& steps = workload_.steps;
    for (std::int32_t i = read; i-- > 0 && shortcut->maker == Workload::kNone;) {
      if (steps[i].kind == Kind::Kernel && std::ranges::count(steps[i].writes, steps[read].reads[0]) != 0)
        shortcut->maker = i;
    }
    shortcut->reads = {{read, 0}};
    shortcut->launches = forms_.at(node) == Form::InUnit ? 0 : steps[read].runs;
    if (shortcut->is_one_kernel) return;
    for (const std::int32_t kernel : shortcut->kernels)
      shortcut->launches += steps[read].runs - steps[kernel].runs;
  }

  /// The loop's steps are those from `first` on. The first and the last of them read the predicates that it
  /// has.
  void add_loop_shortcut(const runtime::Loop& loop, std::int32_t node, std::int32_t first, double entries,
                         double runs) {
    Workload::Shortcut* shortcut = add_shortcut(node, first);
    if (shortcut == nullptr) return;
    double reads = forms_.at(node) == Form::InUnit ? 0 : entries;
    shortcut->launches = reads;
    if (!shortcut->is_one_kernel) {
      const auto launches = std::ssize(shortcut->kernels) + 1;
      const auto trips = static_cast<std::int64_t>(std::ceil(std::min(runs / entries, 0x1p40)));
      const auto unread = static_cast<double>(runtime::unread_iterations(trips, launches));
      reads = entries + runs / unread;
      shortcut->launches = runs + entries * unread / 2 * static_cast<double>(launches);
    }
    if (loop.first_predicate) shortcut->reads.emplace_back(first, 0);
    if (loop.next_predicate) shortcut->reads.emplace_back(step_count() - 1, reads);
  }

  void add_branch(const runtime::Branch& branch, std::int32_t node, const Context& context) {
    const std::int32_t read = step_count();
    const double share = std::clamp(observed(node).value_or(0.5), kUntakenShare, 1 - kUntakenShare);
    const Context on_true{context.runs * share, read_on_host(branch.predicate, context), true};
    add_block(branch.on_true, on_true);
    // Each branch has its share of the time, so the two must not be seen to overlap.
    const Context on_false{context.runs - on_true.runs, wait_for(values_of(branch.on_true.results), on_true),
                           true};
    add_block(branch.on_false, on_false);
    add_branch_shortcut(node, read);
    for (std::size_t i = 0; i < branch.results.size(); ++i) {
      add_join(branch.results[i],
               {{branch.on_true.results[i], on_true.runs}, {branch.on_false.results[i], on_false.runs}},
               {context.runs, on_false.after});
    }
  }

  /// Also gives the loop's counter its last value.
  double settle_trips(const runtime::Loop& loop, std::int32_t node) {
    const bool is_bounded = loop.trips && is_sure(*loop.trips);
    const bool is_exact = is_bounded && loop.is_counted();
    const double assumed = is_bounded ? std::min(amount(*loop.trips), kAssumedTrips) : kAssumedTrips;
    const double trips = is_exact ? amount(*loop.trips) : observed(node).value_or(assumed);
    symbols_[loop.iteration.id] = static_cast<std::int64_t>(std::min(trips, 0x1p40));
    is_sure_[loop.iteration.id] = is_exact;
    return std::max(trips, kUntakenShare);
  }

  /// What a loop's body, which is the steps from `first` on, reads from outside.
  Values captured_since(std::size_t first, const Values& parameters) const {
    std::set<std::int32_t> captured;
    const auto steps = std::span(workload_.steps).subspan(first);
    for (const Workload::Step& step : steps) captured.insert(step.reads.begin(), step.reads.end());
    for (const Workload::Step& step : steps) {
      for (const std::int32_t value : step.writes) captured.erase(value);
    }
    for (const std::int32_t value : parameters) captured.erase(value);
    return {captured.begin(), captured.end()};
  }

  void add_loop(const runtime::Loop& loop, std::int32_t node, const Context& context) {
    const std::int32_t start = step_count();
    Context body{context.runs * settle_trips(loop, node),
                 loop.first_predicate ? read_on_host(*loop.first_predicate, context) : context.after, true};
    const double entries = std::min(context.runs, body.runs);
    for (const auto& [symbol, size] : loop.first_assignments) symbols_[symbol.id] = size.evaluate(symbols_);
    for (std::size_t i = 0; i < loop.parameters.size(); ++i)
      add_join(loop.parameters[i], {{loop.initial[i], entries}, {loop.body.results[i], body.runs - entries}},
               body);
    const std::size_t first = workload_.steps.size();
    add_block(loop.body, body);
    if (loop.next_predicate) body.after = read_on_host(*loop.next_predicate, body);
    add_loop_shortcut(loop, node, start, entries, body.runs);

    const Context after{context.runs, wait_for(captured_since(first, values_of(loop.parameters)), body)};
    for (std::size_t i = 0; i < loop.results.size(); ++i)
      add_join(loop.results[i], {{loop.body.results[i], entries}, {loop.initial[i], context.runs - entries}},
               after);
    for (const runtime::Stack& stack : loop.stacks)
      add_join(stack.result, {{stack.element, context.runs}}, after);
  }

  const runtime::Program& program_;
  const std::vector<kernel::Kernel>& kernels_;
  Frequencies frequencies_;
  std::map<std::int32_t, Form> forms_;
  std::vector<std::int64_t> symbols_;
  std::vector<bool> is_sure_;
  /// By slot.
  Values values_;
  /// The slots that a kernel has written or a ReuseOrCopy has filled.
  std::set<Slot> filled_;
  Workload workload_;
};

passes::Assembly kernels_on(std::vector<ir::DeviceId> devices, const graph::Graph& graph,
                            std::vector<ir::Type> inputs, runtime::CustomOps& ops) {
  return compile::to_kernels(
      lower::lower(graph, {.inputs = std::move(inputs), .devices = std::move(devices), .custom_ops = &ops}));
}

}  // namespace

passes::Assembly kernels_by_group(const graph::Graph& graph, std::vector<ir::Type> inputs,
                                  const PlacementGroups& groups, runtime::CustomOps& ops) {
  // The passes ask only whether two devices are the same, and whether one is the host.
  static_assert(kHostLabel == ir::kHost);
  return kernels_on(groups.labels, graph, std::move(inputs), ops);
}

Workload describe_workload(const passes::Assembly& assembly, const graph::Graph& graph,
                           std::span<const std::int64_t> entries) {
  Frequencies frequencies;
  if (!entries.empty()) find_frequencies(graph.body, entries, frequencies);
  return Describer(assembly, std::move(frequencies)).describe();
}

void find_peaks(plan::Plan& plan, std::vector<ir::Type> inputs, runtime::CustomOps& ops) {
  const passes::Assembly assembly = kernels_on(plan.node_devices, *plan.graph, std::move(inputs), ops);
  const Costs costs = estimate_costs(describe_workload(assembly, *plan.graph),
                                     std::vector<plan::DeviceProfile>(plan.devices.size()));
  Assignment assignment;
  for (const Workload::Step& step : costs.workload.steps) assignment.push_back(step.label);
  plan.peak_bytes.clear();
  for (const double bytes : Predictor(costs).peak_bytes(assignment))
    plan.peak_bytes.push_back(static_cast<std::int64_t>(std::min(bytes, 0x1p62)));
  plan.are_peaks_lower_bounds =
      !std::ranges::all_of(assembly.program.slots, &Dim::is_constant, &runtime::SlotInfo::bytes);
}

}  // namespace cleave::autoplace
