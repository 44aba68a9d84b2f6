#include "passes/program/lifetimes.h"

#include <algorithm>
#include <map>
#include <set>

#include "runtime/footprint.h"

namespace cleave::passes {
namespace {

using runtime::Block;
using runtime::Slot;

/// Knows which of a block's steps have surely ended when another ends.
class StepOrder {
 public:
  explicit StepOrder(const Block& block)
      : block_(block), task_of_step_(task_of_each_step(block)), later_(block.tasks.size()) {
    for (int task = 0; task < std::ssize(block.tasks); ++task) {
      for (std::vector<int> open = block.tasks[task].successors; !open.empty();) {
        const int next = open.back();
        open.pop_back();
        if (later_[task].insert(next).second)
          open.insert(open.end(), block.tasks[next].successors.begin(), block.tasks[next].successors.end());
      }
    }
  }

  /// Gives the first step, from the last of `users` on, that ends no earlier than any of them.
  std::optional<int> first_after(const std::vector<int>& users) const {
    std::set<int> tasks;
    for (const int user : users) tasks.insert(task_of_step_[user]);
    for (int step = users.back(); step < std::ssize(task_of_step_); ++step) {
      // The memory plan may drop an Allocate, so a release never waits for one.
      if (step != users.back() && block_.steps[step].as<runtime::Allocate>() != nullptr) continue;
      const int own = task_of_step_[step];
      if (std::ranges::all_of(tasks, [&](int task) { return task == own || later_[task].contains(own); }))
        return step;
    }
    return std::nullopt;
  }

 private:
  const Block& block_;
  std::vector<int> task_of_step_;
  /// For each task, those that start only once it has ended.
  std::vector<std::set<int>> later_;
};

/// `given` slots are full when the block starts, and `kept` ones are read after it ends.
void plan_block(const runtime::Program& program, Block& block, const std::vector<Slot>& given,
                const std::vector<Slot>& kept, std::set<Slot>& all_read) {
  std::map<Slot, std::vector<int>> users;
  for (const Slot slot : given) users[slot] = {};
  for (int step = 0; step < std::ssize(block.steps); ++step) {
    const runtime::Footprint footprint = footprint_of(program, block.steps[step]);
    for (const Slot slot : footprint.fills) users[slot] = {};
    all_read.insert(footprint.reads.begin(), footprint.reads.end());
    for (const std::set<Slot>* used : {&footprint.writes, &footprint.reads}) {
      for (const Slot slot : *used) {
        if (const auto local = users.find(slot); local != users.end()) local->second.push_back(step);
      }
    }
  }
  for (const Slot slot : kept) {
    all_read.insert(slot);
    if (users.contains(slot)) users[slot].clear();
  }
  const StepOrder order(block);
  for (const auto& [slot, steps] : users) {
    const std::optional<int> last = steps.empty() ? std::nullopt : order.first_after(steps);
    (last ? block.steps[*last].releases : block.releases).push_back(slot);
  }
}

/// Gives the slots that the step reads last, and that something inside it could update in place.
std::vector<Slot> reusable_inside(const runtime::Step& branch) {
  std::set<Slot> reused;
  for (const Block* side : blocks_of(branch)) {
    runtime::for_each_step(*side, [&](const runtime::Step& step) {
      if (const auto* reuse = step.as<runtime::ReuseOrCopy>()) reused.insert(reuse->from);
      if (const auto* loop = step.as<runtime::Loop>())
        reused.insert(loop->initial.begin(), loop->initial.end());
    });
  }
  std::vector<Slot> slots = branch.releases;
  std::erase_if(slots, [&](Slot slot) { return !reused.contains(slot); });
  return slots;
}

/// An initial value that only the state needs is released as soon as the state has it.
void release_initial_values(const runtime::Program& program, runtime::Loop& loop,
                            std::vector<Slot>& releases) {
  std::set<Slot> unread(loop.initial.begin(), loop.initial.end());
  for (const Slot slot : kept_by_body(loop)) unread.erase(slot);
  for (const runtime::Step& step : loop.body.steps) {
    for (const Slot slot : footprint_of(program, step).reads) unread.erase(slot);
  }
  for (const Slot slot : unread) {
    if (std::erase(releases, slot) != 0) loop.first_releases.push_back(slot);
  }
}

}  // namespace

void plan_lifetimes(runtime::Program& program) {
  std::set<Slot> all_read;
  plan_block(program, program.body, program.parameters, program.body.results, all_read);
  runtime::for_each_step(program.body, [&](runtime::Step& step) {
    if (auto* loop = step.as<runtime::Loop>()) {
      release_initial_values(program, *loop, step.releases);
      plan_block(program, loop->body, loop->parameters, kept_by_body(*loop), all_read);
    } else {
      const std::vector<Slot> given = reusable_inside(step);
      for (Block* block : blocks_of(step)) plan_block(program, *block, given, block->results, all_read);
    }
  });
  for (Slot slot = 0; slot < std::ssize(program.slots); ++slot) {
    if (!all_read.contains(slot)) program.slots[slot].constant.reset();
  }
}

}  // namespace cleave::passes
