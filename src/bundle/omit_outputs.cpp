#include "bundle/omit_outputs.h"

#include <algorithm>
#include <set>
#include <utility>

#include "runtime/custom_ops/call.h"
#include "runtime/footprint.h"
#include "runtime/routines/streams.h"

namespace cleave::bundle {
namespace {

using runtime::Slot;
using runtime::Step;

/// Whether the step has an effect or may hold an assertion. Drawing random numbers is no such effect, since
/// the compiler too drops a random op that no output needs, and its stream then stands still.
bool acts(const Step& step) {
  if (const auto* call = step.as<runtime::Call>())
    return call->routine->has_effects && !runtime::routines::is_random(*call->routine);
  if (const auto* op = step.as<runtime::CustomOp>()) return op->call->has_effects();
  // A native function hides its steps, but one that threads share has no Check.
  if (const auto* native = step.as<runtime::Native>()) return native->tasks == 1;
  return step.as<runtime::Check>() != nullptr ||
         std::ranges::any_of(blocks_of(step), [](const runtime::Block* block) {
           return std::ranges::any_of(block->steps, acts);
         });
}

/// The slots and the symbols that later steps, or the caller, will read.
struct Demand {
  std::set<Slot> slots;
  std::set<Symbol> symbols;

  void add(const Dim& size) {
    for (const Symbol symbol : size.symbols()) symbols.insert(symbol);
  }

  void add(const runtime::Footprint& step) {
    slots.insert(step.reads.begin(), step.reads.end());
    // A kernel needs memory for all its outputs.
    slots.insert(step.writes.begin(), step.writes.end());
    symbols.insert(step.read_symbols.begin(), step.read_symbols.end());
  }

  bool needs(const runtime::Footprint& step) const {
    return std::ranges::any_of(step.writes, [&](Slot slot) { return slots.contains(slot); }) ||
           std::ranges::any_of(step.written_symbols, [&](Symbol each) { return symbols.contains(each); });
  }
};

/// What a removed step would have released goes to the next step of its task, or else to the block's end.
void remove_steps(runtime::Block& block, const std::vector<bool>& stays) {
  const std::vector<int> task_of_step = task_of_each_step(block);
  std::vector<std::vector<Slot>> unreleased(std::max<std::size_t>(block.tasks.size(), 1));
  for (runtime::Task& task : block.tasks) task.steps.clear();
  for (std::size_t i = 0; Step & step : std::exchange(block.steps, {})) {
    const int task = task_of_step[i];
    unreleased[task].insert(unreleased[task].end(), step.releases.begin(), step.releases.end());
    if (!stays[i++]) continue;
    step.releases = std::exchange(unreleased[task], {});
    if (!block.tasks.empty()) block.tasks[task].steps.push_back(static_cast<int>(block.steps.size()));
    block.steps.push_back(std::move(step));
  }
  for (const std::vector<Slot>& slots : unreleased)
    block.releases.insert(block.releases.end(), slots.begin(), slots.end());
}

}  // namespace

bool omit_outputs(runtime::Program& program, const graph::OutputSet& wanted, std::size_t output_count) {
  runtime::Block& body = program.body;
  if (wanted.omitted.empty()) return true;
  // Further results say how to read an output that is no plain tensor, and only the run knows which one.
  if (body.results.size() != output_count) return false;

  const Slot nothing = program.add_slot("", DType::F32, {0});
  program.slots[nothing].constant = Tensor();
  std::set<Slot> omitted;
  for (const std::size_t output : wanted.omitted) {
    omitted.insert(std::exchange(body.results[output], nothing));
    program.result_shapes[output] = {0};
    program.result_axes.erase(static_cast<int>(output));
  }
  for (const Slot result : body.results) omitted.erase(result);

  Demand demand{.slots = {body.results.begin(), body.results.end()}};
  for (const Shape& shape : program.result_shapes) {
    for (const Dim& size : shape) demand.add(size);
  }
  for (const runtime::Assignment& assignment : body.assignments) demand.add(assignment.value);

  bool is_complete = true;
  std::vector<bool> stays(body.steps.size());
  for (std::size_t i = body.steps.size(); i-- > 0;) {
    const Step& step = body.steps[i];
    const runtime::Footprint footprint = footprint_of(program, step);
    stays[i] = acts(step) || step.as<runtime::Count>() != nullptr || demand.needs(footprint);
    if (!stays[i]) continue;
    demand.add(footprint);
    if (std::ranges::any_of(footprint.writes, [&](Slot slot) { return omitted.contains(slot); }))
      is_complete = false;
  }
  remove_steps(body, stays);
  return is_complete;
}

}  // namespace cleave::bundle
